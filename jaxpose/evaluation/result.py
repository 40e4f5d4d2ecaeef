"""What `evaluate` returns."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jaxpose.evaluation import figures, metrics, precision
from jaxpose.evaluation.figures import COUNT, DEGREES, GAP, SHARE, Figure
from jaxpose.records.display import Displayed
from jaxpose.records.predictions import Predictions
from jaxpose.records.samples import Sample

TOLERANCES_DEG = (15, 30)
MPPE_BINS = (4, 8, 16, 36)
AVP_VIEWS = (4, 8, 16, 24)
# What a person needs first, in this order. After detection, the errors of the objects found say less.
_LEAD = ("count", "median_error", "mean_error", "within_30", "rotation_median_error", "rotation_within_30")
_LEAD_OF_DETECTION = ("count", "recall", "precision", "found_within_30", "median_error", "ap")


@dataclass(frozen=True, eq=False, repr=False)
class Detections:
    """All that the detector found, right or wrong. Each array has an entry a detection."""

    score: np.ndarray
    # Whether it took a labelled object.
    matched: np.ndarray
    # Whether `predict` would report it, at its default threshold.
    reported: np.ndarray
    # How many labelled objects there were to find.
    objects: int
    # Objects with a box and no angle. A detection that takes one is neither right nor wrong, and is not listed.
    unlabelled: int = 0


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Displayed):
    """Answers beside their labels. Errors are in degrees, and shares are from 0 to 1.

    A figure that the model or the labels cannot give is NaN. After detection, `predictions` holds the detections that
    found a labelled object.
    """

    predictions: Predictions
    labels: tuple[Sample, ...]
    symmetry: int = 1
    detections: Detections | None = None
    # Labelled objects that were left out as difficult.
    difficult: int = 0
    # Labelled objects in pictures that the model was trained on.
    seen: int = 0
    # One message for each picture or box that could not be read.
    failures: tuple[str, ...] = ()

    def _labelled(self, name: str) -> np.ndarray:
        return np.array([getattr(label, name) for label in self.labels], float)

    @cached_property
    def truth(self) -> np.ndarray:
        """The labels' azimuths."""
        return self._labelled("azimuth_deg")

    @cached_property
    def spread_deg(self) -> np.ndarray:
        """Half the range of each coarse label, else 0."""
        return self._labelled("spread_deg")

    @property
    def count(self) -> int:
        """The number of objects that have both a label and an answer."""
        return len(self.labels)

    @cached_property
    def errors(self) -> np.ndarray:
        """Each object's azimuth error."""
        return self._errors(self.predictions.azimuth)

    def _errors(self, azimuth: np.ndarray) -> np.ndarray:
        return metrics.errors(azimuth, self.truth, symmetry=self.symmetry, spread_deg=self.spread_deg)

    @property
    def mean_error(self) -> float:
        """The mean of `errors`."""
        return metrics.mean_error(self.errors)

    @property
    def median_error(self) -> float:
        """The median of `errors`."""
        return metrics.median_error(self.errors)

    @property
    def flip_rate(self) -> float:
        """The share of errors over 150 degrees."""
        return metrics.flip_rate(self.errors)

    def trimmed_mean(self, keep: float) -> float:
        """The mean of the smallest errors, where `keep` is their share, such as 0.9."""
        return metrics.trimmed_mean(self.errors, keep)

    def within(self, tolerance_deg: float, *, rounded: bool = False) -> float:
        """The share of labelled objects within the tolerance. A missed detection fails, which makes this the FVP.

        `rounded` first moves the answers to the 15 degree grid.
        """
        errors = self._errors(metrics.round_to_grid(self.predictions.azimuth)) if rounded else self.errors
        return precision.fvp(errors, self.detections.objects if self.detections else self.count, tolerance_deg)

    def mppe(self, bins: int) -> float:
        """The mean diagonal of the row-normalised confusion matrix. NaN where the labels are coarser than the bins."""
        if not self.count or not self.resolves(bins):
            return np.nan
        return metrics.mppe(self.predictions.azimuth, self.truth, bins, symmetry=self.symmetry)

    def confusion_matrix(self, bins: int) -> np.ndarray:
        """Counts of shape (bins, bins), with a row for each true bin and a column for each predicted bin."""
        return metrics.confusion_matrix(self.predictions.azimuth, self.truth, bins, symmetry=self.symmetry)

    def resolves(self, bins: int) -> bool:
        """Whether the labels are fine enough to tell this many bins apart."""
        return bool(np.all(self.spread_deg * self.symmetry <= 180 / bins))

    @property
    def reliability(self) -> metrics.Reliability | None:
        """Confidence against accuracy. It skips coarse labels, which cannot tell an answer within 15 degrees."""
        return _reliability(self.predictions.confidence, np.where(self.spread_deg == 0, self.errors, np.nan))

    @property
    def calibration_error(self) -> float:
        """The mean gap between confidence and the share within 15 degrees, over five equal groups."""
        return curve.gap if (curve := self.reliability) else np.nan

    def wrong_left(self, dropped: float) -> float:
        """The share of the errors over 30 degrees that remain once this share of least confident answers is dropped."""
        return float(metrics.wrong_left(self.predictions.confidence, self.errors, dropped))

    @cached_property
    def rotation_errors(self) -> np.ndarray:
        """Geodesic errors. NaN unless the answer and the label have all three angles, and the label is exact."""
        answers = [self.predictions.azimuth, self.predictions.elevation, self.predictions.roll]
        exact = np.where(self.spread_deg == 0, self.truth, np.nan)
        labels = [exact, self._labelled("elevation_deg"), self._labelled("roll_deg")]
        return metrics.rotation_errors(np.transpose(answers), np.transpose(labels), symmetry=self.symmetry)

    @property
    def rotation_mean_error(self) -> float:
        """The mean of the known `rotation_errors`."""
        return metrics.mean_error(_known(self.rotation_errors))

    @property
    def rotation_median_error(self) -> float:
        """The median of the known `rotation_errors`."""
        return metrics.median_error(_known(self.rotation_errors))

    @property
    def rotation_within_30(self) -> float:
        """The share of the known `rotation_errors` within 30 degrees."""
        return metrics.share_within(_known(self.rotation_errors), 30)

    @property
    def elevation_mean_error(self) -> float:
        """The mean error of the elevation alone."""
        return metrics.mean_error(_known(metrics.errors(self.predictions.elevation, self._labelled("elevation_deg"))))

    @property
    def roll_mean_error(self) -> float:
        """The mean error of the roll alone."""
        return metrics.mean_error(_known(metrics.errors(self.predictions.roll, self._labelled("roll_deg"))))

    @property
    def rotation_reliability(self) -> metrics.Reliability | None:
        return _reliability(self.predictions.rotation_confidence, self.rotation_errors)

    @property
    def rotation_calibration_error(self) -> float:
        """As `calibration_error`, for `rotation_confidence` and the geodesic error."""
        return curve.gap if (curve := self.rotation_reliability) else np.nan

    @property
    def ap(self) -> float:
        """The detector's average precision. Like all figures of detection, it is NaN where the boxes were given."""
        found = self.detections
        return precision.average_precision(found.score, found.matched, found.objects) if found else np.nan

    @property
    def max_recall(self) -> float:
        """The share of labelled objects that the detector finds at any score."""
        return self.count / self.detections.objects if self.detections else np.nan

    def avp(self, views: int) -> float:
        """Average precision that counts only detections in the right one of `views` bins."""
        if not (found := self.detections) or not self.resolves(views):
            return np.nan
        answers, truth = np.full((2, len(found.score)), np.nan)
        answers[found.matched], truth[found.matched] = self.predictions.azimuth, self.truth
        return precision.average_viewpoint_precision(
            found.score, answers, truth, found.objects, views, symmetry=self.symmetry
        )

    def found_within(self, tolerance_deg: float) -> float:
        """The share of labelled objects that `predict` reports by default, and with an azimuth within the tolerance."""
        found = self.detections
        return (
            precision.fvp(self.errors[found.reported[found.matched]], found.objects, tolerance_deg) if found else np.nan
        )

    @property
    def recall(self) -> float:
        """The share of labelled objects that `predict` reports by default."""
        return self.found_within(180)

    @property
    def precision(self) -> float:
        """The share of what `predict` reports by default that is a labelled object."""
        found = self.detections
        return float(found.matched[found.reported].mean()) if found and found.reported.any() else np.nan

    @cached_property
    def categories(self) -> dict[str, "Evaluation"]:
        """An evaluation for each category, where the labels name several."""
        members: dict[str, list[int]] = {}
        for index, label in enumerate(self.labels):
            if label.category:
                members.setdefault(label.category.casefold(), []).append(index)
        rows = self.predictions.objects
        return {
            name: Evaluation(
                Predictions(tuple(rows[index] for index in chosen)),
                tuple(self.labels[index] for index in chosen),
                self.symmetry,
            )
            for name, chosen in sorted(members.items())
            if len(members) > 1
        }

    @cached_property
    def _figures(self) -> list[Figure]:
        key, title = ("fvp", "FVP (misses counted) within") if self.detections else ("within", "within")
        detection = [
            ("detected", "detected at any score", self.count, COUNT),
            ("recall", "found (recall)", self.recall, SHARE),
            ("precision", "true finds (precision)", self.precision, SHARE),
            ("found_within_30", "found, and within 30°", self.found_within(30), SHARE),
            ("max_recall", "maximum recall", self.max_recall, SHARE),
            ("ap", "AP", self.ap, SHARE),
            *((f"avp_{views}", f"AVP, {views} views", self.avp(views), SHARE) for views in AVP_VIEWS),
        ]
        listed = [
            ("count", "objects", self.detections.objects if self.detections else self.count, COUNT),
            *(detection if self.detections else ()),
            ("mean_error", "mean error", self.mean_error, DEGREES),
            ("median_error", "median error", self.median_error, DEGREES),
            *((f"{key}_{n}", f"{title} {n}°", self.within(n), SHARE) for n in TOLERANCES_DEG),
            ("flip_rate", f"flips (over {metrics.FLIP_DEG:.0f}°)", self.flip_rate, SHARE),
            ("calibration_error", "calibration error", self.calibration_error, GAP),
            ("wrong_left", "errors over 30° left after dropping 20%", self.wrong_left(0.2), SHARE),
            ("rotation_mean_error", "rotation mean error", self.rotation_mean_error, DEGREES),
            ("rotation_median_error", "rotation median error", self.rotation_median_error, DEGREES),
            ("rotation_within_30", "rotation within 30°", self.rotation_within_30, SHARE),
            ("elevation_mean_error", "elevation mean error", self.elevation_mean_error, DEGREES),
            ("roll_mean_error", "roll mean error", self.roll_mean_error, DEGREES),
            ("rotation_calibration_error", "rotation calibration error", self.rotation_calibration_error, GAP),
            *((f"trimmed_mean_{n}", f"mean of the best {n}%", self.trimmed_mean(n / 100), DEGREES) for n in (90, 95)),
            *(
                (f"{key}_{n}_rounded", f"{title} {n}°, on the 15° grid", self.within(n, rounded=True), SHARE)
                for n in TOLERANCES_DEG
            ),
            *((f"mppe_{bins}", f"MPPE, {bins} bins", self.mppe(bins), SHARE) for bins in MPPE_BINS),
        ]
        return [Figure(*figure) for figure in listed]

    @property
    def _class_mean(self) -> list[Figure]:
        return figures.mean_of(part._figures for part in self.categories.values())

    def _lead(self, listed: list[Figure]) -> list[Figure]:
        """Those of the listed figures that a person needs first, and that these labels can give."""
        known = {figure.key: index for index, figure in enumerate(self._figures) if figure.known}
        return [listed[known[key]] for key in (_LEAD_OF_DETECTION if self.detections else _LEAD) if key in known]

    def summary(self) -> list[tuple[str, str]]:
        """Titles and values of the few figures that a person needs first."""
        return figures.titled(self._lead(self._figures))

    def details(self) -> list[tuple[str, str]]:
        """Titles and values of the other figures, without those that these labels cannot give."""
        lead = self.summary()
        return [row for row in figures.titled(self._figures) if row not in lead]

    def table(self) -> list[tuple[str, str]]:
        return self.summary() + self.details()

    def category_table(self) -> list[list[str]]:
        """A row of titles, the summary of each category, and their mean. It is empty unless there are several."""
        if not self.categories:
            return []
        parts = [*((name, part._figures) for name, part in self.categories.items()), ("class mean", self._class_mean)]
        rows = [[name, *(figure.text for figure in self._lead(listed))] for name, listed in parts]
        return [["category", *(title.removesuffix(" error") for title, _ in self.summary())], *rows]

    @property
    def notes(self) -> list[str]:
        """What a reader of the figures must know."""
        coarse = np.count_nonzero(self.spread_deg)
        rotated = len(_known(self.rotation_errors))
        notes = [
            (self.seen, "Objects in pictures that were in the training data: {}. The figures are optimistic."),
            (self.difficult, "Objects left out as difficult: {}."),
            (len(self.failures), "Inputs left out as unreadable: {}."),
            (coarse, "Coarse labels: {}. Their error is the distance to the range, and calibration skips them."),
            (rotated and self.count - rotated, "Objects that the rotation figures skip, for want of an angle: {}."),
            (self.detections and self.detections.unlabelled, "Objects with no angle, which count neither way: {}."),
        ]
        return [text.format(number) for number, text in notes if number]

    def to_dict(self) -> dict[str, Any]:
        """All figures by name. One that these labels cannot give is None."""
        result: dict[str, Any] = figures.by_key(self._figures)
        result |= {"difficult": self.difficult, "seen_in_training": self.seen, "failed": len(self.failures)}
        if self.categories:
            result["categories"] = {name: figures.by_key(part._figures) for name, part in self.categories.items()}
            result["class_mean"] = figures.by_key(figure for figure in self._class_mean if figure.layout != COUNT)
        return result

    def to_json(self) -> str:
        """`to_dict` as the text that `jaxpose evaluate --json` prints."""
        return json.dumps(self.to_dict(), indent=2)

    def __str__(self) -> str:
        lines, lead = figures.aligned(self.table()), len(self.summary())
        categories = [figures.aligned(self.category_table())] if self.categories else []
        return "\n\n".join("\n".join(block) for block in (lines[:lead], *categories, lines[lead:]))

    def __repr__(self) -> str:
        return f"Evaluation(count={self.count}, mean_error={self.mean_error:.1f}, median_error={self.median_error:.1f})"


def _known(errors: np.ndarray) -> np.ndarray:
    return errors[~np.isnan(errors)]


def _reliability(confidence: np.ndarray, errors: np.ndarray) -> metrics.Reliability | None:
    known = ~np.isnan(confidence + errors)
    return metrics.reliability(confidence[known], errors[known]) if known.any() else None
