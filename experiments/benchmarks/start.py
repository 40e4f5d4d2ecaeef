"""One picture, from the start of the process to the answer, with warm caches."""

import csv
from collections.abc import Iterator
from pathlib import Path

from experiments.benchmarks.angles import peer_command
from experiments.benchmarks.harness import Case, process
from experiments.benchmarks.toys import toy_tables, write_table
from jaxpose import circle
from jaxpose.data.sources import read_labelled


def _agree(ours: str, peer: str) -> str:
    gap = circle.distance(float(next(csv.DictReader(ours.splitlines()))["azimuth"]), float(peer))
    assert gap < 30, gap
    return f"angles differ by {gap:.1f}"


def cases(data: Path | None, keep: Path) -> Iterator[Case]:
    train, test = toy_tables(keep)
    sample = read_labelled(test)[3]
    openvino = process(*peer_command("OpenVINO", keep, "toys", train, write_table(keep / "one.csv", [sample])))
    # It is spared asking the hub for newer weights.
    torch = process("experiments.benchmarks.torch_peer", keep / "toys.npz", sample.image, HF_HUB_OFFLINE="1")
    ours = process("jaxpose", "predict", "any", sample.image)
    yield Case(
        "one picture, process start to answer", ours, {"PyTorch": torch, "OpenVINO": openvino}, _agree, repeats=3
    )
