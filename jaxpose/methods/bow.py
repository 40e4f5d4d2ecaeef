"""Ghodrati et al.'s baseline: a bag of visual words over dense SIFT."""

from dataclasses import dataclass
from typing import ClassVar

from jaxtyping import Array

from jaxpose.features import pyramid
from jaxpose.features.kmeans import fit_kmeans
from jaxpose.features.words import word_pyramid
from jaxpose.methods.dense import PAPER, DenseMethod


@dataclass(frozen=True, kw_only=True)
class BagOfWords(DenseMethod):
    name = "bow"
    presets: ClassVar = {"paper": PAPER | {"words": 4000, "levels": 1, "location": False}}

    words: int = 4000

    @property
    def cell_values(self) -> int:
        return self.words

    def fit_codebook(self, key: Array, points: Array) -> Array:
        return fit_kmeans(key, points, self.words)

    def encode(self, codebook: Array, points: Array) -> Array:
        return pyramid.join(word_pyramid(codebook, points, self.locations, levels=self.levels), root=self.root)
