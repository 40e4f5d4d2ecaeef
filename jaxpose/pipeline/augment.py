"""Random changes that keep the azimuth: what detectors, cameras and streets do to a crop."""

import numpy as np

from jaxpose.data.samples import Box
from jaxpose.methods.base import Method
from jaxpose.pipeline.crops import Picture, cut, resize

JITTER = 0.08
# Left, top, right, bottom: the frame and other objects mostly hide an object's ends.
CUT_OFF_EDGES = (0.4, 0.05, 0.4, 0.15)


def augmented(picture: Picture, box: Box, method: Method, random: np.random.Generator) -> np.ndarray:
    corners = np.array(box, float)
    sides = np.tile(corners[2:] - corners[:2], 2)
    corners += sides * random.uniform(-JITTER, JITTER, 4)
    hidden = random.random() < 0.5
    if hidden:
        edge = random.choice(4, p=CUT_OFF_EDGES)
        corners[edge] += (1 if edge < 2 else -1) * sides[edge] * random.uniform(0.1, 0.5)
    crop = cut(picture, tuple(corners), method)
    size = np.array(crop.shape[1::-1])
    if hidden and random.random() < 0.4:
        width, height = (size * random.uniform(0.2, 0.5, 2)).astype(int)
        x, y = random.integers(size - (width, height))
        crop[y : y + height, x : x + width] = random.integers(256, size=3)
    if random.random() < 0.5:
        small = np.ceil(size * random.uniform(0.2, 0.6)).astype(int)
        crop = resize(resize(crop, tuple(small.tolist())), tuple(size.tolist()))
    exposure = 255 * np.linspace(0, 1, 256) ** np.exp(random.uniform(-0.5, 0.5))
    return exposure.astype(np.uint8)[crop]
