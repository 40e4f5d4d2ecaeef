"""python -m experiments.benchmarks [NAME]... [--data FOLDER] [--keep FOLDER] [--released FOLDER]"""

import argparse
import dataclasses
import importlib
import inspect
import tempfile
from pathlib import Path

import jax

from experiments.benchmarks import harness

NAMES = ("network", "fit", "angles", "tilt", "photos", "start", "fisher", "gmm", "svm", "affinity")


def _absolute(text: str) -> Path:
    return Path(text).absolute()


def main() -> None:
    parser = argparse.ArgumentParser(description="Time jaxpose beside its peers.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; all by default")
    parser.add_argument(
        "--data", type=_absolute, help="a folder that holds epfl-cars and pascal3d; else inputs are made"
    )
    parser.add_argument(
        "--keep", type=_absolute, help="a folder for both sides' models; those in it are not made again"
    )
    parser.add_argument("--released", type=_absolute, help="a checkout of an earlier jaxpose, which `fit` needs")
    parser.add_argument("--repeats", type=int, help="timed runs after the first; with 0, the first is the timed one")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark is named {', '.join(sorted(unknown))}")
    if "fit" in arguments.names and not arguments.released:
        parser.error("fit needs --released")
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}\n\n{harness.HEADER}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        options = vars(arguments) | {"keep": arguments.keep or Path(scratch)}
        options["keep"].mkdir(parents=True, exist_ok=True)
        for name in arguments.names or NAMES:
            cases = importlib.import_module(f"experiments.benchmarks.{name}").cases
            for case in cases(**{key: options[key] for key in options.keys() & inspect.signature(cases).parameters}):
                repeats = case.repeats if arguments.repeats is None else arguments.repeats
                print("\n".join(harness.run(dataclasses.replace(case, repeats=repeats))), flush=True)


if __name__ == "__main__":
    main()
