"""A sheet of crops with their labels drawn, a row for each view, on which a wrong sign or zero is plain to see."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from jaxpose.data import images
from jaxpose.data.labels import VIEW_NAMES
from jaxpose.geometry import circle
from jaxpose.records.samples import Sample
from jaxpose.report import marks, overlay
from jaxpose.runtime.outputs import replacing

_COLUMNS = 8
_TILE_WIDTH, _CROP_HEIGHT, _CAPTION_HEIGHT, _TILE_HEIGHT = 168, 126, 26, 164
_MARGIN, _HEADING_HEIGHT, _LABEL_WIDTH = 6, 40, 120
_PAPER, _INK = (245, 245, 245), (20, 20, 20)
_HEADING = "Each arrow should point the way its object faces: down is toward the camera, left is image left."
_AXES_HEADING = (
    "Yellow should point the way its object faces, green to its top and red to its own left. "
    "An arrow's head is dark from behind. The numbers are azimuth, elevation and roll."
)


def draw(samples: Sequence[Sample]) -> Image.Image:
    """Up to eight crops for each of the eight views that occur, evenly spread and sorted by angle."""
    rows = _choose(samples)
    step_x, step_y = _TILE_WIDTH + _MARGIN, _TILE_HEIGHT + _MARGIN
    sheet = Image.new("RGB", (_LABEL_WIDTH + _COLUMNS * step_x, _HEADING_HEIGHT + len(rows) * step_y), _PAPER)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(18)
    heading = _AXES_HEADING if any(sample.elevation_deg is not None for sample in samples) else _HEADING
    pen.text((_LABEL_WIDTH, _HEADING_HEIGHT / 2), heading, _INK, font, anchor="lm")
    places: dict[int, tuple[int, int]] = {}
    for row, (name, members) in enumerate(rows.items()):
        top = _HEADING_HEIGHT + row * step_y
        pen.text((_LABEL_WIDTH / 2, top + _CROP_HEIGHT / 2), name, _INK, font, anchor="mm")
        places |= {index: (_LABEL_WIDTH + column * step_x, top) for column, index in enumerate(members)}
    # In input order, as a video reads forward only.
    for index, (left, top) in sorted(places.items()):
        sheet.paste(_tile(samples[index]), (left, top))
        pen.text((left + _MARGIN, top + _TILE_HEIGHT - _MARGIN), _caption(samples[index]), _INK, font, anchor="ls")
    return sheet


def save(samples: Sequence[Sample], path: Path) -> None:
    with replacing(path) as draft:
        draw(samples).save(draft, quality=90)


def _choose(samples: Sequence[Sample]) -> dict[str, list[int]]:
    azimuths = np.array([sample.azimuth_deg for sample in samples], float)
    views = circle.bin_index(azimuths, len(VIEW_NAMES))
    # Small and difficult objects show their direction poorly.
    widths = np.array([0 if s.difficult else s.box[2] - s.box[0] if s.box else np.inf for s in samples])
    rows = {}
    for view in np.unique(views):
        members = np.flatnonzero(views == view)
        members = members[widths[members] >= np.sort(widths[members])[-max(_COLUMNS, len(members) // 2) :][0]]
        turn = circle.difference(azimuths[members], circle.bin_centres(len(VIEW_NAMES))[view])
        picks = np.unique(np.linspace(0, len(members) - 1, _COLUMNS).round().astype(int))
        rows[VIEW_NAMES[view]] = members[np.argsort(turn, kind="stable")][picks].tolist()
    return rows


def _tile(sample: Sample) -> Image.Image:
    """The axes go on the object. An arrow on the ground goes below it."""
    height = _CROP_HEIGHT if sample.elevation_deg is None else _TILE_HEIGHT - _CAPTION_HEIGHT
    crop = Image.fromarray(overlay.crop(images.load(sample.image), sample.box, (_TILE_WIDTH, height)))
    tile = Image.new("RGB", (_TILE_WIDTH, _TILE_HEIGHT), "white")
    tile.paste(crop, ((_TILE_WIDTH - crop.width) // 2, (height - crop.height) // 2))
    canvas = np.array(tile)
    box = (
        (_TILE_WIDTH / 4, 0, _TILE_WIDTH, _TILE_HEIGHT) if sample.elevation_deg is None else (0, 0, _TILE_WIDTH, height)
    )
    marks.draw_pose(canvas, box, sample.azimuth_deg or 0, sample.elevation_deg, sample.roll_deg)
    return Image.fromarray(canvas)


def _caption(sample: Sample) -> str:
    angles = [(sample.azimuth_deg or 0) % 360]
    if sample.elevation_deg is not None:
        angles += [sample.elevation_deg, *([] if sample.roll_deg is None else [sample.roll_deg])]
    return "  ".join(f"{round(angle) if round(angle) < 360 else 0}°" for angle in angles)
