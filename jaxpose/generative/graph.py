"""Spectral graph matching (Fenzi & Ostermann, section 3.2). A candidate pairs a query feature with a model feature."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, ArrayLike, Bool, Float, Int

TINY = 1e-20
BLOCK_ROWS = 64


def _times(left: Array, right: Array) -> Array:
    return jnp.dot(left, right, precision="highest")


def _in_blocks(function: Callable[[Array], Array], rows: Array) -> Array:
    """`vmap`, a block at a time. Its temporaries stay in the cache, and blocks that divide evenly need no joining."""
    block = max(size for size in range(1, BLOCK_ROWS + 1) if len(rows) % size == 0)
    return jax.lax.map(function, rows, batch_size=block)


def nearest(queries: Float[Array, "m d"], points: Float[Array, "n d"], count: int) -> Int[Array, "m {count}"]:
    """The indices of each query's nearest points, nearest first."""
    # One more dimension holds each point's own term of the distance.
    lifted = jnp.concatenate([points.T, -jnp.sum(points**2, axis=1)[None] / 2])

    def search(query: Array) -> Array:
        closeness = jax.lax.stop_gradient(_times(jnp.append(query, 1), lifted))
        # Without the barrier, XLA merges a later slice into this and falls back to a full sort.
        return jax.lax.optimization_barrier(jax.lax.top_k(closeness, count)[1])

    return _in_blocks(search, queries)


def _arctan(t: Array) -> Array:
    """Gauss's continued fraction: within 1e-6 for 0 <= t <= 0.5 and 2e-4 up to 1, and unlike `arctan` vectorised."""
    square = t * t
    return t * (945 + square * (735 + square * 64)) / (945 + square * (1050 + square * 225))


def segment_agreement(
    query: tuple[Array, Array], model: tuple[Array, Array], *, tau1_deg: ArrayLike, tau2: ArrayLike
) -> Array:
    """How well directed segments (dx, dy) agree in direction and length, from 0 to 1: Eq. 6 and 7, without m.

    The angle between them comes from their dot and cross products, so it never wraps. `tau1_deg` is at most 90.
    """
    (x, y), (u, v) = query, model
    query_square, model_square = x * x + y * y, u * u + v * v
    lengths = jnp.sqrt(query_square * model_square + TINY)
    # The half-angle formula. Obtuse angles come out as 90 degrees or less, and are removed below.
    along = x * u + y * v
    beta = 2 * _arctan(jnp.abs(x * v - y * u) / (lengths + jnp.abs(along)))
    rho = query_square / lengths
    direction = jnp.maximum(1 - beta / jnp.deg2rad(tau1_deg), 0)
    length = jnp.maximum(jnp.where(rho >= 1, tau2 - rho, tau2 * rho - 1), 0) / (tau2 - 1)
    return jnp.where(along > 0, (direction * length) ** 2, 0)


def affinity(
    query_locations: Float[ArrayLike, "n 2"],
    model_locations: Float[ArrayLike, "n 2"],
    distances: Float[ArrayLike, " n"],
    valid: Bool[ArrayLike, " n"],
    *,
    tau1_deg: ArrayLike,
    tau2: ArrayLike,
) -> Float[Array, "n n"]:
    """W of Eq. 7 for n candidates, given both ends of each and the distance between their descriptors."""
    (x, y), (u, v) = jnp.asarray(query_locations).T, jnp.asarray(model_locations).T
    valid, candidates = jnp.asarray(valid), jnp.arange(len(x))
    m = jnp.max(distances, where=valid, initial=0)
    appearance = jnp.log10(jnp.where(valid, m - distances, 0) + 1)

    def row(i: Array) -> Array:
        geometry = m * segment_agreement((x - x[i], y - y[i]), (u - u[i], v - v[i]), tau1_deg=tau1_deg, tau2=tau2)
        return jnp.where(valid & valid[i], jnp.where(candidates == i, appearance[i], geometry), 0)

    return _in_blocks(row, candidates)


class Eigenpair(NamedTuple):
    vector: Float[Array, " n"]
    value: Float[Array, ""]
    converged: Bool[Array, ""]


def principal_eigenvector(
    matrix: Float[Array, "n n"], *, tolerance: float = 1e-4, max_iterations: int = 100
) -> Eigenpair:
    """Eq. 5 by power iteration, for a symmetric matrix with no negative entry. The vector has unit length.

    It stops when |W x - value x| <= tolerance * value, which takes long if the two largest eigenvalues are close.
    A zero matrix gives a zero vector. The derivative is the implicit one, so reverse mode works.
    """
    vector, value, residual = _power_iteration(matrix, tolerance, max_iterations)
    return Eigenpair(vector, value, residual <= tolerance)


@partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def _power_iteration(matrix: Array, tolerance: float, max_iterations: int) -> tuple[Array, ...]:
    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        vector, _, _, iteration = state
        product = _times(matrix, vector)
        value = jnp.sum(vector * product)
        residual = jnp.linalg.norm(product - value * vector) / (value + TINY)
        return product / (jnp.linalg.norm(product) + TINY), value, residual, iteration + 1

    def unfinished(state: tuple[Array, ...]) -> Array:
        return (state[2] > tolerance) & (state[3] < max_iterations)

    start = jnp.full(len(matrix), len(matrix) ** -0.5, matrix.dtype)
    unknown = jnp.array(jnp.inf, matrix.dtype)
    state: tuple[Array, ...] = (start, unknown, unknown, jnp.array(0))
    return jax.lax.while_loop(unfinished, step, state)[:3]


@_power_iteration.defjvp
def _implicit_derivative(
    tolerance: float, max_iterations: int, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """Differentiating W x = value x and |x| = 1 gives (value I - W) dx = (dW - dvalue I) x, with dx normal to x."""
    (matrix,), (d_matrix,) = primals, tangents
    vector, value, residual = _power_iteration(matrix, tolerance, max_iterations)
    pushed = _times(d_matrix, vector)
    d_value = jnp.sum(vector * pushed)
    scale = jnp.where(value > 0, value, 1)

    def deflated(direction: Array) -> Array:
        # The last term lifts the zero eigenvalue along x, which leaves the solution as it is.
        return direction - _times(matrix, direction) / scale + vector * jnp.sum(vector * direction)

    def solve(times: Callable[[Array], Array], target: Array) -> Array:
        return cg(times, target, tol=tolerance, maxiter=max_iterations)[0]

    # `cg` alone cannot be transposed, which reverse mode needs.
    d_vector = jax.lax.custom_linear_solve(deflated, (pushed - d_value * vector) / scale, solve, symmetric=True)
    return (vector, value, residual), (d_vector, d_value, jnp.zeros_like(residual))


def match_log_probability(scores: Float[Array, "m k"]) -> Float[Array, "m k"]:
    """Eq. 11: log p(c | f) from the eigenvector, a row a feature. A row of zeros is shared out evenly."""
    return jax.nn.log_softmax(jnp.log(scores**2 + TINY), axis=1)
