"""What three angles cost: `any`, against itself with only the azimuth's part of its head."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import jaxpose
from experiments.benchmarks.harness import Case
from jaxpose import methods, metrics
from jaxpose.data import synthetic
from jaxpose.heads.linear import LinearHead


def _azimuth_alone(model: jaxpose.Model) -> jaxpose.Model:
    method = methods.configure(model.method.name, {**model.method.settings, "tilt": None})
    count, head, calibration = method.head.output_count, model.params.head, model.calibration
    return dataclasses.replace(
        model,
        method=method,
        params=model.params._replace(head=LinearHead(head.kernel[...][:, :count], head.bias[...][:count])),
        calibration=calibration._replace(sharpness=calibration.sharpness[:1], confidence=calibration.confidence[:1]),
    )


def _agree(ours: np.ndarray, theirs: np.ndarray) -> str:
    gap = metrics.median_error(metrics.errors(ours, theirs))
    assert gap < 5
    return f"azimuths within {gap:.1f} degrees (median)"


def cases(data: Path | None) -> Iterator[Case]:
    three, pictures = jaxpose.load("any"), [sample.image for sample in synthetic.tumbled(range(7, 11), 8)] * 4
    one = _azimuth_alone(three)
    peers = {"the same, with the azimuth alone": lambda: one.predict(pictures).azimuth}
    yield Case(
        f"three angles, {len(pictures)} crops", lambda: three.predict(pictures).azimuth, peers, _agree, repeats=5
    )
