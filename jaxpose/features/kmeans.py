"""Lloyd's k-means."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

# Point-to-centre distances held at once.
CHUNK_DISTANCES = 2**18


def nearest(centres: Float[Array, "k d"], points: Float[Array, "n d"]) -> Int[Array, " n"]:
    """The index of each point's nearest centre. Ties go to the first."""
    columns, half_squares = centres.T, jnp.sum(centres**2, axis=1) / 2

    def index(point: Array) -> Array:
        cost = half_squares - jnp.dot(point, columns, precision="highest")
        # Two plain minima vectorise, where argmin does not.
        return jnp.min(jnp.where(cost == jnp.min(cost), jnp.arange(len(cost), dtype=float), jnp.inf)).astype(int)

    return jax.lax.map(index, points, batch_size=max(CHUNK_DISTANCES // len(centres), 128))


@jax.jit
def lloyd(points: Float[Array, "n d"], centres: Float[Array, "k d"], iterations: int | Array) -> Float[Array, "k d"]:
    """Move each centre to the mean of its points, again and again. A centre with no points stays where it is."""

    def step(_: Array, centres: Array) -> Array:
        owners = nearest(centres, points)
        counts = jnp.bincount(owners, length=len(centres))[:, None]
        means = jax.ops.segment_sum(points, owners, len(centres)) / jnp.maximum(counts, 1)
        return jnp.where(counts > 0, means, centres)

    return jax.lax.fori_loop(0, iterations, step, centres.astype(points.dtype))


def fit_kmeans(key: Array, points: Float[Array, "n d"], k: int, *, iterations: int = 10) -> Float[Array, "k d"]:
    """Start from k of the points."""
    return lloyd(points, jax.random.choice(key, points, (k,), replace=k > len(points)), iterations)
