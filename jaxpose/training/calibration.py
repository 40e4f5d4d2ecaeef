"""Fit the densities' sharpness and the confidences to held-out evidence."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, PyTree
from scipy import optimize, special

from jaxpose.evaluation.metrics import CONFIDENCE_TOLERANCE_DEG
from jaxpose.geometry import circle
from jaxpose.inference import answers
from jaxpose.inference.answers import Calibration, Memory
from jaxpose.methods.parts import Head
from jaxpose.records.labels import Labels
from jaxpose.runtime import batching, devices

# Labels are seldom better than this, so no density should be sharper.
LABEL_NOISE_DEG = 2.0
BATCH = 128


class Trials(NamedTuple):
    """What a head said of crops that it had not been fitted to."""

    outputs: Float[np.ndarray, "n outputs"]
    # From what that head had seen.
    distance: Float[np.ndarray, " n"]
    labels: Labels
    # How much each counts. They add up to the number of independent objects behind the trials.
    weight: Float[np.ndarray, " n"]


def _mapped(function: Callable[..., PyTree], head: Head, shared: PyTree, items: PyTree) -> PyTree:
    return jax.vmap(lambda item: function(head, *shared, *item))(items)


def each(function: Callable[..., PyTree], head: Head, shared: tuple[PyTree, ...], *columns: np.ndarray) -> PyTree:
    """`function(head, *shared, *row)` for each row of the columns, in batches of one compiled size."""
    mapped = functools.partial(devices.spread(_mapped, 2), function, head, devices.replicate(shared))
    rows = list(zip(*(np.asarray(column, np.float32) for column in columns), strict=True))
    return batching.stack(next(batching.in_batches(mapped, [(None, rows)], [devices.round_up(BATCH)]))[1])


def _scores(head: Head, outputs: Array, angles_deg: Array) -> Array:
    return head.angle_scores(outputs, angles_deg)


def angle_scores(head: Head, outputs: np.ndarray, labels: Labels) -> Float[np.ndarray, "n angles 360"]:
    """Each angle's score on its grid, with the other angles at their labels."""
    return each(_scores, head, (), outputs, np.nan_to_num(labels.angles_deg))


def _find(head: Head, calibration: Calibration, outputs: Array, distance: Array) -> answers.Found:
    return answers.find(head, outputs, answers.doubt_at(head, calibration, outputs, distance))


def calibrate(head: Head, trials: Trials, memory: Memory | None = None) -> tuple[Calibration, np.ndarray]:
    """Also gives each trial's answer, as azimuth, elevation and roll."""
    labels = trials.labels
    cues = each(answers.cues, head, (), trials.outputs, trials.distance).astype(float)
    cue_range = np.stack([cues.min(axis=(0, 1)), cues.max(axis=(0, 1))])
    # Crops that count as unknown get a flat density anyway, and would only blunt the others'.
    known = special.expit((memory.limit - np.log(trials.distance)) / answers.STEP_WIDTH) if memory else 1.0
    weight, scores = trials.weight * known, angle_scores(head, trials.outputs, labels)
    sharpness = []
    for angle, axis in enumerate(head.axes):
        away = circle.distance(axis.angles_deg[None], labels.angles_deg[:, angle, None], symmetry=axis.symmetry)
        # A coarse label stands for every azimuth of its range, each as likely.
        away = (away - (angle == 0) * labels.spread_deg[:, None]).clip(0)
        truth = special.softmax(-0.5 * (away / LABEL_NOISE_DEG) ** 2, axis=1)
        used = ~np.isnan(labels.angles_deg[:, angle])
        sharpness.append(_sharpness(scores[used, angle], axis.log_shares, truth[used], cues[used, angle], weight[used]))
    ceiling = 1 - 0.5 / (weight.sum() + 1)
    draft = Calibration(np.array(sharpness), np.zeros((1, 4)), cue_range, np.array(ceiling), memory)
    found = each(_find, head, (_single(draft),), trials.outputs, trials.distance)
    reach, spread = CONFIDENCE_TOLERANCE_DEG, labels.spread_deg
    confidence = []
    for index, space in enumerate((circle.Circle(head.symmetry), head.space)[: found.masses.shape[1]]):
        error = space.distance(space.from_angles(found.angles_deg), space.from_angles(labels.angles_deg))
        overlap = (np.minimum(error + reach, spread) - np.maximum(error - reach, -spread)).clip(0)
        right, used = np.where(spread > 0, overlap / (2 * spread).clip(1e-9), error <= reach), ~np.isnan(error)
        confidence.append(_confidence(found.cues[used, index], right[used], weight[used], ceiling))
    return _single(draft._replace(confidence=np.array(confidence))), found.angles_deg


def _single(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda x: np.asarray(x, np.float32), tree)


def _regress(
    loss: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    cues: np.ndarray,
    weight: np.ndarray,
    prior: list[float],
    stiffness: list[float],
    bounds: list[tuple[float | None, float | None]],
) -> np.ndarray:
    """Weights for the cues, under a Gaussian prior. `loss` gives each trial's loss, and its slope in their sum.

    The first cue is 1. The next two have no natural zero, so the prior and the bounds hold about their means.
    """
    centre = np.zeros(len(prior))
    centre[1:3] = weight @ cues[:, 1:3] / max(weight.sum(), 1e-9)

    def total(weights: np.ndarray) -> tuple[float, np.ndarray]:
        losses, slopes = loss((cues - centre) @ weights)
        pull = np.multiply(stiffness, weights - prior)
        return weight @ losses + pull @ (weights - prior) / 2, (weight * slopes) @ (cues - centre) + pull

    weights = optimize.minimize(total, prior, jac=True, bounds=bounds, options={"ftol": 1e-6}).x
    weights[0] -= weights @ centre
    return weights


def _sharpness(
    scores: np.ndarray, log_shares: np.ndarray, truth: np.ndarray, cues: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Minimise the cross-entropy. A density may not sharpen as its peak falls, or as its crop grows stranger."""
    at_truth = np.sum(truth * scores, axis=1)

    def loss(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sharpness = np.exp(logs.clip(max=20))
        logits = sharpness.astype(np.float32)[:, None] * scores + log_shares[None]
        terms = np.exp(logits - (top := logits.max(axis=1))[:, None])
        total = terms.sum(axis=1)
        return top + np.log(total) - sharpness * at_truth, sharpness * ((terms * scores).sum(axis=1) / total - at_truth)

    usual = float(np.log(10) - np.median(cues[:, 1]))
    return _regress(loss, cues, weight, [usual, 0, 0], [0.1, 1, 0.5], [(usual - 7, usual + 7), (-1, 3), (-8, 0)])


def _confidence(cues: np.ndarray, right: np.ndarray, weight: np.ndarray, ceiling: float) -> np.ndarray:
    """Logistic regression. Its prior, that confidence equals mass, decides when the trials are few or all right."""

    def loss(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        share = special.expit(logits).clip(1e-12)
        stated = ceiling * share
        losses = -right * np.log(stated) - (1 - right) * np.log1p(-stated)
        return losses, (stated - right) * (1 - share) / (1 - stated)

    bounds: list[tuple[float | None, float | None]] = [(None, None), (0, None), (None, 0), (0.1, None)]
    return _regress(loss, cues, weight, [0, 0, 0, 1], [0.5, 0.5, 0.1, 2], bounds)
