"""The head of the peers' scripts: ridge regression from patch tokens onto bumps over the azimuth."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

STRENGTHS = (0.03, 0.1, 0.3, 1.0, 3.0)
FOLDS = 5


def _bumps(azimuths_deg: np.ndarray) -> np.ndarray:
    """A Fourier basis holds them in 32 columns, where a column a degree would slow the peer down."""
    orders = np.arange(1, 17)
    phases = np.deg2rad(azimuths_deg[:, None] * orders)
    return np.float32(np.hstack([np.cos(phases), np.sin(phases)]) * np.tile(np.exp(-((orders * 0.13) ** 2)), 2))


def fit(features: np.ndarray, azimuths_deg: Sequence[float], groups: Sequence[str]) -> dict[str, np.ndarray]:
    """`features` are those of the crops, then of their mirror images. Held-out groups choose the strength."""
    angles, grid = np.r_[azimuths_deg, np.negative(azimuths_deg)], _bumps(np.arange(360.0))
    mean, folds = features.mean(axis=0), np.tile(np.unique(groups, return_inverse=True)[1] % FOLDS, 2)
    features = features - mean
    features /= np.sqrt(np.einsum("nd,nd->n", features, features))[:, None]
    gram, targets = features @ features.T, _bumps(angles)

    def solve(rows: np.ndarray, strength: float) -> np.ndarray:
        return np.linalg.solve(gram[np.ix_(rows, rows)] + strength * np.eye(rows.sum(), dtype="f"), targets[rows])

    def held_out_error(strength: float) -> float:
        answers = np.zeros(len(angles))
        for out in (folds == fold for fold in np.unique(folds)):
            answers[out] = (gram[np.ix_(out, ~out)] @ solve(~out, strength) @ grid.T).argmax(axis=1)
        return float(np.abs((answers - angles + 180) % 360 - 180).mean())

    kernel = features.T @ solve(folds >= 0, min(STRENGTHS, key=held_out_error))
    return {"kernel": kernel, "bias": -mean @ kernel, "grid": grid}


def predict(head: Mapping[str, Any], features: Any) -> Any:
    """Whole degrees, from NumPy's arrays or PyTorch's."""
    return ((features @ head["kernel"] + head["bias"]) @ head["grid"].T).argmax(1)
