"""The paper's data sets and representations, and the answers of its SVMs. Features are computed once for all rows."""

import argparse
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast

import jax
import numpy as np

from experiments import common
from jaxpose import circle, methods, metrics
from jaxpose.data import images
from jaxpose.data.sources import read_labelled
from jaxpose.detection import finder
from jaxpose.evaluation import precision
from jaxpose.heads.linear import LinearHead
from jaxpose.methods.linear import Bins
from jaxpose.methods.parts import Choice, FeatureRows, Method
from jaxpose.model.learning import learn
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Sample
from jaxpose.training import copies

# The paper's two best representations, by its names.
FISHER, CNN = "fisher+spm", "decaf"
REPRESENTATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "sift, BoW": ("bow", {"location": False, "levels": 1}),
    "sift, fisher": ("fisher", {"location": False, "levels": 1}),
    "sift, fisher+spm": ("fisher", {"location": False}),
    FISHER: ("fisher", {}),
    CNN: ("cnn", {}),
}
CAR_BINS = (8, 16, 36)
# The 13 views of a face are 15 degrees apart.
FACE_BINS = 24
PASCAL_VIEWS = (4, 8, 16, 24)
OBJECT_BINS = 8
# A number of bins, and whether neighbours are suppressed.
Heading = tuple[int, bool]


@dataclass(frozen=True)
class DataSet:
    category: str
    train: Path
    test: Path
    bins: tuple[int, ...]
    # Whether the pictures are crops already, which leaves nothing to detect.
    cropped: bool = False
    # Where the labels are discrete views, suppression must reach the next one.
    suppression_deg: float | None = None


class Extracted(NamedTuple):
    """The features of the training copies, and of the test objects that were found."""

    seen: copies.Copies
    unseen: FeatureRows
    truth_deg: np.ndarray
    objects: int


class Result(NamedTuple):
    """One head's answers for the objects that were found."""

    answer_deg: np.ndarray
    truth_deg: np.ndarray
    bins: int
    # How many there were to find.
    objects: int

    @property
    def mppe(self) -> float:
        return 100 * metrics.mppe(self.answer_deg, self.truth_deg, self.bins)

    @property
    def median_error(self) -> float:
        return metrics.median_error(metrics.errors(self.answer_deg, self.truth_deg))

    def fvp(self, tolerance_deg: float) -> float:
        return 100 * precision.fvp(metrics.errors(self.answer_deg, self.truth_deg), self.objects, tolerance_deg)


class Study:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments, self.clock = arguments, common.Stopwatch()
        self.detect = not arguments.given_boxes
        self._read = functools.cache(self._labelled)
        self.detections = functools.cache(self._detections)
        self._all_heads = functools.cache(self._fit_and_answer)
        known = {key for name in REPRESENTATIONS for key in self.method(name, bins=2).settings}
        if unknown := dict(arguments.settings).keys() - known:
            raise InputError(f"No representation has the setting {', '.join(sorted(unknown))}.")

    def stand_in(self, name: str) -> Path | None:
        """A table in DATA. Where there is none, DATA is taken to be the original data set."""
        return path if (path := self.arguments.data / name).is_file() else None

    def _data_set(self, category: str, train: str, test: str, bins: tuple[int, ...], **facts: Any) -> DataSet:
        paths = (self.stand_in(name) or self.arguments.data for name in (train, test))
        return DataSet(category, next(paths), next(paths), bins, **facts)

    @property
    def cars(self) -> DataSet:
        train, test = "epfl-cars/train.csv", "epfl-cars/test.csv"
        return self._data_set("car", train, test, CAR_BINS, cropped=bool(self.stand_in(train)))

    @property
    def faces(self) -> DataSet:
        train = self.arguments.faces or self.stand_in("faces/aflw-train.csv")
        if not train:
            raise InputError("Name the faces to train on with --faces, and the AFW folder with --afw.")
        test = self.arguments.afw or self.stand_in("faces/afw-test.csv") or self.arguments.data
        return DataSet("face", train, test, (FACE_BINS,))

    def pascal(self, category: str) -> DataSet:
        return self._data_set(category, f"pascal3d/{category}-train.csv", f"pascal3d/{category}-val.csv", PASCAL_VIEWS)

    def objects(self, category: str) -> DataSet:
        train, test = f"eth80/{category}-train.csv", f"eth80/{category}-test.csv"
        facts: dict[str, Any] = {"cropped": True} if self.stand_in(train) else {"suppression_deg": 360 / OBJECT_BINS}
        return self._data_set(category, train, test, (OBJECT_BINS,), **facts)

    def boxes(self, data: DataSet) -> str:
        return "the crops as given" if data.cropped else "detected boxes" if self.detect else "given boxes"

    def method(self, name: str, **changes: Any) -> Method:
        method, settings = REPRESENTATIONS[name]
        fields = methods.configure(method, {"bins": 2}).settings
        asked = {key: value for key, value in self.arguments.settings if key in fields}
        preset = None if self.arguments.preset == "default" else self.arguments.preset
        return methods.configure(method, asked | settings | changes, preset)

    def result(
        self, name: str, data: DataSet, bins: int, *, suppress: bool = True, detect: bool = True, **changes: Any
    ) -> Result:
        if data.suppression_deg is not None:
            changes["suppression_deg"] = data.suppression_deg
        detect = detect and self.detect and not data.cropped
        return self._all_heads(self.method(name, bins=max(data.bins), **changes), data, detect)[bins, suppress]

    def _labelled(self, path: Path, category: str, split: str) -> list[Sample]:
        samples = read_labelled(path, default_split=split, default_category=category)
        kept = set(list(dict.fromkeys(sample.image for sample in samples))[:: self.arguments.stride])
        return [sample for sample in samples if sample.image in kept]

    def samples(self, path: Path, category: str, split: str) -> list[Sample]:
        return [sample for sample in self._read(path, category, split) if not sample.difficult]

    def _detections(self, data: DataSet) -> Sequence[tuple[Sample, Sample | None]]:
        """Every detection in the test pictures, and the labelled object that it took."""
        samples = self._read(data.test, data.category, "test")
        with self.clock.stage("detection", len(samples)):
            return finder.matches(samples, data.category)

    def extract(self, method: Method, data: DataSet, detect: bool = True) -> Extracted:
        train, test = self.samples(data.train, data.category, "train"), self.samples(data.test, data.category, "test")
        objects = len(test)
        if detect and self.detect and not data.cropped:
            with self.clock.stage("detection", len(train)):
                train = _detected(train, data.category)
            test = [dataclasses.replace(label, box=found.box) for found, label in self.detections(data) if label]
        with self.clock.stage(f"{method.name}: encoder and training features", len(train)):
            seen = copies.extract(method, train)
        with self.clock.stage(f"{method.name}: test features", len(test)):
            unseen = copies.compute(seen.method, seen.params, test).features
        return Extracted(seen, unseen, np.array([sample.azimuth_deg for sample in test]), objects)

    def answer(self, extracted: Extracted, heads: Iterable[Heading]) -> dict[Heading, Result]:
        """One Gram matrix, mirror axis and strength serve all the heads."""
        seen, unseen, truth_deg, objects = extracted
        method, strength, results = seen.method, seen.method.settings["strength"], {}
        if strength is None or method.training.mirror == "auto":
            with self.clock.stage(f"{method.name}: cross-validation"):
                model = learn(seen)
            method, strength = model.method, model.card.strength
        labels = seen.labels(method.training.axis_deg if method.training.mirror == "on" else None)
        learner = cast(Bins, method.head).learner(seen.params, seen.rows.features)
        for bins, suppress in heads:
            changed = method.replace(bins=bins, suppression_deg=suppress * method.settings["suppression_deg"])
            learner.head = cast(Bins, changed.head)
            with self.clock.stage(f"{method.name}: one set of SVMs"):
                head = jax.device_put(learner.fit(labels, [Choice(strength)]).head)
            with self.clock.stage(f"{method.name}: classification", len(unseen)):
                batches = np.resize(np.arange(len(unseen)), (-(-len(unseen) // 16), 16))
                winners = np.concatenate([_winners(head, unseen.take(rows)) for rows in batches])[: len(unseen)]
            results[bins, suppress] = Result(circle.bin_centres(bins)[winners], truth_deg, bins, objects)
        return results

    def _fit_and_answer(self, method: Method, data: DataSet, detect: bool) -> dict[Heading, Result]:
        """Every head that a table may ask of these features, so that they need not be kept."""
        return self.answer(self.extract(method, data, detect), itertools.product(data.bins, (True, False)))


def _detected(samples: list[Sample], category: str) -> list[Sample]:
    """With the detector's boxes. Where the data have none to match, as in Multi-PIE, each picture's best one."""
    if all(sample.box for sample in samples):
        return finder.detected_samples(samples, category)
    whole = [dataclasses.replace(sample, box=(0, 0, *images.size(sample.image))) for sample in samples]
    rising = sorted((found for found, _ in finder.matches(whole, category)), key=lambda found: found.score or 0)
    best = {found.image: found.box for found in rising}
    return [dataclasses.replace(sample, box=best[sample.image]) for sample in samples if sample.image in best]


@jax.jit
def _winners(head: LinearHead, features: np.ndarray) -> jax.Array:
    return jax.vmap(head)(features).argmax(axis=1)


def main(description: str | None, *tables: Callable[[Study], None]) -> None:
    parser = common.parser(description)
    parser.epilog = (
        "DATA holds the stand-ins (epfl-cars, faces, pascal3d, eth80), or is the original data set's folder."
    )
    parser.add_argument("--faces", type=Path, help="the faces to train on: the Multi-PIE folder, or a table")
    parser.add_argument("--afw", type=Path, help="the AFW folder, where DATA is the EPFL one")
    parser.add_argument("--given-boxes", action="store_true", help="use the labelled boxes, and run no detector")
    parser.add_argument("--stride", type=int, default=1, help="train and test on one picture in so many")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="where to save the picture of Figure 1")

    def experiment(arguments: argparse.Namespace) -> None:
        study = Study(arguments)
        print("Ours, and in brackets the paper's figure, which is for its own data, detector and network.")
        for table in tables:
            table(study)
        study.clock.print()

    common.run(parser, experiment)
