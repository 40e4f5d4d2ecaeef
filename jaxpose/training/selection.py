"""Cross-validation, once for all methods: the mirror axis, the regularisation and the calibration."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from jaxpose.geometry import circle
from jaxpose.inference import answers
from jaxpose.inference.answers import Calibration
from jaxpose.methods.linear import GRAM_ROWS
from jaxpose.methods.parts import Head, Learner
from jaxpose.records.card import Grouping
from jaxpose.records.samples import Sample
from jaxpose.runtime import batching, devices
from jaxpose.runtime.progress import progress
from jaxpose.training.calibration import calibrate
from jaxpose.training.copies import Copies

# A found axis this close to 0 is taken to be 0, the convention's own.
AXIS_SNAP_DEG = 3.0
# The share of held-out mirror images that must agree on the axis. Chance is about a tenth.
AXIS_AGREEMENT = 0.25
MIRROR_MARGIN = 0.03


class Folds(NamedTuple):
    of_sample: np.ndarray
    grouping: Grouping


def assign_folds(samples: Sequence[Sample], pictures: np.ndarray, count: int, seed: int) -> Folds:
    """Keep instances together, else pictures, and interleave a single instance by angle.

    `pictures` is equal for samples whose pictures have equal contents.
    """
    instances = {sample.instance for sample in samples}
    pictures = np.unique(pictures, return_inverse=True)[1]
    if len(instances) > 1:
        names = [repr(sample.instance or int(picture)) for sample, picture in zip(samples, pictures, strict=True)]
        groups, grouping = np.unique(names, return_inverse=True)[1], "instance"
    elif instances == {None}:
        groups, grouping = pictures, "image"
    else:
        rank = np.unique([circle.wrap(sample.azimuth_deg) for sample in samples], return_inverse=True)[1]
        return Folds(rank % count, "angle")
    if groups.max() == 0:
        groups = np.arange(len(samples))
    return Folds((np.random.default_rng(seed).permutation(groups.max() + 1) % count)[groups], grouping)


class HeldOut(NamedTuple):
    """Answers for copies whose sample the head had not seen."""

    rows: np.ndarray
    answer_deg: np.ndarray
    scores: np.ndarray
    error_deg: np.ndarray


@dataclass(frozen=True)
class Selection:
    strength: float
    # The mirror axis, or None where mirroring did not hold.
    axis_deg: float | None
    calibration: Calibration
    # Of the held-out plain crops.
    error_deg: np.ndarray


def _decode(head: Head, evidence: Array) -> tuple[Array, Array]:
    return jax.vmap(lambda one: (answers.answer(head, Calibration(), one).azimuth, head.score(one, circle.GRID_DEG)))(
        evidence
    )


def _cross_validate(
    copies: Copies, learner: Learner, fold: np.ndarray, axis_deg: float | None, strength: float
) -> HeldOut:
    head, train = copies.method.head, copies.labels(axis_deg)
    queries = [np.flatnonzero(fold == held) for held in np.unique(fold)[: None if learner.cheap else 1]]
    jobs = ((None, list(learner.held_out(train.select(fold[train.rows] != fold[q[0]]), q, strength))) for q in queries)
    decode = functools.partial(devices.spread(_decode, 1), head)
    decoded = [item for _, items in batching.in_batches(decode, jobs, [devices.round_up(64)]) for item in items]
    truth, (answer_deg, scores) = (
        copies.labels(axis_deg or 0.0).select(np.concatenate(queries)),
        batching.stack(decoded),
    )
    error_deg = (head.space.distance(answer_deg, truth.azimuth_deg) - truth.spread_deg).clip(0)
    return HeldOut(truth.rows, answer_deg, scores, error_deg)


def find_axis(truth_deg: np.ndarray, mirrored_answer_deg: np.ndarray) -> tuple[float, float]:
    """The axis of symmetry in [0, 180), and the share of answers that agree with it.

    A view at a, mirrored, looks like the view at 2 axis - a, so the two angles' sum gathers at twice the axis.
    """
    sums = truth_deg + mirrored_answer_deg
    votes = np.exp(-0.5 * (circle.distance(sums[None], circle.GRID_DEG[:, None]) / 10) ** 2).sum(axis=1)
    peak = float(np.argmax(votes))
    # A classifier's answers scatter over a whole bin, so the centre is sought over a wide range.
    for _ in range(3):
        offsets = circle.difference(sums, peak)
        peak += float(np.median(offsets[np.abs(offsets) <= 60]))
    axis_deg, agreement = circle.wrap(peak) / 2, float(np.mean(circle.distance(sums, peak) <= 20))
    return (0.0 if circle.distance(axis_deg, 0, symmetry=2) <= AXIS_SNAP_DEG else axis_deg), agreement


def _harmless(mirrored: np.ndarray, plain: np.ndarray) -> bool:
    """Whether the folds' losses rise by no more than a margin and their own noise."""
    harm = mirrored - plain
    return bool(harm.mean() <= MIRROR_MARGIN * plain.mean() + harm.std() / np.sqrt(max(len(harm) - 1, 1)))


def _descend(loss: Callable[[int], float], start: int, count: int) -> int:
    """Walk downhill from an index. The loss has one valley, so this saves fitting the far candidates."""
    while (best := min((i for i in (start, start - 1, start + 1) if 0 <= i < count), key=loss)) != start:
        start = best
    return start


def select(copies: Copies, folds: Folds, key: Array) -> tuple[Selection, Learner]:
    """Choose on held-out folds. Also gives the learner of all copies, for the final fit."""
    method, symmetry = copies.method, copies.method.head.symmetry
    whole = learner = method.training.learner(method, copies.params, copies.features, key)
    of_sample = folds.of_sample
    if len(copies.features) > GRAM_ROWS and not whole.cheap:
        # A sample of the data settles the choices, and keeps their cost constant.
        count = len(copies.samples) * GRAM_ROWS // len(copies.features)
        kept = np.sort(np.random.default_rng(0).permutation(len(copies.samples))[:count])
        part = copies.of_samples(kept)
        if (quick := method.training.learner(method, part.params, part.features, key)).cheap:
            copies, learner, of_sample = part, quick, of_sample[kept]
    fold, truth = of_sample[copies.sample], copies.labels(0.0)

    with progress("Cross-validation", None) as advance:

        @functools.cache
        def trial(axis_deg: float | None, strength: int) -> HeldOut:
            advance(1)
            return _cross_validate(copies, learner, fold, axis_deg, learner.strengths[strength])

        def losses(axis_deg: float | None, strength: int) -> np.ndarray:
            """One a fold. The root weighs many small errors against a few flips, whose number is noisy."""
            held = trial(axis_deg, strength)
            real = ~copies.mirrored[held.rows]
            roots, of_copy = np.sqrt(held.error_deg[real]), fold[held.rows[real]]
            return np.array([roots[of_copy == one].mean() for one in np.unique(of_copy)])

        middle = len(learner.strengths) // 2
        axis_deg = method.training.axis_deg if method.training.mirror == "on" else None
        if method.training.mirror == "auto":
            held = trial(None, middle)
            asked = copies.mirrored[held.rows] & (copies.copy[held.rows] == 0)
            found, agreement = find_axis(
                -truth.azimuth_deg[held.rows[asked]] * symmetry, held.answer_deg[asked] * symmetry
            )
            if agreement >= AXIS_AGREEMENT and _harmless(losses(found / symmetry, middle), losses(None, middle)):
                axis_deg = found / symmetry
        strength = _descend(lambda index: losses(axis_deg, index).mean(), middle, len(learner.strengths))
        held = trial(axis_deg, strength)

    real = ~copies.mirrored[held.rows]
    rows = held.rows[real]
    calibration = calibrate(method.head.space, held.scores[real], held.answer_deg[real], truth.select(rows))
    plain = held.error_deg[real][copies.copy[rows] == 0]
    return Selection(learner.strengths[strength], axis_deg, calibration, plain), whole
