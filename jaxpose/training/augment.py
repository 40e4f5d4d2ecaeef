"""Random changes to a crop: what detectors, cameras and streets do."""

from typing import NamedTuple

import cv2
import numpy as np

from jaxpose.data.crops import Framer, Picture, cut, resize
from jaxpose.records.samples import Box

JITTER = 0.08
TILT_DEG = 5.0
# Left, top, right, bottom: the frame and other objects mostly hide an object's ends.
CUT_OFF_EDGES = (0.4, 0.05, 0.4, 0.15)


class Transform(NamedTuple):
    """What a change to a crop does to its viewpoint. The turn comes first."""

    roll_deg: float = 0.0
    mirrored: bool = False


def augmented(
    picture: Picture, box: Box, framer: Framer, random: np.random.Generator, *, cut_off: float
) -> tuple[np.ndarray, Transform]:
    corners = np.array(box, float)
    sides = np.tile(corners[2:] - corners[:2], 2)
    corners += sides * random.uniform(-JITTER, JITTER, 4)
    hidden = random.random() < cut_off
    if hidden:
        edge = random.choice(4, p=CUT_OFF_EDGES)
        corners[edge] += (1 if edge < 2 else -1) * sides[edge] * random.uniform(0.1, 0.5)
    crop = cut(picture, tuple(corners), framer)
    size = np.array(crop.shape[1::-1])
    roll_deg = random.uniform(-TILT_DEG, TILT_DEG)
    tilt = cv2.getRotationMatrix2D((size / 2).tolist(), roll_deg, 1.0)
    crop = cv2.warpAffine(crop, tilt, size.tolist(), borderMode=cv2.BORDER_REPLICATE)
    if hidden and random.random() < 0.4:
        width, height = (size * random.uniform(0.2, 0.5, 2)).astype(int)
        x, y = random.integers(size - (width, height))
        crop[y : y + height, x : x + width] = random.integers(256, size=3)
    if random.random() < 0.5:
        small = np.ceil(size * np.exp(random.uniform(np.log(0.15), np.log(0.6)))).astype(int)
        crop = resize(resize(crop, tuple(small.tolist())), tuple(size.tolist()))
    exposure = 255 * np.linspace(0, 1, 256) ** np.exp(random.uniform(-0.5, 0.5))
    return cv2.LUT(crop, exposure.astype(np.uint8)), Transform(roll_deg)
