"""Toy cars on a turntable, rendered at exact angles, for the demo, the notebooks and the tests.

A car is a few convex prisms with painted faces. Points are (forward, sideways, up), and a car is about 2 long.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from jaxpose.geometry import rotations
from jaxpose.records.samples import Sample

Colour = tuple[int, int, int]

GLASS, TYRE, CHROME, LAMP, BRAKE = (45, 65, 90), (25, 25, 28), (205, 205, 210), (255, 250, 200), (220, 20, 20)
TEXELS = 96
OVERSAMPLING = 2
CAMERA_DISTANCE = 7.0
# The width of the scene that a picture shows, and the least height.
FIELD = (2.55, 1.6)
# From the object's frame of `rotations` to a car's points.
AXES = [2, 0, 1]


class Face(NamedTuple):
    outline: np.ndarray
    # Where the texture's top left, top right, bottom right and bottom left corners lie.
    corners: np.ndarray
    normal: np.ndarray
    texture: np.ndarray


class Car(NamedTuple):
    wheels: list[list[Face]]
    body: list[Face]
    cabin: list[Face]
    elevation_deg: float
    backdrop: np.ndarray


def render(
    car: int,
    azimuth_deg: float,
    *,
    elevation: float | None = None,
    roll: float | None = None,
    size: tuple[int, int] = (192, 128),
) -> np.ndarray:
    """Toy car number `car` (0 or more) as uint8 RGB pixels. `size` is the width and the height.

    Without `elevation` and `roll`, in degrees, a car stands level and is seen from 10 to 18 degrees above. With
    either, the camera steps back until the car would fit the picture at any rotation.
    """
    toy = _build(car)
    width, height = size[0] * OVERSAMPLING, size[1] * OVERSAMPLING
    elevation_deg, roll_deg = toy.elevation_deg if elevation is None else elevation, roll or 0.0
    right, down, ahead = rotation = rotations.from_angles(azimuth_deg, elevation_deg, roll_deg)[:, AXES]
    # The sun turns with the picture, so that a roll changes nothing else.
    sun = -0.8 * ahead - 0.6 * (np.sin(np.deg2rad(roll_deg)) * right + np.cos(np.deg2rad(roll_deg)) * down)
    eye = np.array([0.0, 0.0, 0.38]) - CAMERA_DISTANCE * ahead
    level = elevation is None and roll is None
    focal = CAMERA_DISTANCE * min(width / FIELD[0], height / FIELD[1 if level else 0])

    def project(points: np.ndarray) -> np.ndarray:
        seen = (points - eye) @ rotation.T
        return (focal * seen[:, :2] / seen[:, 2:] + [(width - 1) / 2, (height - 1) / 2]).astype(np.float32)

    # Painter's order. Within a convex part, the faces that look at the camera never overlap.
    wheels = sorted(toy.wheels, key=lambda wheel: -float(wheel[0].outline.mean(axis=0) @ ahead))
    body_side = np.abs(toy.body[0].outline[0, 1])
    near = [wheel for wheel in wheels if np.sign(wheel[0].outline[0, 1]) * eye[1] > body_side]
    far = [wheel for wheel in wheels if not any(wheel is other for other in near)]
    lower = [*far, toy.body, *near]
    above_belt = eye[2] > toy.cabin[0].outline[0, 2]
    canvas = _backdrop(toy, width, height, roll_deg)
    for part in [*lower, toy.cabin] if above_belt else [toy.cabin, *lower]:
        for face in part:
            if face.normal @ (eye - face.outline[0]) > 0.05:
                light = 0.72 + 0.28 * face.normal @ sun
                _paste(canvas, face.texture, project(face.corners), project(face.outline), light)
    return cv2.resize(canvas, size, interpolation=cv2.INTER_AREA)


def turntable(cars: Iterable[int], views: int, *, size: tuple[int, int] = (192, 128)) -> list[Sample]:
    """Labelled crops: each car at `views` even steps of one turn, starting from the front."""
    return [
        Sample(render(car, azimuth, size=size), azimuth, instance=f"car {car}", origin=f"car {car} at {azimuth:g}°")
        for car in cars
        for azimuth in (360.0 * view / views for view in range(views))
    ]


def tumbled(
    cars: Iterable[int],
    views: int,
    *,
    elevation: tuple[float, float] = (-10.0, 50.0),
    roll: tuple[float, float] = (-30.0, 30.0),
    size: tuple[int, int] = (160, 160),
) -> list[Sample]:
    """Crops labelled with all three angles: `views` of each car, spread evenly over a turn and over both ranges.

    No two cars share their views, and a car's views are the same in every call.
    """
    # Steps by powers of the plastic number fill a square more evenly than chance does.
    steps = np.arange(views)[:, None] * np.array([1 / max(views, 1), 0.7548776662, 0.5698402910])
    low, high = np.transpose([(0.0, 360.0), elevation, roll])
    return [
        Sample(
            render(car, azimuth_deg, elevation=elevation_deg, roll=roll_deg, size=size),
            azimuth_deg,
            instance=f"car {car}",
            origin=f"car {car} at {azimuth_deg:.0f}°",
            elevation_deg=elevation_deg,
            roll_deg=roll_deg,
        )
        for car in cars
        for shares in [(steps + np.random.default_rng(car).random(3)) % 1]
        for azimuth_deg, elevation_deg, roll_deg in (low + (high - low) * shares).tolist()
    ]


def _backdrop(toy: Car, width: int, height: int, roll_deg: float) -> np.ndarray:
    upright = cv2.resize(toy.backdrop, (width, height), interpolation=cv2.INTER_LINEAR)
    turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), roll_deg, 1.0)
    return cv2.warpAffine(upright, turn, (width, height), borderMode=cv2.BORDER_REPLICATE) if roll_deg else upright


def _paste(canvas: np.ndarray, texture: np.ndarray, corners: np.ndarray, outline: np.ndarray, light: float) -> None:
    left, top = np.maximum(np.floor(outline.min(axis=0)), 0).astype(int)
    right, bottom = np.ceil(outline.max(axis=0)).astype(int) + 1
    window = canvas[top:bottom, left:right]
    origin = np.array([left, top], np.float32)
    rows, columns = texture.shape[:2]
    source = np.array([[0, 0], [columns, 0], [columns, rows], [0, rows]], np.float32) - 0.5
    warp = cv2.getPerspectiveTransform(source, corners - origin)
    patch = cv2.warpPerspective(texture, warp, window.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
    mask = np.zeros(window.shape[:2], np.uint8)
    cv2.fillConvexPoly(mask, np.round((outline - origin) * 16).astype(np.int32), (1,), shift=4)
    window[:] = cv2.copyTo(cv2.convertScaleAbs(patch, alpha=light), mask, window.copy())


def _prism(profile: np.ndarray, sides: tuple[float, float], flank: np.ndarray, strips: list[np.ndarray]) -> list[Face]:
    """Extrude a convex (forward, up) outline that runs up the front, over the top and down the back."""
    (back, low), (front, high) = profile.min(axis=0), profile.max(axis=0)
    bounds = np.array([[back, high], [front, high], [front, low], [back, low]])
    faces = [
        Face(np.insert(profile, 1, side, axis=1), np.insert(bounds, 1, side, axis=1), np.array([0, sign, 0]), flank)
        for side, sign in zip(sorted(sides), (-1, 1), strict=True)
    ]
    # An edge without a strip is left open, as the cabin's floor is.
    for start, end, texture in zip(profile, np.roll(profile, -1, axis=0), strips, strict=False):
        upper, lower = (end, start) if end[1] > start[1] else (start, end)
        corners = np.insert(np.array([upper, upper, lower, lower]), 1, [*sides, *sides[::-1]], axis=1)
        normal = np.array([end[1] - start[1], 0, start[0] - end[0]])
        faces.append(Face(corners, corners, normal / np.linalg.norm(normal), texture))
    return faces


def _paint(colour: Colour, width: float, height: float, rng: np.random.Generator, stickers: int = 0) -> np.ndarray:
    """A coat of paint with random stickers, which give keypoints something to hold on to."""
    texture = np.full((round(height * TEXELS), round(width * TEXELS), 3), colour, np.uint8)
    for _ in range(stickers):
        corners = rng.uniform(0, texture.shape[1::-1]) + rng.uniform(-8, 8, (3, 2))
        shade = rng.choice([0.35, 1.7]) * np.array(colour) + rng.uniform(-30, 30, 3)
        cv2.fillConvexPoly(texture, corners.astype(np.int32), shade.clip(0, 255).tolist(), cv2.LINE_AA)
    return texture


def _patch(texture: np.ndarray, colour: Colour, left: float, top: float, right: float, bottom: float) -> None:
    """Fill a rectangle given in shares of the texture."""
    rows, columns = texture.shape[:2]
    texture[round(top * rows) : round(bottom * rows), round(left * columns) : round(right * columns)] = colour


def _disc(texture: np.ndarray, colour: Colour, x: float, y: float, radius: float) -> None:
    rows, columns = texture.shape[:2]
    cv2.circle(texture, (round(x * columns), round(y * rows)), round(radius * rows), colour, -1, cv2.LINE_AA)


def _body(colour: Colour, length: float, width: float, belt: float, rng: np.random.Generator) -> list[Face]:
    nose = belt - rng.uniform(0.07, 0.13)
    profile = np.array([[length, 0.14], [length, nose], [0.45 * length, belt], [-length, belt], [-length, 0.14]])
    front, back = (_paint(colour, 2 * width, 0.32, rng, 2) for _ in range(2))
    lamp = rng.uniform(0.17, 0.24)
    for x in (0.15, 0.85):
        _disc(front, TYRE, x, 0.38, lamp + 0.06)
        _disc(front, LAMP, x, 0.38, lamp)
        _patch(back, BRAKE, x - 0.12, 0.15, x + 0.12, 0.2 + lamp)
    for y in np.linspace(0.15, 0.55, rng.integers(2, 5)):
        _patch(front, TYRE, 0.32, y, 0.68, y + 0.09)
    _patch(front, CHROME, 0, 0.8, 1, 1)
    _patch(back, TYRE, 0, 0.8, 1, 1)
    _patch(back, (240, 210, 60), 0.37, 0.35, 0.63, 0.68)
    flank = _paint(colour, 2 * length, belt - 0.14, rng, 26)
    _patch(flank, BRAKE, 0, 0.12, 0.06, 0.42)
    _patch(flank, LAMP, 0.94, 0.3, 1, 0.58)
    for x in (0.42, 0.67):
        _patch(flank, TYRE, x, 0, x + 0.008, 0.9)
        _patch(flank, CHROME, x - 0.22, 0.16, x - 0.16, 0.26)
    bonnet, deck = _paint(colour, 2 * width, 0.5, rng, 8), _paint(colour, 2 * width, 1.4, rng, 16)
    # Rows run from the back to the front: two axles, an exhaust pipe and the engine.
    underside = _paint((85, 85, 90), 2 * width, 2 * length, rng)
    _patch(underside, CHROME, 0.46, 0, 0.54, 0.7)
    _patch(underside, (170, 110, 60), 0.25, 0.66, 0.75, 0.95)
    for y in (0.18, 0.79):
        _patch(underside, TYRE, 0, y, 1, y + 0.04)
    return _prism(profile, (-width, width), flank, [front, bonnet, deck, back, underside])


def _cabin(colour: Colour, length: float, width: float, belt: float, rng: np.random.Generator) -> list[Face]:
    front, back, roof = 0.45 * length, -rng.uniform(0.65, 0.97) * length, belt + rng.uniform(0.26, 0.36)
    screen_slope, back_slope = rng.uniform(0.25, 0.38), rng.uniform(0.06, 0.2)
    profile = np.array([[front, belt], [front - screen_slope, roof], [back + back_slope, roof], [back, belt]])
    flank = _paint(colour, front - back, roof - belt, rng)
    rear, ahead = back_slope / (front - back), screen_slope / (front - back)
    glass = np.array([[0.95 - ahead * 0.1, 0.9], [0.95 - ahead * 0.85, 0.15], [0.07 + rear, 0.15], [0.07, 0.9]])
    cv2.fillConvexPoly(flank, (glass * flank.shape[1::-1]).astype(np.int32), GLASS, cv2.LINE_AA)
    _patch(flank, colour, 0.42, 0, 0.47, 1)
    screen, window = (_paint(colour, 2 * width, 0.4, rng) for _ in range(2))
    _patch(screen, (120, 160, 190), 0.06, 0.1, 0.94, 0.92)
    _patch(window, GLASS, 0.14, 0.15, 0.86, 0.7)
    return _prism(profile, (-width, width), flank, [screen, _paint(colour, 2 * width, 0.8, rng, 10), window])


def _wheels(length: float, width: float, rng: np.random.Generator) -> list[list[Face]]:
    radius = rng.uniform(0.17, 0.22)
    turn = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    rim = radius * np.stack([np.cos(turn), np.sin(turn)], axis=1)
    hub, tread = _paint(TYRE, 0.5, 0.5, rng), _paint(TYRE, 0.05, 0.05, rng)
    _disc(hub, CHROME, 0.5, 0.5, rng.uniform(0.24, 0.33))
    for spoke in np.linspace(0, 2 * np.pi, rng.integers(3, 6), endpoint=False):
        _disc(hub, TYRE, 0.5 + 0.15 * np.cos(spoke), 0.5 + 0.15 * np.sin(spoke), 0.055)
    return [
        _prism(rim + np.array([axle * length, radius]), (side * width, side * (width + 0.08)), hub, [tread] * len(rim))
        for axle in (-0.6, 0.62)
        for side in (-1, 1)
    ]


@lru_cache(maxsize=32)
def _build(car: int) -> Car:
    rng = np.random.default_rng(car)
    red, green, blue = rng.permutation([rng.integers(150, 235), rng.integers(60, 200), rng.integers(40, 110)]).tolist()
    colour = (red, green, blue)
    length, width, belt = rng.uniform(0.88, 1.05), rng.uniform(0.38, 0.47), rng.uniform(0.48, 0.58)
    sky, ground = rng.uniform(195, 240, 3), rng.uniform(135, 175) + rng.uniform(-10, 10, 3)
    return Car(
        _wheels(length, width, rng),
        _body(colour, length, width, belt, rng),
        _cabin(colour, length, width, belt, rng),
        elevation_deg=rng.uniform(10, 18),
        backdrop=np.linspace(sky, ground, 8).astype(np.uint8)[:, None],
    )
