"""The default method on each data set: fitted on its one training table, and measured on its test table."""

import argparse
import dataclasses
from collections.abc import Iterator
from pathlib import Path

import jaxpose
from experiments import common
from jaxpose.data.sources import read_labelled

# The training table, the test table, and degrees added to every label.
RUNS = {
    "epfl-cars": ("epfl-cars/train", "epfl-cars/test", 0),
    "epfl-cars+35": ("epfl-cars/train", "epfl-cars/test", 35),
    "faces": ("faces/aflw-train", "faces/afw-test", 0),
    **{name: (f"eth80/{name}-train", f"eth80/{name}-test", 0) for name in ("cow", "cup")},
    **{name: (f"pascal3d/{name}-train", f"pascal3d/{name}-val", 0) for name in ("car", "bus", "bicycle")},
    "faces3d": ("faces/aflw3d-train", "faces/aflw3d-test", 0),
    **{f"{name}3d": (f"eth80/{name}3d-train", f"eth80/{name}3d-test", 0) for name in ("cow", "cup")},
}
HEADER = ("data", "objects", "mean", "median", "within 15", "within 30", "MPPE, 36 bins", "calibration error")
HEADER += ("mean confidence", "rotation mean", "rotation median", "rotation calibration error")


def figures(result: jaxpose.Evaluation) -> list[str]:
    shares = (result.within(15), result.within(30), result.mppe(36))
    return [
        str(result.count),
        *(f"{error:.1f}" for error in (result.mean_error, result.median_error)),
        *(f"{100 * share:.1f}" for share in shares),
        f"{result.calibration_error:.3f}",
        f"{result.predictions.confidence.mean():.2f}",
        *(f"{error:.1f}" for error in (result.rotation_mean_error, result.rotation_median_error)),
        f"{result.rotation_calibration_error:.3f}",
    ]


def main(arguments: argparse.Namespace) -> None:
    def rows() -> Iterator[list[str]]:
        for name in arguments.only or RUNS:
            *tables, shift = RUNS[name]
            train, test = (
                [
                    dataclasses.replace(sample, azimuth_deg=(sample.azimuth_deg + shift) % 360)
                    for sample in read_labelled([arguments.data / f"{table}.csv"])
                ]
                for table in tables
            )
            preset = None if arguments.preset == "default" else arguments.preset
            with jaxpose.show_progress():
                model = jaxpose.fit(train, preset=preset, **dict(arguments.settings))
            if arguments.keep:
                model.save(arguments.keep / f"{name}.safetensors")
            yield [name, *figures(jaxpose.evaluate(model, test))]

    common.print_table("Given boxes, difficult objects left out", HEADER, rows())


if __name__ == "__main__":
    parser = common.parser(__doc__, presets=("default", "accurate"))
    parser.add_argument("--only", nargs="+", choices=RUNS)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save each model there")
    common.run(parser, main)
