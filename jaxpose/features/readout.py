"""What a network tuned for pose believes about the viewpoint, read from its last tokens."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpose.features.layout import pool

CELLS = 3
HARMONICS = 12
# Fourier coefficients for each of three angles, then the entries of a matrix.
OUTPUTS = 3 * 2 * HARMONICS + 9
AZIMUTHS_DEG = ROLLS_DEG = np.arange(360.0)
ELEVATIONS_DEG = np.arange(-90.0, 91.0)


class Readout(NamedTuple):
    kernel: Float[Array, "features outputs"]
    bias: Float[Array, " outputs"]


class Belief(NamedTuple):
    """Each angle's probabilities by whole degree, from 0 to 359 or from -90 to 90, and the expected rotation."""

    azimuth: Float[Array, "*batch 360"]
    elevation: Float[Array, "*batch 181"]
    roll: Float[Array, "*batch 360"]
    # A mean of rotations, so it shrinks with doubt. It ties the roll to the azimuth near the poles.
    matrix: Float[Array, "*batch 3 3"]


def summarise(tokens: Float[Array, "tokens d"], grid: tuple[int, int]) -> Float[Array, " features"]:
    """The class token, and the patches averaged into a few cells."""
    return jnp.concatenate([tokens[0], pool(tokens[1:].reshape(*grid, -1), CELLS).ravel()])


def _series(coefficients: Array, angles_deg: np.ndarray) -> Array:
    phases = np.outer(np.arange(1, HARMONICS + 1), np.deg2rad(angles_deg))
    basis = np.concatenate([np.cos(phases), np.sin(phases)]).astype(np.float32)
    return jnp.dot(coefficients, basis, precision="highest")


def scores(readout: Readout, summary: Float[Array, " features"]) -> tuple[Array, Array, Array, Array]:
    """The fields of a `Belief`, with unnormalised logarithms in place of probabilities."""
    outputs = jnp.dot(summary, readout.kernel, precision="highest") + readout.bias
    azimuth, elevation, roll = outputs[:-9].reshape(3, -1)
    return (
        _series(azimuth, AZIMUTHS_DEG),
        _series(elevation, ELEVATIONS_DEG),
        _series(roll, ROLLS_DEG),
        outputs[-9:].reshape(3, 3),
    )


def believe(readout: Readout, tokens: Float[Array, "tokens d"], grid: tuple[int, int]) -> Belief:
    """`tokens` are the last ones, normed, with the class token first. `grid` is the rows and columns of patches."""
    azimuth, elevation, roll, matrix = scores(readout, summarise(tokens, grid))
    return Belief(jax.nn.softmax(azimuth), jax.nn.softmax(elevation), jax.nn.softmax(roll), matrix)
