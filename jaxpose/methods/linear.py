"""Linear heads on one feature vector: bumps on the circle, or the paper's SVMs over bins."""

import functools
from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike
from pydantic import Field

from jaxpose.geometry import circle
from jaxpose.heads import circular, svm
from jaxpose.heads.linear import LinearHead, Solver
from jaxpose.methods import dual
from jaxpose.methods.parts import FeatureRows, Head, Learner, Params
from jaxpose.records.labels import Labels
from jaxpose.runtime.progress import note, progress

# Up to this many copies, one Gram matrix serves every fold. Past it, blocks are streamed.
GRAM_ROWS = 6500


@dataclass(frozen=True, kw_only=True)
class Linear(Head):
    solve: ClassVar[Solver]

    # The regularisation. None leaves it to cross-validation.
    strength: Annotated[float, Field(ge=1e-4)] | None = None

    @abstractmethod
    def targets(self, labels: Labels) -> np.ndarray: ...

    def learner(self, params: Params, features: FeatureRows) -> "LinearLearner":
        return LinearLearner(self, params, dual.Design(features.columns, len(features)))

    def restore(self, arrays: Any) -> LinearHead:
        return LinearHead(**arrays)


@dataclass(frozen=True, kw_only=True)
class Bumps(Linear):
    solve = staticmethod(circular.solve)

    width_deg: Annotated[float, Field(ge=5, le=90)] = circular.WIDTH_DEG

    def targets(self, labels: Labels) -> np.ndarray:
        phase_deg, spread_deg = labels.azimuth_deg * self.symmetry, (labels.spread_deg * self.symmetry).clip(max=180)
        spacing_deg = np.median(circle.gaps(np.round(phase_deg))[1])
        bumps = circular.targets(phase_deg, spread_deg, width_deg=self.width_deg, spacing_deg=spacing_deg)
        return np.asarray(bumps, np.float32)

    def score(self, evidence: Array, azimuth_deg: ArrayLike) -> Array:
        return circular.score(evidence, jnp.asarray(azimuth_deg, float) * self.symmetry)


@dataclass(frozen=True, kw_only=True)
class Bins(Linear):
    """One-vs-all SVMs, which answer with the centre of a bin."""

    chosen_by = "bins"
    solve = staticmethod(svm.solve)

    bins: Annotated[int, Field(ge=2, le=360)] | None = None
    # An SVM ignores negatives this close to its bin.
    suppression_deg: Annotated[float, Field(ge=0, lt=180)] = 10.0

    @property
    def candidates_deg(self) -> np.ndarray:
        return circle.bin_centres(self.bins or 1) / self.symmetry

    def targets(self, labels: Labels) -> np.ndarray:
        phase_deg = np.asarray(labels.azimuth_deg * self.symmetry, np.float32)
        return np.asarray(svm.targets(phase_deg, len(self.candidates_deg), suppression_deg=self.suppression_deg))

    def score(self, evidence: Array, azimuth_deg: ArrayLike) -> Array:
        return svm.score(evidence, jnp.asarray(azimuth_deg, float) * self.symmetry)


class LinearLearner(Learner):
    def __init__(self, head: Linear, params: Params, design: dual.Design) -> None:
        self.head, self.params, self.design = head, params, design
        self.strengths = (0.03, 0.1, 0.3, 1.0) if head.strength is None else (head.strength,)
        self.cheap = design.count <= GRAM_ROWS

    @functools.cached_property
    def gram(self) -> np.ndarray:
        return self.design.gram(np.arange(self.design.count))

    def _dual(self, train: Labels, strength: float) -> tuple[np.ndarray, bool]:
        targets, gram = self.head.targets(train), self.gram[train.rows][:, train.rows]
        return dual.solve_block(self.head.solve, gram, targets, np.zeros_like(targets), strength)

    def _weights(self, train: Labels, strength: float) -> tuple[np.ndarray, np.ndarray]:
        if self.cheap:
            coefficients, converged = self._dual(train, strength)
            kernel, bias = self.design.weights(train.rows, coefficients)
        else:
            with progress("Solving", None) as advance:
                kernel, bias, converged = dual.solve_streamed(
                    self.head.solve, self.design, train.rows, self.head.targets(train), strength, on_block=advance
                )
        if not converged:
            note("The solver stopped short of its tolerance. A larger `strength=...` converges sooner.", problem=True)
        return kernel, bias

    def fit(self, train: Labels, strength: float) -> Params:
        return self.params._replace(head=LinearHead(*self._weights(train, strength)))

    def held_out(self, train: Labels, query_rows: np.ndarray, strength: float) -> np.ndarray:
        if self.cheap:
            return self.gram[query_rows][:, train.rows] @ self._dual(train, strength)[0]
        return self.design.outputs(query_rows, *self._weights(train, strength))
