"""What calibration learns from: held-out crops, degraded ones, withheld arcs, and how far each lies from the rest."""

import functools

import numpy as np
from scipy.spatial.distance import cdist

from jaxpose.geometry import circle
from jaxpose.inference.answers import Memory
from jaxpose.records.labels import Labels
from jaxpose.training.calibration import Trials
from jaxpose.training.copies import DEGRADED, PLAIN
from jaxpose.training.selection import Selection, combine, cross_validate

REMEMBERED = 256
# At most so many of each kind.
TRIALS = 800
# How much each kind counts beside the plain crops.
AUGMENTED_WEIGHT, DEGRADED_WEIGHT, ARC_WEIGHT = 0.3, 0.15, 1.0
# A label vouches for the azimuths this near.
COVERED_DEG = 22.5
# A crop is unknown once it lies this share of the way to the nearest pictures of nothing.
STRANGE_SHARE = 0.8


def unlabelled_arcs(labels: Labels, symmetry: int = 1) -> list[list[float]]:
    """The first and last azimuth of each rising arc between labels that leaves some azimuth far from any."""
    ordered, gaps = circle.gaps(labels.azimuth_deg * symmetry)
    wide = gaps > 2 * symmetry * max(COVERED_DEG, float(np.median(labels.spread_deg))) + 1e-6
    return [
        [round(float(x % 360 / symmetry), 2) for x in (a, a + gap)]
        for a, gap in zip(ordered[wide], gaps[wide], strict=True)
    ]


def _spread_out(summaries: np.ndarray, count: int) -> np.ndarray:
    """Half of them at random, which covers the common crops, then each time the farthest, which covers the rare."""
    chosen = list(np.random.default_rng(0).permutation(len(summaries))[: count // 2])
    likeness = (summaries @ summaries[chosen].T).max(axis=1)
    for _ in range(min(count, len(summaries)) - len(chosen)):
        chosen.append(likeness.argmin())
        likeness = np.maximum(likeness, summaries @ summaries[chosen[-1]])
    return np.array(chosen)


def gather(selection: Selection) -> tuple[Trials, np.ndarray, Memory]:
    """The trials, which of them are plain held-out crops, and the memory of the training crops."""
    search, axis_deg = selection.search, selection.axis_deg
    copies, head = search.copies, search.copies.method.head
    rows, train, truth = copies.rows, copies.labels(axis_deg), copies.truth(axis_deg or 0.0)
    summaries = rows.summary.astype(np.float32)
    kept = train.rows[_spread_out(summaries[train.rows], REMEMBERED)]
    random = np.random.default_rng(0)

    def held_out(trial: functools.partial, fold: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        asked = trial(selection.choice.strengths[0]).rows
        distances = np.where(fold[asked, None] == fold[None, kept], 2.0, cdist(summaries[asked], summaries[kept]))
        return asked, combine(trial, selection.choice, head.angle_of_output), np.hypot(distances.min(axis=1), 1e-3)

    def some(
        found: tuple[np.ndarray, ...], wanted: np.ndarray, weight: float, most: int = TRIALS
    ) -> tuple[np.ndarray, ...]:
        which = np.sort(random.permutation(np.flatnonzero((wanted & ~rows.mirrored)[found[0]]))[:most])
        return *(column[which] for column in found), np.full(len(which), weight / max(len(which), 1))

    usual = held_out(functools.partial(search.trial, axis_deg), search.fold)
    kinds = [
        some(usual, rows.copy == PLAIN, 1.0, 4 * TRIALS),
        some(usual, rows.copy > PLAIN, AUGMENTED_WEIGHT),
        some(usual, rows.copy == DEGRADED, DEGRADED_WEIGHT),
    ]
    arcs = np.array(unlabelled_arcs(train, head.symmetry)).reshape(-1, 2)
    missing = (
        np.sum(((arcs[:, 1] - arcs[:, 0]) % head.space.period_deg - 2 * COVERED_DEG).clip(0)) / head.space.period_deg
    )
    if missing and search.learner.cheap:
        # Nothing can be held out of an arc that has no labels. Labelled arcs are withheld in turn to stand for it.
        arc = circle.bin_index(truth.azimuth_deg * head.symmetry, 4)
        if len(np.unique(arc[train.rows])) > 1:
            withheld = functools.cache(functools.partial(cross_validate, search.learner, train, arc, ~rows.mirrored))
            kinds.append(some(held_out(functools.partial(withheld), arc), rows.copy >= PLAIN, ARC_WEIGHT * missing))
    asked, outputs, distance, weight = map(np.concatenate, zip(*kinds, strict=True))
    plain = np.arange(len(asked)) < len(kinds[0][0])

    strange = np.quantile(cdist(copies.strangers.astype(np.float32), summaries[kept]).min(axis=1), 0.25)
    limit = max(STRANGE_SHARE * strange, min(1.15 * np.quantile(distance[plain], 0.98), strange), 1e-3)
    memory = Memory(summaries[kept], np.log(np.float32(limit)))
    return Trials(outputs, distance, truth.select(asked), weight / weight.sum() * plain.sum()), plain, memory
