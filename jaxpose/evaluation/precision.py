"""Scores of detection and viewpoint together, by the rules of the PASCAL3D+ development kit."""

import numpy as np
from numpy.typing import ArrayLike

from jaxpose.evaluation import metrics
from jaxpose.geometry import boxes

MIN_IOU = 0.5
NO_MATCH = -1


def match(detected: ArrayLike, labelled: ArrayLike) -> np.ndarray:
    """For each detected box of one picture, the index of the labelled box that it takes, or `NO_MATCH`.

    Detections choose in the order given. Each tries only the box it overlaps most, and fails if that is taken.
    """
    overlaps = boxes.iou(detected, labelled)
    taken = np.full(len(overlaps), NO_MATCH)
    for index, overlap in enumerate(overlaps):
        if overlap.max(initial=0) >= MIN_IOU and overlap.argmax() not in taken:
            taken[index] = overlap.argmax()
    return taken


def average_precision(score: ArrayLike, matched: ArrayLike, objects: int, *, correct: ArrayLike = True) -> float:
    """The all-point area under precision against recall, for detections of `objects` labelled objects.

    Precision counts only the matches that are `correct`. Recall counts every match.
    """
    order = np.argsort(-np.asarray(score, float), kind="stable")
    found = np.asarray(matched, bool)
    precision = np.cumsum((found & np.asarray(correct, bool))[order]) / np.arange(1, len(order) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[found[order]].sum() / objects)


def average_viewpoint_precision(
    score: ArrayLike, predicted: ArrayLike, truth: ArrayLike, objects: int, views: int, *, symmetry: int = 1
) -> float:
    """AVP. `truth` holds the azimuth of the object that each detection took, or NaN where it took none."""
    matched = ~np.isnan(np.asarray(truth, float))
    answered, labelled = (
        metrics.view_index(np.nan_to_num(np.asarray(angles, float)), views, symmetry=symmetry)
        for angles in (predicted, truth)
    )
    return average_precision(score, matched, objects, correct=answered == labelled)


def fvp(error: ArrayLike, objects: int, tolerance_deg: float) -> float:
    """The share of all labelled objects within the tolerance, given the errors of those that were detected."""
    return float(np.count_nonzero(metrics.is_within(error, tolerance_deg)) / objects)
