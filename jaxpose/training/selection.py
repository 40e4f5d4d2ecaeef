"""Cross-validation, once for all methods: the mirror axis, the regularisation, and the trust in a prior."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Array

from jaxpose.geometry import circle
from jaxpose.methods.parts import Axis, Choice, Learner, Prior
from jaxpose.methods.solving import GRAM_ROWS
from jaxpose.records.labels import Labels
from jaxpose.runtime.progress import progress
from jaxpose.training.alignment import find_axis
from jaxpose.training.calibration import angle_scores
from jaxpose.training.copies import DEGRADED, PLAIN, Copies
from jaxpose.training.folds import Folds

MIRROR_MARGIN = 0.03
# The first is where the search starts.
TRUSTS = (1.0, 0.75, 0.5, 0.25, 0.0)
# With a prior, other settings must beat the usual ones by this many standard errors. Few labels then change nothing.
CAUTION = 1.0


class HeldOut(NamedTuple):
    """Outputs for copies that the head had not seen: with no trust in the prior, and what full trust adds."""

    rows: np.ndarray
    own: np.ndarray
    inherited: np.ndarray


def cross_validate(learner: Learner, train: Labels, fold: np.ndarray, asked: np.ndarray, strength: float) -> HeldOut:
    """`fold` and `asked` have an entry a copy. A learner that is costly to fit answers for one fold only."""
    parts = []
    for held in np.unique(fold[asked]):
        rows, others = np.flatnonzero(asked & (fold == held)), train.select(fold[train.rows] != held)
        if len(others.rows) and (learner.cheap or not parts):
            parts.append(HeldOut(rows, *learner.held_out(others, rows, strength)))
    return HeldOut(*map(np.concatenate, zip(*parts, strict=True)))


def combine(trial: Callable[[float], HeldOut], choice: Choice, angle_of_output: np.ndarray) -> np.ndarray:
    """The outputs of a choice, each from the trial at its own angle's strength."""
    held = {strength: trial(strength) for strength in choice.strengths}
    by_angle = [held[strength].own + trust * held[strength].inherited for strength, trust in zip(*choice, strict=True)]
    return np.choose(angle_of_output[None], by_angle)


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


class Search:
    """The trials of one learner on one set of folds. Each is run once, however often it is asked for."""

    def __init__(
        self, copies: Copies, learner: Learner, folds: Folds, trusting: bool, tried: Callable[[int], None]
    ) -> None:
        self.copies, self.learner, self.tried = copies, learner, tried
        self.fold, self.group = folds.of_sample[copies.rows.sample], folds.group[copies.rows.sample]
        self.trusts = TRUSTS if trusting else TRUSTS[-1:]
        self.usual = len(learner.strengths) // 2
        self.trial, self.scores = functools.cache(self._trial), functools.lru_cache(4)(self._scores)
        self.losses = functools.cache(self._losses)

    def _trial(self, axis_deg: float | None, strength: float) -> HeldOut:
        self.tried(1)
        rows = self.copies.rows
        asked = ~rows.mirrored | (rows.copy == PLAIN)
        return cross_validate(self.learner, self.copies.labels(axis_deg), self.fold, asked, strength)

    def _scores(self, axis_deg: float | None, strength: int) -> tuple[Labels, np.ndarray, np.ndarray]:
        held, head = self.trial(axis_deg, self.learner.strengths[strength]), self.copies.method.head
        labels = self.copies.truth().select(held.rows)
        own = angle_scores(head, held.own, labels)
        return labels, own, angle_scores(head, held.inherited, labels) if held.inherited.any() else 0 * own

    def _answers(self, axis_deg: float | None, angle: int, strength: int, trust: float) -> tuple[Labels, np.ndarray]:
        labels, own, inherited = self.scores(axis_deg, strength)
        return labels, _peaks(own[:, angle] + trust * inherited[:, angle], self.copies.method.head.axes[angle])

    def _losses(self, axis_deg: float | None, angle: int, strength: int, trust: float) -> tuple[np.ndarray, np.ndarray]:
        """And their groups. The root weighs many small errors against a few flips, whose number is noisy."""
        (labels, answers), rows = self._answers(axis_deg, angle, strength, trust), self.copies.rows
        error = circle.distance(
            answers, labels.angles_deg[:, angle], symmetry=self.copies.method.head.axes[angle].symmetry
        )
        counted = ~rows.mirrored[labels.rows] & (rows.copy[labels.rows] != DEGRADED) & ~np.isnan(error)
        error = (error - (angle == 0) * labels.spread_deg).clip(0)
        return np.sqrt(error[counted]), self.group[labels.rows[counted]]

    def _best_trust(self, axis_deg: float | None, angle: int, strength: int) -> tuple[float, float]:
        return min((self.losses(axis_deg, angle, strength, trust)[0].mean(), -trust) for trust in self.trusts)

    def settings(self, axis_deg: float | None, angle: int) -> tuple[float, float]:
        """The strength and the trust for one angle."""
        usual, group = self.losses(axis_deg, angle, self.usual, self.trusts[0])
        if not len(usual):
            return self.learner.strengths[self.usual], self.trusts[0]
        strength = _descend(lambda i: self._best_trust(axis_deg, angle, i)[0], self.usual, len(self.learner.strengths))
        trust = -self._best_trust(axis_deg, angle, strength)[1]
        if len(self.trusts) > 1:
            best = self.losses(axis_deg, angle, strength, trust)[0]
            # The prior also knows viewpoints that the labels lack, so it is trusted as far as they allow.
            for plainer in ((self.usual, self.trusts[0]), *((strength, other) for other in self.trusts)):
                gain, noise = _gain(self.losses(axis_deg, angle, *plainer)[0], best, group)
                if gain <= CAUTION * noise:
                    strength, trust = plainer
                    break
        return self.learner.strengths[strength], trust

    def axis(self, expected_deg: float) -> float | None:
        """The mirror axis, if mirrored copies do no harm."""
        symmetry, rows = self.copies.method.head.symmetry, self.copies.rows
        trust = -self._best_trust(None, 0, self.usual)[1]
        labels, answers = self._answers(None, 0, self.usual, trust)
        asked = rows.mirrored[labels.rows]
        found = find_axis(-labels.azimuth_deg[asked] * symmetry, answers[asked] * symmetry, expected_deg * symmetry)
        if found is None and len(self.trusts) == 1:
            return None
        axis_deg = expected_deg % 180 if found is None else found / symmetry
        (plain, group), (mirrored, _) = (self.losses(axis, 0, self.usual, trust) for axis in (None, axis_deg))
        gain, noise = _gain(plain, mirrored, group)
        return axis_deg if -gain <= MIRROR_MARGIN * plain.mean() + noise else None


class Selection(NamedTuple):
    choice: Choice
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
            copies, learner, folds = part, quick, Folds(folds.of_sample[kept], folds.group[kept], folds.grouping)
    with progress("Cross-validation", None) as advance:
        search = Search(copies, learner, folds, prior is not None, advance)
        axes = {"on": lambda: training.axis_deg, "off": lambda: None, "auto": lambda: search.axis(expected_axis_deg)}
        axis_deg = axes[training.mirror]()
        chosen = [search.settings(axis_deg, angle) for angle in range(len(method.head.axes))]
    search.tried = lambda trials: None
    return Selection(Choice(*zip(*chosen, strict=True)), axis_deg, search, whole)
