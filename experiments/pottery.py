"""Nearly round things, drawn as clouds of points. Only a handle, a spout or a print shows them turning."""

import functools
from typing import NamedTuple

import cv2
import numpy as np

from jaxpose.geometry import rotations

CAMERA_DISTANCE = 9.0
# The width of the scene that a picture shows. A mug is 2 wide.
FIELD = 4.6
_TURN = np.linspace(0, 2 * np.pi, 520, endpoint=False)[None]
_ALONG = np.linspace(0, 1, 170)[:, None]


class Thing(NamedTuple):
    # The radius at even steps from the foot to the rim.
    radii: tuple[float, ...]
    height: float
    elevation_deg: float
    handle: bool = True
    spout: bool = False
    # The first and last azimuth that a print covers.
    print_deg: tuple[float, float] = (0, 0)
    # A grained plate that turns with it.
    plate: bool = False


THINGS = {
    "plain mug": Thing((0.95, 1, 1), 2.2, 5),
    "mug on a plate": Thing((0.7, 0.95, 1), 1.7, 25, plate=True),
    "printed mug": Thing((1, 1), 2.2, 15, print_deg=(50, 130)),
    "teapot": Thing((0.6, 1.05, 1.1, 0.8, 0.3, 0.01), 1.7, 15, spout=True),
    "bottle": Thing((0.8, 0.8, 0.8, 0.75, 0.3, 0.25), 3.0, 10, handle=False, print_deg=(-110, 110)),
    "vase": Thing((0.6, 1.1, 0.9, 0.5, 0.7), 2.6, 10, handle=False),
}


def _grain(random: np.random.Generator, coarseness: int) -> np.ndarray:
    """Blotches from 0 to 1, one for each point of a surface."""
    blots = random.random((_ALONG.size // coarseness, _TURN.size // coarseness, 3))
    return cv2.resize(blots, (_TURN.size, _ALONG.size), interpolation=cv2.INTER_CUBIC).clip(0, 1)


def _lathed(radius: np.ndarray, height: np.ndarray) -> np.ndarray:
    return np.stack(np.broadcast_arrays(radius * np.sin(_TURN), height, radius * np.cos(_TURN)), axis=-1)


def _tube(forward: np.ndarray, up: np.ndarray, radius: float) -> np.ndarray:
    tangent, turn = np.arctan2(np.gradient(up, axis=0), np.gradient(forward, axis=0)), _TURN[:, ::8]
    out = radius * np.cos(turn)
    parts = radius * np.sin(turn), up + out * np.cos(tangent), forward - out * np.sin(tangent)
    return np.stack(np.broadcast_arrays(*parts), axis=-1)


@functools.cache
def _cloud(thing: Thing) -> tuple[np.ndarray, ...]:
    """Points as (sideways, up, forward), their normals and their colours."""
    random, middle = np.random.default_rng(round(thing.elevation_deg)), thing.height / 2
    radius = cv2.blur(np.interp(_ALONG, np.linspace(0, 1, len(thing.radii)), thing.radii), (1, 25))
    glaze = random.uniform(170, 240, 3)
    first, last = thing.print_deg
    is_printed = ((np.rad2deg(_TURN) - first) % 360 < last - first) & (np.abs(_ALONG - 0.4) < 0.25)
    paint = np.where(is_printed[..., None], 220 * _grain(random, 14).round(), glaze)
    surfaces = [(_lathed(radius, thing.height * _ALONG - middle), paint)]
    if thing.handle:
        arc = np.pi * (1.2 * _ALONG - 0.1)
        surfaces.append((_tube(0.95 + 0.7 * np.sin(arc), 0.55 * middle * np.cos(arc), 0.1), glaze))
    if thing.spout:
        surfaces.append((_tube(-0.9 - 0.9 * _ALONG, 0.9 * _ALONG**2 - 0.3, 0.14), glaze))
    if thing.plate:
        surfaces.append((_lathed(0.01 + 1.9 * _ALONG, 0 * _ALONG - middle), (150, 110, 70) + 50 * _grain(random, 8)))
    parts = [(grid, np.cross(*np.gradient(grid, axis=(0, 1))), colour + 0 * grid) for grid, colour in surfaces]
    points, normals, colours = (np.concatenate([x.reshape(-1, 3) for x in xs]) for xs in zip(*parts, strict=True))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    return tuple(x.astype(np.float32) for x in (points, normals, colours))


def render(name: str, azimuth_deg: float, side: int = 128) -> np.ndarray:
    """Square uint8 RGB pixels. The light stays with the camera, as it does on a turntable."""
    thing, fine = THINGS[name], 2 * side
    points, normals, colours = _cloud(thing)
    rotation = np.float32(rotations.from_angles(azimuth_deg, thing.elevation_deg, 0.0))
    x, y, depth = rotation @ points.T
    zoom = fine / FIELD * CAMERA_DISTANCE / (CAMERA_DISTANCE + depth)
    column, row = ((fine / 2 + zoom * place).astype(int).clip(0, fine - 1) for place in (x, y))
    # Each pixel keeps its nearest point, whose number is in the low digits.
    nearest = np.full(fine**2, 1e12, np.float64)
    np.minimum.at(nearest, row * fine + column, (depth * 100).round().astype(float) * len(x) + np.arange(len(x)))
    # A point covers its neighbours too, which closes the gaps between points.
    nearest = cv2.erode(nearest.reshape(fine, fine), np.ones((2, 2)))
    shown = nearest[is_hit := nearest < 1e12].astype(int) % len(x)
    light = np.abs(normals[shown] @ (np.float32([-0.4, -0.5, -0.77]) @ rotation))[:, None]
    canvas = np.linspace((70, 80, 120), (110, 120, 150), fine)[:, None].repeat(fine, axis=1)
    canvas[is_hit] = colours[shown] * (0.5 + 0.5 * light) + 40 * light**40
    return cv2.resize(canvas.clip(0, 255).astype(np.uint8), (side, side), interpolation=cv2.INTER_AREA)
