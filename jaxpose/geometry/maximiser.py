"""Grid search, then Newton steps, on any space of viewpoints."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxpose.geometry.space import Grid, Score, Space

# Two peaks closer than this share of the space's period are one answer, not rivals: 30 degrees of a whole turn.
RIVAL_GAP = 1 / 12
TOLERANCE_DEG = 1e-3
LONGEST_STEP_DEG = 16.0
PROBE_DEG = 0.05


class Peak(NamedTuple):
    point: Array
    value: Float[Array, ""]
    converged: Bool[Array, ""]


class Rivals(NamedTuple):
    best: Array
    runner_up: Array


class _Local(NamedTuple):
    point: Array
    value: Float[Array, ""]
    gradient: Float[Array, " d"]
    curvature: Float[Array, "d d"]


def _solve(matrix: Float[Array, "d d"], vector: Float[Array, " d"]) -> tuple[Float[Array, " d"], Bool[Array, ""]]:
    """The solution, and whether the matrix is positive definite. Plain arithmetic fuses and exports; LAPACK cannot."""
    rows, definite = list(jnp.concatenate([matrix, vector[:, None]], axis=1)), jnp.array(True)
    for index in range(len(rows)):
        definite &= rows[index][index] > 1e-12
        pivot = rows[index] / jnp.where(definite, rows[index][index], jnp.inf)
        rows = [pivot if other == index else row - row[index] * pivot for other, row in enumerate(rows)]
    return jnp.where(definite, jnp.stack(rows)[:, -1], 0.0), definite


def _ascend(space: Space, score: Score, start: Array, reach_deg: float, steps: int) -> Peak:
    zero, unit = jnp.zeros(space.dimensions, start.dtype), jnp.eye(space.dimensions, dtype=start.dtype)

    def expand(point: Array) -> _Local:
        """The gradient is exact. The curvature only sets the pace, and a difference is far quicker to compile."""

        def along(probe: Array, direction: Array) -> tuple[Array, Array]:
            return jax.jvp(lambda tangent: score(space.step(point, tangent)), (probe,), (direction,))

        probes = jnp.concatenate([zero[None], PROBE_DEG * unit])
        values, slopes = jax.vmap(jax.vmap(along, (None, 0)), (0, None))(probes, unit)
        change = (slopes[1:] - slopes[:1]) / PROBE_DEG
        return _Local(point, values[0, 0], slopes[0], (change + change.T) / 2)

    # The start counts as the first step, so that the score is traced only once.
    def improve(state: tuple[_Local, Array, Array, Array]) -> tuple[_Local, Array, Array, Array]:
        here, move, reach, count = state
        there, length = expand(space.step(here.point, move)), jnp.linalg.norm(move)
        better = there.value > here.value
        here = jax.tree.map(lambda new, old: jnp.where(better, new, old), there, here)
        reach = jnp.where(better, jnp.maximum(reach, jnp.minimum(2 * length, LONGEST_STEP_DEG)), length / 4)
        newton, concave = _solve(-here.curvature, here.gradient)
        move = jnp.where(concave, newton, here.gradient)
        length = jnp.maximum(jnp.linalg.norm(move), 1e-30)
        return here, move / length * jnp.where(concave, jnp.minimum(length, reach), reach), reach, count + 1

    below = _Local(start, jnp.array(-jnp.inf, start.dtype), zero, 0 * unit)
    top, move, _, _ = jax.lax.while_loop(
        lambda state: (state[3] == 0) | (jnp.linalg.norm(state[1]) > TOLERANCE_DEG) & (state[3] <= steps),
        improve,
        (below, zero, jnp.asarray(reach_deg, start.dtype), jnp.array(0)),
    )
    return Peak(top.point, top.value, jnp.linalg.norm(move) <= TOLERANCE_DEG)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _stationary(space: Space, score: Callable[..., Array], point: Array, parameters: list[Array]) -> Array:
    """The point itself, with the derivative that keeps it at a peak of `score(point, *parameters)`."""
    return point


@_stationary.defjvp
def _follow(space: Space, score: Callable[..., Array], primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    point, parameters = _stationary(space, score, *primals), primals[1]
    zero = jnp.zeros(space.dimensions, point.dtype)
    slope = jax.jacfwd(lambda tangent, parameters: score(space.step(point, tangent), *parameters))
    push = jax.jvp(functools.partial(slope, zero), (parameters,), (tangents[1],))[1]
    inverse = jax.vmap(lambda row: _solve(-jax.jacfwd(slope)(zero, parameters), row)[0])(jnp.eye(len(zero)))
    move = jnp.sum(inverse * push[None], axis=1).astype(point.dtype)
    return point, jax.jvp(functools.partial(space.step, point), (zero,), (move,))[1]


def climb(space: Space, score: Score, start: Array, *, reach_deg: float = 1.0, steps: int = 100) -> Peak:
    """Go uphill to the nearest peak, by Newton steps inside a trust region. A step that does not gain is refused.

    The point has the implicit derivative of a stationary one, -inverse(Hessian) d gradient / d parameters, with
    respect to whatever `score` closes over. Where the score is not concave, that derivative is zero.
    """
    start = jax.lax.stop_gradient(jnp.asarray(start, float))
    explicit, parameters = jax.closure_convert(score, start)
    fixed = jax.lax.stop_gradient(parameters)
    peak = _ascend(space, lambda point: explicit(point, *fixed), start, reach_deg, steps)
    return peak._replace(point=_stationary(space, explicit, peak.point, parameters))


def _is_peak(grid: Grid, values: Array) -> Array:
    return jnp.all(values[:, None] >= values[grid.neighbours], axis=1)


def highest_peaks(grid: Grid, values: Array, count: int) -> Array:
    """The grid's points that are no lower than their neighbours, best first. The best fills in for missing ones."""
    # Without the barrier, XLA turns a top_k whose result is sliced into a full sort.
    heights, peaks = jax.lax.optimization_barrier(
        jax.lax.top_k(jnp.where(_is_peak(grid, values), values, -jnp.inf), count)
    )
    return jnp.asarray(grid.points)[jnp.where(heights > -jnp.inf, peaks, peaks[0])]


def summit(space: Space, score: Score, starts: Array) -> Array:
    """The highest of the peaks above some starts."""
    peaks = jax.vmap(lambda start: climb(space, score, start))(starts)
    return peaks.point[jnp.argmax(peaks.value)]


def rival(space: Space, grid: Grid, values: Array, best: Array) -> Array:
    """The grid's highest peak away from the best point. With no such peak, it is the flipped viewpoint."""
    points = jnp.asarray(grid.points)
    away = space.distance(points, jax.lax.stop_gradient(best)[None])
    rivals = _is_peak(grid, values) & (away >= RIVAL_GAP * space.period_deg)
    return points[jnp.where(rivals.any(), jnp.argmax(jnp.where(rivals, values, -jnp.inf)), away.argmax())]


def maximise(space: Space, score: Score, *, grid: Grid | None = None, modes: int = 3) -> Rivals:
    """Search a grid, then climb from its best few peaks. The answer never scores below the grid's best.

    With `modes=0`, only the grid's points may be answered.
    """
    grid = space.grid() if grid is None else grid
    values = jax.vmap(score)(jnp.asarray(grid.points))
    starts = highest_peaks(grid, values, max(modes, 1))
    best = summit(space, score, starts) if modes else starts[0]
    return Rivals(best, rival(space, grid, values, best))
