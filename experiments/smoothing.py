"""Does smoothing help? Each instance's rows, in the table's order, are taken for the frames of a video."""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import jaxpose
from experiments import common
from jaxpose import metrics
from jaxpose.data.sources import read_labelled
from jaxpose.inference import tracking
from jaxpose.inference.locating import Shot
from jaxpose.inference.predictor import Predictor
from jaxpose.records.predictions import Row


def runs(predictor: Predictor, rows: Sequence[Row], fps: float) -> dict[str, list[Row]]:
    sequences = defaultdict(list)
    for row in rows:
        sequences[row.sample.instance].append(replace(row, track=0))
    live, whole = [], []
    for sequence in sequences.values():
        shots, memories = [Shot([row], index / fps) for index, row in enumerate(sequence)], {}
        whole += [row for (row,) in tracking.smoothed(predictor, shots)]
        for shot in shots:
            memories, answered = tracking.filtered(predictor, memories, shot)
            live += answered
    return {"frame by frame": list(rows), "live tracker": live, "video file": whole}


def figures(rows: Sequence[Row], symmetry: int) -> list[str]:
    truth = np.array([row.sample.azimuth_deg for row in rows], float)
    error = metrics.errors([row.azimuth for row in rows], truth, symmetry=symmetry)
    return [
        f"{metrics.mean_error(error):.2f}",
        f"{metrics.median_error(error):.2f}",
        f"{round(metrics.flip_rate(error) * len(rows))}",
        f"{metrics.calibration_error([row.confidence for row in rows], error):.3f}",
    ]


def main(arguments: argparse.Namespace) -> None:
    samples = read_labelled(arguments.table, default_split="test")
    if not all(sample.instance for sample in samples):
        raise jaxpose.InputError(f"{arguments.table} must name each row's instance, as that makes the sequences.")
    model = jaxpose.load(arguments.model)
    rows = model.predict(samples, detect=False, smooth=False).rows
    results = runs(model.predictor, rows, arguments.fps)
    common.print_table(
        f"{len(rows)} frames of {len({sample.instance for sample in samples})} objects",
        ("answers", "mean error", "median error", "flips", "calibration error"),
        ([name, *figures(run, model.predictor.symmetry)] for name, run in results.items()),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL", help="a model file, or a ready model's name")
    parser.add_argument("table", type=Path, metavar="DATA", help="labelled sequences that the model has not seen")
    parser.add_argument("--fps", type=float, default=tracking.FPS, help="how fast the rows are played")
    common.run(parser, main)
