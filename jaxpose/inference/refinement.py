"""`refine`: the best poses under a user's own score and constraint."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PyTree

from jaxpose.geometry import circle, joint, maximiser
from jaxpose.geometry.rotations import Rotations
from jaxpose.geometry.space import Joint, Score, Space
from jaxpose.records.errors import InputError

# The curvature is a dense matrix with a row an angle.
MAX_ANGLES = 1000
MODES = 4


class Refined(NamedTuple):
    pose: Array
    score: Array
    converged: Array


def refine(
    score: Score,
    start: ArrayLike | None = None,
    *,
    space: Space | None = None,
    constraint: Callable[[Array], PyTree] | None = None,
    steps: int = 200,
) -> Refined:
    """Find the pose, or the poses, at which a differentiable score peaks. Pure.

    It works under `jit`, `vmap` and `grad`. The result has the peak's implicit derivative by whatever `score` and
    `constraint` close over, and none by `start`.

    Args:
        score: A smooth function from an array like `start` to one number, such as a log density plus a log prior.
        start: Azimuths in degrees, of any shape, or rotations of shape (..., 3, 3). All are refined jointly, uphill
            to the nearest peak. They may hold 1,000 angles, of which a rotation has three. Without a start, the whole
            `space` is searched for one pose.
        space: `circle.Circle()` or `rotations.Rotations()`. By default the shape of `start` tells which.
        constraint: A function of the same argument. Every number that it returns is brought to zero, to within about
            0.01 degrees of the poses. For an inequality `x <= limit`, return `jax.nn.relu(x - limit)`.
        steps: The most Newton steps in a climb. A constraint takes several climbs.

    Returns:
        A named tuple. `pose` has the shape of `start`, with azimuths in [0, 360), and `score` is the score there.
        `converged` is false unless that is a smooth peak at which the constraint holds. Outside `jit` and `vmap`,
        that also gives a warning.

    >>> def score(azimuth):
    ...     return circle.kernel(azimuth, 350.0, 20.0) + circle.kernel(azimuth, 20.0, 20.0)
    >>> found = jaxpose.refine(score, 340.0)
    >>> round(float(found.pose), 1), bool(found.converged)
    (5.0, True)
    >>> found = jaxpose.refine(score, 340.0, constraint=lambda azimuth: jax.nn.relu(circle.difference(azimuth, 355.0)))
    >>> round(float(found.pose), 1)
    355.0
    """

    def terms(poses: Array) -> tuple[Array, Array]:
        value = jnp.asarray(score(poses), float)
        if value.shape:
            raise InputError(f"`score` must return one number, not an array of shape {value.shape}. Sum its terms.")
        parts = [jnp.ravel(part) for part in jax.tree.leaves(constraint(poses))] if constraint else []
        if not all(jnp.issubdtype(part.dtype, jnp.floating) for part in parts):
            raise InputError("`constraint` must return how far it is broken, such as `jax.nn.relu(x - limit)`.")
        return value, jnp.concatenate([jnp.zeros(0), *parts])

    if start is not None:
        poses = jnp.asarray(start, float)
        space = space or (Rotations() if poses.shape[-2:] == (3, 3) else circle.Circle())
        peak = joint.climb(_checked(space, poses), terms, poses, steps)
    elif space is not None:
        peak = _search(space, terms, steps)
    else:
        raise InputError("Give a `start`, or a space to search: `space=circle.Circle()` or `rotations.Rotations()`.")
    if not isinstance(peak.converged, jax.core.Tracer) and not peak.converged:
        warnings.warn(
            "`refine` did not converge. Check that the score is finite, smooth and not flat near the start, and that "
            "any constraint can hold. Otherwise raise `steps`.",
            stacklevel=2,
        )
    pose = peak.point if space.shape else circle.wrap(peak.point) % space.period_deg
    return Refined(pose, terms(peak.point)[0], peak.converged)


def _search(space: Space, terms: Callable[[Array], tuple[Array, Array]], steps: int) -> maximiser.Peak:
    grid = space.grid()
    values, violations = jax.lax.stop_gradient(jax.vmap(terms)(jnp.asarray(grid.points, float)))
    # The last start is the best of the points that come nearest to the constraint, which a weak penalty may overlook.
    broken = jnp.sum(violations**2, axis=1)
    nearest = jnp.nanargmax(jnp.where(broken == jnp.nanmin(broken), values, -jnp.inf))
    peaks = maximiser.highest_peaks(grid, jax.vmap(joint.penalised)(values, violations), MODES)
    starts = jnp.concatenate([peaks, jnp.asarray(grid.points)[nearest][None]]).astype(float)
    tops = jax.vmap(lambda start: joint.climb(Joint(space, 1), terms, start, steps))(starts)
    return jax.tree.map(lambda each: each[jnp.argmax(tops.value)], tops)


def _checked(space: Space, poses: Array) -> Joint:
    if poses.shape[poses.ndim - len(space.shape) :] != space.shape:
        raise InputError(f"Rotations have shape (..., 3, 3), and `start` has {poses.shape}.")
    together = Joint(space, poses.size // int(np.prod(space.shape)))
    if not 0 < together.dimensions <= MAX_ANGLES:
        raise InputError(
            f"`refine` takes 1 to {MAX_ANGLES:,} angles at once, and `start` has {together.dimensions:,}. Use "
            "`jax.vmap` for poses that do not depend on each other, and overlapping windows for a long track."
        )
    if space.shape and not isinstance(poses, jax.core.Tracer):
        matrices = np.asarray(poses)
        if not np.allclose(matrices @ matrices.mT, np.eye(3), atol=1e-2) or np.any(np.linalg.det(matrices) < 0):
            raise InputError(
                "`start` holds a matrix that is no rotation. Make it with `rotations.from_angles`, from three known "
                "angles. If these are azimuths, say `space=circle.Circle()`."
            )
    return together
