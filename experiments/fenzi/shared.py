"""What the three experiments share."""

import argparse
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

import jaxpose
from experiments import common
from jaxpose import Sample, metrics
from jaxpose.data.sources import read_labelled


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = common.parser(description)
    # The printed form is near chance, so it is not where these experiments start.
    arguments.set_defaults(preset="default")
    return arguments


def epfl(arguments: argparse.Namespace, split: str) -> list[Sample]:
    return read_labelled(arguments.data / "epfl-cars" / f"{split}.csv")


def by_instance(samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    names = dict.fromkeys(str(sample.instance) for sample in samples)
    return {name: [sample for sample in samples if sample.instance == name] for name in names}


def preset(arguments: argparse.Namespace) -> str | None:
    return None if arguments.preset == "default" else arguments.preset


def fit(arguments: argparse.Namespace, samples: Sequence[Sample], **settings: Any) -> jaxpose.Model:
    return jaxpose.fit(samples, method="generative", preset=preset(arguments), **(dict(arguments.settings) | settings))


def without_geometry(model: jaxpose.Model, **settings: Any) -> jaxpose.Model:
    """The same fitted tracks and clusters, matched with no graph."""
    return dataclasses.replace(model, method=model.method.replace(geometry=False, **settings))


def azimuths(samples: Sequence[Sample]) -> np.ndarray:
    return np.array([sample.azimuth_deg for sample in samples], float)


def errors(model: jaxpose.Model, samples: Sequence[Sample]) -> np.ndarray:
    return metrics.errors(model.predict(samples).azimuth, azimuths(samples))
