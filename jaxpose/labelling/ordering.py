"""Which object is most worth a label: one that the head doubts, that is like others it doubts, and unlike the labelled.

This is transductive experimental design (Yu, Bi and Tresp, 2006) on a model's outputs, with each object weighted by
its doubt. Doubt alone would pick the oddest crops, whose labels say little about the rest.
"""

import numpy as np
from jaxtyping import Float

from jaxpose.evaluation.metrics import WRONG_DEG
from jaxpose.geometry import circle

# The variance of a label, as a share of the outputs' own.
NOISE = 0.3


def doubts(densities: Float[np.ndarray, "n 360"], symmetry: int = 1) -> Float[np.ndarray, " n"]:
    """The probability that the likeliest azimuth is wrong."""
    away_deg = circle.distance(circle.GRID_DEG[None], densities.argmax(axis=1)[:, None], symmetry=symmetry)
    return np.sum(densities * (away_deg > WRONG_DEG / symmetry), axis=1) + 1e-3


def choose(
    known: Float[np.ndarray, "m outputs"],
    waiting: Float[np.ndarray, "n outputs"],
    doubt: Float[np.ndarray, " n"],
    count: int,
) -> list[int]:
    """The first `count` indices of `waiting`. Each is chosen as if those before it had been labelled."""
    points = np.concatenate([known, waiting]).astype(float)
    points -= points.mean(axis=0)
    points = np.column_stack([points / (np.sqrt(points.var(axis=0).sum()) or 1.0), np.ones(len(points))])
    seen, points = points[: len(known)], points[len(known) :]
    covariance = points @ np.linalg.solve(seen.T @ seen / NOISE + np.eye(points.shape[1]), points.T)
    chosen: list[int] = []
    for _ in range(min(count, len(points))):
        spread = covariance.diagonal() + NOISE
        gain = doubt * (doubt @ covariance**2) / spread
        gain[chosen] = -1
        chosen.append(best := int(gain.argmax()))
        covariance = covariance - np.outer(covariance[best], covariance[best]) / spread[best]
    return chosen
