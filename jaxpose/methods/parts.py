"""A method is an encoder, a head and a way to train. Each part is a frozen dataclass whose fields are settings.

    crop --prepare--> inputs --features--> features --outputs--> outputs --score(viewpoint)--> score
    '------------------ encoder ------------------''------------------- head -------------------'

The score is cut at the outputs so that the costly part runs once a crop, and the maximiser repeats only the last
step. All functions take one crop. Their callers batch, jit and shard them.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PyTree
from pydantic import Field

from jaxpose.features import novelty
from jaxpose.geometry import circle
from jaxpose.geometry.framing import Framing
from jaxpose.geometry.space import Score, Space
from jaxpose.heads.linear import LinearHead
from jaxpose.records.card import Backbone
from jaxpose.records.errors import InputError
from jaxpose.records.labels import Labels

Share = Annotated[float, Field(ge=0, le=1)]
Settings = Mapping[str, Any]


class Params(NamedTuple):
    """A model's arrays. Parts that a method does not have are None."""

    # Pretrained and frozen. The model file holds only its name and checksum.
    backbone: PyTree = None
    # A PCA, a mixture, a vocabulary, adapters.
    encoder: PyTree = None
    head: PyTree = None


class Evidence(NamedTuple):
    # Of the head: all that its score needs of a crop, such as Fourier coefficients.
    outputs: Array
    # Of the encoder: a short unit vector a row, by which a strange crop is told from a familiar one. The first tells
    # what kind of thing it is.
    summary: Array
    features: PyTree = None


class Stored(NamedTuple):
    """What training keeps of each copy."""

    features: PyTree
    summary: Array
    # The outputs of the model to start from. Empty if there is none.
    inherited: Array


jax.export.register_namedtuple_serialization(Stored, serialized_name="jaxpose.Stored")


class Axis(NamedTuple):
    """The 360 values at which one angle is scored, and the logarithm of the share of the space at each."""

    angles_deg: np.ndarray = circle.GRID_DEG
    log_shares: np.ndarray = np.zeros(360, np.float32)
    symmetry: int = 1


class Prior(NamedTuple):
    """A model to start from, as a head of the new model's own form, and that head's outputs for each copy."""

    head: LinearHead
    outputs: np.ndarray


class Choice(NamedTuple):
    """What cross-validation settles for one angle."""

    strength: float
    # The share of the prior that is believed.
    trust: float = 0.0
    # The score is smoothed by a Gaussian of this width, which averages noisy labels.
    blur_deg: float = 0.0


class Data(NamedTuple):
    """What settings may depend on."""

    # The median width over height of the boxes.
    aspect: float
    # 0 where the data name none.
    instances: int


class FeatureRows(Protocol):
    """The features of all training copies, perhaps on disk."""

    def __len__(self) -> int: ...

    def take(self, rows: np.ndarray) -> PyTree:
        """The features of these rows, as NumPy arrays with a leading axis."""

    def columns(self, rows: np.ndarray, columns: slice) -> np.ndarray:
        """A tile of features that are plain vectors."""


class Learner(ABC):
    """Fits to subsets of the stored features. `training.selection` chooses the subsets and the settings."""

    # Candidates for the regularisation, in rising order.
    strengths: Sequence[float] = (1.0,)
    # Whether every fold is affordable. Otherwise a single hold-out split serves.
    cheap: bool = False

    @abstractmethod
    def fit(self, train: Labels, choices: Sequence[Choice]) -> Params: ...

    @abstractmethod
    def held_out(self, train: Labels, query_rows: np.ndarray, strength: float) -> tuple[np.ndarray, np.ndarray]:
        """What a fit to `train` gives each query row with no trust in the prior, and what full trust adds."""


def require(condition: bool, rule: str) -> None:
    if not condition:
        raise InputError(f"Bad setting: {rule}.")


class Part:
    __pydantic_config__: ClassVar = {"allow_inf_nan": False}
    # Where a method has several heads or ways to train, this one is used when that setting is given.
    chosen_by: ClassVar[str | None] = None

    def adapt(self, method: "Method", data: Data) -> Settings:
        """The values of settings that were left to the data. It may also refuse the data, before any heavy work."""
        return {}

    def restore(self, arrays: Any) -> PyTree:
        """Rebuild this part's parameters from a model file's arrays, which come as nested dicts by field name."""
        return arrays


@dataclass(frozen=True, kw_only=True)
class Encoder(Part, ABC):
    # Whether one crop alone fills a CPU's cache, so that batches should be small.
    heavy: ClassVar[bool] = True

    # The margin around a box, as a share of its width and height.
    context: Share = 0.0
    # The crop's width over its height. None follows the training boxes.
    aspect: Annotated[float, Field(ge=0.25, le=4)] | None = None

    def load_backbone(self) -> tuple[PyTree, Backbone | None]:
        return None, None

    def adapt(self, method: "Method", data: Data) -> Settings:
        return {"aspect": self.aspect or min(max(data.aspect, 1 / 3), 3.0)}

    @abstractmethod
    def framing(self, box_width: float, box_height: float) -> Framing: ...

    def sized(self, size: int) -> Framing:
        """About size x size pixels. Multiples of 16 suit networks' strides, and let similar data share programs."""
        stretch = (self.aspect or 1.0) ** 0.5
        return Framing(16 * round(size * stretch / 16), 16 * round(size / stretch / 16), self.context)

    def prepare(self, crop: np.ndarray) -> PyTree:
        """Host work, run in threads: from uint8 RGB pixels to NumPy inputs of one fixed shape."""
        return crop

    def fit(self, params: Params, draw: Callable[[int], PyTree], key: Array) -> PyTree:
        """Learn what needs no labels. `draw(n)` gives the stacked inputs of up to n random training crops."""
        return None

    @abstractmethod
    def features(self, params: Params, inputs: PyTree) -> PyTree:
        """Pure. It does not use `params.head`."""

    def encode(self, params: Params, inputs: PyTree) -> tuple[PyTree, Array]:
        """Pure. The features, and their summary."""
        features = self.features(params, inputs)
        return features, novelty.sketch(features)[None]

    def settle(self, params: Params) -> Params:
        """Pure. The same encoder in the form that is quickest to run."""
        return params

    def stored(self, features: PyTree) -> PyTree:
        """Pure. The form in which training features are kept. Rounding them only here keeps gradients exact."""
        return features.astype(np.float16)


@dataclass(frozen=True, kw_only=True)
class Head(Part, ABC):
    # How many times a turn the object looks the same.
    symmetry: Annotated[int, Field(ge=1, le=12)] = 1

    @property
    def space(self) -> Space:
        return circle.Circle(self.symmetry)

    @property
    def candidates_deg(self) -> np.ndarray | None:
        """The only azimuths that may be answered, or None for the whole circle."""
        return None

    @property
    def learned(self) -> tuple[bool, bool, bool]:
        """Whether it answers with the azimuth, the elevation and the roll."""
        return True, False, False

    @property
    def axes(self) -> tuple[Axis, ...]:
        return (Axis(symmetry=self.symmetry),)

    @property
    def angle_of_output(self) -> np.ndarray:
        """Which of the axes each output serves."""
        return np.zeros(1, int)

    def blur(self, width_deg: np.ndarray) -> np.ndarray:
        """The factor on each output that smooths its angle's score. A head that cannot be smoothed gives 1."""
        return np.ones(1, np.float32)

    def by_output(self, choices: Sequence[Choice]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From a choice for each axis: the strength, the trust and the smoothing factor of each output."""
        strengths, trusts, widths_deg = np.array(choices, float)[self.angle_of_output].T
        return strengths, trusts.astype(np.float32), self.blur(widths_deg).astype(np.float32)

    @abstractmethod
    def learner(self, params: Params, features: FeatureRows, prior: Prior | None = None) -> Learner: ...

    def outputs(self, head: PyTree, features: PyTree) -> Array:
        return head(features)

    @abstractmethod
    def score(self, outputs: Array, azimuth_deg: ArrayLike) -> Array:
        """Pure, cheap, and differentiable in the angles: the azimuth's log density, up to scale and shift."""

    def angle_scores(self, outputs: Array, angles_deg: Array) -> Array:
        """Each angle's score along its axis, while the others stay at `angles_deg`. It is linear in the outputs."""
        return self.score(outputs, circle.GRID_DEG)[None]

    def azimuth_log_density(self, outputs: Array, sharpness: Array) -> Score:
        normaliser = circle.log_normaliser(sharpness[0] * self.score(outputs, circle.GRID_DEG))
        return lambda azimuth_deg: sharpness[0] * self.score(outputs, azimuth_deg) - normaliser

    def log_density(self, outputs: Array, sharpness: Array) -> Score:
        """Over the head's space, given a sharpness for each axis."""
        return self.azimuth_log_density(outputs, sharpness)

    def lift(self, outputs: Array, azimuths_deg: Array) -> Array:
        """For each azimuth, about the likeliest point of the space that has it."""
        return azimuths_deg


@dataclass(frozen=True, kw_only=True)
class Training(Part):
    """The plain way to train: the encoder runs once a copy, and the head is solved for on its stored features."""

    # How many cells a side of patch tokens suit it.
    cells: ClassVar[int] = 8

    # Augmented copies of each sample and of its mirror image, as far as all crops stay within `max_views`.
    copies: Annotated[int, Field(ge=0)] = 0
    max_views: int = 6500
    # The share of augmented copies that are cut off at an edge. Some of those are occluded too.
    cut_off: Share = 0.0
    # The share that are dark, noisy or masked.
    harsh: Share = 0.0
    # Where the roll is learned, the share that are turned to any roll.
    any_roll: Share = 0.15
    # Whether mirrored crops join the training data. "auto" finds the axis, and decides, from held-out data.
    mirror: Literal["auto", "on", "off"] = "auto"
    # With mirror "on": an azimuth from which the object looks symmetric.
    axis_deg: float = 0.0
    # Whether crops may show a side that has no labels. If so, confidence allows for that.
    all_sides: bool = True
    folds: Annotated[int, Field(ge=2)] = 5

    def fit_encoder(self, method: "Method", params: Params, draw: Callable[[int], PyTree], key: Array) -> PyTree:
        return method.encoder.fit(params, draw, key)

    def settle(self, method: "Method", params: Params) -> Params:
        return method.encoder.settle(params)

    def stored(self, method: "Method", params: Params, inputs: PyTree) -> Stored:
        """Pure. `params.head` is that of the model to start from, whose features come last among the new ones."""
        features, summary = method.encoder.encode(params, inputs)
        inherited = params.head(features[-params.head.inputs :]) if params.head else jnp.zeros(0)
        return Stored(method.encoder.stored(features), summary, inherited)

    def learner(
        self, method: "Method", params: Params, features: FeatureRows, prior: Prior | None, key: Array
    ) -> Learner:
        return method.head.learner(params, features, prior)


@dataclass(frozen=True)
class Method:
    name: str
    encoder: Encoder
    head: Head
    training: Training

    @property
    def parts(self) -> tuple[Encoder, Head, Training]:
        return self.encoder, self.head, self.training

    @property
    def settings(self) -> dict[str, Any]:
        return {key: value for part in self.parts for key, value in dataclasses.asdict(part).items()}

    def replace(self, **settings: Any) -> "Method":
        """The same parts with other values."""
        changed: list[Any] = [
            dataclasses.replace(part, **{key: value for key, value in settings.items() if key in vars(part)})
            for part in self.parts
        ]
        return Method(self.name, *changed)

    def adapt(self, data: Data) -> "Method":
        return self.replace(**{key: value for part in self.parts for key, value in part.adapt(self, data).items()})

    def read(self, params: Params, inputs: PyTree) -> Evidence:
        features, summary = self.encoder.encode(self.encoder.settle(params), inputs)
        return Evidence(self.head.outputs(params.head, features), summary, features)

    def explain(self, params: Params, inputs: PyTree, prior: ArrayLike | None = None) -> Any:
        """For the generative method: one crop's pose with the matching behind it, as `generative.estimate` gives it."""
        if not hasattr(self.head, "explain"):
            raise InputError(f"Method {self.name} matches no features, so it has nothing to explain.")
        return self.head.explain(params.head, self.encoder.features(params, inputs), prior)
