"""How closely ONNX files follow jaxpose in float32 on epfl-cars/test, and what int8 costs.

    python -m experiments.export DATA [--models any car] [--every N] [--python PYTHON]

The files run in a new environment that has only ONNX Runtime. It fails unless every float32 file agrees.
"""

import argparse
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import numpy as np

import jaxpose
from experiments import common
from jaxpose import circle
from jaxpose.data.sources import read_labelled

TOLERANCE_DEG, NEEDED_SHARE = 0.1, 0.99
RUN = """
import importlib.util, os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np, onnxruntime
assert importlib.util.find_spec("jax") is None, "This environment has JAX."
session, crops = onnxruntime.InferenceSession(sys.argv[1]), np.load(sys.argv[2])
batches = [session.run(None, {"crop": crops[start : start + 8]}) for start in range(0, len(crops), 8)]
np.savez(sys.argv[3], **{out.name: np.concatenate(rows) for out, rows in zip(session.get_outputs(), zip(*batches))})
"""


def bare_python(folder: Path) -> Path:
    venv.create(folder, with_pip=True)
    python = folder / "bin" / "python"
    subprocess.run(
        [python, "-I", "-m", "pip", "install", "--quiet", f"onnxruntime=={version('onnxruntime')}"], check=True
    )
    return python


def experiment(arguments: argparse.Namespace) -> None:
    samples = read_labelled(arguments.data / "epfl-cars" / "test.csv")[:: arguments.every]
    truth, failed = np.array([sample.azimuth_deg for sample in samples]), []

    def rows(folder: Path, python: Path) -> Iterator[list[str]]:
        file, crops, answers = folder / "model.onnx", folder / "crops.npy", folder / "answers.npz"
        for name in arguments.models:
            model = jaxpose.load(name, dtype="float32")
            own = model.predict(samples, detect=False)
            np.save(crops, [model.prepare(sample.image, sample.box) for sample in samples])
            for precision in ("float32", "int8"):
                model.export(file, int8=precision == "int8")
                subprocess.run([python, "-I", "-c", RUN, file, crops, answers], check=True)
                theirs = np.load(answers)
                apart = np.max([circle.distance(theirs[a], getattr(own, a)) for a in model.info["angles"]], axis=0)
                agreeing, errors = np.mean(apart <= TOLERANCE_DEG), circle.distance(theirs["azimuth"], truth)
                if precision == "float32" and agreeing < NEEDED_SHARE:
                    failed.append(name)
                yield [
                    name,
                    precision,
                    f"{file.stat().st_size / 1e6:.0f}",
                    f"{agreeing:.1%}",
                    *(f"{value:.3f}" for value in np.percentile(apart, [50, 99])),
                    f"{np.abs(theirs['confidence'] - own.confidence).mean():.4f}",
                    *(f"{value:.2f}" for value in (errors.mean(), np.median(errors))),
                ]

    header = ["model", "file", "MB", "all angles within 0.1", "median gap", "99th percentile", "mean gap in confidence"]
    with tempfile.TemporaryDirectory() as folder:
        python = arguments.python or bare_python(Path(folder) / "environment")
        title = f"ONNX against jaxpose, then against the labels, on {len(samples)} pictures"
        common.print_table(title, [*header, "mean error", "median error"], rows(Path(folder), python))
    if failed:
        sys.exit(f"These do not agree: {', '.join(failed)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA", help="the folder that holds the data sets")
    parser.add_argument("--models", nargs="+", default=["any", "car"], help="ready models or model files")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth picture")
    parser.add_argument("--python", type=Path, help="of an environment that has onnxruntime and no JAX")
    common.run(parser, experiment)
