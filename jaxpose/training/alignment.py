"""Where the user's zero lies: relative to the object's plane of symmetry, and to the zero of a model to start from."""

from typing import cast

import numpy as np
from scipy import special

from jaxpose.geometry import circle
from jaxpose.heads.linear import LinearHead
from jaxpose.methods.linear import Bumps
from jaxpose.methods.parts import Prior
from jaxpose.training.calibration import angle_scores
from jaxpose.training.copies import PLAIN, Copies

# A found axis this close to 0 is taken to be 0, the convention's own.
AXIS_SNAP_DEG = 3.0
AGREEING_DEG = 20.0
# The share of held-out mirror images that must agree on an axis, and how unlikely that must be by chance.
AXIS_AGREEMENT, AXIS_CHANCE = 0.25, 1e-4
# How unlikely by chance another zero's lead over the start's own must be.
OFFSET_CHANCE = 0.01
OFFSET_SNAP_DEG = 7


def find_axis(truth_deg: np.ndarray, mirrored_answer_deg: np.ndarray, expected_deg: float = 0.0) -> float | None:
    """The axis of symmetry in [0, 180), or None where too few answers agree on one.

    A viewpoint at a, mirrored, looks like the one at 2 axis - a, so the two angles' sum gathers at twice the axis.
    """
    sums = truth_deg + mirrored_answer_deg
    votes = np.exp(-0.5 * (circle.distance(sums[None], circle.GRID_DEG[:, None]) / 10) ** 2).sum(axis=1)
    peak = float(np.argmax(votes))
    # A classifier's answers scatter over a whole bin, so the centre is sought over a wide range.
    for _ in range(3):
        offsets = circle.difference(sums, peak)
        offsets = offsets[np.abs(offsets) <= 60]
        peak += float(np.median(offsets))
    agreeing = int(np.sum(circle.distance(sums, peak) <= AGREEING_DEG))
    # One of the answers only sets the peak.
    chance = special.bdtrc(agreeing - 2, len(sums) - 1, AGREEING_DEG / 180) if agreeing > 1 else 1.0
    if agreeing < AXIS_AGREEMENT * len(sums) or chance > AXIS_CHANCE:
        return None
    noise = 2 * np.std(offsets) / np.sqrt(len(offsets))
    for usual_deg, slack_deg in ((0.0, AXIS_SNAP_DEG), (expected_deg % 180, 0.0)):
        if circle.distance(peak / 2, usual_deg, symmetry=2) <= noise + slack_deg:
            return usual_deg
    return circle.wrap(peak) / 2


def find_offset(scores: np.ndarray, truth_deg: np.ndarray) -> float:
    """The turn from the start's azimuths to the user's. It is 0 unless the labels clearly say otherwise."""
    turns = np.arange(360)
    at_labels = np.take_along_axis(scores, (np.round(truth_deg).astype(int)[:, None] - turns[None]) % 360, axis=1)

    def beats(one: int, other: int) -> bool:
        gain = at_labels[:, one] - at_labels[:, other]
        return bool(
            gain.mean() > special.stdtrit(len(gain) - 1, 1 - OFFSET_CHANCE) * gain.std(ddof=1) / np.sqrt(len(gain))
        )

    best = int(np.argmax(at_labels.mean(axis=0)))
    # People who call another side the front mostly choose one of the four.
    side = round(best / 90) % 4 * 90
    # A few degrees are the start's own bias, which the head corrects.
    apart = circle.distance(best, side) > OFFSET_SNAP_DEG
    return float(best if apart and beats(best, side) and beats(best, 0) else side if beats(side, 0) else 0)


def aligned(copies: Copies, start: Bumps) -> tuple[Prior, float, float]:
    """The start's head in the new head's form and at the user's zero.

    Also the turn that this took, and the share of the labels that the start then has within 30 degrees.
    """
    head, rows, own = cast(Bumps, copies.method.head), copies.rows, copies.params.head
    plain = copies.labels().select(rows.copy[copies.labels().rows] == PLAIN)
    scores = angle_scores(start, rows.inherited[plain.rows], plain)[:, 0]
    folded = sum(np.roll(scores, round(turn * 360 / head.symmetry), axis=1) for turn in range(head.symmetry))
    offset_deg = find_offset(np.asarray(folded), plain.azimuth_deg)
    change = head.translation(start, offset_deg)
    translated = LinearHead(np.asarray(own.kernel[...]) @ change, np.asarray(own.bias[...]) @ change)
    error = circle.distance(np.argmax(folded, axis=1) + offset_deg, plain.azimuth_deg, symmetry=head.symmetry)
    return Prior(translated, rows.inherited @ change), offset_deg, float(np.mean(error - plain.spread_deg <= 30))
