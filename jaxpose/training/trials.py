"""What calibration learns from: held-out crops, degraded ones, withheld arcs, and how far each lies from the rest."""

import functools
from collections.abc import Callable

import numpy as np
from scipy import special

from jaxpose.geometry import circle
from jaxpose.heads import circular
from jaxpose.inference import answers
from jaxpose.inference.answers import Gaps, Memory
from jaxpose.records.labels import Labels
from jaxpose.training import coverage
from jaxpose.training.calibration import Trials, each
from jaxpose.training.copies import DEGRADED, PLAIN
from jaxpose.training.selection import AUGMENTED_WEIGHT, HeldOut, Selection, combine, cross_validate

REMEMBERED = 256
# At most so many of each kind, but for the plain crops.
TRIALS = 600
# How much the degraded copies count, all together, beside the plain crops.
DEGRADED_WEIGHT = 0.1
# A crop is unknown once it lies beyond the held-out ones, and this share of the way to pictures of nothing.
STRANGE_SHARE = 0.85

# Rows of the store, their outputs and their distances.
Answered = tuple[np.ndarray, np.ndarray, np.ndarray]


def _spread_out(summaries: np.ndarray, count: int) -> np.ndarray:
    """Half of them at random, which covers the common crops, then each time the farthest, which covers the rare."""
    chosen = list(np.random.default_rng(0).permutation(len(summaries))[: count // 2])
    likeness = (summaries @ summaries[chosen].T).max(axis=1)
    for _ in range(min(count, len(summaries)) - len(chosen)):
        chosen.append(likeness.argmin())
        likeness = np.maximum(likeness, summaries @ summaries[chosen[-1]])
    return np.array(chosen)


def _apart(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The distances between unit summaries, with shape (some, others, parts)."""
    return np.sqrt((2 - 2 * some.transpose(1, 0, 2) @ others.transpose(1, 2, 0)).clip(1e-6)).transpose(1, 2, 0)


def _gaps(selection: Selection, train: Labels, usual: np.ndarray) -> tuple[Gaps, np.ndarray]:
    """Also each copy's probability of lying at an unlabelled azimuth, as the start sees it."""
    head, prior, sample = selection.search.head, selection.search.prior, selection.search.copies.rows.sample
    unlabelled = coverage.unlabelled(train, head.symmetry)
    share, inherited = unlabelled.mean(), np.float32(selection.choices[0].trust) * unlabelled
    odds = coverage.prior_log_odds(train, len(np.unique(sample[train.rows])), head.symmetry)
    offset = np.float32(odds - answers.START_SAY * special.logit(share.clip(1e-4, 1 - 1e-4)))
    if prior is None:
        return Gaps(inherited, np.zeros(0, np.float32), share, usual, offset), np.full(len(sample), share)
    # Outputs are expected bumps, so the expected value of anything that bumps add up to is linear in them.
    bumps = np.asarray(circular.targets(circle.GRID_DEG * head.symmetry))
    probe = np.linalg.solve(bumps.T @ bumps + 1e-3 * np.eye(bumps.shape[1]), bumps.T @ unlabelled).astype(np.float32)
    kernel, bias, outputs = (
        np.asarray(x)[..., : len(probe)] @ probe for x in (prior.head.kernel[...], prior.head.bias[...], prior.outputs)
    )
    return Gaps(inherited, kernel, bias + share, usual, offset), outputs + share


def gather(selection: Selection) -> tuple[Trials, np.ndarray, Memory, Gaps | None]:
    """The trials, which of them are plain held-out crops, and what the model must remember of its training crops."""
    search, axis_deg, random = selection.search, selection.axis_deg, np.random.default_rng(0)
    copies, head = search.copies, search.head
    rows, train, truth = copies.rows, copies.labels(axis_deg), copies.truth(axis_deg or 0.0)
    summaries, strangers = rows.summary.astype(np.float32), copies.strangers[:, :1].astype(np.float32)
    kept = train.rows[_spread_out(summaries[train.rows].reshape(len(train.rows), -1), REMEMBERED)]

    def answered(trial: Callable[[float], HeldOut], fold: np.ndarray) -> Answered:
        asked = trial(selection.choices[0].strength).rows
        unseen = fold[asked, None, None] == fold[None, kept, None]
        distances = np.where(unseen, 2.0, _apart(summaries[asked], summaries[kept])).min(axis=1)
        return asked, combine(trial, selection.choices, head), distances

    held_out = answered(functools.partial(search.trial, axis_deg), search.fold)
    usual = held_out[2][rows.copy[held_out[0]] == PLAIN]
    strange = np.quantile(_apart(strangers, summaries[kept, :1]).min(axis=1), 0.25)
    limit = np.log(max(STRANGE_SHARE * strange, 1.1 * np.quantile(usual[:, 0], 0.98)), dtype=np.float32)
    spread = np.array([np.log(usual[:, -1]).mean(), np.hypot(np.log(usual[:, -1]).std(), 0.1)], np.float32)

    def some(
        found: Answered, wanted: np.ndarray, weight: float, trained: Labels = train, most: int = TRIALS
    ) -> tuple[np.ndarray, ...]:
        which = np.sort(random.permutation(np.flatnonzero((wanted & ~rows.mirrored)[found[0]]))[:most])
        asked, outputs, distances = (column[which] for column in found)
        known = (limit - np.log(distances[:, 0])) / answers.STEP_WIDTH
        if missing and len(asked):
            gaps, shares = _gaps(selection, trained, spread)
            known = answers.both(
                known,
                each(answers.labelled_side, head, (gaps._replace(kernel=0.0),), outputs, shares[asked], distances),
            )
        return (
            asked,
            outputs,
            distances,
            np.full(len(asked), weight / max(len(asked), 1)),
            special.expit(np.asarray(known, float)),
        )

    missing, arc = (
        coverage.missing_share(train, head.symmetry) * copies.method.training.all_sides,
        circle.bin_index(truth.azimuth_deg * head.symmetry, 4),
    )
    kinds = [
        some(held_out, rows.copy == PLAIN, 1.0, most=len(rows.copy)),
        some(held_out, rows.copy > PLAIN, AUGMENTED_WEIGHT),
        some(held_out, rows.copy == DEGRADED, DEGRADED_WEIGHT),
    ]
    if missing and search.learner.cheap and len(arcs := np.unique(arc[train.rows])) > 1:
        # Nothing can be held out of an arc that has no labels. Labelled arcs are withheld in turn to stand for it.
        withheld = answered(
            functools.cache(functools.partial(cross_validate, search.learner, train, arc, ~rows.mirrored)), arc
        )
        for one in arcs:
            others = train.select(arc[train.rows] != one)
            kinds.append(some(withheld, (arc == one) & (rows.copy >= PLAIN), missing / len(arcs), others, TRIALS // 4))
    asked, outputs, distances, weight, known = map(np.concatenate, zip(*kinds, strict=True))
    plain = np.arange(len(asked)) < len(kinds[0][0])
    trials = Trials(outputs, distances, truth.select(asked), weight / weight.sum() * plain.sum(), known)
    return (
        trials,
        plain,
        Memory(summaries[kept], strangers, limit),
        _gaps(selection, train, spread)[0] if missing else None,
    )
