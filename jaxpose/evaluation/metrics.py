"""How good a set of answers is. Angles are in degrees, shares are from 0 to 1, and arrays have an entry an object."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxpose.geometry import circle, rotations

# A confidence is the probability of an error within this bound.
CONFIDENCE_TOLERANCE_DEG = 15.0
# An error beyond this takes the front for the back, or left for right in profile.
FLIP_DEG = 150.0
# An answer beyond this error counts as wrong.
WRONG_DEG = 30.0
# Keeps an error that lies on a bound inside it, whatever float32 did to the angles.
_SLACK_DEG = 1e-4


def errors(predicted: ArrayLike, truth: ArrayLike, *, symmetry: int = 1, spread_deg: ArrayLike = 0.0) -> np.ndarray:
    """The angular error of each answer. For a coarse label it is the distance to the range `truth` ± `spread_deg`.

    >>> metrics.errors([350, 10], [10, 190]).tolist()
    [20.0, 180.0]
    """
    distance = circle.distance(np.asarray(predicted, float), np.asarray(truth, float), symmetry=symmetry)
    return np.maximum(distance - np.asarray(spread_deg), 0.0)


def rotation_errors(predicted: ArrayLike, truth: ArrayLike, *, symmetry: int = 1) -> np.ndarray:
    """The geodesic angle between rotations, each given as a row of azimuth, elevation and roll.

    >>> metrics.rotation_errors([[30, 10, 0]], [[30, 10, 25]]).round().tolist()
    [25.0]
    """
    answered, labelled = (rotations.from_angles(*np.asarray(angles, float).T) for angles in (predicted, truth))
    return rotations.distance(answered, labelled, symmetry=symmetry)


def mean_error(error: ArrayLike) -> float:
    """The mean of the errors. It is NaN for no errors at all, as each summary here is."""
    return float(np.mean(np.asarray(error))) if np.size(error) else np.nan


def median_error(error: ArrayLike) -> float:
    """The median of the errors."""
    return float(np.median(np.asarray(error))) if np.size(error) else np.nan


def trimmed_mean(error: ArrayLike, keep: float) -> float:
    """The mean of the smallest errors. With `keep=0.9` it is what Fenzi and Ostermann call the 90th percentile."""
    ordered = np.sort(np.asarray(error))
    return mean_error(ordered[: max(1, round(keep * len(ordered)))])


def is_within(error: ArrayLike, tolerance_deg: float) -> np.ndarray:
    """Which errors are within the tolerance, bound included. NaN, a missing answer, is not."""
    return np.asarray(error) <= tolerance_deg + _SLACK_DEG


def share_within(error: ArrayLike, tolerance_deg: float) -> float:
    """The share of the errors within the tolerance, bound included."""
    return mean_error(is_within(error, tolerance_deg))


def round_to_grid(azimuth: ArrayLike, step_deg: float = 15.0) -> np.ndarray:
    """The nearest multiple of the step, to compare with work that answers on a grid."""
    return circle.wrap(np.floor(np.asarray(azimuth, float) / step_deg + 0.5) * step_deg)


def flip_rate(error: ArrayLike) -> float:
    """The share of the errors over 150 degrees."""
    return mean_error(np.asarray(error) > FLIP_DEG)


def view_index(azimuth: ArrayLike, bins: int, *, symmetry: int = 1) -> np.ndarray:
    """The bin of each angle. With symmetry, the bins divide the part of the turn that does not repeat."""
    return circle.bin_index(np.asarray(azimuth, float) * symmetry, bins)


def confusion_matrix(predicted: ArrayLike, truth: ArrayLike, bins: int, *, symmetry: int = 1) -> np.ndarray:
    """Counts, with a row for each true bin and a column for each predicted bin."""
    counts = np.zeros((bins, bins), int)
    np.add.at(counts, (view_index(truth, bins, symmetry=symmetry), view_index(predicted, bins, symmetry=symmetry)), 1)
    return counts


def mppe(predicted: ArrayLike, truth: ArrayLike, bins: int, *, symmetry: int = 1) -> float:
    """Mean precision in pose estimation: the mean diagonal of the row-normalised confusion, over bins that occur."""
    counts = confusion_matrix(predicted, truth, bins, symmetry=symmetry)
    totals = counts.sum(axis=1)
    return float(np.mean(np.diag(counts)[totals > 0] / totals[totals > 0]))


class Reliability(NamedTuple):
    """Groups of answers in rising order of confidence."""

    confidence: np.ndarray
    # The share that lies within `CONFIDENCE_TOLERANCE_DEG`.
    accuracy: np.ndarray
    size: np.ndarray

    @property
    def gap(self) -> float:
        return float(np.average(np.abs(self.confidence - self.accuracy), weights=self.size))


def reliability(confidence: ArrayLike, error: ArrayLike, *, groups: int = 5) -> Reliability:
    """Sort the answers by confidence and cut them into groups of equal size."""
    stated, hit = np.asarray(confidence, float), is_within(error, CONFIDENCE_TOLERANCE_DEG)
    members = np.array_split(np.argsort(stated, kind="stable"), min(groups, len(stated)))
    return Reliability(
        np.array([stated[group].mean() for group in members]),
        np.array([hit[group].mean() for group in members]),
        np.array([len(group) for group in members]),
    )


def calibration_error(confidence: ArrayLike, error: ArrayLike, *, groups: int = 5) -> float:
    """The mean gap between confidence and accuracy over equal groups."""
    return reliability(confidence, error, groups=groups).gap


def wrong_left(confidence: ArrayLike, error: ArrayLike, dropped: ArrayLike) -> np.ndarray:
    """The share of the errors over 30 degrees that remain once the least confident share `dropped` is gone.

    Answers of equal confidence go together, in proportion. It is NaN where there is no such error.
    """
    wrong = ~is_within(error, WRONG_DEG)
    if not wrong.any():
        return np.full(np.shape(dropped), np.nan)
    _, level, sizes = np.unique(np.asarray(confidence, float), return_inverse=True, return_counts=True)
    gone, caught = (np.cumsum([0, *counts]) / counts.sum() for counts in (sizes, np.bincount(level, wrong)))
    return np.asarray(1 - np.interp(np.asarray(dropped, float), gone, caught))
