"""Principal components."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


class Pca(NamedTuple):
    mean: Float[Array, " d"]
    # Orthonormal columns, by falling variance.
    axes: Float[Array, "d e"]


@jax.jit(static_argnames="dimensions")
def fit_pca(points: Float[Array, "n d"], dimensions: int) -> Pca:
    """The leading eigenvectors of the covariance, each signed so that its largest entry is positive."""
    mean = jnp.mean(points, axis=0)
    centred = points - mean[None]
    _, vectors = jnp.linalg.eigh(jnp.dot(centred.T, centred, precision="highest"))
    axes = vectors[:, ::-1][:, :dimensions]
    largest = jnp.take_along_axis(axes, jnp.argmax(jnp.abs(axes), axis=0)[None], axis=0)
    return Pca(mean, axes * jnp.sign(largest))


def project(pca: Pca, points: Float[Array, "n d"]) -> Float[Array, "n e"]:
    return jnp.dot(points - pca.mean[None], pca.axes, precision="highest")
