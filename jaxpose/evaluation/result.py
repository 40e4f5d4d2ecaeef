"""What `evaluate` returns."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jaxpose.evaluation import metrics, precision
from jaxpose.records.display import Displayed
from jaxpose.records.predictions import Predictions

TOLERANCES_DEG = (15, 30)
MPPE_BINS = (4, 8, 16, 36)
AVP_VIEWS = (4, 8, 16, 24)


@dataclass(frozen=True, eq=False, repr=False)
class Detections:
    """All that the detector found, right or wrong."""

    found: Predictions
    # The azimuth of the labelled object that each detection took, or NaN.
    truth: np.ndarray
    # How many labelled objects there were to find.
    objects: int


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Displayed):
    """Answers beside their labels. Errors are in degrees, and shares are from 0 to 1.

    After detection, `predictions` holds the detections that found a labelled object, and `detections` all.
    """

    predictions: Predictions
    truth: np.ndarray
    # Half the range of each coarse label, else 0.
    spread_deg: np.ndarray
    symmetry: int = 1
    detections: Detections | None = None
    # Labelled objects that were left out as difficult.
    difficult: int = 0
    # Labelled objects in pictures that the model was trained on.
    seen: int = 0
    # One message for each picture or box that could not be read.
    failures: tuple[str, ...] = ()

    @property
    def count(self) -> int:
        return len(self.truth)

    @cached_property
    def errors(self) -> np.ndarray:
        return self._errors(self.predictions.azimuth)

    def _errors(self, azimuth: np.ndarray) -> np.ndarray:
        return metrics.errors(azimuth, self.truth, symmetry=self.symmetry, spread_deg=self.spread_deg)

    @property
    def mean_error(self) -> float:
        return metrics.mean_error(self.errors) if self.count else np.nan

    @property
    def median_error(self) -> float:
        return metrics.median_error(self.errors) if self.count else np.nan

    @property
    def flip_rate(self) -> float:
        return metrics.flip_rate(self.errors) if self.count else np.nan

    def trimmed_mean(self, keep: float) -> float:
        return metrics.trimmed_mean(self.errors, keep) if self.count else np.nan

    def within(self, tolerance_deg: float, *, rounded: bool = False) -> float:
        """The share of labelled objects within the tolerance. A missed detection fails, which makes this the FVP.

        `rounded` first moves the answers to the 15 degree grid.
        """
        errors = self._errors(metrics.round_to_grid(self.predictions.azimuth)) if rounded else self.errors
        return precision.fvp(errors, self.detections.objects if self.detections else self.count, tolerance_deg)

    def mppe(self, bins: int) -> float:
        """NaN where the labels are coarser than the bins."""
        if not self.count or not self.resolves(bins):
            return np.nan
        return metrics.mppe(self.predictions.azimuth, self.truth, bins, symmetry=self.symmetry)

    def confusion_matrix(self, bins: int) -> np.ndarray:
        return metrics.confusion_matrix(self.predictions.azimuth, self.truth, bins, symmetry=self.symmetry)

    def resolves(self, bins: int) -> bool:
        """Whether the labels are fine enough to tell this many bins apart."""
        return bool(np.all(self.spread_deg * self.symmetry <= 180 / bins))

    @property
    def reliability(self) -> metrics.Reliability | None:
        """From the exact labels alone, since a coarse one cannot tell whether an answer is within 15 degrees."""
        exact = self.spread_deg == 0
        return metrics.reliability(self.predictions.confidence[exact], self.errors[exact]) if exact.any() else None

    @property
    def calibration_error(self) -> float:
        curve = self.reliability
        return curve.gap if curve else np.nan

    @property
    def ap(self) -> float:
        """The detector's average precision. This and the next two are NaN where the boxes were given."""
        if not self.detections:
            return np.nan
        matched = ~np.isnan(self.detections.truth)
        return precision.average_precision(self.detections.found.score, matched, self.detections.objects)

    @property
    def max_recall(self) -> float:
        return self.count / self.detections.objects if self.detections else np.nan

    def avp(self, views: int) -> float:
        if not self.detections or not self.resolves(views):
            return np.nan
        found, truth, objects = self.detections.found, self.detections.truth, self.detections.objects
        return precision.average_viewpoint_precision(
            found.score, found.azimuth, truth, objects, views, symmetry=self.symmetry
        )

    def _figures(self) -> list[tuple[str, str, float, str]]:
        """Each figure's key, title, value and layout."""
        degrees, share = "{:.1f}°", "{:.1%}"
        key, title = ("fvp", "FVP (misses counted) within") if self.detections else ("within", "within")
        figures = [
            ("mean_error", "mean error", self.mean_error, degrees),
            ("median_error", "median error", self.median_error, degrees),
            *((f"trimmed_mean_{n}", f"mean of the best {n}%", self.trimmed_mean(n / 100), degrees) for n in (90, 95)),
            *((f"{key}_{n}", f"{title} {n}°", self.within(n), share) for n in TOLERANCES_DEG),
            *(
                (f"{key}_{n}_rounded", f"{title} {n}°, on the 15° grid", self.within(n, rounded=True), share)
                for n in TOLERANCES_DEG
            ),
            ("flip_rate", f"flips (over {metrics.FLIP_DEG:.0f}°)", self.flip_rate, share),
            *((f"mppe_{bins}", f"MPPE, {bins} bins", self.mppe(bins), share) for bins in MPPE_BINS),
            ("calibration_error", "calibration error", self.calibration_error, "{:.3f}"),
        ]
        if not self.detections:
            return [("count", "objects", self.count, "{}"), *figures]
        return [
            ("count", "objects", self.detections.objects, "{}"),
            ("detected", "detected", self.count, "{}"),
            ("max_recall", "maximum recall", self.max_recall, share),
            ("ap", "AP", self.ap, share),
            *((f"avp_{views}", f"AVP, {views} views", self.avp(views), share) for views in AVP_VIEWS),
            *figures,
        ]

    def table(self) -> list[tuple[str, str]]:
        """Titles and values for people to read, without the figures that these labels cannot give."""
        return [(title, layout.format(value)) for _, title, value, layout in self._figures() if not np.isnan(value)]

    @property
    def notes(self) -> list[str]:
        """What a reader of the figures must know."""
        coarse = np.count_nonzero(self.spread_deg)
        notes = [
            (self.seen, "Objects in pictures that were in the training data: {}. The figures are optimistic."),
            (self.difficult, "Objects left out as difficult: {}."),
            (len(self.failures), "Inputs left out as unreadable: {}."),
            (coarse, "Coarse labels: {}. Their error is the distance to the range, and calibration skips them."),
        ]
        return [text.format(number) for number, text in notes if number]

    def to_dict(self) -> dict[str, Any]:
        """All figures by name. One that these labels cannot give is None."""
        figures = {key: None if np.isnan(value) else value for key, _, value, _ in self._figures()}
        return figures | {"difficult": self.difficult, "seen_in_training": self.seen, "failed": len(self.failures)}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def __str__(self) -> str:
        table = self.table()
        width = max(len(title) for title, _ in table)
        return "\n".join(f"{title:<{width}}  {value:>7}" for title, value in table)

    def __repr__(self) -> str:
        return f"Evaluation(count={self.count}, mean_error={self.mean_error:.1f}, median_error={self.median_error:.1f})"
