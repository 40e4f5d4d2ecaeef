"""Methods that put a linear head on one feature vector: the circular head, or the paper's SVMs with `bins`."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Array, PyTree

from jaxpose.geometry import circle
from jaxpose.heads import circular, svm
from jaxpose.heads.linear import LinearHead, Solver
from jaxpose.methods import dual
from jaxpose.methods.base import FeatureRows, Labels, Learner, Method, Params
from jaxpose.runtime.progress import note, progress

# Up to this many views, one Gram matrix serves every fold. Past it, blocks are streamed.
GRAM_ROWS = 6500


@dataclass(frozen=True, kw_only=True)
class LinearMethod(Method):
    # With a number, one-vs-all SVMs answer with the centre of a bin. Without, the circular head gives any angle.
    bins: int | None = None
    # An SVM ignores negatives this close to its bin.
    suppression_deg: float = 10.0
    # The circular head's bump.
    width_deg: float = circular.WIDTH_DEG
    # The regularisation. None leaves it to cross-validation.
    strength: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.bins is None or 2 <= self.bins <= 360, "bins must be from 2 to 360")
        self.require(0 <= self.suppression_deg < 180, "suppression_deg must be from 0 to under 180")
        self.require(5 <= self.width_deg <= 90, "width_deg must be from 5 to 90")
        self.require(self.strength is None or self.strength >= 1e-4, "strength must be 0.0001 or more")

    @property
    def head_type(self) -> type[LinearHead]:
        return svm.SvmHead if self.bins else circular.CircularHead

    def learner(self, params: Params, features: FeatureRows, key: Array) -> Learner:
        return LinearLearner(self, features)

    def evidence(self, params: Params, features: Array) -> Array:
        return params.head(features)

    def score_evidence(self, evidence: Array, azimuth_deg: Array) -> Array:
        return (svm if self.bins else circular).score(evidence, azimuth_deg)

    def candidates_deg(self) -> np.ndarray | None:
        return circle.bin_centres(self.bins) if self.bins else None

    def restore_encoder(self, arrays: Any) -> PyTree:
        return arrays

    def restore(self, arrays: Mapping[str, Any]) -> Params:
        encoder = self.restore_encoder(arrays["encoder"]) if "encoder" in arrays else None
        return Params(encoder=encoder, head=self.head_type(**arrays["head"]))


class LinearLearner(Learner):
    def __init__(self, method: LinearMethod, features: FeatureRows) -> None:
        self.method = method
        self.design = dual.Design(features.columns, len(features))
        self.solve: Solver = svm.solve if method.bins else circular.solve
        self.strengths = (0.03, 0.1, 0.3, 1.0) if method.strength is None else (method.strength,)
        self.cheap = len(features) <= GRAM_ROWS

    @functools.cached_property
    def gram(self) -> np.ndarray:
        return self.design.gram(np.arange(self.design.count))

    def _targets(self, train: Labels) -> np.ndarray:
        method, azimuth_deg = self.method, np.asarray(train.azimuth_deg, np.float32)
        if method.bins:
            return np.asarray(svm.targets(azimuth_deg, method.bins, suppression_deg=method.suppression_deg))
        return circular.targets(azimuth_deg, train.spread_deg, width_deg=method.width_deg)

    def _dual(self, train: Labels, strength: float) -> tuple[np.ndarray, bool]:
        targets = self._targets(train)
        gram = self.gram[train.rows][:, train.rows]
        return dual.solve_block(self.solve, gram, targets, np.zeros_like(targets), strength)

    def _weights(self, train: Labels, strength: float) -> tuple[np.ndarray, np.ndarray]:
        if self.cheap:
            coefficients, converged = self._dual(train, strength)
            kernel, bias = self.design.weights(train.rows, coefficients)
        else:
            with progress("Solving", None) as advance:
                kernel, bias, converged = dual.solve_streamed(
                    self.solve, self.design, train.rows, self._targets(train), strength, on_block=advance
                )
        if not converged:
            note("The solver stopped short of its tolerance. A larger --set strength=... converges sooner.")
        return kernel, bias

    def fit(self, train: Labels, strength: float) -> LinearHead:
        return self.method.head_type(*self._weights(train, strength))

    def held_out(self, train: Labels, query_rows: np.ndarray, strength: float) -> np.ndarray:
        if self.cheap:
            return self.gram[query_rows][:, train.rows] @ self._dual(train, strength)[0]
        return self.design.outputs(query_rows, *self._weights(train, strength))
