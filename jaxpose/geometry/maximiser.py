"""Grid search, then Newton steps, on any space of viewpoints."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxpose.geometry.space import Grid, Score, Space

# Two peaks closer than this share of the space's period are one answer, not rivals: 30 degrees of a whole turn.
RIVAL_GAP = 1 / 12
TOLERANCE_DEG = 1e-3
LONGEST_STEP_DEG = 16.0


class Peak(NamedTuple):
    point: Array
    converged: Bool[Array, ""]


class Rivals(NamedTuple):
    best: Array
    runner_up: Array


def _solve(matrix: Float[Array, "d d"], vector: Float[Array, " d"]) -> tuple[Float[Array, " d"], Bool[Array, ""]]:
    """The solution, and whether the matrix is positive definite. Plain arithmetic fuses and exports; LAPACK cannot."""
    rows, definite = list(jnp.concatenate([matrix, vector[:, None]], axis=1)), jnp.array(True)
    for index in range(len(rows)):
        definite &= rows[index][index] > 1e-12
        pivot = rows[index] / jnp.where(definite, rows[index][index], jnp.inf)
        rows = [pivot if other == index else row - row[index] * pivot for other, row in enumerate(rows)]
    return jnp.where(definite, jnp.stack(rows)[:, -1], 0.0), definite


def climb(space: Space, score: Score, start: Array, *, reach_deg: float = 1.0, steps: int = 100) -> Peak:
    """Go uphill to the nearest peak, by Newton steps inside a trust region. A step that does not gain is refused.

    The result has the implicit derivative of a stationary point, -inverse(Hessian) d gradient / d parameters, with
    respect to whatever `score` closes over. Where the score is not concave, that derivative is zero.
    """
    start = jax.lax.stop_gradient(jnp.asarray(start, float))
    zero = jnp.zeros(space.dimensions, start.dtype)

    def expand(point: Array) -> tuple[Array, Array]:
        slope = jax.jacfwd(lambda tangent: score(space.step(point, tangent)))
        return slope(zero), jax.jacfwd(slope)(zero)

    def improve(state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        point, reach, _, count = state
        gradient, curvature = expand(point)
        newton, concave = _solve(-curvature, gradient)
        move = jnp.where(concave, newton, gradient / jnp.maximum(jnp.linalg.norm(gradient), 1e-30) * reach)
        length = jnp.minimum(jnp.linalg.norm(move), reach)
        moved = space.step(point, move * length / jnp.maximum(jnp.linalg.norm(move), 1e-30))
        better = score(moved) > score(point)
        reach = jnp.where(better, jnp.maximum(reach, jnp.minimum(2 * length, LONGEST_STEP_DEG)), length / 4)
        return jax.lax.stop_gradient((jnp.where(better, moved, point), reach, length, count + 1))

    point, _, length, _ = jax.lax.while_loop(
        lambda state: (state[2] > TOLERANCE_DEG) & (state[3] < steps),
        improve,
        (start, jnp.asarray(reach_deg, start.dtype), jnp.asarray(jnp.inf, start.dtype), jnp.array(0)),
    )
    gradient, curvature = expand(point)
    # Zero in value, and the implicit function theorem in derivative.
    nudge, _ = _solve(jax.lax.stop_gradient(-curvature), gradient - jax.lax.stop_gradient(gradient))
    return Peak(space.step(point, nudge), length <= TOLERANCE_DEG)


def maximise(space: Space, score: Score, *, grid: Grid | None = None, modes: int = 3) -> Rivals:
    """Search a grid, then climb from its best few peaks. The answer never scores below the grid's best.

    With `modes=0`, only the grid's points may be answered.
    """
    points, neighbours = map(jnp.asarray, space.grid() if grid is None else grid)
    values = jax.vmap(score)(points)
    is_peak = jnp.all(values[:, None] >= values[neighbours], axis=1)
    if modes:
        # Without the barrier, XLA turns a top_k whose result is sliced into a full sort.
        heights, peaks = jax.lax.optimization_barrier(jax.lax.top_k(jnp.where(is_peak, values, -jnp.inf), modes))
        starts = points[jnp.where(heights > -jnp.inf, peaks, peaks[0])]
        tops = jax.vmap(lambda start: climb(space, score, start).point)(starts)
        best = tops[jnp.argmax(jax.vmap(score)(tops))]
    else:
        best = points[jnp.argmax(values)]
    away = space.distance(points, jax.lax.stop_gradient(best)[None])
    rivals = is_peak & (away >= RIVAL_GAP * space.period_deg)
    # With a single peak, the rival is the flipped view.
    return Rivals(best, points[jnp.where(rivals.any(), jnp.argmax(jnp.where(rivals, values, -jnp.inf)), away.argmax())])
