"""From a head's evidence to an answer: the angle, its rival, the density and a calibrated confidence."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxpose.evaluation.metrics import CONFIDENCE_TOLERANCE_DEG
from jaxpose.geometry import circle, maximiser
from jaxpose.methods.parts import Head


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


def log_odds(probability: Array) -> Array:
    return jax.scipy.special.logit(jnp.clip(probability, 1e-4, 1 - 1e-4))


def answer(head: Head, calibration: Calibration, evidence: Array) -> Answer:
    score, bins = functools.partial(head.score, evidence), head.candidates_deg
    grid, modes = (None, 3) if bins is None else (circle.ring(bins), 0)
    best, rival = (head.space.angles(x)[0] for x in maximiser.maximise(head.space, score, grid=grid, modes=modes))
    density = jax.nn.softmax(calibration.sharpness * score(circle.GRID_DEG))
    near, rival_mass = (
        circle.mass_near(density, angle, CONFIDENCE_TOLERANCE_DEG, symmetry=head.symmetry) for angle in (best, rival)
    )
    confidence = jax.nn.sigmoid(calibration.slope * log_odds(near) + calibration.intercept)
    # A flat density says nothing, whatever the calibration has learned from informative ones.
    return Answer(best, jnp.where(jnp.ptp(density) < 1e-6, near, confidence), rival, rival_mass, density)
