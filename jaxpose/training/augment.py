"""Random changes to a crop: what detectors, cameras and streets do. Each says what it did to the viewpoint."""

from typing import NamedTuple

import cv2
import numpy as np

from jaxpose.data.crops import Framer, Picture, cut, resize
from jaxpose.records.samples import Box

JITTER = 0.08
# Left, top, right, bottom: the frame and other objects mostly hide an object's ends.
CUT_OFF_EDGES = (0.4, 0.05, 0.4, 0.15)


class Transform(NamedTuple):
    """What a change to a crop does to its viewpoint. The turn comes first."""

    roll_deg: float = 0.0
    mirrored: bool = False


class Odds(NamedTuple):
    """Shares of copies that are cut off, that are turned to any roll, and that are dark, noisy or masked."""

    cut_off: float = 0.0
    any_roll: float = 0.0
    harsh: float = 0.0
    # The standard deviation of the other copies' turn.
    tilt_deg: float = 3.0


def turned(picture: Picture, box: Box, framer: Framer, roll_deg: float) -> tuple[Picture, Box]:
    """The surroundings of a box, turned counterclockwise about it, and the box of the ellipse that it held."""
    corners = np.reshape(box, (2, 2)) * picture.pixels.shape[1::-1] / (picture.width, picture.height)
    centre, sides = corners.mean(axis=0), corners[1] - corners[0]
    framing = framer(*sides)
    cosine, sine = np.cos(np.deg2rad(roll_deg)), np.sin(np.deg2rad(roll_deg))
    new_sides = np.hypot(sides * cosine, sides[::-1] * sine)
    window = new_sides * (1 + 2 * JITTER) * (1 + 2 * framing.context)
    limit = np.array(picture.pixels.shape[1::-1])
    first = np.clip(centre - np.hypot(*window) / 2, 0, limit - 1).astype(int)
    last = np.clip(centre + np.hypot(*window) / 2 + 1, first + 1, limit).astype(int)
    # Warping does not smooth, so a large object is shrunk first.
    zoom = min(1.0, 1.5 * max(framing[:2]) / sides.max())
    size = np.ceil((last - first) * zoom).astype(int)
    region = resize(picture.pixels[first[1] : last[1], first[0] : last[0]], tuple(size.tolist()))
    middle, (width, height) = (
        (centre - first) * size / (last - first) - 0.5,
        np.ceil(window * zoom).astype(int).tolist(),
    )
    matrix = cv2.getRotationMatrix2D(middle.tolist(), roll_deg, 1.0)
    matrix[:, 2] += np.array([width, height]) / 2 - 0.5 - middle
    # Grey corners would give the roll away.
    pixels = cv2.warpAffine(region, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
    x, y = new_sides * zoom / 2
    return Picture(pixels, width, height), (width / 2 - x, height / 2 - y, width / 2 + x, height / 2 + y)


def augmented(
    picture: Picture, box: Box, framer: Framer, odds: Odds, random: np.random.Generator
) -> tuple[np.ndarray, Transform]:
    roll_deg = random.uniform(-180, 180) if random.random() < odds.any_roll else random.normal(0, odds.tilt_deg)
    picture, box = turned(picture, box, framer, roll_deg)
    corners = np.array(box, float)
    sides = np.tile(corners[2:] - corners[:2], 2)
    corners += sides * random.uniform(-JITTER, JITTER, 4)
    pixels = picture.pixels
    if random.random() < odds.cut_off:
        edge = random.choice(4, p=CUT_OFF_EDGES)
        corners[edge] += (1 if edge < 2 else -1) * sides[edge] * random.uniform(0.1, 0.5)
        if random.random() < 0.4:
            pixels = _masked(pixels, random, (0.15, 0.4))
    if random.random() < 0.5:
        # A share of the crop's resolution, whatever the picture's is.
        zoom = np.exp(random.uniform(np.log(0.15), np.log(0.6))) * max(framer(*sides[:2])[:2]) / sides.max()
        pixels = resize(pixels, tuple(np.ceil(np.multiply(pixels.shape[1::-1], min(zoom, 1))).astype(int).tolist()))
    exposure = 255 * np.linspace(0, 1, 256) ** np.exp(random.uniform(-0.5, 0.5))
    pixels = cv2.LUT(pixels, exposure.astype(np.uint8))
    if random.random() < odds.harsh:
        pixels = _masked(pixels, random, (0.35, 0.75)) if random.random() < 0.5 else _dim(pixels, random)
    # The crop is cut last, so that its bars stay grey.
    return cut(Picture(pixels, picture.width, picture.height), tuple(corners), framer), Transform(roll_deg)


def _masked(pixels: np.ndarray, random: np.random.Generator, shares: tuple[float, float]) -> np.ndarray:
    size = np.array(pixels.shape[1::-1])
    sides = (size * random.uniform(*shares, 2)).astype(int)
    corner = random.integers(size - sides + 1)
    return cv2.rectangle(pixels.copy(), (*corner.tolist(), *sides.tolist()), random.integers(256, size=3).tolist(), -1)


def _dim(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    gain = np.exp(random.uniform(np.log(0.06), np.log(0.7)))
    noise = random.standard_normal(pixels.shape, np.float32) * random.uniform(0, 30 * gain**0.5)
    return (pixels * np.float32(gain) + noise).clip(0, 255).astype(np.uint8)


def strangers(random: np.random.Generator, side: int = 160) -> list[np.ndarray]:
    """Pictures of nothing that faces any way: black, white, noise from flat to fine, and shaded balls."""
    cells = np.geomspace(1, side, 14).astype(int)
    noise = [cv2.resize(random.integers(256, size=(n, n, 3), dtype=np.uint8), (side, side)) for n in cells]
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j][..., None]
    balls = []
    for radius in np.linspace(0.6, 1, 8):
        (colour, ground), (across, down, shade) = random.uniform(0, 255, (2, 1, 1, 3)), random.uniform(0, 0.5, 3)
        light = 1 - shade * np.hypot(x + across, y + down)
        balls.append(np.where(np.hypot(x, y) < radius, colour * light.clip(0), ground).astype(np.uint8))
    return [np.full((side, side, 3), level, np.uint8) for level in (0, 255)] + noise + balls
