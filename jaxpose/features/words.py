"""The bag of visual words."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpose.features import pyramid
from jaxpose.features.kmeans import nearest


def word_pyramid(
    words: Float[Array, "k d"], points: Float[Array, "n d"], locations: Float[np.ndarray, "n 2"], *, levels: int
) -> Float[Array, "cells k"]:
    """How many points in each cell of the pyramid are nearest to each word. One level is the plain bag of words."""
    empty = jnp.zeros((4 ** (levels - 1), len(words)))
    return pyramid.with_coarser(empty.at[pyramid.fine_cells(locations, levels), nearest(words, points)].add(1.0))
