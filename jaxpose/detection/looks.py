"""What an object or a scene looks like, in a few numbers that turning and moving hardly change."""

from typing import NamedTuple

import cv2
import numpy as np

from jaxpose.data import crops
from jaxpose.geometry.framing import Framing
from jaxpose.records.samples import Box

_SIDE = 16
# At a cut, the colours change by this many grey levels, and the layouts of light and dark correlate less than this.
CUT_COLOURS, CUT_LAYOUT = 8.0, 0.6


def colours(picture: crops.Picture, box: Box) -> np.ndarray:
    """Quantiles of brightness and of two hues, in the upper and the lower half of a box."""
    return _quantiles(crops.cut(picture, box, lambda *_: Framing(_SIDE, _SIDE, context=-0.1)))


def _quantiles(pixels: np.ndarray) -> np.ndarray:
    halves = cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb).reshape(2, -1, 3).astype(np.float32)
    # Light changes an object's brightness more than its hue.
    return np.sort(halves, axis=1)[:, _SIDE // 2 :: _SIDE] * np.array([0.5, 1.5, 1.5], np.float32)


def difference(a: np.ndarray, b: np.ndarray) -> float:
    """How far apart two sets of colours are, in grey levels."""
    return float(np.abs(a - b).mean())


def correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Of two patches of one size. It is 0 if either is flat."""
    a, b = (patch - patch.mean(axis=(0, 1), keepdims=True) for patch in (a, b))
    return float(np.sum(a * b) / (np.linalg.norm(a) * np.linalg.norm(b) + 1.0))


class Scene(NamedTuple):
    thumbnail: np.ndarray
    size: tuple[int, int]

    @classmethod
    def of(cls, picture: crops.Picture) -> "Scene":
        step = max(1, min(picture.pixels.shape[:2]) // (4 * _SIDE))
        return cls(crops.resize(picture.pixels[::step, ::step], (_SIDE, _SIDE)), (picture.width, picture.height))

    def is_cut_from(self, before: "Scene | None") -> bool:
        """A pan keeps the colours, and a change of light keeps the layout. A cut keeps neither."""
        return (
            before is None
            or self.size != before.size
            or (
                difference(_quantiles(self.thumbnail), _quantiles(before.thumbnail)) > CUT_COLOURS
                and correlation(self.thumbnail, before.thumbnail) < CUT_LAYOUT
            )
        )
