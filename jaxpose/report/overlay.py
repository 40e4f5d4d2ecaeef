"""Drawing answers on pictures: a box, a facing arrow on a ground ellipse, and a label."""

from collections.abc import Iterable
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from jaxpose.geometry import boxes
from jaxpose.records.predictions import Row
from jaxpose.records.samples import Box

Colour = tuple[int, int, int]

ANSWER: Colour = (255, 200, 0)
TRUTH: Colour = (70, 200, 255)
_OUTLINE: Colour = (20, 20, 20)
# The ground is seen from a little above, so a circle on it is this flat.
_FLATNESS = 0.42
# Smaller pictures are enlarged, so that a label fits.
_MIN_SIDE = 320
# OpenCV takes coordinates in fixed point, with this many binary places.
_SHIFT = 4


def draw_arrow(pixels: np.ndarray, box: Box, azimuth_deg: float, colour: Colour = ANSWER, *, ring: bool = True) -> None:
    """Draw in place, on uint8 RGB pixels, an ellipse at the foot of the box and an arrow the way the object faces.

    The arrow points down at 0, toward the viewer, and left at 90.
    """
    x1, y1, x2, y2 = _visible(box, pixels)
    radius = max(0.36 * min(x2 - x1, 1.3 * (y2 - y1)), 0.018 * max(pixels.shape[:2]), 9)
    thickness = max(1, round(radius / 45))
    centre = np.array([(x1 + x2) / 2, min(y2 - 0.3 * radius * _FLATNESS, len(pixels) - radius * _FLATNESS - 4)])

    def on_ground(angle_deg: np.ndarray | float) -> np.ndarray:
        angle = np.deg2rad(angle_deg)
        return radius * np.stack([-np.sin(angle), _FLATNESS * np.cos(angle)], axis=-1)

    def fixed(offsets: np.ndarray) -> list[np.ndarray]:
        return [np.round((centre + offsets) * 2**_SHIFT).astype(np.int32)]

    if ring:
        ellipse = fixed(on_ground(np.arange(0, 360, 6)))
        cv2.polylines(pixels, ellipse, True, _OUTLINE, 2 * thickness + 1, cv2.LINE_AA, _SHIFT)
        cv2.polylines(pixels, ellipse, True, (255, 255, 255), thickness, cv2.LINE_AA, _SHIFT)
    tip = on_ground(azimuth_deg)
    length = np.linalg.norm(tip)
    # The head keeps its shape on the screen, so that a foreshortened arrow stays readable.
    along, across = 0.26 * radius * tip / length, 0.18 * radius * np.array([-tip[1], tip[0]]) / length
    tail, neck, shaft = -0.25 * tip, tip - along, 0.33 * across
    arrow = fixed(np.array([tail + shaft, neck + shaft, neck + across, tip, neck - across, neck - shaft, tail - shaft]))
    cv2.polylines(pixels, arrow, True, _OUTLINE, 2 + thickness, cv2.LINE_AA, _SHIFT)
    cv2.fillPoly(pixels, arrow, colour, cv2.LINE_AA, _SHIFT)


def annotate(pixels: np.ndarray, rows: Iterable[Row]) -> np.ndarray:
    """A copy of a picture with the answers drawn on it. A small picture is enlarged by a whole factor."""
    zoom = -(-_MIN_SIDE // max(pixels.shape[:2]))
    canvas = cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    side = max(canvas.shape[:2])
    labels = []
    for row in rows:
        if row.status != "ok":
            continue
        x1, y1, x2, y2 = (zoom * edge for edge in row.box)
        box = _visible((x1, y1, x2, y2), canvas)
        cv2.rectangle(canvas, (int(box[0]), int(box[1])), (int(box[2]), int(box[3])), ANSWER, max(1, side // 400))
        draw_arrow(canvas, box, row.azimuth)
        labels.append((box, caption(row)))
    # Labels go last, so that no arrow covers one, and large objects choose their places first.
    taken: list[Box] = []
    for box, text in sorted(labels, key=lambda label: label[0][0] - label[0][2]):
        tag = _tag(text, size=round(max(12, np.clip((box[2] - box[0]) / 7, side / 60, side / 32))))
        taken.append(_place(tag, box, canvas, taken))
        left, top, right, bottom = map(int, taken[-1])
        window = canvas[top:bottom, left:right]
        window[:] = tag[: window.shape[0], : window.shape[1]]
    return canvas


def close_up(pixels: np.ndarray, row: Row, truth_deg: float | None = None) -> np.ndarray:
    """One object, cut from its picture at a fixed size, with the answer's arrow over the true one."""
    x1, y1, x2, y2 = _visible(row.box, pixels)
    crop = Image.fromarray(pixels[int(y1) : int(y2) + 1, int(x1) : int(x2) + 1])
    zoom = _MIN_SIDE / max(crop.size)
    width, height = (max(1, round(side * zoom)) for side in crop.size)
    canvas = np.array(crop.resize((width, height)))
    if truth_deg is not None:
        draw_arrow(canvas, (0, 0, width, height), truth_deg, TRUTH)
    draw_arrow(canvas, (0, 0, width, height), row.azimuth, ring=truth_deg is None)
    return canvas


def caption(row: Row) -> str:
    track = "" if row.track is None else f"#{row.track}  "
    return f"{track}{round(row.azimuth) % 360}°  {row.confidence:.0%}"


def _visible(box: Box, pixels: np.ndarray) -> Box:
    height, width = pixels.shape[:2]
    return max(box[0], 0), max(box[1], 0), min(box[2], width - 1), min(box[3], height - 1)


@lru_cache(maxsize=16)
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _tag(text: str, *, size: int) -> np.ndarray:
    font = _font(size)
    tag = Image.new("RGB", (round(font.getlength(text) + 0.6 * size), round(1.35 * size)), ANSWER)
    ImageDraw.Draw(tag).text((tag.width / 2, tag.height / 2), text, _OUTLINE, font, anchor="mm")
    return np.asarray(tag)


def _place(tag: np.ndarray, box: Box, pixels: np.ndarray, taken: list[Box]) -> Box:
    """The spot above the box, or failing that near it, that covers least of the other tags."""
    height, width = tag.shape[:2]
    lefts = np.clip([box[0], box[2] - width], 0, max(0, pixels.shape[1] - width))
    tops = np.clip([box[1] - height, box[1] - 2 * height - 1, box[3] + height / 2], 0, max(0, len(pixels) - height))
    spots = [(left, top, left + width, top + height) for top in tops.astype(int) for left in lefts.astype(int)]
    return spots[boxes.iou(spots, taken).sum(axis=1).argmin()]
