"""Grid search, then Newton steps, on any space of viewpoints."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxpose.geometry.space import Grid, Joint, Score, Space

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


class Local(NamedTuple):
    """A score near a point, to second order in the tangent."""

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


@dataclass(frozen=True)
class Newton:
    """The steps of a climb on one viewpoint, in arithmetic that is quick to compile. `joint.Spectral` serves many."""

    space: Space | Joint

    def expand(self, score: Score, point: Array) -> Local:
        """The gradient is exact. The curvature only sets the pace, and a difference is far quicker to compile."""
        unit = jnp.eye(self.space.dimensions, dtype=point.dtype)

        def along(probe: Array, direction: Array) -> tuple[Array, Array]:
            return jax.jvp(lambda tangent: score(self.space.step(point, tangent)), (probe,), (direction,))

        probes = jnp.concatenate([jnp.zeros_like(unit[:1]), PROBE_DEG * unit])
        values, slopes = jax.vmap(jax.vmap(along, (None, 0)), (0, None))(probes, unit)
        change = (slopes[1:] - slopes[:1]) / PROBE_DEG
        return Local(point, values[0, 0], slopes[0], (change + change.T) / 2)

    def accepts(self, here: Local, there: Local) -> Array:
        return there.value > here.value

    def propose(self, here: Local, reach_deg: Array) -> Array:
        newton, concave = _solve(-here.curvature, here.gradient)
        move = jnp.where(concave, newton, here.gradient)
        length = jnp.maximum(jnp.linalg.norm(move), 1e-30)
        return move / length * jnp.where(concave, jnp.minimum(length, reach_deg), reach_deg)

    def invert(self, matrix: Array) -> Array:
        """The inverse of minus a peak's curvature, or zero where that is no peak."""
        return jax.vmap(lambda row: _solve(matrix, row)[0])(jnp.eye(len(matrix)))


def ascend(solver: Newton, score: Score, start: Array, reach_deg: float, steps: int) -> tuple[Local, Array]:
    """Where a climb ends, and whether it came to rest there. It has no derivative."""
    zero = jnp.zeros(solver.space.dimensions, start.dtype)

    # The start counts as the first step, so that the score is traced only once.
    def improve(state: tuple[Local, Array, Array, Array]) -> tuple[Local, Array, Array, Array]:
        here, move, reach, count = state
        there = jax.tree.map(lambda x: x.astype(start.dtype), solver.expand(score, solver.space.step(here.point, move)))
        better, length = solver.accepts(here, there), jnp.minimum(jnp.linalg.norm(move), reach)
        here = jax.tree.map(lambda new, old: jnp.where(better, new, old), there, here)
        reach = jnp.where(better, jnp.maximum(reach, jnp.minimum(2 * length, LONGEST_STEP_DEG)), length / 4)
        return here, solver.propose(here, reach), reach, count + 1

    below = Local(start, jnp.array(-jnp.inf, start.dtype), zero, jnp.zeros(2 * zero.shape, start.dtype))
    top, move, _, _ = jax.lax.while_loop(
        lambda state: (state[3] == 0) | (jnp.linalg.norm(state[1]) > TOLERANCE_DEG) & (state[3] <= steps),
        improve,
        (below, zero, jnp.asarray(reach_deg, start.dtype), jnp.array(0)),
    )
    return top, (jnp.linalg.norm(move) <= TOLERANCE_DEG) & (top.value > -jnp.inf)


def hoist(function: Callable[[Array], Any], example: Array) -> tuple[Callable[..., Any], list[Array]]:
    """A function that takes the traced values that this one closes over as further arguments, and those values.

    `jax.closure_convert` leaves traced masks and indices behind, which then breaks the gradient of a jitted caller.
    """
    # A new function each time, since JAX would remember a trace of the old one, with the values that it then had.
    traced, shapes = jax.make_jaxpr(lambda point: function(point), return_shape=True)(example)
    program = traced.jaxpr
    known = [None if isinstance(value, jax.core.Tracer) else value for value in traced.consts]

    def explicit(point: Array, *parameters: Array) -> Any:
        given = iter(parameters)
        outputs = jax.core.eval_jaxpr(program, [next(given) if value is None else value for value in known], point)
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return explicit, [value for value in traced.consts if isinstance(value, jax.core.Tracer)]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def stationary(solver: Newton, score: Callable[..., Array], point: Array, parameters: list[Array]) -> Array:
    """The point itself, with the derivative that keeps it at a peak of `score(point, *parameters)`."""
    return point


@stationary.defjvp
def _follow(solver: Newton, score: Callable[..., Array], primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    space, point, parameters = solver.space, stationary(solver, score, *primals), primals[1]
    zero = jnp.zeros(space.dimensions, point.dtype)
    differentiate: Callable = jax.grad if isinstance(space, Joint) else jax.jacfwd
    slope = differentiate(lambda tangent, parameters: score(space.step(point, tangent), *parameters))
    push = jax.jvp(functools.partial(slope, zero), (parameters,), (tangents[1],))[1]
    move = jnp.sum(solver.invert(-jax.jacfwd(slope)(zero, parameters)) * push[None], axis=1).astype(point.dtype)
    return point, jax.jvp(functools.partial(space.step, point), (zero,), (move,))[1]


def climb(space: Space, score: Score, start: Array, *, reach_deg: float = 1.0, steps: int = 100) -> Peak:
    """Go uphill to the nearest peak, by Newton steps inside a trust region. A step that does not gain is refused.

    The point has the implicit derivative of a stationary one, -inverse(Hessian) d gradient / d parameters, with
    respect to whatever `score` closes over. Where the score is not concave, that derivative is zero.
    """
    start = jax.lax.stop_gradient(jnp.asarray(start, float))
    explicit, parameters = hoist(score, start)
    fixed = jax.lax.stop_gradient(parameters)
    top, converged = ascend(Newton(space), lambda point: explicit(point, *fixed), start, reach_deg, steps)
    return Peak(stationary(Newton(space), explicit, top.point, parameters), top.value, converged)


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
