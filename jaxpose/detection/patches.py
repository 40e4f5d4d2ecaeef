"""What the network is shown of a picture: its patches, at its own shape and at the size that it needs."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from jaxpose.data import crops

PATCH, CANVAS = 32, 24
# How many patches a window may keep. Each number is one compiled program.
LENGTHS = (207, 287, 391)
# A picture is cut into this many times more patches than it keeps, and the emptiest are dropped.
SPARE = 1.075
# A picture gains nothing from being enlarged further, and a grid with this share of the patches that it needs will do.
ENLARGEMENT, ENOUGH = 1.3, 0.87
# Tiles show a picture at this length at most, and overlap by at least this share.
TILED_LENGTH, TILE_OVERLAP = 1920, 0.12
# A picture this many times as long as it is broad always gets tiles, of about the second shape.
STRIP, STRIP_TILE, MAX_STRIP_TILES = 2.5, 1.8, 5
_TILE_PIXELS = np.array([24, 18]) * PATCH


class Window(NamedTuple):
    """A part of a picture, ready for the network."""

    # The patches, one below the other, and the number of the canvas's cell in which each lies.
    pixels: np.ndarray
    cells: np.ndarray
    # The share of the canvas's width and height that the window takes.
    extent: np.ndarray
    # x1, y1, x2, y2 as shares of the picture.
    box: np.ndarray


def windows(pixels: np.ndarray, *, tiles: bool = False, fine: bool = False) -> list[Window]:
    """The whole picture, and then its tiles, if it is very wide or tall or if they are asked for and show more.

    With `fine`, a large picture that has no tiles is stretched over the whole canvas.
    """
    size = np.array(pixels.shape[1::-1])
    tile = np.minimum(_TILE_PIXELS * max(1.0, size.max() / TILED_LENGTH), size).astype(int)
    if not tiles or size.prod() < 1.5 * tile.prod():
        length = max(STRIP_TILE * size.min(), size.max() / MAX_STRIP_TILES)
        is_strip = size.max() >= max(STRIP * size.min(), CANVAS * PATCH)
        tile = np.minimum(size, int(length)) if is_strip else size
    counts = np.ceil((size - tile) / ((1 - TILE_OVERLAP) * tile)).astype(int) + 1
    parts = [(np.zeros(2, int), size)]
    if counts.prod() > 1:
        starts = (np.linspace(0, room, count).astype(int) for room, count in zip(size - tile, counts, strict=True))
        parts += [(np.array(start), start + tile) for start in itertools.product(*starts)]
    needed = tile.prod() * min(ENLARGEMENT / PATCH, CANVAS / tile.max()) ** 2
    kept = next((length for length in LENGTHS if length >= ENOUGH * needed), LENGTHS[-1])
    if fine and kept == LENGTHS[-1] and len(parts) == 1:
        kept = CANVAS**2
    return [
        Window(*_cut(pixels[start[1] : stop[1], start[0] : stop[0]], kept), np.concatenate([start / size, stop / size]))
        for start, stop in parts
    ]


def _cut(pixels: np.ndarray, kept: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As in the network's training, the picture lies in the top left of the canvas. The padding is left out."""
    height, width = pixels.shape[:2]
    # Interpolating the position embeddings to a finer grid halves the precision, so no side exceeds the canvas.
    long = min(round(math.sqrt(kept * SPARE * max(width / height, height / width))), CANVAS)
    short = min(round(kept * SPARE / long), CANVAS)
    columns, rows = (long, short) if width >= height else (short, long)
    squares = crops.resize(pixels, (columns * PATCH, rows * PATCH)).reshape(rows, PATCH, columns, PATCH, 3)
    detail = squares[:, 1::3, :, 1::3].astype(np.float32).std(axis=(1, 3)).sum(axis=-1)
    y, x = np.divmod(np.sort(np.argsort(-detail, axis=None, kind="stable")[:kept]), columns)
    return squares[y, :, x].reshape(-1, PATCH, 3), y * CANVAS + x, np.array([columns, rows]) / CANVAS
