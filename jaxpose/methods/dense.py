"""Ghodrati et al.'s `fisher+spm` and bag of words: dense SIFT, reduced by PCA, and coded against a codebook."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, PyTree
from pydantic import Field

from jaxpose.features import pyramid, sift
from jaxpose.features.fisher import fisher_pyramid
from jaxpose.features.gmm import Gmm, fit_gmm
from jaxpose.features.kmeans import fit_kmeans
from jaxpose.features.pca import Pca, fit_pca, project
from jaxpose.features.words import word_pyramid
from jaxpose.geometry.framing import Framing
from jaxpose.methods.parts import Encoder, Params, require

# The codebook's descriptors come from this many crops.
CODEBOOK_CROPS = 250
MAX_VALUES = 1_500_000
MAX_PATCHES = 50_000


class Codes(NamedTuple):
    pca: Pca
    codebook: PyTree


@dataclass(frozen=True, kw_only=True)
class Dense(Encoder):
    # A crop has about this many pixels squared.
    size: Annotated[int, Field(ge=64, le=512)] = 192
    # Patches: how many scales, their side, and the step between them.
    scales: Annotated[int, Field(ge=1, le=8)] = 5
    patch: Annotated[int, Field(ge=8, multiple_of=4)] = 24
    step: Annotated[int, Field(ge=1)] = 4
    # Whether a descriptor carries its patch's place: the paper's `sift+loc`.
    location: bool = True
    # Square roots of the descriptors (RootSIFT), and of word counts.
    root: bool = True
    # What PCA keeps.
    dimensions: Annotated[int, Field(ge=1, le=128)] = 60
    # How many descriptors PCA and the codebook learn from.
    descriptors: Annotated[int, Field(ge=1000, le=1_000_000)] = 100_000
    # Levels of the pyramid. 3 is 4x4, 2x2 and 1x1; 1 is no pyramid.
    levels: Annotated[int, Field(ge=1, le=4)] = 3

    def __post_init__(self) -> None:
        require(self.patch <= min(self.sized(self.size)[:2]), "patch must fit in the crop; raise size")
        require(len(self.locations) <= MAX_PATCHES, f"a crop may have {MAX_PATCHES:,} patches; raise step")
        require(
            1 <= self.cell_values * (4**self.levels // 3) <= MAX_VALUES,
            f"the pyramid must have from 1 to {MAX_VALUES:,} values; change levels or the size of the codebook",
        )

    @property
    @abstractmethod
    def cell_values(self) -> int: ...

    @abstractmethod
    def fit_codebook(self, key: Array, points: Float[Array, "n d"]) -> PyTree: ...

    @abstractmethod
    def code(self, codebook: PyTree, points: Float[Array, "n d"]) -> Float[Array, " values"]: ...

    @property
    def grid(self) -> sift.Grid:
        return sift.Grid(self.scales, self.patch, self.step)

    @property
    def locations(self) -> Float[np.ndarray, "n 2"]:
        return self.grid.locations(*self.sized(self.size)[1::-1])

    def framing(self, box_width: float, box_height: float) -> Framing:
        return self.sized(self.size)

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

    def fit(self, params: Params, draw: Callable[[int], np.ndarray], key: Array) -> Codes:
        sample_key, codebook_key = jax.random.split(key)
        pca, points = self.sample_points(draw(CODEBOOK_CROPS), sample_key)
        return Codes(pca, self.fit_codebook(codebook_key, points))

    def features(self, params: Params, inputs: Array) -> Float[Array, " values"]:
        pca, codebook = params.encoder
        return self.code(codebook, project(pca, self.describe(inputs)))

    def restore(self, arrays: Any) -> Codes:
        return Codes(Pca(**arrays["pca"]), arrays["codebook"])


@dataclass(frozen=True, kw_only=True)
class Fisher(Dense):
    # Gaussians in the mixture.
    components: int = 128

    @property
    def cell_values(self) -> int:
        return 2 * self.components * self.dimensions

    def fit_codebook(self, key: Array, points: Array) -> Gmm:
        return fit_gmm(key, points, self.components)

    def code(self, codebook: Gmm, points: Array) -> Array:
        return pyramid.join(fisher_pyramid(codebook, points, self.locations, levels=self.levels), root=True)

    def restore(self, arrays: Any) -> Codes:
        return super().restore(arrays)._replace(codebook=Gmm(**arrays["codebook"]))


@dataclass(frozen=True, kw_only=True)
class BagOfWords(Dense):
    words: int = 4000

    @property
    def cell_values(self) -> int:
        return self.words

    def fit_codebook(self, key: Array, points: Array) -> Array:
        return fit_kmeans(key, points, self.words)

    def code(self, codebook: Array, points: Array) -> Array:
        return pyramid.join(word_pyramid(codebook, points, self.locations, levels=self.levels), root=self.root)
