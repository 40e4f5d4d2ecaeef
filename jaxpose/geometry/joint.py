"""Climb a score of several viewpoints at once, under a constraint. `jaxpose.refine` is its public face."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxpose.geometry import maximiser
from jaxpose.geometry.maximiser import Local, Peak
from jaxpose.geometry.space import Joint, Score

# How near a result must be to its peak, and to where the constraint holds.
TOLERANCE_DEG = 0.01
FIRST_STEP_DEG = 4.0
# Long enough to gain more than rounding where the slope is zero, as at the bottom of a valley.
ESCAPE_DEG = 1.0
# A constraint's units are the user's, so its weight may have to rise through all of this range, tenfold a round.
FIRST_WEIGHT, LAST_WEIGHT = 1e-2, 1e12


def _rounding(size: Array) -> Array:
    # A network's outputs are float32 in either mode.
    return 8 * jnp.finfo(jnp.float32).eps * jnp.abs(size)


def _spectrum(matrix: Array) -> tuple[Array, Array, Array]:
    """The eigenvalues, the eigenvectors as columns, and the size below which an eigenvalue is only rounding."""
    values, vectors = jnp.linalg.eigh(matrix)
    return values, vectors, _rounding(jnp.abs(values).max()) + 1e-30


def _dot(a: Array, b: Array) -> Array:
    return jnp.dot(a, b, precision="highest")


@dataclass(frozen=True)
class Spectral(maximiser.Newton):
    """Steps along each eigenvector of the exact curvature, so that a stiff, flat or convex one holds no other back."""

    def expand(self, score: Score, point: Array) -> Local:
        def slope(tangent: Array) -> tuple[Array, tuple[Array, Array]]:
            value, gradient = jax.value_and_grad(lambda tangent: score(self.space.step(point, tangent)))(tangent)
            return gradient, (value, gradient)

        curvature, (value, gradient) = jax.jacfwd(slope, has_aux=True)(jnp.zeros(self.space.dimensions, point.dtype))
        return Local(point, value, gradient, curvature)

    def accepts(self, here: Local, there: Local) -> Array:
        """Near a peak, rounding hides a gain long before it hides a fall in the slope."""
        level = there.value >= here.value - 16 * _rounding(1 + jnp.abs(here.value))
        slopes = [jnp.linalg.norm(local.gradient) for local in (here, there)]
        settling = level & (slopes[1] < slopes[0] / 2) & jnp.any(there.curvature != 0)
        return ((there.value > here.value) | settling) & jnp.isfinite(there.value + there.curvature.sum() + slopes[1])

    def propose(self, here: Local, reach_deg: Array) -> Array:
        bends, directions, floor = _spectrum(-here.curvature)
        slopes = _dot(here.gradient, directions)
        lengths = jnp.maximum(jnp.abs(slopes) / jnp.maximum(jnp.abs(bends), floor), ESCAPE_DEG * (bends < -floor))
        return _dot(directions, jnp.copysign(jnp.minimum(lengths, reach_deg), slopes))

    def invert(self, matrix: Array) -> Array:
        """A direction in which the score is flat gets no derivative."""
        bends, directions, floor = _spectrum(matrix)
        return _dot(directions / jnp.where(bends > floor, bends, jnp.inf)[None], directions.T)

    def is_peak(self, here: Local) -> Array:
        """A climb also comes to rest at a kink, at a cliff and on a plain. None of those is known to be a peak."""
        move = self.propose(here, jnp.asarray(ESCAPE_DEG, here.value.dtype))
        gain = _dot(here.gradient + _dot(here.curvature, move) / 2, move)
        near = (jnp.abs(move).max() <= TOLERANCE_DEG) | (gain <= _rounding(here.value))
        return near & jnp.any(here.curvature != 0)


def penalised(value: Array, violations: Array, weight: Array | float = FIRST_WEIGHT) -> Array:
    return value - weight / 2 * jnp.sum(violations**2)


def climb(joint: Joint, terms: Callable[[Array], tuple[Array, Array]], start: Array, steps: int) -> Peak:
    """The peak above a start, by the quadratic penalty method. `terms` gives the score, and what must be zero.

    The penalty's weight rises only until the constraint holds. So the curvature stays fit for float32, and the last
    peak's implicit derivative is that of the constrained one, as nearly as the constraint holds.
    """
    start, solver = jax.lax.stop_gradient(start), Spectral(joint)
    explicit, parameters = maximiser.hoist(terms, start)
    fixed = jax.lax.stop_gradient(parameters)

    def score(points: Array, weight: Array, *parameters: Array) -> Array:
        value, violations = explicit(points, *parameters)
        return penalised(value, violations, weight)

    def holds(points: Array) -> Array:
        """The violation over its slope is about the distance to where there is none, whatever its units."""
        squared, slope = jax.value_and_grad(lambda t: jnp.sum(explicit(joint.step(points, t), *fixed)[1] ** 2))(
            jnp.zeros(joint.dimensions, start.dtype)
        )
        # Where `rotations.distance` is zero, it is the root of a tiny floor.
        return 2 * squared <= TOLERANCE_DEG * jnp.linalg.norm(slope) + 1e-20

    def tighten(state: tuple[Peak, Array, Array]) -> tuple[Peak, Array, Array]:
        weight = 10 * state[1]
        top, _ = maximiser.ascend(solver, lambda x: score(x, weight, *fixed), state[0].point, FIRST_STEP_DEG, steps)
        held = holds(top.point)
        return Peak(top.point, top.value, held & solver.is_peak(top)), weight, held

    unknown = Peak(start, jnp.zeros((), start.dtype), jnp.array(False))
    peak, weight, _ = jax.lax.while_loop(
        lambda state: ~state[2] & (state[1] < LAST_WEIGHT),
        tighten,
        (unknown, jnp.asarray(FIRST_WEIGHT / 10, start.dtype), jnp.array(False)),
    )
    return peak._replace(point=maximiser.stationary(solver, score, peak.point, [weight, *parameters]))
