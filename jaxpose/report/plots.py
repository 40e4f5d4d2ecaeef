"""Plots of answers and evaluations. Each draws on the axis given, or on a new figure, and returns the axis."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.projections.polar import PolarAxes
from matplotlib.ticker import PercentFormatter

from jaxpose.data import images
from jaxpose.evaluation import metrics
from jaxpose.evaluation.result import Evaluation
from jaxpose.geometry import circle
from jaxpose.records.predictions import Row
from jaxpose.records.samples import Sample
from jaxpose.report import overlay

__all__ = [
    "plot_confusion",
    "plot_density",
    "plot_dropping",
    "plot_error_by_angle",
    "plot_prediction",
    "plot_reliability",
]

_ANSWER, _TRUTH, _ROTATION, _INK = "#d98a00", "#1790d0", "#7b4fb3", "#444444"


def plot_prediction(row: Row, *, truth: Sample | float | None = None, ax: Axes | None = None) -> Axes:
    """One object of `Predictions.objects` with its pose. `truth`, a label or an azimuth, is drawn in blue."""
    ax = _axis(ax)
    ax.imshow(overlay.close_up(images.load(row.sample.image), row, truth))
    azimuth = truth.azimuth_deg if isinstance(truth, Sample) else truth
    ax.set_title(overlay.caption(row) + ("" if azimuth is None else f"  (true {azimuth:.0f}°)"), fontsize="medium")
    ax.set_axis_off()
    return ax


def plot_density(
    density: np.ndarray, *, azimuth: float | None = None, truth: float | None = None, ax: Axes | None = None
) -> Axes:
    """One object's 360 probabilities, with lines at the answer and the truth.

    A polar axis, the default, shows the ground from above with the camera below, so a peak points the way the object
    faces. Its radius is the root of the density, which makes area stand for probability.

    >>> jaxpose.plots.plot_density(model.predict(image).density[0], truth=60).name
    'polar'
    """
    ax = _axis(ax, polar=True)
    degrees, values = np.arange(361.0), np.append(density, density[0])
    if isinstance(ax, PolarAxes):
        unit, values = np.pi / 180, np.sqrt(values)
        ax.set_theta_zero_location("S")
        ax.set_theta_direction(-1)
        ax.set_thetagrids(range(0, 360, 90), fontsize="small", color=_INK)
        ax.tick_params(pad=1)
        ax.set_yticks([])
        ax.spines["polar"].set_color("#bbbbbb")
    else:
        unit = 1.0
        ax.set(xlim=(0, 360), xticks=range(0, 361, 90), xlabel="azimuth (°)", ylabel="probability per degree")
    ax.fill_between(degrees * unit, values, color=_ANSWER, alpha=0.45, linewidth=0)
    for angle, colour, label in ((azimuth, _ANSWER, "answer"), (truth, _TRUTH, "truth")):
        if angle is not None:
            ax.axvline(circle.wrap(angle) * unit, color=colour, label=label)
    ax.set_ylim(0, 1.05 * values.max())
    return ax


def plot_error_by_angle(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Each error against its true azimuth, with the median of every 15 degrees."""
    ax = _axis(ax)
    truth, errors = circle.wrap(evaluation.truth), evaluation.errors
    sector = truth // 15
    medians = [np.median(errors[sector == index]) if index in sector else np.nan for index in range(24)]
    ax.scatter(truth, errors, s=9, color=_ANSWER, alpha=0.5, linewidths=0, clip_on=False)
    ax.stairs(medians, np.arange(0, 361, 15), baseline=None, color=_INK, linewidth=1.5)
    # A root scale shows errors of a degree and flips together.
    ax.set_yscale("function", functions=(lambda y: np.sqrt(np.maximum(y, 0)), np.square))
    ax.set(xlim=(0, 360), xticks=range(0, 361, 90), ylim=(0, 180), yticks=[0, 1, 5, 15, 30, 90, 180])
    ax.set(xlabel="true azimuth (°)", ylabel="error (°)", title="Error by angle, and its median")
    ax.grid(alpha=0.25)
    return ax


def plot_confusion(evaluation: Evaluation, *, bins: int | None = None, ax: Axes | None = None) -> Axes:
    """The share of each true bin that went to each predicted bin. By default 16 bins, or as many as labels allow."""
    ax = _axis(ax)
    bins = bins or next((count for count in (16, 8) if evaluation.resolves(count)), 4)
    counts = evaluation.confusion_matrix(bins)
    # A bin with no objects is grey, unlike one that is never answered.
    shares = np.ma.divide(counts, counts.sum(axis=1, keepdims=True))
    ax.set_facecolor("#e4e4e4")
    picture = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    ax.figure.colorbar(picture, cax=ax.inset_axes((1.03, 0, 0.04, 1)), format=PercentFormatter(1))
    ticks = np.arange(0, bins, -(-bins // 8))
    names = [f"{centre:g}" for centre in circle.bin_centres(bins)[ticks] / evaluation.symmetry]
    ax.set_xticks(ticks, names)
    ax.set_yticks(ticks, names)
    ax.set(xlabel="predicted azimuth (°)", ylabel="true azimuth (°)", title=f"Confusion, {bins} bins")
    return ax


def plot_reliability(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Confidence against the share that is right, in five equal groups. A calibrated model lies on the diagonal."""
    ax = _axis(ax)
    ax.plot([0, 1], [0, 1], color="#bbbbbb", linestyle="--")
    if curve := evaluation.reliability:
        ax.plot(curve.confidence, curve.accuracy, "o-", color=_ANSWER, clip_on=False, label="azimuth")
        if curve := evaluation.rotation_reliability:
            ax.plot(curve.confidence, curve.accuracy, "s-", color=_ROTATION, clip_on=False, label="rotation")
            ax.legend()
    else:
        ax.text(0.5, 0.7, "needs exact labels", ha="center", color=_INK)
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal", title="Reliability")
    ax.set(xlabel="confidence", ylabel=f"share within {metrics.CONFIDENCE_TOLERANCE_DEG:.0f}°")
    ax.grid(alpha=0.25)
    return ax


def plot_dropping(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """The errors over 30 degrees that remain as the least confident answers are dropped. The diagonal is chance."""
    ax = _axis(ax)
    ax.plot([0, 1], [1, 0], color="#bbbbbb", linestyle="--", label="dropped at random")
    dropped, answers = np.linspace(0, 1, 201), evaluation.predictions
    for name, colour, confidence, errors in (
        ("azimuth", _ANSWER, answers.confidence, evaluation.errors),
        ("rotation", _ROTATION, answers.rotation_confidence, evaluation.rotation_errors),
    ):
        known = ~np.isnan(confidence + errors)
        if wrong := np.count_nonzero(~metrics.is_within(errors[known], metrics.WRONG_DEG)):
            left = metrics.wrong_left(confidence[known], errors[known], dropped)
            ax.plot(dropped, left, color=colour, clip_on=False, label=f"{name} ({wrong} in all)")
    if len(ax.lines) > 1:
        ax.legend(loc="upper right", fontsize="small")
    else:
        ax.text(0.5, 0.8, "no such errors", ha="center", color=_INK)
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal", title="Dropping doubtful answers")
    ax.set(xlabel="least confident answers dropped", ylabel=f"errors over {metrics.WRONG_DEG:.0f}° that remain")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    ax.grid(alpha=0.25)
    return ax


def _axis(ax: Axes | None, *, polar: bool = False) -> Axes:
    if ax is not None:
        return ax
    # Importing pyplot starts a window system, which a page or a file does not need.
    from matplotlib import pyplot

    return pyplot.figure(figsize=(4.5, 4), layout="constrained").add_subplot(polar=polar)
