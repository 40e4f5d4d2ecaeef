"""Fisher vectors (Perronnin et al., 2010) over a spatial pyramid."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpose.features import pyramid
from jaxpose.features.gmm import Gmm, moments, posteriors, powers


def gradients(gmm: Gmm, sums: Float[Array, "e k"]) -> Float[Array, "2 d k"]:
    """The whitened derivatives of the log likelihood by the means and by the deviations, from the `moments`."""
    means, variances, weights = gmm.means.T, gmm.variances.T, gmm.weights[None]
    (first, second), mass = jnp.split(sums[:-1], 2), sums[-1:]
    by_mean = (first - means * mass) * jax.lax.rsqrt(weights * variances)
    by_deviation = (second - 2 * means * first + (means**2 - variances) * mass) / (jnp.sqrt(2 * weights) * variances)
    return jnp.stack([by_mean, by_deviation])


def fisher_pyramid(
    gmm: Gmm, points: Float[Array, "n d"], locations: Float[np.ndarray, "n 2"], *, levels: int
) -> Float[Array, "cells values"]:
    """The `gradients` of each cell of the pyramid. `pyramid.join` makes them the improved Fisher vectors.

    Each point is visited once: posteriors are shared, and coarse cells are sums of fine ones.
    """
    cells = pyramid.fine_cells(locations, levels)
    expanded = powers(points[np.argsort(cells, kind="stable")])
    ends = np.cumsum(np.bincount(cells, minlength=4 ** (levels - 1)))[:-1]
    parts = zip(jnp.split(posteriors(gmm, expanded), ends), jnp.split(expanded, ends), strict=True)
    sums = pyramid.with_coarser(jnp.stack([moments(*part) for part in parts]))
    return jax.vmap(lambda cell: gradients(gmm, cell).ravel())(sums)
