"""What `fisher` and `bow` share: dense SIFT, reduced by PCA, and coded against a codebook learned from the crops."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, PyTree

from jaxpose.features import sift
from jaxpose.features.pca import Pca, fit_pca, project
from jaxpose.methods.base import Params
from jaxpose.methods.sized import PAPER_TRAINING, SizedMethod

# The codebook's descriptors come from this many crops.
CODEBOOK_CROPS = 250
MAX_VALUES = 1_500_000
MAX_PATCHES = 50_000
PAPER = PAPER_TRAINING | {"size": 192, "scales": 5, "patch": 32, "step": 5, "root": False}


class Encoder(NamedTuple):
    pca: Pca
    codebook: PyTree


@dataclass(frozen=True, kw_only=True)
class DenseMethod(SizedMethod):
    # Patches: how many scales, their side, and the step between them.
    scales: int = 5
    patch: int = 24
    step: int = 4
    # Whether a descriptor carries its patch's place: the paper's `sift+loc`.
    location: bool = True
    # Square roots of the descriptors (RootSIFT), and of word counts.
    root: bool = True
    # What PCA keeps.
    dimensions: int = 60
    # How many descriptors PCA and the codebook learn from.
    descriptors: int = 100_000
    # Levels of the pyramid. 3 is 4x4, 2x2 and 1x1; 1 is no pyramid.
    levels: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(1 <= self.scales <= 8 and self.step >= 1, "scales must be from 1 to 8, and step 1 or more")
        self.require(self.patch >= 8 and self.patch % 4 == 0, "patch must be 8 or more, and a multiple of 4")
        self.require(self.patch <= min(self.crop_size(1, 1)), "patch must fit in the crop; raise size")
        self.require(len(self.locations) <= MAX_PATCHES, f"a crop may have {MAX_PATCHES:,} patches; raise step")
        self.require(1 <= self.dimensions <= 128, "dimensions must be from 1 to 128")
        self.require(1000 <= self.descriptors <= 1_000_000, "descriptors must be from 1000 to 1,000,000")
        self.require(1 <= self.levels <= 4, "levels must be from 1 to 4")
        self.require(
            1 <= self.cell_values * (4**self.levels // 3) <= MAX_VALUES,
            f"the pyramid must have from 1 to {MAX_VALUES:,} values; change levels or the size of the codebook",
        )

    @property
    @abstractmethod
    def cell_values(self) -> int: ...

    @abstractmethod
    def fit_codebook(self, key: Array, points: Float[Array, "n d"]) -> PyTree: ...

    @abstractmethod
    def encode(self, codebook: PyTree, points: Float[Array, "n d"]) -> Float[Array, " values"]: ...

    @property
    def grid(self) -> sift.Grid:
        return sift.Grid(self.scales, self.patch, self.step)

    @property
    def locations(self) -> Float[np.ndarray, "n 2"]:
        return self.grid.locations(*self.crop_size(1, 1)[::-1])

    def describe(self, crop: Array) -> Float[Array, "n d"]:
        descriptors = sift.dense_sift(sift.to_grey(crop), self.grid)
        return sift.enrich(descriptors, self.locations[:, : 2 * self.location], root=self.root)

    @jax.jit(static_argnums=0)
    def sample_points(self, crops: np.ndarray, key: Array) -> tuple[Pca, Float[Array, "n d"]]:
        """Draw descriptors evenly from the crops. Gives their PCA, and their projections."""
        patches = len(self.locations)
        each = min(patches, -(-self.descriptors // len(crops)))

        def draw(crop: Array, start: Array) -> Array:
            return self.describe(crop)[((start + np.arange(each)) * (patches / each)).astype(int) % patches]

        drawn = jax.lax.map(lambda pair: draw(*pair), (crops, jax.random.uniform(key, (len(crops),))))
        descriptors = drawn.reshape(len(crops) * each, -1)
        pca = fit_pca(descriptors, self.dimensions)
        return pca, project(pca, descriptors)

    def fit_encoder(self, backbone: None, draw: Callable[[int], np.ndarray], key: Array) -> Encoder:
        sample_key, codebook_key = jax.random.split(key)
        pca, points = self.sample_points(draw(CODEBOOK_CROPS), sample_key)
        return Encoder(pca, self.fit_codebook(codebook_key, points))

    def features(self, params: Params, inputs: Array) -> Float[Array, " values"]:
        pca, codebook = params.encoder
        return self.encode(codebook, project(pca, self.describe(inputs)))

    def restore_encoder(self, arrays: Any) -> Encoder:
        return Encoder(Pca(**arrays["pca"]), arrays["codebook"])
