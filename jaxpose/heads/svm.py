"""One-vs-all linear SVMs over bins of azimuth, with neighbouring viewpoints suppressed (Ghodrati et al., Section 3)."""

import jax
import jax.numpy as jnp
from jax.lax import Precision
from jaxtyping import Array, ArrayLike, Float

from jaxpose.geometry import circle
from jaxpose.heads.linear import LinearHead, Solution

# A bin with no samples must clear this margin on every sample, which puts it far below any trained bin.
EMPTY_BIN_MARGIN = 10.0
STEPS_PER_CHECK = 10
OVER_RELAXATION = 1.7


class SvmHead(LinearHead):
    """A decision value for each bin."""


def score(bin_scores: Float[Array, " bins"], azimuth_deg: Float[ArrayLike, "*shape"]) -> Float[Array, "*shape"]:
    """A bin's score at its centre, and a smooth step from one centre to the next."""
    bins = len(bin_scores)
    position = circle.wrap(jnp.asarray(azimuth_deg)) * (bins / 360.0)
    below = jnp.floor(position).astype(int)
    share = jnp.sin((position - below) * (jnp.pi / 2)) ** 2
    return (1 - share) * bin_scores[below % bins] + share * bin_scores[(below + 1) % bins]


def targets(azimuth_deg: Float[ArrayLike, " n"], bins: int, *, suppression_deg: float) -> Float[Array, "n bins"]:
    """+1 in a sample's own bin, 0 in bins whose edge is nearer than `suppression_deg`, and -1 in the rest.

    A bin with no samples has -`EMPTY_BIN_MARGIN` throughout. A bin that would lose all its negatives keeps them.
    """
    angles = jnp.asarray(azimuth_deg)[:, None]
    inside = circle.bin_index(angles, bins) == jnp.arange(bins)[None]
    past_edge = circle.distance(angles, jnp.asarray(circle.bin_centres(bins))[None]) - 180.0 / bins
    far = ~inside & (jnp.maximum(past_edge, 0.0) >= suppression_deg)
    negative = jnp.where(far.any(axis=0, keepdims=True), far, ~inside)
    return jnp.where(inside.any(axis=0, keepdims=True), inside.astype(float) - negative, -EMPTY_BIN_MARGIN)


@jax.jit
def solve(
    gram: Float[Array, "n n"],
    targets: Float[Array, "n bins"],
    offset: Float[Array, "n bins"],
    strength: Float[ArrayLike, ""],
    *,
    tolerance: Float[ArrayLike, ""] = 1e-3,
    max_iterations: int | Array = 2000,
) -> Solution:
    """Minimise |w|^2 / 2 + C sum max(0, |t| - sign(t) f)^2 for every bin, where f = gram @ dual + offset.

    `strength` is 1 / (2 C). Entries whose target t is 0 take no part. The dual is solved by ADMM (Boyd et al., 2011),
    whose linear system has no mask: one inverse serves all bins, and a step is one matrix product. It stops when no
    margin is further than `tolerance` from the optimality conditions.
    """
    sign = jnp.sign(targets)
    # Padded rows would slow the steps down if they stayed coupled to the others.
    used = jnp.any(sign != 0, axis=1)
    gram = gram * jnp.outer(used, used)
    identity = jnp.eye(len(gram), dtype=gram.dtype)
    # It sets the speed, not the answer. This one suits features of unit mean square length.
    penalty = 4 * (1 + strength)
    inverse = jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(gram + (strength + penalty) * identity), True), identity)

    def feasible(dual: Array) -> Array:
        return sign * jnp.maximum(sign * dual, 0.0)

    def descent(dual: Array) -> Array:
        return (
            jnp.where(used[:, None], targets - offset, 0.0)
            - jnp.dot(gram, dual, precision=Precision.HIGHEST)
            - strength * dual
        )

    def violation(dual: Array, residual: Array) -> Array:
        return jnp.max(jnp.abs(jnp.where(dual != 0, residual, feasible(residual))))

    def improve(state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        point, start, residual, iterations = state

        # Steps are corrections to `start`, so that rounding in the inverse does not limit the accuracy.
        def step(_: Array, point: Array) -> Array:
            dual = feasible(point)
            pull = residual + penalty * (2 * dual - point - start)
            return point + OVER_RELAXATION * (start + jnp.dot(inverse, pull, precision=Precision.HIGHEST) - dual)

        point = jax.lax.fori_loop(0, STEPS_PER_CHECK, step, point)
        return point, feasible(point), descent(feasible(point)), iterations + STEPS_PER_CHECK

    zero = jnp.zeros(targets.shape, jnp.result_type(gram, targets, offset, strength))
    _, dual, residual, _ = jax.lax.while_loop(
        lambda state: (violation(state[1], state[2]) > tolerance) & (state[3] < max_iterations),
        improve,
        (zero, zero, descent(zero), jnp.array(0)),
    )
    return Solution(dual, violation(dual, residual) <= tolerance)
