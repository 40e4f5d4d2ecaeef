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
from jaxpose.inference.answers import Calibration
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
    distances: Float[np.ndarray, "n parts"]
    labels: Labels
    # How much each counts. They add up to the number of independent objects behind the trials.
    weight: Float[np.ndarray, " n"]
    # The probability that the crop is of a kind, and from a side, that the head knew.
    known: Float[np.ndarray, " n"] | float = 1.0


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


def _find(head: Head, calibration: Calibration, outputs: Array, distances: Array) -> answers.Found:
    return answers.find(head, outputs, answers.doubt_at(head, calibration, outputs, distances))


def calibrate(head: Head, trials: Trials) -> tuple[Calibration, np.ndarray]:
    """Also gives each trial's answer, as azimuth, elevation and roll."""
    labels = trials.labels
    cues = each(answers.cues, head, (), trials.outputs, trials.distances).astype(float)
    cue_range = np.stack([cues.min(axis=(0, 1)), cues.max(axis=(0, 1))])
    # Crops that count as unknown get a flat density anyway, and would only blunt the others'.
    known = np.broadcast_to(trials.known, len(trials.weight))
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
    draft = Calibration(np.array(sharpness), np.zeros(0), cue_range, np.array(ceiling))
    found = each(_find, head, (_single(draft),), trials.outputs, trials.distances)
    reach, spread = CONFIDENCE_TOLERANCE_DEG, labels.spread_deg
    confidence = []
    for index, space in enumerate((circle.Circle(head.symmetry), head.space)[: found.masses.shape[1]]):
        error = space.distance(space.from_angles(found.angles_deg), space.from_angles(labels.angles_deg))
        overlap = (np.minimum(error + reach, spread) - np.maximum(error - reach, -spread)).clip(0)
        right, used = np.where(spread > 0, overlap / (2 * spread).clip(1e-9), error <= reach), ~np.isnan(error)
        floor = (1 - known) * space.share(reach)
        cases = found.cues[:, index], right, trials.weight, floor, floor + known * ceiling
        confidence.append(_confidence(*(column[used] for column in cases)))
    return _single(draft._replace(confidence=np.array(confidence))), found.angles_deg


def _single(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda x: np.asarray(x, np.float32), tree)


class _Weight(NamedTuple):
    """A Gaussian prior on a cue's weight, and its bounds."""

    mean: float
    stiffness: float
    low: float | None = None
    high: float | None = None


def _regress(
    loss: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    cues: np.ndarray,
    weight: np.ndarray,
    priors: list[_Weight],
    centred: slice,
) -> np.ndarray:
    """Weights for the cues, of which the first is 1. `loss` gives each trial's loss, and its slope in their sum.

    The `centred` cues have no natural zero, so the first weight's prior holds at their means.
    """
    centre, (mean, stiffness) = np.zeros(len(priors)), np.array([prior[:2] for prior in priors]).T
    centre[centred] = weight @ cues[:, centred] / max(weight.sum(), 1e-9)

    def total(weights: np.ndarray) -> tuple[float, np.ndarray]:
        losses, slopes = loss((cues - centre) @ weights)
        pull = stiffness * (weights - mean)
        return weight @ losses + pull @ (weights - mean) / 2, (weight * slopes) @ (cues - centre) + pull

    weights = optimize.minimize(total, mean, jac=True, bounds=[prior[2:] for prior in priors], options={"ftol": 1e-6}).x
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
    priors = [
        _Weight(usual, 0.1, usual - 7, usual + 7),
        _Weight(0, 1, -1, 3),
        _Weight(0, 0.5, 0, 3),
        *[_Weight(0, 0.5, -8, 0)] * (cues.shape[1] - answers.SCORE_CUES),
    ]
    return _regress(loss, cues, weight, priors, slice(1, None))


def _confidence(
    cues: np.ndarray, right: np.ndarray, weight: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Logistic regression between bounds. Its prior, that confidence equals mass, decides when trials are few."""

    def loss(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        share = special.expit(logits)
        stated = (low + (high - low) * share).clip(1e-12)
        losses = -right * np.log(stated) - (1 - right) * np.log1p(-stated)
        return losses, (stated - right) / (stated * (1 - stated)) * (high - low) * share * (1 - share)

    distances = [_Weight(0, 0.1, high=0)] * (cues.shape[1] - answers.SCORE_CUES - 1)
    return _regress(
        loss,
        cues,
        weight,
        [_Weight(0, 0.5), _Weight(0, 0.5, 0), _Weight(0, 0.2, 0), *distances, _Weight(1, 2, 0.1)],
        slice(1, -1),
    )
