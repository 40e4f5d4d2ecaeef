"""A density over rotations: the azimuth's own density, times those of the elevation and of the roll.

    p(R) = p(azimuth) p(elevation) p(roll | azimuth, elevation)

Each factor is the exponential of a Fourier series, as in the circular head, so each can have several peaks, and the
azimuth's marginal costs nothing. Seen from straight above, a turn of the azimuth is a roll, and only their sum can be
known. There the expected rotation matrix, which is learned beside the series, ties the roll to the azimuth.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxpose.geometry import circle, rotations
from jaxpose.heads import circular

HARMONICS = 12
# Which angle each of the outputs serves: the three series, then the matrix.
ANGLE_OF_OUTPUT = np.repeat([0, 1, 2, 2], [2 * circular.HARMONICS, 2 * HARMONICS, 2 * HARMONICS, 9])
# The harmonic of each, or 0.
ORDER_OF_OUTPUT = np.r_[
    np.tile(np.arange(circular.HARMONICS) + 1, 2), np.tile(np.arange(HARMONICS) + 1, 4), np.zeros(9)
]
# As many elevations as the circle's grid has angles, and the logarithm of the share of all rotations at each.
ELEVATIONS_DEG = circle.GRID_DEG / 2 - 89.75
LOG_SHARES = np.log(np.cos(np.deg2rad(ELEVATIONS_DEG)) / np.cos(np.deg2rad(ELEVATIONS_DEG)).sum())
# No calibrated density is narrower than the labels' noise of 2 degrees, so these integrate it.
ROLLS_DEG = circle.GRID_DEG[::2]
TIE = 2.0


class Series(NamedTuple):
    azimuth: Float[Array, " azimuth"]
    elevation: Float[Array, " tilt"]
    roll: Float[Array, " tilt"]
    matrix: Float[Array, "3 3"]


def split(outputs: Float[ArrayLike, " outputs"]) -> Series:
    azimuth, elevation, roll, matrix = jnp.split(outputs, 2 * np.cumsum([circular.HARMONICS, HARMONICS, HARMONICS]))
    return Series(azimuth, elevation, roll, matrix.reshape(3, 3))


def targets(angles_deg: Float[np.ndarray, "n 3"], *, symmetry: int = 1) -> Float[np.ndarray, "n outputs"]:
    """The outputs that follow the azimuth's series. Those that need an unknown angle are NaN."""
    bumps = (circular.targets(angles_deg[:, angle], harmonics=HARMONICS) for angle in (1, 2))
    # Averaged over the views that look the same, only the object's up axis is left.
    matrices = rotations.from_angles(*angles_deg.T) * [symmetry == 1, 1, symmetry == 1]
    return np.column_stack([*bumps, matrices.reshape(-1, 9) + 0 * angles_deg.sum(axis=1, keepdims=True)])


def turning(turn_deg: float, *, symmetry: int = 1) -> Float[np.ndarray, "outputs outputs"]:
    """The matrix that gives those outputs for azimuths that are larger by a turn."""
    turn = rotations.from_angles(0.0, 0.0, 0.0) @ rotations.from_angles(turn_deg, 0.0, 0.0)
    change = np.eye(4 * HARMONICS + 9)
    change[-9:, -9:] = np.kron(np.eye(3), turn * [symmetry == 1, 1, symmetry == 1])
    return change


def roll_score(series: Series, azimuth_deg: Array, elevation_deg: Array, roll_deg: ArrayLike) -> Array:
    """The roll's series, plus the likeness of the whole rotation to the expected one, which counts near the poles."""
    (x, y, _), (mx, my, _) = rotations.from_angles(azimuth_deg, elevation_deg, 0.0), series.matrix
    likeness = jnp.stack([jnp.sum(mx * x + my * y), jnp.sum(mx * y - my * x)])
    weight = TIE * jnp.sin(jnp.deg2rad(elevation_deg)) ** 4
    return circular.score(series.roll, roll_deg) + weight * circular.score(likeness, roll_deg)


def log_tilt(
    series: Series, sharpness: Float[Array, " 2"], azimuth_deg: Array, elevation_deg: Array, roll_deg: Array
) -> Float[Array, ""]:
    """log p(elevation) p(roll | azimuth, elevation), relative to uniform rotations."""
    elevations = sharpness[0] * circular.score(series.elevation, ELEVATIONS_DEG)
    rolls = sharpness[1] * roll_score(series, azimuth_deg, elevation_deg, ROLLS_DEG)
    return (
        sharpness[0] * circular.score(series.elevation, elevation_deg)
        + sharpness[1] * roll_score(series, azimuth_deg, elevation_deg, roll_deg)
        - jax.nn.logsumexp(elevations + LOG_SHARES)
        - jax.nn.logsumexp(rolls, b=1 / len(ROLLS_DEG))
    )


def crest(series: Series, azimuths_deg: Float[ArrayLike, " n"]) -> Float[Array, "n 3 3"]:
    """For each azimuth, about the likeliest rotation that has it."""
    elevation_deg = jnp.asarray(ELEVATIONS_DEG)[jnp.argmax(circular.score(series.elevation, ELEVATIONS_DEG))]
    rolls = jax.vmap(lambda azimuth_deg: roll_score(series, azimuth_deg, elevation_deg, ROLLS_DEG))(azimuths_deg)
    return rotations.from_angles(azimuths_deg, elevation_deg, jnp.asarray(ROLLS_DEG)[jnp.argmax(rolls, axis=1)])
