"""One picture, from the start of the process to the answer, with warm caches."""

import csv
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

import jaxpose
from experiments.benchmarks.harness import Case
from experiments.benchmarks.torch_peer import Ridge
from experiments.benchmarks.toys import toy_files
from jaxpose import circle


def _output(*arguments: str | Path) -> str:
    return subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True, check=True).stdout


def _agree(ours: str, peer: str) -> str:
    gap = circle.distance(float(next(csv.DictReader(ours.splitlines()))["azimuth"]), float(peer))
    assert gap < 15, gap
    return f"angles differ by {gap:.1f}"


def cases(data: Path | None) -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train = toy_files(folder, range(3), 12)
        jaxpose.fit(train, copies=0).save(folder / "model")
        peer = Ridge().fit([sample.image for sample in train], [sample.azimuth_deg for sample in train])
        torch.save(peer.head, folder / "head")
        picture = train[2].image
        yield Case(
            "one picture, process start to answer",
            lambda: _output("jaxpose", "predict", folder / "model", picture),
            {"the PyTorch script": lambda: _output("experiments.benchmarks.torch_peer", folder / "head", picture)},
            _agree,
        )
