"""Angles on the circle, in degrees, and the maximiser that every method shares.

The arithmetic uses operators only, so NumPy arrays stay NumPy arrays (and float64), and JAX arrays trace.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

# A number or an array of any library. Results have the kind of their arguments.
Angles = Any
Score = Callable[[Array], Array]

GRID_DEG = np.arange(360, dtype=np.float32)
# Two peaks closer than this are one answer, not rivals.
RIVAL_GAP_DEG = 30.0


def wrap(angle_deg: Angles) -> Angles:
    """The same direction in [0, 360)."""
    # A tiny negative angle rounds to 360 the first time.
    return angle_deg % 360.0 % 360.0


def difference(a_deg: Angles, b_deg: Angles) -> Angles:
    """The shortest turn from b to a, in [-180, 180)."""
    return wrap(a_deg - b_deg + 180.0) - 180.0


def distance(a_deg: Angles, b_deg: Angles, *, symmetry: int = 1) -> Angles:
    """The angular error, for an object that looks the same `symmetry` times a turn."""
    return abs(difference(a_deg * symmetry, b_deg * symmetry)) / symmetry


def bin_centres(bins: int) -> Float[np.ndarray, " bins"]:
    return np.arange(bins, dtype=np.float32) * np.float32(360.0 / bins)


def bin_index(angle_deg: Angles, bins: int) -> Angles:
    """Which of `bins` bins, centred on 0, holds each angle of an array."""
    return (wrap(angle_deg) * bins / 360.0 + 0.5).astype("int32") % bins


def kernel(a_deg: ArrayLike, b_deg: ArrayLike, width_deg: ArrayLike) -> Array:
    """A von Mises bump of height 1. Near its peak it is a Gaussian with standard deviation `width_deg`.

    Unlike a Gaussian of the wrapped distance, it is positive definite at every width.
    """
    a, b = jnp.deg2rad(a_deg), jnp.deg2rad(b_deg)
    # The chord needs a sine an angle, where the angles' difference would need one a pair.
    chord_squared = (jnp.cos(a) - jnp.cos(b)) ** 2 + (jnp.sin(a) - jnp.sin(b)) ** 2
    return jnp.exp(-0.5 * chord_squared / jnp.deg2rad(width_deg) ** 2)


def log_normaliser(grid_scores: Float[Array, " 360"]) -> Float[Array, ""]:
    """Subtract this from a score to get a log density per degree."""
    return jax.nn.logsumexp(grid_scores)


def mass_near(
    density: Float[Array, " 360"], angle_deg: ArrayLike, tolerance_deg: ArrayLike, *, symmetry: int = 1
) -> Float[Array, ""]:
    """The probability within the tolerance of an angle. Grid cells on the edge count in part."""
    away = distance(jnp.asarray(GRID_DEG), angle_deg, symmetry=symmetry)
    return jnp.sum(density * jnp.clip(tolerance_deg + 0.5 - away, 0.0, 1.0))


class Modes(NamedTuple):
    """The best angle, and the best one at least `RIVAL_GAP_DEG` from it."""

    azimuth_deg: Float[Array, "..."]
    runner_up_deg: Float[Array, "..."]


def refine(score: Score, start_deg: Float[Array, ""], *, reach_deg: float = 1.0, steps: int = 6) -> Float[Array, ""]:
    """Climb from a start by Newton steps inside a trust region. A step that does not raise the score is refused.

    The result has the implicit derivative of a stationary point, -(d score' / d parameters) / score'', with
    respect to whatever `score` closes over. Where the score is not concave, that derivative is zero.
    """

    def slope(angle: Array) -> Array:
        return jax.jvp(score, (angle,), (jnp.ones_like(angle),))[1]

    def expand(angle: Array) -> tuple[Array, Array]:
        return jax.jvp(slope, (angle,), (jnp.ones_like(angle),))

    def step(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        angle, reach = state
        gradient, curvature = expand(angle)
        newton = jnp.where(curvature < 0, -gradient / jnp.minimum(curvature, -1e-30), jnp.sign(gradient) * reach)
        move = jnp.clip(newton, -reach, reach)
        better = score(angle + move) > score(angle)
        state = jnp.where(better, angle + move, angle), jnp.where(better, reach, jnp.abs(move) / 2)
        return jax.lax.stop_gradient(state), None

    start_deg = jax.lax.stop_gradient(start_deg)
    (angle, _), _ = jax.lax.scan(step, (start_deg, jnp.full_like(start_deg, reach_deg)), length=steps)
    gradient, curvature = expand(angle)
    stiffness = jax.lax.stop_gradient(jnp.where(curvature < 0, -curvature, jnp.inf))
    # Zero in value, and the implicit function theorem in derivative.
    return angle + (gradient - jax.lax.stop_gradient(gradient)) / stiffness


def maximise(score: Score, *, candidates_deg: ArrayLike | None = None, modes: int = 3) -> Modes:
    """Search a 1-degree grid, then refine its best few peaks. The answer never scores below the grid's best.

    With `candidates_deg`, such as a classifier's bin centres, only those angles are tried.
    """
    grid = jnp.asarray(GRID_DEG if candidates_deg is None else candidates_deg)
    values = jax.vmap(score)(grid)
    is_peak = (values >= jnp.roll(values, 1)) & (values >= jnp.roll(values, -1))
    if candidates_deg is None:
        # Without the barrier, XLA turns a top_k whose result is sliced into a full sort.
        peak_values, peaks = jax.lax.optimization_barrier(jax.lax.top_k(jnp.where(is_peak, values, -jnp.inf), modes))
        starts = grid[jnp.where(peak_values > -jnp.inf, peaks, peaks[0])]
        refined = jax.vmap(lambda start: refine(score, start))(starts)
        best = refined[jnp.argmax(jax.vmap(score)(refined))]
    else:
        best = grid[jnp.argmax(values)]
    far = distance(grid, best) >= RIVAL_GAP_DEG
    # With a single peak, the rival is the flipped view.
    rival = jnp.where(
        jnp.any(far & is_peak),
        grid[jnp.argmax(jnp.where(far & is_peak, values, -jnp.inf))],
        grid[jnp.argmax(distance(grid, best))],
    )
    return Modes(wrap(best), wrap(rival))
