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

    def prepare(self, picture: crops.Picture, box: Box) -> PyTree:
        """Host work, which any thread may do."""
        return self.method.encoder.prepare(crops.cut(picture, box, self.framing))

    @functools.cached_property
    def _compiled(self) -> Callable[[PyTree], Answer]:
        settled = self.method.encoder.settle(self.params)
        return devices.bind(_answer_batch, self.method, shared=(settled, self.calibration))

    def answer(self, jobs: Iterable[tuple[Job, Sequence[PyTree]]]) -> Iterator[tuple[Job, list[dict[str, Any]]]]:
        """For each job's prepared inputs, in order, the fields of a `Row`."""
        for job, outputs in batching.in_batches(
            self._compiled, jobs, batching.batch_sizes(heavy=self.method.encoder.heavy)
        ):
            yield job, [fields(output) for output in outputs]
