"""Fit the density's sharpness and the confidence to held-out scores."""

import numpy as np
from jaxtyping import Float
from scipy import optimize, special

from jaxpose.evaluation.metrics import CONFIDENCE_TOLERANCE_DEG
from jaxpose.geometry import circle
from jaxpose.geometry.space import Space
from jaxpose.inference.answers import Calibration
from jaxpose.records.labels import Labels

# Labels are seldom better than this, so no density should be sharper.
LABEL_NOISE_DEG = 2.0


def calibrate(space: Space, scores: Float[np.ndarray, "n 360"], answer_deg: np.ndarray, labels: Labels) -> Calibration:
    """A coarse label stands for every angle of its range, each as likely."""
    spread_deg, reach = labels.spread_deg, CONFIDENCE_TOLERANCE_DEG
    away = space.distance(circle.GRID_DEG[None], labels.azimuth_deg[:, None])
    truth = special.softmax(-0.5 * ((away - spread_deg[:, None]).clip(0) / LABEL_NOISE_DEG) ** 2, axis=1)
    unit = float(np.mean(np.ptp(scores, axis=1))) or 1.0
    best = optimize.minimize_scalar(
        lambda log: -np.sum(truth * special.log_softmax(np.exp(log) / unit * scores, axis=1)), bounds=(-4.6, 9.2)
    )
    sharpness = np.exp(best.x) / unit
    near = space.distance(circle.GRID_DEG[None], answer_deg[:, None]) <= reach
    log_odds = special.logit(np.sum(special.softmax(sharpness * scores, axis=1) * near, axis=1).clip(1e-4, 1 - 1e-4))
    error = space.distance(answer_deg, labels.azimuth_deg)
    overlap = (np.minimum(error + reach, spread_deg) - np.maximum(error - reach, -spread_deg)).clip(0)
    right = np.where(spread_deg > 0, overlap / (2 * spread_deg).clip(1e-9), error <= reach)

    def loss(weights: np.ndarray) -> float:
        # The prior, that confidence equals mass, decides when the answers are few or all right.
        logits = weights[0] * log_odds + weights[1]
        return np.sum(np.logaddexp(0, logits) - right * logits) + np.sum((weights - (1, 0)) ** 2) / 2

    platt = optimize.minimize(loss, (1, 0), bounds=((0, None), (None, None))).x
    return Calibration(*map(np.float32, (sharpness, *platt)))
