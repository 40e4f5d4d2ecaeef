"""Ghodrati et al.'s `fisher+spm`: improved Fisher vectors of dense SIFT over a spatial pyramid."""

from dataclasses import dataclass
from typing import Any, ClassVar

from jaxtyping import Array

from jaxpose.features import pyramid
from jaxpose.features.fisher import fisher_pyramid
from jaxpose.features.gmm import Gmm, fit_gmm
from jaxpose.methods.dense import PAPER, DenseMethod, Encoder


@dataclass(frozen=True, kw_only=True)
class Fisher(DenseMethod):
    name = "fisher"
    presets: ClassVar = {"paper": PAPER | {"components": 128, "levels": 3}}

    # Gaussians in the mixture.
    components: int = 128

    @property
    def cell_values(self) -> int:
        return 2 * self.components * self.dimensions

    def fit_codebook(self, key: Array, points: Array) -> Gmm:
        return fit_gmm(key, points, self.components)

    def encode(self, codebook: Gmm, points: Array) -> Array:
        return pyramid.join(fisher_pyramid(codebook, points, self.locations, levels=self.levels), root=True)

    def restore_encoder(self, arrays: Any) -> Encoder:
        return super().restore_encoder(arrays)._replace(codebook=Gmm(**arrays["codebook"]))
