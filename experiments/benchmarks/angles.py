"""From files to angles, as whole processes: the default model against the script on OpenVINO and ONNX Runtime.

Both sides learn from the same training table. Where it has several categories, the peers get a head for each, and
jaxpose fits one model for all.
"""

import csv
import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import jaxpose
from experiments.benchmarks import runtime_peer
from experiments.benchmarks.harness import Case, process
from experiments.benchmarks.toys import toy_tables
from jaxpose import metrics
from jaxpose.data.sources import read_labelled

TABLES = {
    "epfl-cars": ("epfl-cars/train.csv", "epfl-cars/test.csv"),
    "seven": ("pascal3d/seven-train.csv", "pascal3d/seven-val.csv"),
}


def peer_command(runtime: str, keep: Path, name: str, train: Path, test: Path) -> list[str | Path]:
    """It first converts the network and fits the heads, unless they are kept."""
    runtime_peer.convert(keep)
    if not (heads := keep / f"{name}.npz").exists():
        runtime_peer.fit(keep, train, heads)
    return ["experiments.benchmarks.runtime_peer", runtime, keep, heads, test]


def _model(path: Path, train: Path, preset: str | None = None) -> Path:
    if not path.exists():
        samples = read_labelled(train, mixed=True)
        jaxpose.fit([dataclasses.replace(sample, category=None) for sample in samples], preset=preset).save(path)
    return path


def _errors(table: Path, ours: str, theirs: str) -> str:
    truth = [float(row["azimuth"]) for row in runtime_peer.read(table)]
    answers = [row["azimuth"] for row in csv.DictReader(ours.splitlines())], theirs.split()
    errors = [metrics.errors(np.array(side, float), truth) for side in answers]
    assert max(map(metrics.median_error, errors)) < 45
    return "mean error {:.1f} / {:.1f}; within 30: {:.1%} / {:.1%}".format(
        *(side.mean() for side in errors), *(metrics.share_within(side, 30) for side in errors)
    )


def cases(data: Path | None, keep: Path) -> Iterator[Case]:
    tables = (
        {name: [data / table for table in pair] for name, pair in TABLES.items()}
        if data
        else {"toys": toy_tables(keep)}
    )
    for name, (train, test) in tables.items():
        default, fast = (
            _model(keep / f"{name}.safetensors", train),
            _model(keep / f"{name}-fast.safetensors", train, "fast"),
        )
        # Without its categories, so that one model answers for every row.
        rows, unnamed = runtime_peer.read(test.absolute()), keep / f"{name}-objects.csv"
        with unnamed.open("w", newline="") as file:
            writer = csv.DictWriter(file, [key for key in rows[0] if key != "category"], extrasaction="ignore")
            writer.writeheader()
            writer.writerows(rows)
        yield Case(
            f"files to angles, {name}, {len(rows)} objects",
            process("jaxpose", "predict", default, unnamed),
            {runtime: process(*peer_command(runtime, keep, name, train, test)) for runtime in runtime_peer.RUNTIMES},
            functools.partial(_errors, test),
            repeats=2,
            slow_seconds=5,
            variants={"preset fast": process("jaxpose", "predict", fast, unnamed)},
        )
