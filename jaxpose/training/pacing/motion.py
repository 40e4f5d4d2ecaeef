"""Where a capture's object is, and which way its near side moves."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from jaxpose.data import crops
from jaxpose.training.pacing.path import Cells

_SIDE = 96
# The share of all change that may lie beyond each edge of the moving part.
_OUTSIDE = 0.015


def _small(pictures: Sequence[np.ndarray]) -> np.ndarray:
    return np.stack([crops.resize(pixels, (_SIDE, _SIDE)) for pixels in pictures])


def moving_part(pictures: Sequence[np.ndarray]) -> np.ndarray:
    """The box that changes, as shares of the picture. Before a still camera it is the object, and otherwise all."""
    blurred = np.stack([cv2.GaussianBlur(pixels, (0, 0), 1.5) for pixels in _small(pictures)]).astype(np.float32)
    # Noise and shaking change neighbouring frames as much as distant ones.
    change = np.maximum(blurred.var(axis=0) - 0.5 * np.square(np.diff(blurred, axis=0)).mean(axis=0), 0).sum(axis=2)
    change = np.minimum(change, np.quantile(change, 0.95)) + 1e-6
    shares = (np.cumsum([0, *change.sum(axis=axis)]) / change.sum() for axis in (0, 1))
    return np.transpose([np.interp([_OUTSIDE, 1 - _OUTSIDE], share, np.linspace(0, 1, _SIDE + 1)) for share in shares])


def leftward(pictures: Sequence[np.ndarray]) -> np.ndarray:
    """For each step, how far the middle of the picture moves left against its sides, in widths.

    The near side of an object that turns clockwise moves left, and its outline and its background do not.
    """
    grey = [cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) for pixels in _small(pictures)]
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow.setFinestScale(0)
    y, x = np.mgrid[-1 : 1 : _SIDE * 1j, -1 : 1 : _SIDE * 1j]
    # Seen from above, the far side shows at the top, and moves the other way.
    near = np.exp(-((x / 0.45) ** 2) - ((y - 0.3) / 0.45) ** 2)
    weights = near / near.sum() - (1 - near) / (1 - near).sum()
    return np.array([np.vdot(-weights, flow.calc(a, b, None)[..., 0]) / _SIDE for a, b in pairwise(grey)])  # type: ignore[call-overload]


def crossing(cells: Cells) -> np.ndarray:
    """For each step, how much more of the centred features crosses the middle to the left than to the right.

    Unlike `leftward`, this follows a lone handle, and across long steps.
    """
    rows, columns = cells.shape[1:3]
    left, right = (cells[:, rows // 3 : 5 * rows // 6, columns // 2 - side] for side in (1, 0))
    return np.sum(right[:-1] * left[1:] - left[:-1] * right[1:], axis=(1, 2), dtype=float)
