"""python -m experiments.benchmarks [NAME]... [--data FOLDER]"""

import argparse
import importlib
from pathlib import Path

import jax

from experiments.benchmarks import harness

NAMES = ("network", "angles", "tilt", "photos", "start", "fisher", "gmm", "svm", "affinity")


def main() -> None:
    parser = argparse.ArgumentParser(description="Time jaxpose beside its peers.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; all by default")
    parser.add_argument("--data", type=Path, help="a folder that holds epfl-cars and pascal3d; else inputs are made")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark is named {', '.join(sorted(unknown))}")
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}\n\n{harness.HEADER}", flush=True)
    for name in arguments.names or NAMES:
        for case in importlib.import_module(f"experiments.benchmarks.{name}").cases(arguments.data):
            print("\n".join(harness.run(case)), flush=True)


if __name__ == "__main__":
    main()
