"""The second half of `fit`: from the features of training copies to a calibrated model and its card."""

import dataclasses
from importlib.metadata import version
from typing import cast

import jax
import numpy as np

from jaxpose.data.convention import Convention
from jaxpose.data.fingerprints import fingerprints
from jaxpose.evaluation import metrics
from jaxpose.methods.linear import Bumps
from jaxpose.methods.parts import Head, Params
from jaxpose.model.fitted import Model
from jaxpose.records.card import Card, Grouping, HeldOutError, Start
from jaxpose.records.labels import Labels
from jaxpose.training import alignment, calibration, coverage, selection, trials
from jaxpose.training.copies import Copies
from jaxpose.training.folds import assign_folds

# With fewer held-out objects, or fewer independent groups of them, an error is little more than a guess.
ENOUGH_OBJECTS, ENOUGH_GROUPS = 30, 4


def learn(
    copies: Copies,
    *,
    start: tuple[Model, str] | None = None,
    category: str | None = None,
    convention: Convention | None = None,
    data_kinds: list[str] | None = None,
    seed: int = 0,
) -> Model:
    """`start` is the model that the copies were extracted with, and its name. One extraction serves many heads."""
    method, samples, hashes = copies.method, copies.samples, fingerprints(copies.samples)
    folds = assign_folds(samples, hashes, method.training.folds, seed)
    prior, offset_deg, right = (
        alignment.aligned(copies, cast(Bumps, start[0].method.head)) if start else (None, 0.0, 0.0)
    )
    expected_axis_deg = offset_deg + (start[0].method.training.axis_deg if start else 0.0)
    chosen = selection.select(copies, folds, prior, expected_axis_deg, jax.random.key(seed))
    train = dataclasses.replace(copies, augmented_weight=chosen.search.copies.augmented_weight).labels(chosen.axis_deg)
    params = Params(copies.params.backbone, *jax.device_put(chosen.learner.fit(train, chosen.choices)[1:]))
    tried, plain, memory, gaps = trials.gather(chosen)
    calibrated, answers_deg = calibration.calibrate(method.head, tried)
    labels = tried.labels.select(plain)

    card = Card(
        category=category or (start[0].category if start else None),
        samples=len(samples),
        instances=len({sample.instance for sample in samples} - {None}),
        trained_on_boxes=any(sample.box is not None for sample in samples),
        angle_range=coverage.labelled_arc(copies.labels()),
        unlabelled_arcs=coverage.unlabelled_arcs(train, method.head.symmetry),
        held_out=_held_out(method.head, answers_deg[plain], labels, chosen.search.group[labels.rows], folds.grouping),
        strength=chosen.choices[0].strength,
        backbone=copies.backbone,
        convention=dataclasses.asdict(convention or Convention()),
        data_kinds=data_kinds,
        seed=seed,
        jaxpose_version=version("jaxpose"),
    )
    if start:
        model, name = start
        started = Start(name, chosen.choices[0].trust, offset_deg, round(right, 4))
        card = dataclasses.replace(card, started_from=started, terms=model.card.terms, sources=model.card.sources)
        hashes = np.concatenate([hashes, model.fingerprints])
    settled = method.replace(
        mirror="off" if chosen.axis_deg is None else "on",
        axis_deg=float(chosen.axis_deg or 0.0),
        **({"backbone": copies.backbone.id} if copies.backbone else {}),
    )
    return Model(settled, params, calibrated._replace(memory=memory, gaps=gaps), np.unique(hashes), card)


def _held_out(
    head: Head, answers_deg: np.ndarray, labels: Labels, group: np.ndarray, grouping: Grouping
) -> HeldOutError:
    error = metrics.errors(answers_deg[:, 0], labels.azimuth_deg, symmetry=head.symmetry, spread_deg=labels.spread_deg)
    group = np.unique(group, return_inverse=True)[1]
    sums, counts = np.bincount(group, error), np.bincount(group)
    # A Bayesian bootstrap over groups. One more object, which may have any error, stands for the rare flips that a
    # small sample misses.
    random = np.random.default_rng(0)
    weights = random.exponential(size=(1000, len(sums) + 1))
    unseen = weights[:, -1] * random.uniform(0, head.space.period_deg / 2, len(weights))
    means = (weights[:, :-1] @ sums + unseen) / (weights[:, :-1] @ counts + weights[:, -1])
    low, high = np.quantile(means, (0.05, 0.95))
    whole = metrics.rotation_errors(answers_deg, labels.angles_deg, symmetry=head.symmetry)
    return HeldOutError(
        grouped_by=grouping,
        optimistic=grouping != "instance",
        mean_error=round(metrics.mean_error(error), 2),
        median_error=round(metrics.median_error(error), 2),
        within_30=round(metrics.share_within(error, 30), 4),
        mean_error_interval=[round(float(bound), 2) for bound in (min(low, error.mean()), max(high, error.mean()))],
        too_few=len(error) < ENOUGH_OBJECTS or len(sums) < ENOUGH_GROUPS,
        rotation_mean_error=round(float(np.nanmean(whole)), 2)
        if all(head.learned) and np.isfinite(whole).any()
        else None,
    )
