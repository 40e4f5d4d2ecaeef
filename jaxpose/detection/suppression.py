"""One box for each object."""

import numpy as np

from jaxpose.detection.detector import Found
from jaxpose.geometry.boxes import iou

# A box is a duplicate if it overlaps a better one this much, or has this share of its area inside it.
MAX_OVERLAP, MAX_INSIDE = 0.4, 0.99


def distinct(found: Found) -> list[int]:
    """Which of the boxes are no duplicates, best first."""
    overlap, area = iou(found[:, :4], found[:, :4]), np.prod(found[:, 2:4] - found[:, :2], axis=1)
    inside = overlap / (1 + overlap) * (area[:, None] + area[None]) / area[:, None]
    duplicate = (overlap > MAX_OVERLAP) | (inside > MAX_INSIDE)
    kept: list[int] = []
    for index in np.argsort(-found[:, 4], kind="stable").tolist():
        if not duplicate[index, kept].any():
            kept.append(index)
    return kept
