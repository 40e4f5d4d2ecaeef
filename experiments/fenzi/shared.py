"""What the three experiments share."""

import argparse
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

import jaxpose
from experiments import common
from jaxpose import Sample, circle
from jaxpose.data.sources import read_labelled
from jaxpose.methods.parts import Params

# Of the pose classifier that the paper's baseline relies on: front, left, back and right.
BINS = 4
ANGLES_DEG = circle.bin_centres(7200)
GRAPH: dict[str, Any] = {}
GEOMETRY_OFF = {"geometry": False}


def parser(description: str | None) -> argparse.ArgumentParser:
    return common.parser(description, presets=("default", "paper"))


def epfl(arguments: argparse.Namespace, split: str) -> list[Sample]:
    return read_labelled(arguments.data / "epfl-cars" / f"{split}.csv")


def by_instance(samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    names = dict.fromkeys(str(sample.instance) for sample in samples)
    return {name: [sample for sample in samples if sample.instance == name] for name in names}


def preset(arguments: argparse.Namespace) -> str | None:
    return None if arguments.preset == "default" else arguments.preset


def fit(arguments: argparse.Namespace, samples: Sequence[Sample], **settings: Any) -> jaxpose.Model:
    return jaxpose.fit(samples, method="generative", preset=preset(arguments), **(dict(arguments.settings) | settings))


def azimuths(samples: Sequence[Sample]) -> np.ndarray:
    return np.array([sample.azimuth_deg for sample in samples], float)


def scores(model: jaxpose.Model, samples: Sequence[Sample], *variants: Mapping[str, Any]) -> np.ndarray:
    """For each change to the settings of matching, each sample's score at `ANGLES_DEG`.

    One program serves all variants, so they share the features and, where they can, the search for candidates.
    """
    heads = [model.method.replace(**variant).head for variant in variants]

    @jax.jit
    def score(params: Params, inputs: Any) -> list[jax.Array]:
        features = model.method.encoder.features(params, inputs)
        return [head.score(head.outputs(params.head, features), ANGLES_DEG) for head in heads]

    return np.stack([np.array(score(model.params, model.prepare(s.image, s.box))) for s in samples], axis=1)


def best(scores: np.ndarray, classified_deg: np.ndarray | None = None) -> np.ndarray:
    """The best angles. A classifier's answers act as the baseline's prior: even over their bins, and 0 elsewhere."""
    if classified_deg is not None:
        allowed = circle.bin_index(ANGLES_DEG, BINS)[None] == circle.bin_index(classified_deg, BINS)[:, None]
        scores = np.where(allowed, scores, -np.inf)
    return ANGLES_DEG[scores.argmax(axis=-1)]


def classify(train: Sequence[Sample], test: Sequence[Sample], **settings: Any) -> np.ndarray:
    """The centre of the bin that a classifier gives each test sample."""
    return jaxpose.fit(train, bins=BINS, from_=None, **settings).predict(test).azimuth


def share_in_bin(classified_deg: np.ndarray, samples: Sequence[Sample]) -> float:
    return float(np.mean(circle.bin_index(classified_deg, BINS) == circle.bin_index(azimuths(samples), BINS)))
