"""From files to angles: the default model against the usual PyTorch script. Each is first fitted on the same table."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import jaxpose
from experiments.benchmarks.harness import Case
from experiments.benchmarks.torch_peer import Ridge
from experiments.benchmarks.toys import toy_files
from jaxpose import metrics
from jaxpose.data.sources import read_labelled


def cases(data: Path | None) -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder:
        if data:
            train, test = (read_labelled([data / f"epfl-cars/{name}.csv"]) for name in ("train", "test"))
        else:
            train, test = toy_files(Path(folder), range(5), 24), toy_files(Path(folder), range(5, 15), 100)
        model = jaxpose.fit(train)
        peer = Ridge().fit([sample.image for sample in train], [sample.azimuth_deg for sample in train])
        files, truth = [sample.image for sample in test], [sample.azimuth_deg for sample in test]

        def agree(ours: np.ndarray, theirs: np.ndarray) -> str:
            assert metrics.median_error(metrics.errors(ours, theirs)) < 10
            return "mean error {:.2f} / {:.2f}".format(*(metrics.errors(x, truth).mean() for x in (ours, theirs)))

        yield Case(
            f"files to angles, {len(files)} {'EPFL' if data else 'toy'} cars",
            lambda: model.predict(files).azimuth,
            {"transformers, 224 x 224, float32, ridge": lambda: peer.predict(files)},
            agree,
            repeats=3,
        )
