"""The HTML report: one file that needs no other, and the parts that notebooks share with it."""

import base64
import functools
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from jaxpose.data import images
from jaxpose.evaluation.result import Evaluation
from jaxpose.records.predictions import Row
from jaxpose.records.samples import Sample, VideoFrame
from jaxpose.report import overlay, plots
from jaxpose.runtime.outputs import replacing

WORST_CASES = 12

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("jaxpose.report"), autoescape=True, undefined=jinja2.StrictUndefined
)


class Card(NamedTuple):
    """One object as a page shows it. The pictures are data URLs."""

    name: str
    caption: list[str]
    crop: str
    density: str


def write_report(evaluation: Evaluation, path: str | Path, *, title: str = "Evaluation") -> None:
    """Write the figures, the plots and the worst cases: by rotation where that is known, else by azimuth."""
    rows, labels, turns = evaluation.predictions.objects, evaluation.labels, evaluation.rotation_errors
    errors = np.where(np.isnan(turns), evaluation.errors, turns)
    worst = np.argsort(-errors, kind="stable")[:WORST_CASES]
    # Pictures are read in the data's order, since going back in a video means decoding it again.
    cards = {index: card(rows[index], labels[index], errors[index]) for index in sorted(worst)}
    page = render(
        "report.html",
        title=title,
        evaluation=evaluation,
        charts=charts(evaluation),
        cards=[cards[index] for index in worst],
    )
    with replacing(Path(path)) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)


def charts(evaluation: Evaluation) -> dict[str, str]:
    drawn: dict[str, Callable[..., Axes]] = {
        "Error by angle": plots.plot_error_by_angle,
        "Confusion matrix": plots.plot_confusion,
        "Reliability": plots.plot_reliability,
        "Dropping doubtful answers": plots.plot_dropping,
    }
    return {title: _chart(functools.partial(plot, evaluation), (4.0, 3.6)) for title, plot in drawn.items()}


def card(row: Row, label: Sample | None = None, error: float | None = None) -> Card:
    crop, truth = io.BytesIO(), label.azimuth_deg if label else None
    Image.fromarray(overlay.close_up(images.load(row.sample.image), row, label)).save(crop, "JPEG", quality=88)
    lines = [f"answer: {_angles(row.azimuth, row.elevation, row.roll)}"]
    verdict = f"confidence {row.confidence:.0%}"
    if label:
        lines.append(f"label: {_angles(label.azimuth_deg, label.elevation_deg, label.roll_deg)}")
        verdict = f"error {error:.1f}°, {verdict}"
    if not np.isnan(row.rotation_confidence):
        verdict += f" (rotation {row.rotation_confidence:.0%})"
    density = _chart(
        functools.partial(plots.plot_density, row.density, azimuth=row.azimuth, truth=truth), (1.9, 1.7), polar=True
    )
    # Without folders, since a report gets passed on.
    name = Path(images.name(row.sample.image)).name
    if isinstance(row.sample.image, VideoFrame):
        name += f", frame {row.sample.image.index}"
    elif not isinstance(row.sample.image, Path):
        name = row.sample.origin or f"picture {row.image_index}"
    return Card(name, [*lines, verdict], _data_url(crop, "image/jpeg"), density)


def _angles(azimuth: float | None, elevation: float | None, roll: float | None) -> str:
    values = np.array([azimuth, elevation, roll], float).round() + 0.0
    values[0] %= 360
    named = zip(("", "elevation ", "roll "), values, strict=True)
    return ", ".join(f"{name}{value:.0f}°" for name, value in named if not np.isnan(value))


def _chart(draw: Callable[..., Axes], inches: tuple[float, float], *, polar: bool = False) -> str:
    figure, png = Figure(figsize=inches, layout="constrained"), io.BytesIO()
    draw(ax=figure.add_subplot(polar=polar))
    figure.savefig(png, format="png", dpi=150, bbox_inches="tight", pad_inches=0.04)
    return _data_url(png, "image/png")


def _data_url(content: io.BytesIO, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
