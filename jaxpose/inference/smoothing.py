"""Smooth one object's answers in time, without trusting a view more for having seen it often.

There are two stages. A hidden Markov model on the circle chooses a path for each angle, which mends flips and jitter.
Its own posterior is far too sure, since frames repeat each other's errors. So the density and the confidences are
averages of the frames' own, each turned to where the path has gone since. Only a turn of the object adds confidence.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import jax
import numpy as np
from jaxtyping import Float

from jaxpose.evaluation.metrics import CONFIDENCE_TOLERANCE_DEG
from jaxpose.geometry import circle

# The scale of the heavy-tailed turn between frames.
TURN_DEG_PER_S = 175.0
# How often the object jumps to any angle, and how often and for how long the model takes front for back.
JUMPS_PER_S, LAPSES_PER_S, LAPSE_S = 0.025, 0.25, 0.28
# A frame's share of the averages falls by e in this time.
MEMORY_S = 0.3
# Frames whose views spread over this angle err apart, and are worth up to this many independent ones.
FRESH_VIEW_DEG, INDEPENDENT_VIEWS = 15.0, 2.0
# Frames this far apart say nothing of each other.
INDEPENDENT_S = 1.0
# A frame whose own answer is further from the path dissents.
AGREEMENT_DEG = 30.0
# Rows have no density of elevation or roll, so each is taken for a bump this wide.
TILT_WIDTH_DEG = 4.0
# Above this elevation, azimuth and roll are nearly one angle.
POLE_DEG = 70.0
# Any higher, and an object that turns fast is taken for one that stands still through a lapse.
_LAPSE_FLOOR = 0.1 / 360
_FROM_ZERO_DEG = circle.distance(circle.GRID_DEG.astype(float), 0.0)
_LAPSE_PRIOR = np.array([[[1.0], [LAPSES_PER_S * LAPSE_S]]]) / (1 + LAPSES_PER_S * LAPSE_S)
_mass_near = jax.jit(circle.mass_near, static_argnames="symmetry")

# For azimuth, elevation and roll: each degree's probability, outside and inside a lapse.
Belief = Float[np.ndarray, "3 2 360"]


class Estimate(NamedTuple):
    """What is believed of one object's pose in one frame, before or after smoothing."""

    time_s: float
    density: Float[np.ndarray, " 360"]
    # Azimuth, elevation and roll, NaN where they are unknown.
    angles_deg: Float[np.ndarray, " 3"]
    # Of the azimuth, and of the whole rotation.
    confidences: Float[np.ndarray, " 2"]


class Pool(NamedTuple):
    """Weighted sums over frames, each taken relative to the path."""

    weight: float
    confidences: Float[np.ndarray, " 2"]
    # Of the frames that agree with the path, and of those that dissent.
    densities: Float[np.ndarray, "2 360"]
    # For each angle, the weight of the frames that agree, and their offsets from the path.
    agreeing: Float[np.ndarray, " 3"]
    offsets_deg: Float[np.ndarray, " 3"]
    # The path's azimuth in the frames that agree, as unit vectors. They cancel as far as the object has turned.
    facing: complex

    def plus(self, other: "Pool", share: float) -> "Pool":
        return cast(Pool, jax.tree.map(lambda own, theirs: own + share * theirs, self, other))


class Memory(NamedTuple):
    """All that the causal filter keeps."""

    time_s: float
    belief: Belief
    pool: Pool


def update(memory: Memory | None, estimate: Estimate, symmetry: int = 1) -> tuple[Memory, Estimate]:
    """A frame's answer, given the earlier frames only."""
    belief = _evidence(estimate) * (
        _predict(memory.belief, estimate.time_s - memory.time_s) if memory else _LAPSE_PRIOR
    )
    path_deg = _peaks(belief)
    pool = _contribution(estimate, path_deg, symmetry)
    if memory:
        pool = pool.plus(memory.pool, _kept(estimate.time_s - memory.time_s))
    return Memory(estimate.time_s, belief, pool), _answer(estimate, path_deg, pool)


def both_ways(estimates: Sequence[Estimate], symmetry: int = 1) -> list[Estimate]:
    """Each frame's answer, given all frames."""
    evidence, gaps_s = (
        [_evidence(estimate) for estimate in estimates],
        np.diff([estimate.time_s for estimate in estimates]),
    )
    paths_deg = [_peaks(belief) for belief in _posteriors(evidence, gaps_s)]
    own = [_contribution(estimate, path_deg, symmetry) for estimate, path_deg in zip(estimates, paths_deg, strict=True)]
    pools, later = list(own), own[-1]
    for index, gap_s in enumerate(gaps_s):
        pools[index + 1] = own[index + 1].plus(pools[index], _kept(gap_s))
    for index, gap_s in reversed(list(enumerate(gaps_s))):
        pools[index], later = pools[index].plus(later, _kept(gap_s)), own[index].plus(later, _kept(gap_s))
    return [_answer(*frame) for frame in zip(estimates, paths_deg, pools, strict=True)]


def _posteriors(evidence: Sequence[Belief], gaps_s: np.ndarray) -> list[Belief]:
    def messages(frames: Sequence[Belief], gaps_s: np.ndarray) -> list[Belief]:
        """What the earlier frames say of each frame. The chain is reversible, so this serves both ways."""
        said = [_LAPSE_PRIOR]
        for frame, gap_s in zip(frames, gaps_s, strict=False):
            said.append(_predict(said[-1] * frame, gap_s))
        return said

    sides = messages(evidence, gaps_s), evidence, messages(evidence[::-1], gaps_s[::-1])[::-1]
    return [before * frame * after / _LAPSE_PRIOR for before, frame, after in zip(*sides, strict=True)]


def _evidence(estimate: Estimate) -> Belief:
    """In a lapse, the model cannot tell front from back and rules out no angle."""
    away_deg = circle.distance(circle.GRID_DEG[None], np.nan_to_num(estimate.angles_deg[1:, None]))
    bumps = np.exp(-0.5 * (away_deg / TILT_WIDTH_DEG) ** 2) / (TILT_WIDTH_DEG * np.sqrt(2 * np.pi))
    trusted = np.vstack([estimate.density, bumps]) + 1e-12
    return np.stack([trusted, np.maximum(trusted, np.roll(trusted, 180, axis=1)).clip(min=_LAPSE_FLOOR)], axis=1)


def _predict(belief: Belief, gap_s: float) -> Belief:
    """The belief a while later, or earlier."""
    gap_s = max(abs(gap_s), 1e-3)
    if gap_s >= INDEPENDENT_S:
        return _LAPSE_PRIOR
    # Student's t with 5 degrees of freedom.
    turn, jump = (1 + (_FROM_ZERO_DEG / (TURN_DEG_PER_S * gap_s)) ** 2 / 5) ** -3, JUMPS_PER_S * gap_s
    turn = (1 - jump) * turn / turn.sum() + jump / 360
    belief, stays = belief / belief.sum(axis=(1, 2), keepdims=True), np.exp(-gap_s / LAPSE_S)
    switched = stays * belief + (1 - stays) * _LAPSE_PRIOR * belief.sum(axis=1, keepdims=True)
    return np.fft.irfft(np.fft.rfft(switched) * np.fft.rfft(turn)[None, None], 360).clip(min=1e-30)


def _peaks(belief: Belief) -> np.ndarray:
    """The likeliest angles, by a parabola through the best three degrees."""
    logs = np.log(belief.sum(axis=1))
    best = logs.argmax(axis=1)
    before, at, after = (logs[range(3), (best + step) % 360] for step in (-1, 0, 1))
    return best + (after - before) / (2 * (2 * at - before - after) + 1e-12)


def _kept(gap_s: float) -> float:
    return float(np.exp(-abs(gap_s) / MEMORY_S)) if abs(gap_s) < INDEPENDENT_S else 0.0


def mass(density: np.ndarray, angle_deg: float, symmetry: int) -> float:
    """The probability within the confidence's tolerance of an angle."""
    return float(_mass_near(density.astype(np.float32), float(angle_deg), CONFIDENCE_TOLERANCE_DEG, symmetry=symmetry))


def _contribution(estimate: Estimate, path_deg: np.ndarray, symmetry: int) -> Pool:
    """Surer frames weigh more. A frame is only as sure of the path as it finds the path likely."""
    folds = np.array([symmetry, 1, 1])
    offsets_deg = np.nan_to_num(circle.difference(estimate.angles_deg * folds, path_deg * folds) / folds)
    agrees = abs(offsets_deg) <= AGREEMENT_DEG
    of_path, of_own = (mass(estimate.density, angles[0], symmetry) for angles in (path_deg, estimate.angles_deg))
    support = min(of_path / max(of_own, 1e-9), 1.0)
    tilt_support = np.exp(-0.5 * np.sum(offsets_deg[1:] ** 2) / CONFIDENCE_TOLERANCE_DEG**2)
    weight = max(estimate.confidences[0], 1e-3)
    return Pool(
        weight,
        weight * estimate.confidences * (support, support * tilt_support),
        weight * np.outer([agrees[0], not agrees[0]], np.roll(estimate.density, -round(path_deg[0]))),
        weight * agrees,
        weight * agrees * offsets_deg,
        weight * agrees[0] * np.exp(1j * np.deg2rad(symmetry * path_deg[0])),
    )


def _answer(estimate: Estimate, path_deg: np.ndarray, pool: Pool) -> Estimate:
    backed = pool.agreeing > 1e-9 * pool.weight
    if not backed[0]:
        return estimate
    # The frames' mean offset takes out the path's lag, and leaves a lone or repeated frame its own answer.
    azimuth, elevation, roll = np.where(
        backed, path_deg + pool.offsets_deg / (pool.agreeing + 1e-30), estimate.angles_deg
    )
    if abs(estimate.angles_deg[1]) > POLE_DEG:
        roll = estimate.angles_deg[2] + np.sign(estimate.angles_deg[1]) * (azimuth - estimate.angles_deg[0])
    angles_deg = circle.wrap(azimuth), np.clip(circle.difference(elevation, 0.0), -90, 90), circle.difference(roll, 0.0)
    # Dissent stays as doubt, but the answer stays the highest peak.
    agreed, dissent = pool.densities
    density = agreed + dissent * min(1.0, 0.8 * agreed.max() / (np.ptp(dissent) + 1e-30))
    density = np.roll(density / density.sum(), round(path_deg[0])).astype(np.float32)
    known_deg = np.where(np.isnan(estimate.angles_deg), np.nan, angles_deg)
    return Estimate(estimate.time_s, density, known_deg, _confidences(pool))


def _confidences(pool: Pool) -> np.ndarray:
    """The frames' mean, raised only as far as they agree from different sides of the object."""
    confidences = pool.confidences / pool.weight
    variance = 2 * (1 - abs(pool.facing) / pool.agreeing[0]) / np.deg2rad(FRESH_VIEW_DEG) ** 2
    worth = 1 + (INDEPENDENT_VIEWS - 1) * (1 - np.exp(-max(variance, 0.0)))
    return confidences * (1 - max(1 - confidences[0], 0.0) ** worth) / max(confidences[0], 1e-9)
