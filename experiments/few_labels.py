"""What labels buy on seven classes of PASCAL3D+: `any` alone, and `fit` on 10, 30 and all photos of a class."""

import argparse
import csv
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import jaxpose
from experiments import common
from jaxpose import Evaluation, Sample, metrics
from jaxpose.data.sources import read_labelled

CLASSES = ("bicycle", "boat", "bus", "car", "chair", "train", "tvmonitor")
# How many photos of a class, and the model to start from.
RUNS = {"any": (0, "any"), "10": (10, "any"), "10-from-none": (10, "none"), "30": (30, "any"), "all": (None, "any")}


def _easy(table: Path, category: str) -> np.ndarray:
    with table.open(newline="") as file:
        return np.array([row["easy"] == "1" for row in csv.DictReader(file) if row["category"] == category])


def _draw(samples: Sequence[Sample], photos: int, seed: int) -> list[Sample]:
    """One labelled object from each of so many photos."""
    shuffled = [samples[index] for index in np.random.default_rng(seed).permutation(len(samples))]
    firsts = {sample.image: sample for sample in reversed(shuffled)}
    return [sample for sample in shuffled if firsts[sample.image] is sample][:photos]


def _results(arguments: argparse.Namespace, run: str, category: str) -> list[Evaluation]:
    train, test = (
        read_labelled(arguments.data / f"pascal3d/seven-{part}.csv", category=category) for part in ("train", "val")
    )
    photos, start = RUNS[run]
    if photos == 0:
        return [jaxpose.evaluate(jaxpose.load(start), test)]
    draws = [train] if photos is None else [_draw(train, photos, seed) for seed in range(arguments.draws)]
    return [jaxpose.evaluate(jaxpose.fit(draw, from_=start, **dict(arguments.settings)), test) for draw in draws]


def main(arguments: argparse.Namespace) -> None:
    # Every small fit would say that it is small.
    logging.getLogger("jaxpose").setLevel(logging.ERROR)
    easy = [_easy(arguments.data / "pascal3d/seven-val.csv", category) for category in CLASSES]

    def rows() -> Iterator[list[str]]:
        for run in arguments.only or RUNS:
            results = [_results(arguments, run, category) for category in CLASSES]
            errors = [np.array([result.errors for result in draws]) for draws in results]
            turns = [
                np.array([result.rotation_errors for result in draws])[:, kept]
                for draws, kept in zip(results, easy, strict=True)
            ]
            shares = [100 * metrics.share_within(error, 30) for error in errors]
            figures = [
                np.mean(shares),
                np.mean(
                    [100 * metrics.share_within(error[:, kept], 30) for error, kept in zip(errors, easy, strict=True)]
                ),
                *shares,
                np.mean([100 * metrics.share_within(turn, 30) for turn in turns]),
                np.mean([np.median(turn, axis=1).mean() for turn in turns]),
            ]
            pooled = [result for draws in results for result in draws]
            stated, stated_whole, error, whole = map(
                np.concatenate,
                zip(
                    *(
                        (r.predictions.confidence, r.predictions.rotation_confidence, r.errors, r.rotation_errors)
                        for r in pooled
                    ),
                    strict=True,
                ),
            )
            chosen = np.concatenate([kept for draws, kept in zip(results, easy, strict=True) for _ in draws])
            gaps = (stated, error), (stated_whole, whole), (stated_whole[chosen], whole[chosen])
            removed = 100 * (1 - metrics.wrong_left(stated, error, 0.2))
            yield [
                run,
                *(f"{x:.1f}" for x in figures),
                *(f"{metrics.calibration_error(*gap):.3f}" for gap in gaps),
                f"{removed:.0f}",
            ]

    header = ("photos a class", "all", "easy", *CLASSES, "easy rotations within 30", "their median")
    confidences = ("calibration error", "of rotations", "of easy rotations", "errors in the least confident fifth")
    common.print_table(
        "Percent within 30 degrees on seven-val, as means over classes and draws", header + confidences, rows()
    )


if __name__ == "__main__":
    parser = common.parser(__doc__, presets=("default",))
    parser.add_argument("--only", nargs="+", choices=RUNS)
    parser.add_argument("--draws", type=int, default=5, help="how many random sets of 10 and of 30 photos")
    common.run(parser, main)
