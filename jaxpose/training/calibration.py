"""Fit the density's sharpness and the confidence to held-out scores."""

import jax
import numpy as np
from jaxtyping import Float

from jaxpose.evaluation.metrics import CONFIDENCE_TOLERANCE_DEG
from jaxpose.geometry import circle
from jaxpose.inference import answers
from jaxpose.inference.answers import Calibration

# Labels are seldom better than this, so no density should be sharper.
LABEL_NOISE_DEG = 2.0
# The weight of "confidence equals mass", which decides when the held-out answers are few or all right.
PRIOR_WEIGHT = 1.0


def calibrate(
    scores: Float[np.ndarray, "n 360"],
    answer_deg: np.ndarray,
    truth_deg: np.ndarray,
    spread_deg: np.ndarray,
    symmetry: int,
) -> Calibration:
    """A coarse label stands for every angle of its range, each as likely."""
    away = circle.distance(circle.GRID_DEG[None], truth_deg[:, None], symmetry=symmetry)
    truth = np.exp(-0.5 * ((away - spread_deg[:, None]).clip(0) / LABEL_NOISE_DEG) ** 2)
    truth /= truth.sum(axis=1, keepdims=True)
    sharpness = _sharpness(scores, truth)

    mass = jax.jit(jax.vmap(lambda row, angle: answers.mass(jax.nn.softmax(row), angle, symmetry)))
    log_odds = np.asarray(answers.log_odds(mass(sharpness * scores, answer_deg)), float)
    error = circle.distance(answer_deg, truth_deg, symmetry=symmetry)
    reach = CONFIDENCE_TOLERANCE_DEG
    overlap = (np.minimum(error + reach, spread_deg) - np.maximum(error - reach, -spread_deg)).clip(0)
    right = np.where(spread_deg > 0, overlap / (2 * spread_deg).clip(1e-9), error <= reach)
    return Calibration(*map(np.float32, (sharpness, *_platt(log_odds, right))))


def _softmax(scores: np.ndarray) -> np.ndarray:
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def _sharpness(scores: np.ndarray, truth: np.ndarray) -> float:
    """Minimise the cross-entropy. It is convex, so bisect on its slope."""
    unit = float(np.mean(np.ptp(scores, axis=1))) or 1.0
    low, high = np.log(1e-2 / unit), np.log(1e4 / unit)
    for _ in range(16):
        middle = (low + high) / 2
        too_sharp = np.sum((_softmax(np.float32(np.exp(middle)) * scores) - truth) * scores) > 0
        low, high = (low, middle) if too_sharp else (middle, high)
    return float(np.exp(low))


def _platt(log_odds: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Logistic regression with a prior, by the bound of Böhning and Lindsay (1988), which cannot overshoot."""
    design = np.stack([log_odds, np.ones_like(log_odds)], axis=1)
    prior = weights = np.array([1.0, 0.0])
    step = np.linalg.inv(design.T @ design / 4 + PRIOR_WEIGHT * np.eye(2))
    for _ in range(500):
        gradient = design.T @ (1 / (1 + np.exp(-design @ weights)) - right) + PRIOR_WEIGHT * (weights - prior)
        weights = weights - step @ gradient
    # Confidence must not fall as the mass rises. If the data say so, they say that the mass tells nothing.
    rate = (right.sum() + 0.5) / (len(right) + 1)
    return weights if weights[0] > 0 else np.array([0.0, np.log(rate / (1 - rate))])
