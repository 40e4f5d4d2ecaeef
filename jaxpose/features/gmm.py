"""A Gaussian mixture with diagonal covariances, fitted by expectation maximisation."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxpose.features.kmeans import fit_kmeans

# Points whose posteriors are held at once.
CHUNK = 1000
# No variance falls below this share of the data's own.
VARIANCE_FLOOR = 1e-3
# A component that explains less than this many points keeps its mean and variance.
MIN_MASS = 1e-2


class Gmm(NamedTuple):
    weights: Float[Array, " k"]
    means: Float[Array, "k d"]
    variances: Float[Array, "k d"]


def powers(points: Float[Array, "n d"]) -> Float[Array, "n 2*d+1"]:
    """x, x^2 and 1. Log densities are linear in them, and all statistics are their weighted sums."""
    return jnp.concatenate([points, points**2, jnp.ones_like(points[:, :1])], axis=1)


def posteriors(gmm: Gmm, expanded: Float[Array, "n e"]) -> Float[Array, "n k"]:
    """Each component's share of each point, given the points' `powers`."""
    precisions = 1 / gmm.variances
    constant = jnp.log(gmm.weights) - jnp.sum(gmm.means**2 * precisions + jnp.log(gmm.variances), axis=1) / 2
    coefficients = jnp.concatenate([(gmm.means * precisions).T, -precisions.T / 2, constant[None]])
    return jax.nn.softmax(jnp.dot(expanded, coefficients, precision="highest"), axis=1)


def moments(shares: Float[Array, "n k"], expanded: Float[Array, "n e"]) -> Float[Array, "e k"]:
    """Each component's sums of x, x^2 and 1."""
    return jnp.dot(expanded.T, shares, precision="highest")


@jax.jit
def em(points: Float[Array, "n d"], start: Gmm, iterations: int | Array) -> Gmm:
    """Run EM from `start`. Every weight and variance stays positive, whatever the points."""
    start = Gmm(*(part.astype(points.dtype) for part in start))
    # Centring spares the second moments from cancellation.
    centre = jnp.mean(points, axis=0, keepdims=True)
    floor = _variance_floor(points)
    chunks = -(-len(points) // CHUNK)
    size = min(CHUNK, len(points))

    def add_chunk(gmm: Gmm, index: Array, total: Array) -> Array:
        # The last chunk is moved back to fit, and leaves out the points that the one before it had.
        first = jnp.minimum(index * size, len(points) - size)
        expanded = powers(jax.lax.dynamic_slice_in_dim(points, first, size) - centre)
        is_new = first + jnp.arange(size) >= index * size
        return total + moments(posteriors(gmm, expanded) * is_new[:, None], expanded)

    def step(_: Array, gmm: Gmm) -> Gmm:
        zero = jnp.zeros((2 * points.shape[1] + 1, len(gmm.weights)), points.dtype)
        total = jax.lax.fori_loop(0, chunks, functools.partial(add_chunk, gmm), zero).T
        mass = jnp.maximum(total[:, -1:], MIN_MASS)
        means, squares = jnp.split(total[:, :-1] / mass, 2, axis=1)
        alive = mass > MIN_MASS
        variances = jnp.where(alive, jnp.maximum(squares - means**2, floor), gmm.variances)
        return Gmm(mass[:, 0] / jnp.sum(mass), jnp.where(alive, means, gmm.means), variances)

    fitted = jax.lax.fori_loop(0, iterations, step, start._replace(means=start.means - centre))
    return fitted._replace(means=fitted.means + centre)


def _variance_floor(points: Float[Array, "n d"]) -> Float[Array, "1 d"]:
    spread = jnp.var(points, axis=0, keepdims=True)
    # A constant coordinate borrows a scale from the others.
    return VARIANCE_FLOOR * jnp.maximum(spread, VARIANCE_FLOOR * jnp.mean(spread) + 1e-6)


@jax.jit(static_argnames="k")
def fit_gmm(key: Array, points: Float[Array, "n d"], k: int, *, iterations: int | Array = 30) -> Gmm:
    """Start from k-means centres, equal weights and the data's variance, and run EM."""
    variances = jnp.tile(jnp.maximum(jnp.var(points, axis=0, keepdims=True), _variance_floor(points)), (k, 1))
    return em(points, Gmm(jnp.full(k, 1 / k), fit_kmeans(key, points, k), variances), iterations)
