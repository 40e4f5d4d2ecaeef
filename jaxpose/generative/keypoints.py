"""Local features of one picture: the method's input, and SIFT as one way to get it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

# The blur of the first level of OpenCV's scale space, and its levels an octave.
BASE_SIGMA = 1.6
LEVELS = 3
# The least size of a keypoint. Its descriptor is six times as wide.
SIZE = 6.0


class Keypoints(NamedTuple):
    """Features padded to a fixed number m. Training views add a leading axis."""

    # Shape (m, d), of any scale.
    descriptors: Any
    # Shape (m, 2): x and y as shares of the object's box, from 0 to 1, or as `to_isotropic` gives them.
    locations: Any
    # Shape (m,): false for padding.
    valid: Any


def grid_locations(columns: int, rows: int) -> np.ndarray:
    """The centres of a grid's cells in the unit square, row by row."""
    x, y = np.meshgrid((np.arange(columns) + 0.5) / columns, (np.arange(rows) + 0.5) / rows)
    return np.stack([x.ravel(), y.ravel()], axis=1).astype(np.float32)


def _stretch(width: int, height: int) -> np.ndarray:
    return np.array([[width, height]], np.float32) / np.float32(np.sqrt(width * height))


def to_isotropic(shares: np.ndarray, width: int, height: int) -> np.ndarray:
    """Locations whose x and y have one unit, the root of the box's area. The centre stays at 0.5."""
    return (shares - 0.5) * _stretch(width, height) + 0.5


def to_shares(isotropic: np.ndarray, width: int, height: int) -> np.ndarray:
    return (isotropic - 0.5) / _stretch(width, height) + 0.5


def _upright(place: Sequence[float], size: float) -> Any:
    """A keypoint with no rotation, read from a level of the scale space with under a third of the usual blur."""
    import cv2

    octave, level = divmod(max(0, round(LEVELS * np.log2(0.3 * size / 2 / BASE_SIGMA))), LEVELS)
    return cv2.KeyPoint(place[0], place[1], size, 0, 0, octave | level << 8)


def sift(pixels: np.ndarray, *, detected: int, grid: int = 0, plain: bool = False) -> Keypoints:
    """SIFT features of a uint8 RGB crop: the strongest `detected` keypoints, then up to `grid` evenly spread ones.

    They are upright RootSIFT, one for each place, half as large again as detected.

    Args:
        pixels: Of shape (height, width, 3).
        detected: The most keypoints to keep.
        grid: The most features to add on a grid.
        plain: Keep keypoints as OpenCV orients and sizes them, and take no root.

    Returns:
        Descriptors of shape (`detected + grid`, 128), their locations as shares of the crop, and a mask.
    """
    import cv2

    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    height, width = grey.shape
    engine = cv2.SIFT.create(contrastThreshold=0.04 if plain else 0.02)
    points = sorted(engine.detect(grey), key=lambda point: -point.response) if detected else []
    if not plain:
        points = list({point.pt: _upright(point.pt, max(1.5 * point.size, SIZE)) for point in points}.values())
    points = points[:detected]
    if grid:
        columns = int(np.clip(np.sqrt(grid * width / height), 1, grid))
        places = grid_locations(columns, grid // columns) * [width, height] - 0.5
        points += [_upright(place, SIZE) for place in places.tolist()]

    total = detected + grid
    descriptors, locations = np.zeros((total, 128), np.float32), np.zeros((total, 2), np.float32)
    if points:
        descriptors[: len(points)] = engine.compute(grey, points)[1]
        locations[: len(points)] = (np.array([point.pt for point in points]) + 0.5) / [width, height]
    mass = descriptors.sum(axis=1, keepdims=True)
    scaled = descriptors / 512 if plain else np.sqrt(descriptors / np.maximum(mass, 1))
    # A blank patch has no gradient to describe.
    return Keypoints(scaled, locations, mass[:, 0] > 0)
