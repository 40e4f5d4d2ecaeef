"""What three angles cost: one network and one set of features, under a head for rotations and one for the azimuth."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import jaxpose
from experiments.benchmarks.harness import Case
from jaxpose import metrics
from jaxpose.data import synthetic


def cases(data: Path | None) -> Iterator[Case]:
    train, pictures = synthetic.tumbled(range(3), 20), [sample.image for sample in synthetic.tumbled(range(7, 12), 60)]
    three, one = jaxpose.fit(train, copies=0), jaxpose.fit(train, copies=0, tilt="none")

    def agree(ours: np.ndarray, theirs: np.ndarray) -> str:
        gap = metrics.median_error(metrics.errors(ours, theirs))
        assert gap < 5
        return f"azimuths within {gap:.1f} degrees (median)"

    peers = {"the same, with the azimuth alone": lambda: one.predict(pictures).azimuth}
    yield Case(f"three angles, {len(pictures)} crops", lambda: three.predict(pictures).azimuth, peers, agree)
