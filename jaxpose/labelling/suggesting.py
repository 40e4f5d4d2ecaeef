"""What a model makes of the objects: their features once, and then suggestions from a head that labels correct."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np

from jaxpose.data import crops
from jaxpose.inference.locating import Locator
from jaxpose.inference.righting import Crop
from jaxpose.labelling.refitting import Fitting, Suggestion, labels_of
from jaxpose.methods.parts import Stored, Training
from jaxpose.model import starting
from jaxpose.model.fitted import Model
from jaxpose.model.fitting import MIN_SAMPLES
from jaxpose.records.errors import InputError
from jaxpose.records.predictions import Row
from jaxpose.records.samples import Sample
from jaxpose.runtime import batching, devices
from jaxpose.training import copies

# For a model that has no cells of its own. Few cells keep a refit to a fraction of a second.
CELLS = 3
FOLDS = 5
# So many objects are put in order, so that quick keys never wait for a refit.
ORDER_AHEAD = 12

# An object, with its features if its status is "ok".
Sighting = tuple[Row, Stored | None]


class Advice(NamedTuple):
    # For each object that waits.
    suggestions: list[Suggestion]
    # Some of their indices, the most useful first.
    order: list[int]
    # For each label, the error of a head that has not seen its picture. Empty while labels are few.
    errors_deg: np.ndarray
    # The turn from the model's front to the person's.
    offset_deg: float


class Suggester:
    def __init__(self, model: Model, category: str | None = None) -> None:
        if not starting.builds_on(model.method):
            raise InputError("Only a model of the method vit, with no bins, can suggest labels. Say `model=any`.")
        method = dataclasses.replace(model.method, training=Training())
        self.model = model
        # Rounding the network to bytes would delay the first suggestion, and a person is slower than either network.
        self._method = method.replace(cells=method.settings["cells"] or CELLS, int8=False)
        self._finding, self._taking = Locator(model.predictor, category), Locator(model.predictor, detect=False)
        self.category = category or model.category

    def searches(self, sample: Sample) -> bool:
        return self._finding.searches(sample)

    def _compile(self) -> Callable[[list[Crop]], list[Stored]]:
        """The function from crops to their features. It and the head's are compiled by a trial on a blank picture."""
        compiled = devices.bind(copies.stored, self._method, shared=(self._method.encoder.settle(self.model.params),))

        def features(cut: list[Crop]) -> list[Stored]:
            # One small batch size is one compiled program, and the first answer need not wait for later pictures.
            jobs = [(None, [crop.inputs for crop in cut])]
            return next(batching.in_batches(compiled, jobs, batching.batch_sizes()[:1]))[1]

        blank = crops.Picture(np.zeros((64, 64, 3), np.uint8), 64, 64)
        self.advise([], features([self.model.predictor.crop(blank, blank.whole)]))
        return features

    @functools.cached_property
    def _features(self) -> Future[Callable[[list[Crop]], list[Stored]]]:
        """Compiled in a thread, while the reader loads and compiles the detector."""
        pool = ThreadPoolExecutor(1)
        future = pool.submit(self._compile)
        # Programs that span devices must start in the same order on all of them.
        pool.shutdown(wait=jax.device_count() > 1)
        return future

    def read(self, samples: Iterable[Sample], *, search: bool) -> Iterator[list[Sighting]]:
        """The objects of each picture, lazily."""
        features = self._features
        for shot, cut in (self._finding if search else self._taking).locate(samples):
            stored = iter(features.result()(cut))
            yield [(row, next(stored) if row.status == "ok" else None) for row in shot.rows]

    def advise(self, labelled: Sequence[tuple[Sample, Stored]], waiting: Sequence[Stored], taken: int = 0) -> Advice:
        """Refit. The first `taken` of those that wait are about to be shown, and so are left out of the order."""
        count, samples = len(labelled), [sample for sample, _ in labelled]
        fitting = Fitting(self.model, [*(stored for _, stored in labelled), *waiting])
        train, offset_deg, errors_deg = labels_of(samples), 0.0, np.zeros(0)
        if count >= MIN_SAMPLES:
            offset_deg = fitting.align(train)
            errors_deg = fitting.held_out_errors_deg(train, _folds(samples))
        if not waiting:
            return Advice([], [], errors_deg, offset_deg)
        rows = count + np.arange(len(waiting))
        found = fitting.suggestions(train, rows)
        order = fitting.order(np.arange(count + taken), rows[taken:], np.asarray(found.density[taken:]), ORDER_AHEAD)
        return Advice(batching.unstack(found), [row - count for row in order], errors_deg, offset_deg)


def _folds(samples: Sequence[Sample]) -> np.ndarray:
    """Views of one instance, and objects of one picture, are held out together unless there is no other."""
    groups = np.unique([sample.instance or str(sample.image) for sample in samples], return_inverse=True)[1]
    return (groups if groups.any() else np.arange(len(samples))) % FOLDS
