"""One box for each object."""

import numpy as np

from jaxpose.detection.detector import Found
from jaxpose.geometry.boxes import iou

# A box is a duplicate if it overlaps a better one this much, or has this share of its area inside it.
MAX_OVERLAP, MAX_INSIDE = 0.4, 0.99


def shares_inside(found: Found) -> np.ndarray:
    """For each box, a row with the share of its area that lies in each box."""
    overlap, area = iou(found[:, :4], found[:, :4]), np.prod(found[:, 2:4] - found[:, :2], axis=1)
    return np.asarray(overlap / (1 + overlap) * (area[:, None] + area[None]) / area[:, None])


def distinct(found: Found) -> list[int]:
    """Which of the boxes are no duplicates, best first."""
    duplicate = (iou(found[:, :4], found[:, :4]) > MAX_OVERLAP) | (shares_inside(found) > MAX_INSIDE)
    kept: list[int] = []
    for index in np.argsort(-found[:, 4], kind="stable").tolist():
        if not duplicate[index, kept].any():
            kept.append(index)
    return kept
