"""Linear heads on one feature vector: bumps on the circle or over rotations, or the paper's SVMs over bins."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike
from pydantic import Field

from jaxpose.geometry import circle
from jaxpose.geometry.rotations import Rotations, to_angles
from jaxpose.geometry.space import Score
from jaxpose.heads import circular, svm, tilted
from jaxpose.heads.linear import LinearHead, Solver
from jaxpose.methods.parts import Axis, FeatureRows, Head, Params, Prior
from jaxpose.methods.solving import LinearLearner
from jaxpose.records.labels import Labels


@dataclass(frozen=True, kw_only=True)
class Linear(Head):
    weights: ClassVar[type[LinearHead]] = LinearHead

    # The regularisation. None leaves it to cross-validation.
    strength: Annotated[float, Field(ge=1e-4)] | None = None

    @abstractmethod
    def solver(self) -> Solver: ...

    @abstractmethod
    def targets(self, labels: Labels) -> np.ndarray:
        """A row a label. Outputs that need an unknown angle are NaN."""

    def learner(self, params: Params, features: FeatureRows, prior: Prior | None = None) -> LinearLearner:
        return LinearLearner(self, params, features, prior)

    def restore(self, arrays: Any) -> LinearHead:
        return self.weights(**arrays)


@dataclass(frozen=True, kw_only=True)
class Bumps(Linear):
    output_count: ClassVar[int] = 2 * circular.HARMONICS

    width_deg: Annotated[float, Field(ge=5, le=90)] = circular.WIDTH_DEG

    def solver(self) -> Solver:
        return circular.solve

    def targets(self, labels: Labels) -> np.ndarray:
        phase_deg, spread_deg = labels.azimuth_deg * self.symmetry, (labels.spread_deg * self.symmetry).clip(max=180)
        spacing_deg = np.median(circle.gaps(np.round(phase_deg))[1])
        bumps = circular.targets(phase_deg, spread_deg, width_deg=self.width_deg, spacing_deg=spacing_deg)
        return np.asarray(bumps, np.float32)

    def score(self, outputs: Array, azimuth_deg: ArrayLike) -> Array:
        return circular.score(outputs, jnp.asarray(azimuth_deg, float) * self.symmetry)

    def blur(self, width_deg: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * (tilted.ORDER_OF_OUTPUT[: self.output_count] * np.deg2rad(width_deg)) ** 2)

    def translation(self, other: "Bumps", turn_deg: float) -> np.ndarray:
        """The matrix from another head's outputs to this one's, where this one's azimuths are `turn_deg` larger."""
        theirs, ours = (
            circular.basis(angles_deg * head.symmetry, circular.HARMONICS)
            for head, angles_deg in ((other, circle.GRID_DEG - turn_deg), (self, circle.GRID_DEG))
        )
        matrix = np.zeros((other.output_count, self.output_count), np.float32)
        matrix[: theirs.shape[1], : ours.shape[1]] = theirs.T @ ours / 180 * self.symmetry / other.symmetry
        return matrix


@dataclass(frozen=True, kw_only=True)
class Tilted(Bumps):
    """Bumps for all three angles. See `heads.tilted`."""

    chosen_by = "tilt"
    output_count = len(tilted.ANGLE_OF_OUTPUT)

    # What is learned beside the azimuth. The data decide it, unless it is set to none.
    tilt: Literal["elevation", "roll", "both"] | None = None

    @property
    def space(self) -> Rotations:
        return Rotations(self.symmetry)

    @property
    def learned(self) -> tuple[bool, bool, bool]:
        return True, self.tilt != "roll", self.tilt != "elevation"

    @property
    def axes(self) -> tuple[Axis, ...]:
        return *super().axes, Axis(tilted.ELEVATIONS_DEG, tilted.LOG_SHARES), Axis()

    @property
    def angle_of_output(self) -> np.ndarray:
        return tilted.ANGLE_OF_OUTPUT

    def targets(self, labels: Labels) -> np.ndarray:
        tilts = tilted.targets(labels.angles_deg, symmetry=self.symmetry)
        return np.column_stack([super().targets(labels), tilts]).astype(np.float32)

    def score(self, outputs: Array, azimuth_deg: ArrayLike) -> Array:
        return super().score(tilted.split(outputs).azimuth, azimuth_deg)

    def translation(self, other: Bumps, turn_deg: float) -> np.ndarray:
        matrix = super().translation(other, turn_deg)
        if isinstance(other, Tilted):
            matrix[Bumps.output_count :, Bumps.output_count :] = tilted.turning(turn_deg, symmetry=self.symmetry)
        return matrix

    def angle_scores(self, outputs: Array, angles_deg: Array) -> Array:
        series = tilted.split(outputs)
        elevations = circular.score(series.elevation, tilted.ELEVATIONS_DEG)
        rolls = tilted.roll_score(series, angles_deg[0], angles_deg[1], circle.GRID_DEG)
        return jnp.stack([self.score(outputs, circle.GRID_DEG), elevations, rolls])

    def log_density(self, outputs: Array, sharpness: Array) -> Score:
        series, marginal = tilted.split(outputs), self.azimuth_log_density(outputs, sharpness)

        def at(matrix: Array) -> Array:
            angles_deg = to_angles(matrix)
            return marginal(angles_deg[0]) - circle.Circle.flat + tilted.log_tilt(series, sharpness[1:], *angles_deg)

        return at

    def lift(self, outputs: Array, azimuths_deg: Array) -> Array:
        return tilted.crest(tilted.split(outputs), azimuths_deg)


@dataclass(frozen=True, kw_only=True)
class Bins(Linear):
    """One-vs-all SVMs, which answer with the centre of a bin."""

    chosen_by = "bins"
    weights = svm.SvmHead

    bins: Annotated[int, Field(ge=2, le=360)] | None = None
    # An SVM ignores negatives this close to its bin.
    suppression_deg: Annotated[float, Field(ge=0, lt=180)] = 10.0

    @property
    def candidates_deg(self) -> np.ndarray:
        return circle.bin_centres(self.bins or 1) / self.symmetry

    def solver(self) -> Solver:
        return svm.solve

    def targets(self, labels: Labels) -> np.ndarray:
        phase_deg = np.asarray(labels.azimuth_deg * self.symmetry, np.float32)
        return np.asarray(svm.targets(phase_deg, len(self.candidates_deg), suppression_deg=self.suppression_deg))

    def score(self, outputs: Array, azimuth_deg: ArrayLike) -> Array:
        return svm.score(outputs, jnp.asarray(azimuth_deg, float) * self.symmetry)
