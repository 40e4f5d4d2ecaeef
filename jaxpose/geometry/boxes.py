"""Geometry of boxes, given as x1, y1, x2, y2."""

import numpy as np
from numpy.typing import ArrayLike


def iou(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """The intersection over union of each of n boxes with each of m, with shape (n, m). Empty boxes give 0."""
    first = np.asarray(a, float).reshape(-1, 1, 4)
    second = np.asarray(b, float).reshape(1, -1, 4)
    common = _area(np.maximum(first[..., :2], second[..., :2]), np.minimum(first[..., 2:], second[..., 2:]))
    union = _area(first[..., :2], first[..., 2:]) + _area(second[..., :2], second[..., 2:]) - common
    return np.divide(common, union, out=np.zeros_like(common), where=union > 0)


def _area(top_left: np.ndarray, bottom_right: np.ndarray) -> np.ndarray:
    return np.maximum(bottom_right - top_left, 0).prod(axis=-1)
