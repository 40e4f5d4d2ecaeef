"""The HTML report: one file that needs no other, and the parts that notebooks share with it."""

import base64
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
from jaxpose.records.samples import VideoFrame
from jaxpose.report import overlay, plots
from jaxpose.runtime.outputs import replacing

WORST_CASES = 12

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("jaxpose.report"), autoescape=True, undefined=jinja2.StrictUndefined
)


class Card(NamedTuple):
    """One object as a page shows it. The pictures are data URLs."""

    name: str
    caption: str
    crop: str
    density: str


def write_report(evaluation: Evaluation, path: str | Path, *, title: str = "Evaluation") -> None:
    """Write the metrics, error by angle, the confusion matrix, the reliability plot and the worst cases."""
    rows, truth, errors = evaluation.predictions.objects, evaluation.truth, evaluation.errors
    worst = np.argsort(-errors, kind="stable")[:WORST_CASES]
    # Pictures are read in the data's order, since going back in a video means decoding it again.
    cards = {index: card(rows[index], truth[index], errors[index]) for index in sorted(worst)}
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
    return {
        "Error by angle": _chart(lambda ax: plots.plot_error_by_angle(evaluation, ax=ax), (4.4, 3.8)),
        "Confusion matrix": _chart(lambda ax: plots.plot_confusion(evaluation, ax=ax), (4.4, 3.8)),
        "Reliability": _chart(lambda ax: plots.plot_reliability(evaluation, ax=ax), (4.4, 3.8)),
    }


def card(row: Row, truth: float | None = None, error: float | None = None) -> Card:
    crop = io.BytesIO()
    Image.fromarray(overlay.close_up(images.load(row.sample.image), row, truth)).save(crop, "JPEG", quality=88)
    caption = f"answer {round(row.azimuth) % 360}°, confidence {row.confidence:.0%}"
    if truth is not None:
        caption += f", true {truth:.0f}°, error {error:.1f}°"
    density = _chart(
        lambda ax: plots.plot_density(row.density, azimuth=row.azimuth, truth=truth, ax=ax), (1.9, 1.7), polar=True
    )
    # Without folders, since a report gets passed on.
    name = Path(images.name(row.sample.image)).name
    if isinstance(row.sample.image, VideoFrame):
        name += f", frame {row.sample.image.index}"
    elif not isinstance(row.sample.image, Path):
        name = row.sample.origin or f"picture {row.image_index}"
    return Card(name, caption, _data_url(crop, "image/jpeg"), density)


def _chart(draw: Callable[[Axes], Axes], inches: tuple[float, float], *, polar: bool = False) -> str:
    figure, png = Figure(figsize=inches, layout="constrained"), io.BytesIO()
    draw(figure.add_subplot(polar=polar))
    figure.savefig(png, format="png", dpi=150, bbox_inches="tight", pad_inches=0.04)
    return _data_url(png, "image/png")


def _data_url(content: io.BytesIO, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
