"""Why the generative method answered as it did, drawn as in Figure 1 of Fenzi & Ostermann."""

import functools
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps, pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from jaxpose.data import images
from jaxpose.generative import Estimate
from jaxpose.generative.keypoints import to_shares
from jaxpose.geometry import circle
from jaxpose.records.samples import Sample

# Between drawn features, as a share of the box.
SPACING = 0.08


def plot_matching(query: Sample, estimate: Estimate, *, views: Sequence[Sample] = (), count: int = 20) -> Figure:
    """The query, and beside it the model at the best and at the rival pose. Matches share a colour and a number.

    It shows the `count` features that the best pose explains best. A model holds no pictures: with labelled `views`,
    the one nearest each pose stands in for it. In the rival's panel, a match that is much less likely is hollow.
    """
    support = np.asarray(estimate.best.log_support)
    locations = np.asarray(estimate.query_locations)
    shown = _spaced(locations, np.argsort(-support)[: np.isfinite(support).sum()])[:count]
    # Colours run from left to right, so a mirrored layout shows as a reversed rainbow.
    shown = shown[np.argsort(locations[shown, 0])]
    figure, axes = pyplot.subplots(1, 3, figsize=(12, 3.4), layout="constrained")
    crop = _crop(query)
    panel = functools.partial(_panel, isotropic=bool(estimate.isotropic))
    panel(axes[0], crop, locations[shown], np.ones(len(shown), bool), "query")
    for ax, name, matching in zip(axes[1:], ("model", "rival"), (estimate.best, estimate.runner_up), strict=True):
        azimuth_deg = float(matching.azimuth_deg)
        view = min(views, key=lambda sample: circle.distance(sample.azimuth_deg, azimuth_deg), default=None)
        panel(
            ax,
            np.full_like(crop, 235) if view is None else _crop(view),
            np.asarray(matching.model_locations)[shown],
            np.asarray(matching.log_support)[shown] > support[shown] - np.log(100),
            f"{name} at {azimuth_deg:.0f}°, score {float(matching.score):.1f}",
        )
    if not estimate.converged:
        figure.suptitle("Graph matching did not converge, so these matches are approximate.", fontsize="medium")
    return figure


def _spaced(locations: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Leave out each feature that lies on top of an earlier one."""
    kept: list[int] = []
    for index in order:
        if np.all(np.linalg.norm(locations[kept] - locations[index], axis=1) > SPACING):
            kept.append(index)
    return np.array(kept, int)


def _crop(sample: Sample) -> np.ndarray:
    return np.asarray(Image.fromarray(images.load(sample.image)).crop(sample.box))


def _panel(
    ax: Axes, pixels: np.ndarray, locations: np.ndarray, filled: np.ndarray, title: str, *, isotropic: bool
) -> None:
    height, width = pixels.shape[:2]
    locations = to_shares(locations, width, height) if isotropic else locations
    ax.imshow(pixels, extent=(0, width, height, 0))
    places, colours = locations * [width, height], colormaps["turbo"](np.linspace(0.1, 0.9, len(locations)))
    faces = np.where(filled[:, None], colours, 0)
    ax.scatter(places[:, 0], places[:, 1], s=130, facecolors=faces, edgecolors=colours.tolist(), linewidths=1.5)
    for number, (x, y) in enumerate(places, 1):
        ax.text(x, y, str(number), fontsize=7, ha="center", va="center")
    ax.set_title(title, fontsize="medium")
    ax.set_axis_off()
