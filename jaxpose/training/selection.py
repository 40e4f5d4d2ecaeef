"""Cross-validation, once for all methods: the mirror axis, the regularisation, and the trust in a prior."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Array

from jaxpose.geometry import circle
from jaxpose.inference.righting import UPRIGHT_DEG
from jaxpose.methods.parts import Axis, Choice, Head, Learner, Prior
from jaxpose.methods.solving import GRAM_ROWS
from jaxpose.records.labels import Labels
from jaxpose.runtime.progress import progress
from jaxpose.training import coverage
from jaxpose.training.alignment import find_axis
from jaxpose.training.calibration import angle_scores
from jaxpose.training.copies import DEGRADED, PLAIN, Copies
from jaxpose.training.folds import Folds

MIRROR_MARGIN = 0.03
# The first is where the search starts.
TRUSTS = (1.0, 0.75, 0.5, 0.25, 0.0)
BLURS_DEG = (0.0, 10.0, 20.0, 30.0)
# Unusual settings must win by this many standard errors, so that a few labels change nothing.
CAUTION = 1.5
# Past this many samples the caution fades, since held-out errors can then tell settings apart.
FEW_SAMPLES = 30
# By what share the held-out loss may rise for the sake of the prior, if no azimuth had labels.
UNLABELLED_PRICE = 0.4
# How much the held-out augmented copies count, all together, beside the plain ones.
AUGMENTED_WEIGHT = 0.2
# Where boxes and pictures are all alike, as with many faces, augmented copies teach best if each counts this little.
FAINT_WEIGHT = 0.1


class HeldOut(NamedTuple):
    """Outputs for copies that the head had not seen: with no trust in the prior, and what full trust adds."""

    rows: np.ndarray
    own: np.ndarray
    inherited: np.ndarray


def cross_validate(learner: Learner, train: Labels, fold: np.ndarray, asked: np.ndarray, strength: float) -> HeldOut:
    """`fold` and `asked` have an entry a copy. A learner that is costly to fit answers for one fold only."""
    parts: list[HeldOut] = []
    for held in np.unique(fold[asked]):
        rows, others = np.flatnonzero(asked & (fold == held)), train.select(fold[train.rows] != held)
        if len(others.rows) and (learner.cheap or not parts):
            parts.append(HeldOut(rows, *learner.held_out(others, rows, strength)))
    return HeldOut(*map(np.concatenate, zip(*parts, strict=True)))


def combine(trial: Callable[[float], HeldOut], choices: Sequence[Choice], head: Head) -> np.ndarray:
    """The outputs under a choice for each angle, each from the trial at its own strength."""
    _, trusts, smoothing = head.by_output(choices)
    held = [trial(choice.strength) for choice in choices]
    return smoothing * np.choose(head.angle_of_output[None], [one.own + trusts * one.inherited for one in held])


def _peaks(scores: np.ndarray, axis: Axis) -> np.ndarray:
    """The best angle of each row of scores, from the parabola through the grid's best point."""
    best = scores.argmax(axis=1)
    before, at, after = np.take_along_axis(scores, (best[:, None] + np.arange(-1, 2)[None]) % 360, axis=1).T
    step = axis.angles_deg[1] - axis.angles_deg[0]
    return axis.angles_deg[best] + step * (after - before) / np.maximum(4 * at - 2 * before - 2 * after, 1e-12)


def _gain(old: np.ndarray, new: np.ndarray, group: np.ndarray) -> tuple[float, float]:
    """By how much the mean loss falls, and the standard error of that over independent groups."""
    gain = old - new
    sums = np.bincount(np.unique(group, return_inverse=True)[1], gain - gain.mean())
    return float(gain.mean()), float(np.sqrt(np.sum(sums**2) * len(sums) / max(len(sums) - 1, 1)) / len(gain))


def _descend(loss: Callable[[int], float], start: int, count: int) -> int:
    """Walk downhill from an index. The loss has one valley, so this saves fitting the far candidates."""
    while (best := min((i for i in (start, start - 1, start + 1) if 0 <= i < count), key=loss)) != start:
        start = best
    return start


def usual_strength(learner: Learner, prior: Prior | None) -> float:
    """The middle candidate, or the next one up with a prior, which leaves less to learn and more noise."""
    return learner.strengths[min(len(learner.strengths) // 2 + bool(prior), len(learner.strengths) - 1)]


class Search:
    """The trials of one learner on one set of folds. Each is run once, however often it is asked for."""

    def __init__(self, copies: Copies, learner: Learner, folds: Folds, prior: Prior | None) -> None:
        self.copies, self.learner, self.head, self.truth = copies, learner, copies.method.head, copies.truth()
        self.fold, self.group = folds.of_sample[copies.rows.sample], folds.group[copies.rows.sample]
        self.prior, self.trusts = prior, TRUSTS if prior else TRUSTS[-1:]
        self.usual = Choice(usual_strength(learner, prior), self.trusts[0])
        self.caution = CAUTION * min(1, (FEW_SAMPLES / len(copies.samples)) ** 2)
        self.trial, self.losses = functools.cache(self._trial), functools.cache(self._losses)
        self.choose = functools.cache(self._choose)
        self.scores = functools.lru_cache(3)(self._scores)

    def _trial(self, axis_deg: float | None, strength: float) -> HeldOut:
        rows = self.copies.rows
        asked = ~rows.mirrored | (rows.copy == PLAIN)
        return cross_validate(self.learner, self.copies.labels(axis_deg), self.fold, asked, strength)

    def _scores(
        self, axis_deg: float | None, strength: float, blur_deg: float
    ) -> tuple[Labels, np.ndarray, np.ndarray]:
        held, smoothing = self.trial(axis_deg, strength), self.head.blur(np.array(blur_deg))
        labels = self.truth.select(held.rows)
        own = angle_scores(self.head, smoothing * held.own, labels)
        return (
            labels,
            own,
            angle_scores(self.head, smoothing * held.inherited, labels) if held.inherited.any() else 0 * own,
        )

    def _answers(self, axis_deg: float | None, angle: int, choice: Choice) -> tuple[Labels, np.ndarray]:
        labels, own, inherited = self.scores(axis_deg, choice.strength, choice.blur_deg)
        return labels, _peaks(own[:, angle] + choice.trust * inherited[:, angle], self.head.axes[angle])

    def _losses(self, axis_deg: float | None, angle: int, choice: Choice) -> tuple[np.ndarray, np.ndarray]:
        """And their groups. The root weighs many small errors against a few flips, whose number is noisy."""
        (labels, answers), rows = self._answers(axis_deg, angle, choice), self.copies.rows
        error = circle.distance(answers, labels.angles_deg[:, angle], symmetry=self.head.axes[angle].symmetry)
        counted = ~rows.mirrored[labels.rows] & (rows.copy[labels.rows] != DEGRADED) & ~np.isnan(error)
        error = error - (angle == 0) * labels.spread_deg
        # Prediction turns such a crop upright and looks again. For that, only its roll must be roughly right.
        lying = (rows.copy[labels.rows] > PLAIN) & (circle.distance(labels.angles_deg[:, 2], 0.0) > UPRIGHT_DEG)
        error = np.where(lying, (angle == 2) * (error - 45), error).clip(0)
        plain = rows.copy[labels.rows[counted]] == PLAIN
        weight = np.where(plain, 1, AUGMENTED_WEIGHT * plain.sum() / max((~plain).sum(), 1))
        return np.sqrt(error[counted]) * weight, self.group[labels.rows[counted]]

    def _best(self, axis_deg: float | None, angle: int, choices: Iterable[Choice]) -> Choice:
        return min(choices, key=lambda choice: self.losses(axis_deg, angle, choice)[0].sum())

    def _trusting(self, axis_deg: float | None, angle: int, strength: float) -> Choice:
        return self._best(axis_deg, angle, (Choice(strength, trust) for trust in self.trusts))

    def _plainest(
        self, axis_deg: float | None, angle: int, best: Choice, plainer: Iterable[Choice], price: float = 0
    ) -> Choice:
        """The first of the plainer choices that the best does not clearly beat, by more than a share of its loss."""
        losses, group = self.losses(axis_deg, angle, best)
        gains = ((choice, *_gain(self.losses(axis_deg, angle, choice)[0], losses, group)) for choice in plainer)
        return next(
            (choice for choice, gain, noise in gains if gain <= self.caution * noise + price * losses.mean()), best
        )

    def _choose(self, axis_deg: float | None, angle: int) -> Choice:
        strengths, where = self.learner.strengths, (axis_deg, angle)
        if not len(self.losses(*where, self.usual)[0]):
            return self.usual

        def loss(index: int) -> float:
            return self.losses(*where, self._trusting(*where, strengths[index]))[0].mean()

        usual = strengths.index(self.usual.strength)
        found = _descend(loss, usual, len(strengths))
        best = self._trusting(*where, strengths[found])
        if len(self.trusts) > 1:
            # The prior also knows azimuths that the labels lack, so it is trusted as far as they allow.
            missing = coverage.missing_share(self.copies.labels(axis_deg), self.head.symmetry) if angle == 0 else 0
            trusting = (best._replace(trust=trust) for trust in self.trusts)
            best = self._plainest(*where, best, trusting, UNLABELLED_PRICE * missing)
            on_the_way = (strengths[index] for index in range(usual, found, 1 if found > usual else -1))
            best = self._plainest(*where, best, (best._replace(strength=strength) for strength in on_the_way))
        blurred = self._best(*where, (best._replace(blur_deg=width) for width in BLURS_DEG))
        return self._plainest(*where, blurred, [best])

    def choices(self, axis_deg: float | None) -> list[Choice]:
        return [self.choose(axis_deg, angle) for angle in range(len(self.head.axes))]

    def beats(self, other: "Search", axis_deg: float | None) -> bool:
        """Whether its choices clearly have the lower loss, over all angles."""

        def losses(search: Search) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            return (
                search.losses(axis_deg, *angle_and_choice) for angle_and_choice in enumerate(search.choices(axis_deg))
            )

        (own, group), (theirs, _) = (map(np.concatenate, zip(*losses(one), strict=True)) for one in (self, other))
        gain, noise = _gain(theirs, own, group)
        return gain > max(self.caution, 1) * noise

    def axis(self, expected_deg: float) -> float | None:
        """The mirror axis, if mirrored copies do no harm."""
        symmetry, choice = self.head.symmetry, self._trusting(None, 0, self.usual.strength)
        labels, answers = self._answers(None, 0, choice)
        asked = self.copies.rows.mirrored[labels.rows]
        found = find_axis(-labels.azimuth_deg[asked] * symmetry, answers[asked] * symmetry, expected_deg * symmetry)
        if found is None and len(self.trusts) == 1:
            return None
        axis_deg = expected_deg % 180 if found is None else found / symmetry
        (plain, group), (mirrored, _) = (self.losses(axis, 0, choice) for axis in (None, axis_deg))
        gain, noise = _gain(plain, mirrored, group)
        return axis_deg if -gain <= MIRROR_MARGIN * plain.mean() + noise else None


class Selection(NamedTuple):
    # One for each of the head's axes.
    choices: list[Choice]
    # The mirror axis, or None where mirroring did not hold.
    axis_deg: float | None
    # It may cover only a sample of the data.
    search: Search
    # Of all copies, for the final fit.
    learner: Learner


def select(copies: Copies, folds: Folds, prior: Prior | None, expected_axis_deg: float, key: Array) -> Selection:
    method, training = copies.method, copies.method.training
    whole = learner = training.learner(method, copies.params, copies.rows.features, prior, key)
    if len(copies.rows.features) > GRAM_ROWS and not whole.cheap:
        # A sample of the data settles the choices, and keeps their cost constant.
        order = np.random.default_rng(0).permutation(len(copies.samples))
        kept = np.sort(order[np.cumsum(np.bincount(copies.rows.sample)[order]) <= GRAM_ROWS])
        part, of_part = (
            copies.of_samples(kept),
            prior and prior._replace(outputs=prior.outputs[np.isin(copies.rows.sample, kept)]),
        )
        if (quick := training.learner(method, part.params, part.rows.features, of_part, key)).cheap:
            copies, learner, prior, folds = (
                part,
                quick,
                of_part,
                Folds(folds.of_sample[kept], folds.group[kept], folds.grouping),
            )
    search = Search(copies, learner, folds, prior)
    with progress("Cross-validation", 3) as advance:
        axis_deg = training.axis_deg if training.mirror == "on" else None
        if training.mirror == "auto":
            axis_deg = search.axis(expected_axis_deg)
        advance(1)
        search.choices(axis_deg)
        advance(1)
        if learner.cheap and (copies.rows.copy > PLAIN).any():
            faint = Search(dataclasses.replace(copies, augmented_weight=FAINT_WEIGHT), learner, folds, prior)
            search = faint if faint.beats(search, axis_deg) else search
    return Selection(search.choices(axis_deg), axis_deg, search, whole)
