"""Answers on pictures: each object's box, pose and label, and close-ups for reports."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from jaxpose.records.predictions import Row
from jaxpose.records.samples import Box, Sample
from jaxpose.report import marks
from jaxpose.report.marks import ANSWER, TRUTH, Colour

# None is red or green, which are the colours of the lesser axes.
TRACK_COLOURS: tuple[Colour, ...] = (
    ANSWER,
    (70, 200, 255),
    (255, 130, 230),
    (255, 150, 60),
    (130, 255, 230),
    (180, 150, 255),
    (240, 240, 240),
    (110, 150, 255),
    (250, 250, 130),
    (255, 190, 180),
)
# Smaller pictures are enlarged, so that a label fits.
_MIN_SIDE = 320
_MIN_FONT_SIZE = 11
# Marks are faintest up to the first confidence, and solid from the second.
_DOUBT = (0.2, 0.6)
_FAINTEST = 0.45


def annotate(pixels: np.ndarray, rows: Iterable[Row]) -> np.ndarray:
    """A copy of a picture with the answers drawn on it. A small picture is enlarged by a whole factor."""
    zoom = -(-_MIN_SIDE // max(pixels.shape[:2]))
    canvas = cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    font_size = max(_MIN_FONT_SIZE, round(np.sqrt(canvas.shape[0] * canvas.shape[1]) / 90))
    # Large objects are mostly nearer, so they are drawn last, and choose the places of their labels first.
    objects = sorted((row for row in rows if row.status == "ok"), key=lambda row: _area(marks.visible(row.box, pixels)))
    boxes = zoom * np.array([marks.visible(row.box, pixels) for row in objects]).reshape(-1, 4)
    for row, box in zip(objects, boxes, strict=True):
        with _faded(canvas, box + marks.reach(box) * np.array([-1, -1, 1, 1]), row):
            x1, y1, x2, y2 = map(round, box)
            cv2.rectangle(canvas, (x1, y1), (x2 - 1, y2 - 1), _colour(row), round(font_size / 10))
            marks.draw_pose(canvas, box, row.azimuth, row.elevation, row.roll, colour=_colour(row))
    taken = np.empty((0, 4))
    for index, row in reversed(list(enumerate(objects))):
        # A wide box has room for larger letters.
        size = round(np.clip((boxes[index, 2] - boxes[index, 0]) / 14, font_size, 1.5 * font_size))
        if found := _place(row, boxes[index], np.delete(boxes, index, axis=0), taken, canvas, size):
            text, spot = found
            taken = np.vstack([taken, spot])
            with _faded(canvas, spot, row) as window:
                window[:] = _tag(text, size, _colour(row))[: window.shape[0], : window.shape[1]]
    return canvas


def crop(pixels: np.ndarray, box: Box | None, within: tuple[int, int] | None = None) -> np.ndarray:
    """A copy of what a box holds, or of the whole picture. With `within`, scaled to fit that (width, height)."""
    cut = Image.fromarray(_window(pixels, box) if box else pixels)
    if within:
        zoom = min(within[0] / cut.width, within[1] / cut.height)
        cut = cut.resize((max(1, round(cut.width * zoom)), max(1, round(cut.height * zoom))))
    return np.array(cut)


def close_up(pixels: np.ndarray, row: Row, truth: Sample | float | None = None) -> np.ndarray:
    """One object, cut from its picture at a fixed size, with the answer's pose over the label's front in blue.

    `truth` is a labelled sample or an azimuth. Unless both have an elevation, both are drawn as arrows on the ground.
    """
    canvas = crop(pixels, row.box, (_MIN_SIDE, _MIN_SIDE))
    box, elevation = (0, 0, canvas.shape[1], canvas.shape[0]), row.elevation
    if truth is not None:
        label = truth if isinstance(truth, Sample) else Sample(pixels, truth)
        elevation = np.nan if label.elevation_deg is None else elevation
        angles = label.azimuth_deg or 0, None if np.isnan(elevation) else label.elevation_deg, label.roll_deg
        marks.draw_pose(canvas, box, *angles, colour=TRUTH, front_only=not np.isnan(elevation))
    marks.draw_pose(canvas, box, row.azimuth, elevation, row.roll, front_only=truth is not None and np.isnan(elevation))
    return canvas


def caption(row: Row) -> str:
    return _captions(row)[0]


def _captions(row: Row) -> list[str]:
    """What a label may say, from the longest to the shortest."""
    track, degrees = "" if row.track is None else f"#{row.track}", f"{round(row.azimuth) % 360}°"
    view, confidence = row.view or "", f"{row.confidence:.0%}" if np.isfinite(row.confidence) else ""
    choices = (track, view, degrees, confidence), (track, view, degrees), (track, view or degrees), (track or degrees,)
    return list(dict.fromkeys("  ".join(filter(None, words)) for words in choices))


def _colour(row: Row) -> Colour:
    return TRACK_COLOURS[(row.track or 0) % len(TRACK_COLOURS)]


def _area(box: Box | np.ndarray) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def _window(pixels: np.ndarray, box: Box | np.ndarray) -> np.ndarray:
    """The pixels that a box touches, and at least one."""
    x1, y1, x2, y2 = marks.visible(box, pixels)
    left, top = min(int(x1), pixels.shape[1] - 1), min(int(y1), len(pixels) - 1)
    return pixels[top : max(int(np.ceil(y2)), top + 1), left : max(int(np.ceil(x2)), left + 1)]


@contextmanager
def _faded(canvas: np.ndarray, region: np.ndarray, row: Row) -> Iterator[np.ndarray]:
    """What is drawn in the region during the block is as faint as the answer is doubtful."""
    window, opacity = _window(canvas, region), float(np.interp(row.confidence, _DOUBT, (_FAINTEST, 1)))
    before = window.copy() if opacity < 1 else None
    yield window
    if before is not None:
        window[:] = cv2.addWeighted(window, opacity, before, 1 - opacity, 0)


@lru_cache(maxsize=64)
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _tag_size(text: str, font_size: int) -> tuple[int, int]:
    return round(_font(font_size).getlength(text) + 0.5 * font_size), round(1.25 * font_size)


def _tag(text: str, font_size: int, colour: Colour) -> np.ndarray:
    tag = Image.new("RGB", _tag_size(text, font_size), colour)
    ImageDraw.Draw(tag).text((tag.width / 2, tag.height / 2), text, marks.OUTLINE, _font(font_size), anchor="mm")
    return np.asarray(tag)


def _covered(spot: np.ndarray, boxes: np.ndarray) -> float:
    """The largest share of any of the boxes that lies under the spot."""
    shared = (np.minimum(spot[2:], boxes[:, 2:]) - np.maximum(spot[:2], boxes[:, :2])).clip(0).prod(axis=1)
    return float(np.max(shared / np.maximum(_area(boxes.T), 1), initial=0))


def _place(
    row: Row, box: np.ndarray, others: np.ndarray, taken: np.ndarray, canvas: np.ndarray, font_size: int
) -> tuple[str, np.ndarray] | None:
    """The longest text, and a spot on the box's edge, that hides no other label and little of any object.

    In a crowd there may be none, and a label that strayed from its box would mislead.
    """
    x1, y1, x2, y2 = box.round()
    for text in _captions(row):
        width, height = _tag_size(text, font_size)
        if width > max(1.25 * (x2 - x1), 5.5 * font_size if len(others) else np.inf):
            continue
        for top in (y1 - height, y1, y2):
            for left in (x1, x2 - width):
                corner = np.array([left, top]).clip(0, np.maximum(np.array(canvas.shape[1::-1]) - (width, height), 0))
                spot = np.concatenate([corner, corner + np.array([width, height])])
                if not _covered(spot, taken) and _covered(spot, others) < 0.1 and _covered(spot, box[None]) < 0.2:
                    return text, spot
    return None
