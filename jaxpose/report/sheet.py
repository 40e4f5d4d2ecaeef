"""A sheet of crops with their labels drawn, a row for each view, on which a wrong sign or zero is plain to see."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from jaxpose.data import images
from jaxpose.data.labels import VIEW_NAMES
from jaxpose.geometry import circle
from jaxpose.records.samples import Sample, VideoFrame
from jaxpose.report import marks, overlay
from jaxpose.runtime.outputs import replacing

_COLUMNS = 8
_TILE_WIDTH, _CROP_HEIGHT, _CAPTION_HEIGHT, _TILE_HEIGHT = 168, 126, 26, 164
_MARGIN, _HEADING_HEIGHT, _LABEL_WIDTH = 6, 40, 120
_MAX_PANELS, _PANELS_A_ROW, _PANEL_HEIGHT = 12, 4, 280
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


def save(samples: Sequence[Sample], path: Path, captures: Collection[str] = ()) -> None:
    """Above the crops go the angles of each video, and of the instances named in `captures`, against time."""
    sheet = draw(samples)
    runs: dict[str, list[Sample]] = {}
    for sample in samples:
        if sample.instance and (sample.instance in captures or _time_s(sample) is not None):
            runs.setdefault(sample.instance, []).append(sample)
    if runs:
        sheet = Image.fromarray(np.vstack([_plot(runs, sheet.width), np.asarray(sheet)]))
    with replacing(path) as draft:
        sheet.save(draft, quality=90)


def _time_s(sample: Sample) -> float | None:
    return sample.image.time_s if isinstance(sample.image, VideoFrame) else None


def _plot(runs: dict[str, list[Sample]], width: int) -> np.ndarray:
    """A panel for each capture. Even speed is a straight line, and a pause is level."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from matplotlib.ticker import MultipleLocator

    shown = list(runs.items())[:_MAX_PANELS]
    rows = -(-len(shown) // _PANELS_A_ROW)
    figure = Figure((width / 100, rows * _PANEL_HEIGHT / 100), dpi=100, facecolor="#f5f5f5", layout="constrained")
    if len(shown) < len(runs):
        figure.suptitle(f"The first {len(shown)} of {len(runs)} captures")
    for index, (name, run) in enumerate(shown):
        ax = figure.add_subplot(rows, max(min(len(shown), _PANELS_A_ROW), 2), index + 1)
        is_video = _time_s(run[0]) is not None
        times = [_time_s(sample) or 0.0 for sample in run] if is_video else range(1, len(run) + 1)
        ax.plot(times, np.unwrap([sample.azimuth_deg or 0.0 for sample in run], period=360), ".-", color="#d98a00")
        ax.set(xlabel="time (s)" if is_video else "picture", ylabel="azimuth (°)")
        title = "/".join(Path(name).parts[-1 if is_video else -2 :]).encode(errors="backslashreplace").decode()
        ax.set_title(title[-40:], fontsize="medium", parse_math=False)
        ax.yaxis.set_major_locator(MultipleLocator(90))
        ax.yaxis.set_major_formatter(lambda angle, _: f"{angle % 360:.0f}")
        ax.grid(alpha=0.3)
    (canvas := FigureCanvasAgg(figure)).draw()
    return np.asarray(
        Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").resize((width, rows * _PANEL_HEIGHT))
    )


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
