"""How far a crop lies from what a model has seen, by a short summary of its features."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

SKETCH_VALUES = 512


def unit(vector: Float[Array, " d"]) -> Float[Array, " d"]:
    return vector * jax.lax.rsqrt(jnp.sum(vector**2) + 1e-12)


def sketch(features: Float[Array, " d"]) -> Float[Array, " summary"]:
    """Fold any vector into a short unit one by fixed random signs, which about keeps angles (Charikar et al., 2002)."""
    folded = jnp.pad(features, (0, -len(features) % SKETCH_VALUES)).reshape(-1, SKETCH_VALUES)
    # The legacy generator's stream is frozen, so saved models keep their meaning.
    return unit(jnp.sum(folded * np.random.RandomState(0).choice(np.array([-1, 1], np.int8), folded.shape), axis=0))


def distances(
    summary: Float[ArrayLike, "parts d"], remembered: Float[ArrayLike, "n parts d"]
) -> Float[Array, " parts"]:
    """Of each part, to the nearest of the remembered summaries."""
    squared = jnp.sum((jnp.asarray(remembered) - jnp.asarray(summary)[None]) ** 2, axis=2)
    return jnp.sqrt(jnp.min(squared, axis=0) + 1e-6)
