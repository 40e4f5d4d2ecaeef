"""Trains, screens and boats, built at random from painted blocks, since the renders hold few of them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from experiments.any.looks import Random, colour, log_uniform, patch
from experiments.any.renders import View
from jaxpose.geometry import rotations

# Drawn at this size, then halved to that of the renders.
SIZE = 320
# A texture, or a colour.
Paint = np.ndarray | tuple[float, ...]


class Face(NamedTuple):
    # In the object's frame, clockwise from the top left as seen from outside.
    corners: np.ndarray
    paint: Paint


# Convex, so that its visible faces never hide each other.
Part = list[Face]


def block(
    low: Sequence[float],
    high: Sequence[float],
    body: Paint,
    *,
    front: Paint | None = None,
    side: Paint | None = None,
    back: Paint | None = None,
    shape: Callable[[np.ndarray], np.ndarray] = lambda corners: corners,
) -> Part:
    """`shape` moves the corners, which are indexed by x, y and z, each 0 for low and 1 for high."""
    corners = shape(np.stack(np.meshgrid(*zip(low, high, strict=True), indexing="ij"), axis=-1)).reshape(8, 3)
    faces = ((3, 7, 5, 1), (6, 2, 0, 4), (7, 6, 4, 5), (2, 3, 1, 0), (2, 6, 7, 3), (1, 5, 4, 0))
    paints = (front, back, side, side, body, body)
    return [Face(corners[list(f)], body if p is None else p) for f, p in zip(faces, paints, strict=True)]


def _narrowed(where: tuple, across: float, along: float = 0.0) -> Callable[[np.ndarray], np.ndarray]:
    def shape(corners: np.ndarray) -> np.ndarray:
        corners[where] = corners[where] * (across, 1, 1) + (0, 0, along)
        return corners

    return shape


def _panel(width: int, height: int, paint: tuple[float, ...]) -> np.ndarray:
    return cv2.rectangle(np.empty((height, width, 4), np.uint8), (0, 0), (width, height), paint, -1)


def _row(
    panel: np.ndarray, count: int | np.integer, top: float, bottom: float, fill: float, paint: tuple[float, ...]
) -> None:
    """Evenly spaced rectangles, such as windows. Heights are shares of the panel's."""
    height, width = panel.shape[:2]
    for centre in (np.arange(count) + 0.5) / count:
        left, right = (int((centre + sign * fill / count / 2) * width) for sign in (-1, 1))
        cv2.rectangle(panel, (left, int(top * height)), (right, int(bottom * height)), paint, -1)


def _dark(random: Random) -> tuple[float, ...]:
    return (*(random.uniform(8, 60) + random.uniform(0, 12, 3)).tolist(), 255.0)


def _lettering(panel: np.ndarray, height: float, random: Random) -> None:
    text = "".join(random.choice(list("ABEGKNRS0123456789"), random.integers(2, 6)))
    place = (int(panel.shape[1] * random.uniform(0.15, 0.5)), int(panel.shape[0] * height))
    cv2.putText(panel, text, place, cv2.FONT_HERSHEY_SIMPLEX, random.uniform(0.25, 0.45), colour(random))


def _carriage_side(body: tuple[float, ...], stripe: tuple[float, ...], random: Random) -> np.ndarray:
    side, top = _panel(256, 64, body), random.uniform(0.45, 0.7)
    _row(side, 1, top, top + random.uniform(0.03, 0.3), 1, stripe)
    if random.random() < 0.65:
        _row(side, random.integers(6, 15), random.uniform(0.15, 0.3), 0.48, random.uniform(0.5, 0.95), _dark(random))
        _row(side, 2, 0.15, 0.9, 0.1, colour(random))
    else:
        _row(side, random.integers(5, 25), 0.1, random.uniform(0.4, 0.9), 0.15, _dark(random))
        _lettering(side, 0.5, random)
    _row(side, 1, 0, random.uniform(0.02, 0.12), 1, colour(random))
    return side


def _train(backgrounds: list[np.ndarray], random: Random) -> list[Part]:
    body, stripe, under = colour(random), colour(random), _dark(random)
    height, length = random.uniform(2.1, 2.9), random.uniform(7, 14)
    front = _panel(64, 80, body if random.random() < 0.5 else colour(random))
    _row(front, 1, random.uniform(0.5, 0.7), random.uniform(0.7, 0.9), 1, stripe)
    glass = (random.uniform(0.08, 0.2), random.uniform(0.3, 0.5), random.uniform(0.7, 0.9))
    _row(front, random.integers(1, 4), *glass, _dark(random))
    _lettering(front, 0.62, random)
    inset, level, radius = (int(random.integers(*limits)) for limits in ((7, 18), (52, 68), (2, 5)))
    for centre in ((inset, level), (64 - inset, level), (32, 4))[: random.integers(2, 4)]:
        cv2.circle(front, centre, radius, (255, 250, 215, 255), -1)
    _row(front, 3, 0.88, 1, random.uniform(0.4, 1), under)
    side, parts = _carriage_side(body, stripe, random), []
    for number in range(random.choice([1, 2, 3, 4, 5], p=[0.3, 0.3, 0.2, 0.1, 0.1])):
        start = -number * (length + 0.4)
        rake = log_uniform(random, 0.05, 2.5) if number == 0 else 0.0
        if number and random.random() < 0.3:
            side = _carriage_side(body := colour(random), stripe, random)
        roof = _narrowed(np.s_[:, 1, 1], 0.9, -rake)
        parts.append(block((-1, 0, start - length), (1, height, start), body, front=front, side=side, shape=roof))
        dome = _narrowed(np.s_[:, 1], 0.5, -0.3)
        parts.append(block((-0.9, height, start - length + 0.4), (0.9, height + 0.25, start - rake), body, shape=dome))
        wheels = _panel(256, 16, under)
        for axle in (20, 50, 206, 236):
            cv2.ellipse(wheels, (axle, 8), (9, 8), 0, 0, 360, (95, 90, 85, 255), 2)
        parts.append(block((-0.9, -0.7, start - length), (0.9, 0, start - 0.1), under, side=wheels))
    return parts


def _screen(backgrounds: list[np.ndarray], random: Random) -> list[Part]:
    case = _dark(random) if random.random() < 0.5 else (*(random.uniform(130, 230) - np.array([0, 4, 12])), 255.0)
    tube, height = random.random() < 0.5, random.uniform(1.2, 1.8)
    front, edge = _panel(128, 104, case), int(random.integers(7, 14) if tube else random.integers(3, 9))
    size = (128 - 2 * edge, 104 - 2 * edge - int(random.integers(14 if tube else 7)))
    picture = patch(backgrounds, size, random) if random.random() < 0.6 else _panel(*size, _dark(random))
    for _ in range(random.choice([0, 0, 1, 3])):
        start, stop = (random.random((2, 2)) * size).astype(int).tolist()
        cv2.rectangle(picture, start, stop, colour(random), -1)
    front[edge : edge + size[1], edge:-edge] = cv2.rectangle(picture, (0, 0), (size[0] - 1, size[1] - 1), _dark(random))
    _row(front[:, 50:120], random.integers(1, 6), 0.95, 0.97, 0.2, colour(random))
    depth = random.uniform(0.3, 0.8) if tube else random.uniform(0.06, 0.2)
    parts = [block((-1, 0, -depth), (1, height, 0), case, front=front)]
    if tube:
        vents = _panel(48, 48, case)
        _row(vents[:, 8:40], 8, 0.2, 0.5, 0.3, _dark(random))
        low, high = (-0.95, 0.05, -depth - random.uniform(0.6, 1.3)), (0.95, height - 0.1, -depth)
        parts.append(block(low, high, case, side=vents, back=vents, shape=_narrowed(np.s_[:, :, 0], 0.65)))
    if random.random() < 0.55:
        neck = random.uniform(0.05, 0.4)
        parts.append(block((-0.15, -neck, -depth - 0.1), (0.15, 0, -depth), case))
        parts.append(block((-0.5, -neck - 0.06, -depth - 0.4), (0.5, -neck, 0.2), case))
    return parts


def _boat(backgrounds: list[np.ndarray], random: Random) -> list[Part]:
    hull, white = colour(random), (*(random.uniform(190, 250) + random.uniform(-5, 5, 3)).tolist(), 255.0)
    hull = white if random.random() < 0.4 else hull
    half, height = random.uniform(2.4, 5.5), random.uniform(0.45, 1.1)
    planks = _panel(128, 32, hull)
    _row(planks, 1, 0, random.uniform(0.05, 0.25), 1, colour(random))
    _row(planks, 1, random.uniform(0.7, 0.95), 1, 1, colour(random))
    stern = planks.copy()
    _lettering(stern, 0.6, random)
    sheer, rake = random.uniform(0.05, 0.5), random.uniform(0.2, 1.2)

    def section(*stations: tuple[float, float, float]) -> Callable[[np.ndarray], np.ndarray]:
        def shape(corners: np.ndarray) -> np.ndarray:
            for end, (beam, rise, overhang) in enumerate(stations):
                corners[:, 1, end] = corners[:, 1, end] * (beam, 1, 1) + (0, rise, 0)
                corners[:, 0, end] = corners[:, 0, end] * (0.75 * beam, 1, 1) - (0, 0, overhang)
            return corners

        return shape

    lengths = half * np.array([-1, 0.1, 0.65, 1])
    stations = [(random.uniform(0.7, 1), 0, 0), (1, 0, 0), (0.7, sheer / 2, rake / 2), (0.02, sheer, rake)]
    parts = []
    for i in range(3):
        low, high, shape = (-1, 0, lengths[i]), (1, height, lengths[i + 1]), section(*stations[i : i + 2])
        part = block(low, high, white, side=planks, back=stern, shape=shape)
        parts.append(part[1 if i == 0 else 2 :])
    sails = random.random() < 0.35
    aft, fore, floor, beam = -half * random.uniform(0.1, 0.85), half * random.uniform(0.1, 0.5), height, 0.75
    for _ in range(random.integers(2) if sails else random.choice([0, 1, 1, 2, 2, 3])):
        top, wall, bridge = floor + random.uniform(0.4, 0.9), _panel(128, 32, white), _panel(48, 32, white)
        _row(wall, random.integers(2, 12), 0.2, 0.55, random.uniform(0.5, 0.9), _dark(random))
        _row(bridge, random.integers(2, 6), 0.15, 0.55, 0.85, _dark(random))
        shape = _narrowed(np.s_[:, 1, 1], 0.9, -random.uniform(0, 0.3) * (fore - aft))
        parts.append(block((-beam, floor, aft), (beam, top, fore), white, front=bridge, side=wall, shape=shape))
        aft, fore, floor, beam = (
            aft + (fore - aft) * random.uniform(0, 0.3),
            fore - (fore - aft) * 0.3,
            top,
            beam * 0.85,
        )
    mast = half * (random.uniform(1.8, 2.8) if sails else random.uniform(0.05, 0.5))
    foot = 0.2 * half if sails else (aft + fore) / 2
    parts.append(block((-0.04, floor, foot - 0.04), (0.04, floor + mast, foot + 0.04), colour(random)))
    if sails and random.random() < 0.7:
        swing, peak = random.normal() * 0.25 * half, (0, floor + mast, foot)
        for tack, clew in ((foot, -0.8 * half), (half, foot))[: random.integers(1, 3)]:
            cloth = np.array([peak, (0, height + 0.6, tack), (swing, height + 0.7, clew)])
            parts.append([Face(cloth, white), Face(cloth[::-1], white)])
    return parts


def draw(parts: list[Part], azimuth_deg: float, elevation_deg: float, distance: float, random: Random) -> np.ndarray:
    """RGBA, seen in perspective from `distance` times the object's radius."""
    points = np.concatenate([face.corners for part in parts for face in part])
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    matrix = rotations.from_angles(azimuth_deg, elevation_deg, 0.0)
    eye = centre - matrix[2] * distance * np.linalg.norm(points - centre, axis=1).max()

    def project(corners: np.ndarray) -> np.ndarray:
        seen = (corners - eye) @ matrix.T
        return seen[:, :2] / seen[:, 2:]

    low, extent = project(points).min(axis=0), np.ptp(project(points), axis=0)
    size = np.maximum(extent / extent.max() * SIZE // 2, 4).astype(int)
    canvas, sun = np.zeros((2 * size[1], 2 * size[0], 4), np.uint8), random.normal(size=3) * 0.15 + (0, 0.15, 0)

    def gap(part: Part) -> float:
        corners = np.concatenate([face.corners for face in part])
        return float(np.linalg.norm(eye - eye.clip(corners.min(axis=0), corners.max(axis=0))))

    for corners, paint in (face for part in sorted(parts, key=gap, reverse=True) for face in part):
        flat = ((project(corners) - low) / extent.max() * SIZE).astype(np.float32)
        if cv2.contourArea(flat, oriented=True) < 1:
            continue
        normal = np.cross(corners[2] - corners[0], corners[1] - corners[0])
        shade = float(0.85 + sun @ normal / np.linalg.norm(normal))
        light = (shade, shade, shade, 1.0)
        if isinstance(paint, tuple):
            cv2.fillConvexPoly(canvas, flat.round().astype(np.int32), np.multiply(paint, light).tolist())
            continue
        cv2.fillConvexPoly(canvas, flat.round().astype(np.int32), np.multiply(cv2.mean(paint), light).tolist())
        frame = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32) * np.float32(np.array(paint.shape[1::-1]) - 1)
        warp, lit = cv2.getPerspectiveTransform(frame, flat), cv2.transform(paint, np.diag(light))
        cv2.warpPerspective(lit, warp, canvas.shape[1::-1], canvas, borderMode=cv2.BORDER_TRANSPARENT)
    return cv2.cvtColor(cv2.resize(canvas, size.tolist(), interpolation=cv2.INTER_AREA), cv2.COLOR_mRGBA2RGBA)


class Kind(NamedTuple):
    build: Callable[[list[np.ndarray], Random], list[Part]]
    # The share of views near the front, and their spread. The others are at any azimuth.
    frontal: float
    spread_deg: float
    # The mean and the deviation.
    elevation_deg: tuple[float, float]
    distances: tuple[float, float]


KINDS = {
    "train": Kind(_train, 0.8, 27, (1, 4), (1.25, 3)),
    "electronics": Kind(_screen, 0.9, 32, (6, 11), (2.5, 8)),
    "boat": Kind(_boat, 0.1, 40, (5, 7), (2, 10)),
}


def view(category: str, backgrounds: list[np.ndarray], random: Random) -> View:
    kind = KINDS[category]
    azimuth_deg = random.normal() * kind.spread_deg if random.random() < kind.frontal else random.uniform(0, 360)
    elevation_deg = max(random.normal(*kind.elevation_deg), -1 if category != "electronics" else -30)
    pixels = draw(
        kind.build(backgrounds, random), azimuth_deg, elevation_deg, log_uniform(random, *kind.distances), random
    )
    return View(pixels, azimuth_deg % 360, elevation_deg, category)
