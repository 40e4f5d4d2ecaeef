"""From a crop's evidence to an answer: the viewpoint, its rival, the density and calibrated confidences.

A head's score says where to look. How far to believe it depends on the height of its peak, and on the crop's distance
from what the model has seen. As far as the crop may be of an unknown kind or side, the density is flat.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxpose.evaluation.metrics import CONFIDENCE_TOLERANCE_DEG
from jaxpose.features import novelty
from jaxpose.geometry import circle, maximiser
from jaxpose.geometry.space import Space
from jaxpose.methods.parts import Evidence, Head

# The width of the step from known to unknown, in the logarithm of the distance.
STEP_WIDTH = 0.04
# A crop is unknown too if it is this many times nearer to a picture of nothing than to any training crop.
STRANGER_LEAD = 1.25
GAP_DEVIATIONS = 1.5
# A model's start has never seen this kind of object, so its log odds of a side count only in part.
START_SAY = 0.75
MODES = 2
# How many cues come before the distances.
SCORE_CUES = 3


class Memory(NamedTuple):
    # The first parts of the summaries of some training crops, and of pictures of nothing.
    summaries: Float[ArrayLike, "n parts d"]
    strangers: Float[ArrayLike, "m 1 d"]
    # The logarithm of the first part's distance from the former at which a crop is as likely unknown as known.
    limit: Float[ArrayLike, ""]


class Gaps(NamedTuple):
    """What tells a crop of a side that had no labels. A head takes such a crop for the labelled side most like it."""

    # For each degree, how far an answer there comes from the start and not from the labels.
    inherited: Float[ArrayLike, " 360"]
    # From the last features to the probability of the unlabelled azimuths, as the model's start sees it.
    kernel: Float[ArrayLike, " features"]
    bias: Float[ArrayLike, ""]
    # The mean and the deviation, over held-out crops, of the log distance of the summary's last part.
    usual: Float[ArrayLike, " 2"]
    # The log odds of an unlabelled side, before the crop is seen, less the say of a start that knows nothing.
    prior: Float[ArrayLike, ""]


class Calibration(NamedTuple):
    """Weights for the cues: 1, two of the score's height, and the log distance of each part of the summary."""

    # For each angle, they give the logarithm of the factor from its score to its log density.
    sharpness: Float[ArrayLike, "angles cues"]
    # For the azimuth, then the rotation, they give the log odds of being right. The last weight is for the log odds
    # of the density's own mass.
    confidence: Float[ArrayLike, "confidences weights"]
    # The lowest and highest cues that calibration met. It says nothing of others, so they are clipped.
    cue_range: Float[ArrayLike, "2 cues"]
    # A few right answers do not prove that all will be.
    ceiling: Float[ArrayLike, ""]
    memory: Memory | None = None
    gaps: Gaps | None = None


class Answer(NamedTuple):
    """Angles that a model has not learned are NaN."""

    azimuth: Float[Array, ""]
    confidence: Float[Array, ""]
    runner_up: Float[Array, ""]
    runner_up_mass: Float[Array, ""]
    density: Float[Array, " 360"]
    elevation: Float[Array, ""]
    roll: Float[Array, ""]
    rotation_confidence: Float[Array, ""]


jax.export.register_namedtuple_serialization(Answer, serialized_name="jaxpose.Answer")


class Doubt(NamedTuple):
    cues: Float[Array, "angles cues"]
    sharpness: Float[Array, " angles"]
    # The log odds that the crop is of a kind that the model knows.
    known: Float[Array, ""]


def cues(head: Head, outputs: Array, distances: ArrayLike) -> Float[Array, "angles cues"]:
    scores = head.angle_scores(outputs, jnp.zeros(3))
    heights = scores.max(axis=1) - scores.mean(axis=1)
    # An expected bump has its full height of 1 only when the head is sure, which the logarithm hardly shows.
    own = jnp.ones_like(heights), jnp.log(heights + 1e-6), jnp.minimum(heights, 1) ** 4
    return jnp.column_stack([*own, jnp.tile(jnp.log(distances), (len(heights), 1))])


def doubt_at(
    head: Head, calibration: Calibration, outputs: Array, distances: ArrayLike, known: ArrayLike = 1e4
) -> Doubt:
    low, high = jnp.asarray(calibration.cue_range)
    clipped = jnp.clip(cues(head, outputs, distances), low[None], high[None])
    return Doubt(clipped, jnp.exp(jnp.sum(calibration.sharpness * clipped, axis=1)), jnp.asarray(known))


def labelled_side(head: Head, gaps: Gaps, outputs: Array, share: ArrayLike, distances: Array) -> Float[Array, ""]:
    """The log odds that the answer is not a labelled side mistaken for an unlabelled one, which has this `share`."""
    # Crops of an unlabelled side lie about `GAP_DEVIATIONS` farther from the training crops than held-out ones do.
    mean, deviation = jnp.asarray(gaps.usual)
    farther = GAP_DEVIATIONS * ((jnp.log(distances[-1]) - mean) / deviation - GAP_DEVIATIONS / 2)
    at_label = 1 - jnp.asarray(gaps.inherited)[jnp.argmax(head.score(outputs, circle.GRID_DEG))]
    said = START_SAY * log_odds(jnp.clip(share, 0.01, 0.99))
    return -(gaps.prior + said + farther + jnp.log(at_label + 1e-6))


def both(log_odds: ArrayLike, other: ArrayLike) -> Array:
    """The log odds that neither of two rare faults is there."""
    return -jnp.logaddexp(jnp.negative(log_odds), jnp.negative(other))


def doubt(head: Head, calibration: Calibration, evidence: Evidence) -> Doubt:
    if (memory := calibration.memory) is None:
        return doubt_at(head, calibration, evidence.outputs, jnp.ones(0))
    near = novelty.distances(evidence.summary[: np.shape(memory.summaries)[1]], memory.summaries)
    limit = jnp.minimum(
        memory.limit, jnp.log(STRANGER_LEAD * novelty.distances(evidence.summary[:1], memory.strangers)[0])
    )
    known = (limit - jnp.log(near[0])) / STEP_WIDTH
    if (gaps := calibration.gaps) is not None:
        width = np.size(gaps.kernel)
        share = gaps.bias + (jnp.sum(evidence.features[-width:] * gaps.kernel) if width else 0.0)
        known = both(known, labelled_side(head, gaps, evidence.outputs, share, near))
    return doubt_at(head, calibration, evidence.outputs, near, known)


def flattened(log_density: Array, space: Space, known: Array) -> Array:
    """The mixture of a log density and the flat one, which stands for the chance that the crop is unknown."""
    return jnp.logaddexp(jax.nn.log_sigmoid(known) + log_density, jax.nn.log_sigmoid(-known) + space.flat)


def log_odds(probability: Array) -> Array:
    return jax.scipy.special.logit(jnp.clip(probability, 1e-4, 1 - 1e-4))


class Found(NamedTuple):
    # Azimuth, elevation and roll.
    angles_deg: Float[Array, " 3"]
    rival_deg: Float[Array, ""]
    # For the azimuth, then the rotation: the mass near the answer, and what their confidences weigh.
    masses: Float[Array, " confidences"]
    cues: Float[Array, "confidences weights"]


def find(head: Head, outputs: Array, doubt: Doubt) -> Found:
    """Maximise the density of a crop, as if it were of a known kind."""
    space, turns, bins = head.space, circle.Circle(head.symmetry), head.candidates_deg
    log_density, marginal = (
        head.log_density(outputs, doubt.sharpness),
        head.azimuth_log_density(outputs, doubt.sharpness),
    )
    # Every peak lies above a peak of the azimuth's marginal, so a grid of azimuths serves any space.
    grid = turns.grid() if bins is None else circle.ring(bins)
    values = marginal(jnp.asarray(grid.points))
    starts = head.lift(outputs, maximiser.highest_peaks(grid, values, min(MODES, len(values))))
    best = maximiser.summit(space, log_density, starts) if bins is None else starts[0]
    angles_deg = space.angles(best)
    masses = [turns.mass_near(marginal, angles_deg[0], CONFIDENCE_TOLERANCE_DEG)]
    if space != turns:
        masses.append(space.mass_near(log_density, best, CONFIDENCE_TOLERANCE_DEG))
    weighed = jnp.stack([doubt.cues[0], doubt.cues.mean(axis=0)])[: len(masses)]
    near = jnp.stack(masses)
    return Found(
        angles_deg,
        maximiser.rival(turns, grid, values, angles_deg[0]),
        near,
        jnp.column_stack([weighed, log_odds(near)]),
    )


def answer(head: Head, calibration: Calibration, evidence: Evidence) -> Answer:
    return answer_with(head, calibration, evidence.outputs, doubt(head, calibration, evidence))


def answer_with(head: Head, calibration: Calibration, outputs: Array, doubt: Doubt) -> Answer:
    found, turns = find(head, outputs, doubt), circle.Circle(head.symmetry)
    logs = head.azimuth_log_density(outputs, doubt.sharpness)(jnp.asarray(circle.GRID_DEG))
    density = jnp.exp(flattened(logs, turns, doubt.known))
    stated = calibration.ceiling * jax.nn.sigmoid(jnp.sum(calibration.confidence * found.cues, axis=1))
    # A flat score says nothing, whatever calibration has learned from informative ones.
    known = jnp.where(jnp.ptp(logs) < 1e-4, 0.0, jax.nn.sigmoid(doubt.known))
    chance = np.array([space.share(CONFIDENCE_TOLERANCE_DEG) for space in (turns, head.space)[: len(stated)]])
    confidences = known * stated + (1 - known) * chance
    azimuth, elevation, roll = jnp.where(np.array(head.learned), found.angles_deg, jnp.nan)
    rival_mass = circle.mass_near(density, found.rival_deg, CONFIDENCE_TOLERANCE_DEG, symmetry=head.symmetry)
    whole = confidences[-1] if all(head.learned) else jnp.array(jnp.nan)
    return Answer(azimuth, confidences[0], found.rival_deg, rival_mass, density, elevation, roll, whole)
