"""From boxes in pictures to answers: all that the rest of inference needs to know of a model."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np
from jaxtyping import PyTree

from jaxpose.data import crops
from jaxpose.geometry.framing import Framing
from jaxpose.inference import answers
from jaxpose.inference.answers import Answer, Calibration
from jaxpose.inference.righting import Crop, righted
from jaxpose.methods.parts import Method, Params
from jaxpose.records.samples import Box
from jaxpose.runtime import batching, devices

Job = TypeVar("Job")


def _answer_batch(method: Method, params: Params, calibration: Calibration, inputs: PyTree) -> Answer:
    return jax.vmap(lambda one: answers.answer(method.head, calibration, method.read(params, one)))(inputs)


def fields(answer: Answer) -> dict[str, Any]:
    return {name: value if name == "density" else float(value) for name, value in answer._asdict().items()}


@dataclass(frozen=True, eq=False)
class Predictor:
    method: Method
    params: Params
    calibration: Calibration
    category: str | None
    # Whether the model looks for its objects unless it is told not to.
    detects: bool
    any_category: bool = False

    @property
    def symmetry(self) -> int:
        return self.method.head.symmetry

    @property
    def candidates_deg(self) -> np.ndarray | None:
        return self.method.head.candidates_deg

    def framing(self, box_width: float, box_height: float) -> Framing:
        return self.method.encoder.framing(box_width, box_height)

    def crop(self, picture: crops.Picture, box: Box) -> Crop:
        """Host work, which any thread may do."""
        return Crop(self.method.encoder.prepare(crops.cut(picture, box, self.framing)), box)

    def _turned(self, crop: Crop, quarters: int) -> np.ndarray:
        # Only methods whose inputs are the crop's pixels learn a roll.
        return crops.quarter_turned(crop.inputs, crop.box, self.framing(1, 1), quarters)

    @functools.cached_property
    def _compiled(self) -> Callable[[PyTree], Answer]:
        settled = self.method.encoder.settle(self.params)
        return devices.bind(_answer_batch, self.method, shared=(settled, self.calibration))

    def answer(
        self, jobs: Iterable[tuple[Job, Sequence[Crop]]], *, live: bool = False
    ) -> Iterator[tuple[Job, list[dict[str, Any]]]]:
        """For each job's crops, in order, the fields of a `Row`. A `live` frame is too short to pad to a batch."""
        sizes = batching.batch_sizes(heavy=live or self.method.encoder.heavy)
        look = functools.partial(batching.in_batches, self._compiled, sizes=sizes)
        for job, found in righted(look, self._turned, jobs):
            yield job, [fields(answer) for answer in found]
