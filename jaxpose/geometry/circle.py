"""Angles on the circle, in degrees.

The arithmetic uses operators only, so NumPy arrays stay NumPy arrays (and float64), and JAX arrays trace.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxpose.geometry import maximiser
from jaxpose.geometry.space import Grid, Score, Space

# A number or an array of any library. Results have the kind of their arguments.
Angles = Any

GRID_DEG = np.arange(360, dtype=np.float32)


def wrap(angle_deg: Angles) -> Angles:
    """The same direction in [0, 360)."""
    # A tiny negative angle rounds to 360 the first time.
    return angle_deg % 360.0 % 360.0


def difference(a_deg: Angles, b_deg: Angles) -> Angles:
    """The shortest turn from b to a, in [-180, 180).

    >>> circle.difference(10, 350)
    20.0
    """
    return wrap(a_deg - b_deg + 180.0) - 180.0


def distance(a_deg: Angles, b_deg: Angles, *, symmetry: int = 1) -> Angles:
    """The angular error, for an object that looks the same `symmetry` times a turn.

    >>> circle.distance(10, 200), circle.distance(10, 200, symmetry=2)
    (170.0, 10.0)
    """
    return abs(difference(a_deg * symmetry, b_deg * symmetry)) / symmetry


def gaps(angles_deg: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The distinct angles in rising order, and the turn from each to the next."""
    ordered = np.unique(wrap(np.asarray(angles_deg, float)))
    return ordered, np.diff(ordered, append=ordered[:1] + 360)


def bin_centres(bins: int) -> Float[np.ndarray, " bins"]:
    """The centres of equal bins, starting at 0."""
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
    """From a score at `GRID_DEG`, the 360 whole degrees: what to subtract to get a log density per degree."""
    return jax.nn.logsumexp(grid_scores)


def mass_near(
    density: Float[Array, " 360"], angle_deg: ArrayLike, tolerance_deg: ArrayLike, *, symmetry: int = 1
) -> Float[Array, ""]:
    """The probability within the tolerance of an angle. Grid cells on the edge count in part."""
    away = distance(jnp.asarray(GRID_DEG), angle_deg, symmetry=symmetry)
    return jnp.sum(density * jnp.clip(tolerance_deg + 0.5 - away, 0.0, 1.0))


class Modes(NamedTuple):
    """The best angle, and the best one at least 30 degrees from it."""

    azimuth_deg: Float[Array, "..."]
    runner_up_deg: Float[Array, "..."]


@dataclass(frozen=True)
class Circle(Space):
    """The azimuths. A point is an angle, and a density is per degree."""

    dimensions = 1
    shape = ()
    flat = -float(np.log(360))

    def grid(self) -> Grid:
        return ring(GRID_DEG / self.symmetry)

    def distance(self, a: Angles, b: Angles) -> Angles:
        return distance(a, b, symmetry=self.symmetry)

    def step(self, point: Array, tangent_deg: Array) -> Array:
        return point + tangent_deg[0]

    def mirror(self, points: Angles, axis_deg: float = 0.0) -> Angles:
        return wrap(2 * axis_deg - points)

    def mass_near(self, log_density: Score, point: Array, tolerance_deg: float) -> Array:
        density = jnp.exp(jax.vmap(log_density)(jnp.asarray(GRID_DEG, float)))
        return mass_near(density, point, tolerance_deg, symmetry=self.symmetry)

    def share(self, tolerance_deg: float) -> float:
        return min(2 * tolerance_deg / self.period_deg, 1.0)

    def from_angles(self, angles_deg: Angles) -> Angles:
        return angles_deg[..., 0]

    def angles(self, points: Angles) -> Angles:
        xp = points.__array_namespace__()
        unknown = xp.full_like(points, np.nan)
        return xp.stack([wrap(points) % self.period_deg, unknown, unknown], axis=-1)


def ring(points: Any) -> Grid:
    """Points that lie round a closed loop, in order."""
    return Grid(points, (np.arange(len(points))[:, None] + np.array([[-1, 1]])) % len(points))


def refine(score: Score, start_deg: ArrayLike, *, reach_deg: float = 1.0, steps: int = 100) -> Float[Array, ""]:
    """The peak of a score that lies uphill from a start, in [0, 360). It has an implicit derivative.

    `jaxpose.refine` also takes rotations, several poses and a constraint, and says whether it converged.

    Args:
        score: A differentiable function from one angle to one number.
        start_deg: One angle.
        reach_deg: The length of the first step, at most.
        steps: The most Newton steps.

    >>> round(float(circle.refine(lambda angle: circle.kernel(angle, 310.0, 30.0), 20)))
    310
    """
    return wrap(maximiser.climb(Circle(), score, jnp.asarray(start_deg), reach_deg=reach_deg, steps=steps).point)


def maximise(score: Score, *, candidates_deg: ArrayLike | None = None, modes: int = 3) -> Modes:
    """Search a 1-degree grid, then refine its best few peaks. The answer never scores below the grid's best.

    Args:
        score: A differentiable function from one angle to one number.
        candidates_deg: The only angles to try, such as a classifier's bin centres.
        modes: How many peaks to refine.

    Returns:
        A named tuple of `azimuth_deg`, which has an implicit derivative, and `runner_up_deg`, the best other peak at
        least 30 degrees from it.

    >>> found = circle.maximise(lambda angle: circle.kernel(angle, 70.4, 9.0) + circle.kernel(angle, 250.0, 9.0) / 2)
    >>> round(float(found.azimuth_deg), 1), float(found.runner_up_deg)
    (70.4, 250.0)
    """
    grid, modes = (None, modes) if candidates_deg is None else (ring(candidates_deg), 0)
    return Modes(*map(wrap, maximiser.maximise(Circle(), score, grid=grid, modes=modes)))
