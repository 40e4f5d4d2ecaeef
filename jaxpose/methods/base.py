"""What a method is: a frozen configuration, host preparation, a learner, and a pure score for each angle.

    crop --prepare--> inputs --features--> features --evidence--> evidence --score_evidence(angle)--> score

`score` is cut at the evidence so that the costly part runs once a crop, and the maximiser repeats only the last
step. All functions take one crop. The pipeline batches, jits and shards them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from jaxpose.geometry.framing import Framing
from jaxpose.records.errors import InputError


class Params(NamedTuple):
    """A model's arrays. Parts that a method does not have are None."""

    # Pretrained and frozen. The model file holds only its checksum.
    backbone: PyTree = None
    # Learned without labels: a PCA, a mixture, a vocabulary.
    encoder: PyTree = None
    head: PyTree = None


class Labels(NamedTuple):
    """Training views, as rows of the feature store with their angles."""

    rows: np.ndarray
    azimuth_deg: np.ndarray
    # Half the range of a coarse label, else 0.
    spread_deg: np.ndarray
    # Views with one number show one object, augmented alike: a mirrored copy of a car is another sequence.
    # It is -1 where the data name no instance.
    sequence: np.ndarray

    def select(self, which: np.ndarray | slice) -> "Labels":
        return Labels(*(column[which] for column in self))


class FeatureRows(Protocol):
    """The features of all training views, perhaps on disk."""

    def __len__(self) -> int: ...

    def take(self, rows: np.ndarray) -> PyTree:
        """The features of these rows, as NumPy arrays with a leading axis."""

    def columns(self, rows: np.ndarray, columns: slice) -> np.ndarray:
        """A tile of features that are plain vectors."""


class Learner(ABC):
    """Fits heads to subsets of the stored features. `pipeline.selection` chooses the subsets and the strength."""

    # Candidates for the regularisation, in rising order.
    strengths: Sequence[float] = (1.0,)
    # Whether every fold is affordable. Otherwise a single hold-out split serves.
    cheap: bool = False

    @abstractmethod
    def fit(self, train: Labels, strength: float) -> PyTree:
        """The head for these views."""

    @abstractmethod
    def held_out(self, train: Labels, query_rows: np.ndarray, strength: float) -> PyTree:
        """The evidence that a head fitted on `train` gives the query rows, with a leading axis."""


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """Settings and functions of one method. Every field is a JSON scalar that `--set` reaches."""

    name: ClassVar[str]
    # Named groups of settings, such as "paper".
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    # Whether one crop alone fills a CPU's cache, so that batches should be small.
    heavy: ClassVar[bool] = False
    # Other names for fields, where the natural name is taken by a function.
    aliases: ClassVar[Mapping[str, str]] = {}

    # Augmented copies of each training sample: as many of these as keep all views, mirrored too, within `max_views`.
    copies: int = 0
    max_views: int = 6500
    # The share of augmented copies that are cut off at an edge. Some of those are occluded too.
    cut_off: float = 0.0
    # Whether mirrored crops join the training data. "auto" finds the axis, and decides, from held-out data.
    mirror: Literal["auto", "on", "off"] = "auto"
    # With mirror "on": an azimuth at which the object looks symmetric, times `symmetry`.
    axis_deg: float = 0.0
    # How many times a turn the object looks the same.
    symmetry: int = 1
    # The margin around a box, as a share of its width and height.
    context: float = 0.0
    folds: int = 5

    def __post_init__(self) -> None:
        self.require(self.copies >= 0, "copies must be 0 or more")
        self.require(0 <= self.cut_off <= 1, "cut_off must be from 0 to 1")
        self.require(1 <= self.symmetry <= 12, "symmetry must be from 1 to 12")
        self.require(0 <= self.context <= 1, "context must be from 0 to 1")
        self.require(self.folds >= 2, "folds must be 2 or more")

    def require(self, condition: bool, rule: str) -> None:
        if not condition:
            raise InputError(f"Bad setting for method {self.name}: {rule}.")

    def adapt(self, *, aspect: float, instances: int) -> Self:
        """Fill in settings left to the data, or refuse the data, before any heavy work.

        `aspect` is the median width over height of the boxes. `instances` is 0 where the data name none.
        """
        return self

    def load_backbone(self) -> tuple[PyTree, str]:
        """The pretrained network, and the checksum of its weights."""
        return None, ""

    @abstractmethod
    def crop_size(self, box_width: float, box_height: float) -> tuple[int, int]:
        """The width and height to which a box is resized."""

    def framing(self, box_width: float, box_height: float) -> Framing:
        return Framing(*self.crop_size(box_width, box_height), self.context)

    def prepare(self, crop: np.ndarray) -> PyTree:
        """Host work, run in threads: from uint8 RGB pixels to NumPy inputs of one fixed shape."""
        return crop

    def fit_encoder(self, backbone: PyTree, draw: Callable[[int], PyTree], key: Array) -> PyTree:
        """Learn what needs no labels. `draw(n)` gives the stacked inputs of up to n random training crops."""
        return None

    @abstractmethod
    def features(self, params: Params, inputs: PyTree) -> PyTree:
        """Pure. It does not use `params.head`."""

    def stored(self, features: PyTree) -> PyTree:
        """Pure. The form in which training features are kept. Rounding them here keeps gradients exact."""
        return features

    @abstractmethod
    def learner(self, params: Params, features: FeatureRows, key: Array) -> Learner: ...

    @abstractmethod
    def evidence(self, params: Params, features: PyTree) -> PyTree:
        """Pure. All that the score needs of a crop and of the head, such as Fourier coefficients."""

    @abstractmethod
    def score_evidence(self, evidence: PyTree, azimuth_deg: Array) -> Array:
        """Pure, cheap, and differentiable in the angle: a log density up to scale and shift."""

    def candidates_deg(self) -> np.ndarray | None:
        """The only angles that may be answered, or None for the whole circle."""
        return None

    @abstractmethod
    def restore(self, arrays: Mapping[str, Any]) -> Params:
        """Rebuild the encoder and head from a model file's arrays, given as nested dicts by field name."""

    def read(self, params: Params, inputs: PyTree) -> PyTree:
        """The evidence in one crop."""
        return self.evidence(params, self.features(params, inputs))

    def score(self, params: Params, inputs: PyTree, azimuth_deg: Array) -> Array:
        """The score of one crop at one angle, or at an array of angles."""
        evidence = self.read(params, inputs)
        at = jnp.vectorize(lambda angle: self.score_evidence(evidence, angle * self.symmetry))
        return at(jnp.asarray(azimuth_deg, dtype=float))
