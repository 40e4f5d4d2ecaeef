"""From a method's evidence to an answer: the angle, its rival, the density and a calibrated confidence."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PyTree

from jaxpose.evaluation.metrics import CONFIDENCE_TOLERANCE_DEG
from jaxpose.geometry import circle
from jaxpose.methods.base import Method


class Calibration(NamedTuple):
    """The density is softmax(sharpness x score). The confidence is sigmoid(slope x logit(mass) + intercept)."""

    sharpness: ArrayLike = 1.0
    slope: ArrayLike = 1.0
    intercept: ArrayLike = 0.0


class Answer(NamedTuple):
    azimuth: Float[Array, ""]
    confidence: Float[Array, ""]
    runner_up: Float[Array, ""]
    runner_up_mass: Float[Array, ""]
    density: Float[Array, " 360"]


def grid_scores(score: circle.Score, symmetry: int) -> Float[Array, " 360"]:
    return jax.vmap(score)(jnp.asarray(circle.GRID_DEG * symmetry))


def mass(density: Array, azimuth_deg: ArrayLike, symmetry: int) -> Array:
    """The probability within the confidence's tolerance of an angle, or of one that looks the same."""
    return circle.mass_near(density, azimuth_deg, CONFIDENCE_TOLERANCE_DEG, symmetry=symmetry)


def log_odds(probability: Array) -> Array:
    return jax.scipy.special.logit(jnp.clip(probability, 1e-4, 1 - 1e-4))


def answer(method: Method, calibration: Calibration, score: circle.Score) -> Answer:
    """Maximise a score. It takes the angle times the symmetry, as a method's `score_evidence` does."""
    symmetry = method.symmetry
    best, rival = (angle / symmetry for angle in circle.maximise(score, candidates_deg=method.candidates_deg()))
    density = jax.nn.softmax(calibration.sharpness * grid_scores(score, symmetry))
    near = mass(density, best, symmetry)
    confidence = jax.nn.sigmoid(calibration.slope * log_odds(near) + calibration.intercept)
    # A flat density says nothing, whatever the calibration has learned from informative ones.
    confidence = jnp.where(jnp.ptp(density) < 1e-6, near, confidence)
    return Answer(best, confidence, rival, mass(density, rival, symmetry), density)


def from_evidence(method: Method, calibration: Calibration, evidence: PyTree) -> Answer:
    return answer(method, calibration, functools.partial(method.score_evidence, evidence))


@functools.partial(jax.jit, static_argnums=0)
def from_density(method: Method, calibration: Calibration, density: Float[Array, " 360"]) -> Answer:
    """The answer that a density on the grid, such as a smoothed one, stands for."""
    logs = jnp.log(density + 1e-30)

    def score(angle: Array) -> Array:
        position = angle / method.symmetry
        nearest = jnp.round(jax.lax.stop_gradient(position))
        before, at, after = logs[(nearest.astype(int) + jnp.arange(-1, 2)) % 360]
        step = position - nearest
        return at + step * (after - before) / 2 + step**2 * (after - 2 * at + before) / 2

    return answer(method, calibration._replace(sharpness=1.0), score)
