"""One box for each object."""

import numpy as np

from jaxpose.geometry.boxes import iou

# A box is a duplicate if it overlaps a better one this much, or has this share of its area inside it.
MAX_OVERLAP, MAX_INSIDE = 0.4, 0.9


def suppress(found: np.ndarray) -> np.ndarray:
    """The rows of boxes and scores that are no duplicates, best first."""
    found = found[np.argsort(-found[:, 4], kind="stable")]
    overlap, area = iou(found[:, :4], found[:, :4]), np.prod(found[:, 2:4] - found[:, :2], axis=1)
    inside = overlap / (1 + overlap) * (area[:, None] + area[None]) / area[:, None]
    duplicate = (overlap > MAX_OVERLAP) | (inside > MAX_INSIDE)
    kept: list[int] = []
    for index in range(len(found)):
        if not duplicate[index, kept].any():
            kept.append(index)
    return found[kept]
