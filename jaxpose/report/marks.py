"""The marks that show a pose on pixels: an arrow on the ground for an azimuth, and three axes for a rotation."""

import cv2
import numpy as np

from jaxpose.geometry import rotations
from jaxpose.records.samples import Box

Colour = tuple[int, int, int]

ANSWER: Colour = (255, 200, 0)
TRUTH: Colour = (70, 200, 255)
OUTLINE: Colour = (20, 20, 20)
OWN_LEFT: Colour = (240, 60, 60)
UP: Colour = (60, 220, 90)
_WHITE: Colour = (255, 255, 255)
# The ground is seen from a little above, so a circle on it is this flat.
_FLATNESS = 0.42
# The eye is this many lengths of the front axis away, which makes what is nearer plainly larger.
_EYE_DISTANCE = 6.0
# OpenCV takes coordinates in fixed point, with this many binary places.
_SHIFT = 4


def draw_pose(
    pixels: np.ndarray,
    box: Box,
    azimuth_deg: float,
    elevation_deg: float | None = None,
    roll_deg: float | None = None,
    *,
    colour: Colour = ANSWER,
    front_only: bool = False,
) -> None:
    """Draw in place, on uint8 RGB pixels, three axes if the elevation is known, and else one arrow on the ground.

    An unknown angle is None or NaN, and an unknown roll is drawn level. `colour` is that of the arrow or the front
    axis. `front_only` leaves out all else, so that two poses can share a picture.
    """
    box = visible(box, pixels)
    elevation_deg, roll_deg = np.array([elevation_deg, roll_deg], float)
    if np.isnan(elevation_deg):
        _draw_arrow(pixels, box, azimuth_deg, colour, front_only)
    else:
        rotation = rotations.from_angles(azimuth_deg, elevation_deg, np.nan_to_num(roll_deg))
        _draw_axes(pixels, box, np.asarray(rotation), colour, front_only)


def visible(box: Box | np.ndarray, pixels: np.ndarray) -> Box:
    """The part of a box that is in the picture."""
    x1, y1, x2, y2 = np.clip(box, 0, 2 * pixels.shape[1::-1]).tolist()
    return x1, y1, x2, y2


def reach(box: Box) -> float:
    """No mark goes further than this outside its box."""
    return 1.1 * _axis_length(box) + 10


def _axis_length(box: Box) -> float:
    sides = box[2] - box[0], box[3] - box[1]
    return max(0.48 * min(max(sides), 1.3 * min(sides)), 9)


def _fixed(points: np.ndarray) -> list[np.ndarray]:
    return [np.round(points * 2**_SHIFT).astype(np.int32)]


def _fill(pixels: np.ndarray, corners: np.ndarray, colour: Colour, outline: int) -> None:
    cv2.polylines(pixels, _fixed(corners), True, OUTLINE, outline, cv2.LINE_AA, _SHIFT)
    cv2.fillPoly(pixels, _fixed(corners), colour, cv2.LINE_AA, _SHIFT)


def _stroke(pixels: np.ndarray, points: np.ndarray, colour: Colour, thickness: int) -> None:
    # An outline would swamp a short line.
    if np.ptp(points, axis=0).max() > 40 or thickness > 1:
        cv2.polylines(pixels, _fixed(points), False, OUTLINE, thickness + 1 + thickness // 2, cv2.LINE_AA, _SHIFT)
    cv2.polylines(pixels, _fixed(points), False, colour, thickness, cv2.LINE_AA, _SHIFT)


def _draw_arrow(pixels: np.ndarray, box: Box, azimuth_deg: float, colour: Colour, front_only: bool) -> None:
    """An ellipse at the foot of the box, and an arrow that points down at 0, toward the viewer, and left at 90."""
    radius = max(0.75 * _axis_length(box), 9)
    thickness = max(1, round(radius / 45))
    foot = min(box[3] - 0.3 * radius * _FLATNESS, len(pixels) - radius * _FLATNESS - 4)
    centre = np.array([(box[0] + box[2]) / 2, foot])

    def on_ground(angle_deg: np.ndarray | float) -> np.ndarray:
        angle = np.deg2rad(angle_deg)
        return radius * np.stack([-np.sin(angle), _FLATNESS * np.cos(angle)], axis=-1)

    if not front_only:
        _stroke(pixels, centre + on_ground(np.arange(0, 361, 6)), _WHITE, thickness)
    tip = on_ground(azimuth_deg)
    length = np.linalg.norm(tip)
    # The head keeps its shape on the screen, so that a foreshortened arrow stays readable.
    head = np.clip(0.26 * radius, 5, length)
    along, across = head * tip / length, 0.7 * head * np.array([-tip[1], tip[0]]) / length
    tail, neck, shaft = -0.25 * tip, tip - along, 0.33 * across
    arrow = np.array([tail + shaft, neck + shaft, neck + across, tip, neck - across, neck - shaft, tail - shaft])
    _fill(pixels, centre + arrow, colour, 1 + thickness)


def _draw_axes(pixels: np.ndarray, box: Box, rotation: np.ndarray, colour: Colour, front_only: bool) -> None:
    """From the middle of the box: a solid arrow for the front, and two short lines for up and the object's own left."""
    length, centre = _axis_length(box), np.array([box[0] + box[2], box[1] + box[3]]) / 2
    thickness = max(1, round(length / 50))

    def project(points: np.ndarray) -> np.ndarray:
        seen = points @ rotation.T
        return centre + length * seen[:, :2] * _EYE_DISTANCE / (_EYE_DISTANCE + seen[:, 2:])

    def disc(distance: float, radius: float) -> np.ndarray:
        turn = np.linspace(0, 2 * np.pi, 24, endpoint=False)
        return np.stack([radius * np.cos(turn), radius * np.sin(turn), np.full_like(turn, distance)], axis=1)

    def solid(shade: Colour, *discs: np.ndarray) -> None:
        outline = cv2.convexHull(project(np.concatenate(discs)).astype(np.float32))
        _fill(pixels, outline[:, 0], shade, 1 + thickness // 2 + (length > 20))

    # The lesser axes go underneath, wherever they point, so that they never hide the front.
    for axis, shade in () if front_only else enumerate((OWN_LEFT, UP)):
        _stroke(pixels, project(np.outer([0, 0.55], np.eye(3)[axis])), shade, thickness)
    width = max(0.13, 4 / length)
    shaft, base, tip = (disc(0, width / 3), disc(0.68, width / 3)), disc(0.68, width), disc(1, 0)
    if rotation[2, 2] <= 0:
        solid(colour, *shaft)
        solid(colour, base, tip)
    else:
        # An arrow that points away shows the dark back of its head.
        solid(colour, base, tip)
        solid((colour[0] // 2, colour[1] // 2, colour[2] // 2), base)
        solid(colour, *shaft)
