"""The page's head: the ridge regression of `fit` on what a model gets wrong, with no copies and no search."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpose.evaluation import metrics
from jaxpose.geometry import circle, maximiser
from jaxpose.inference import answers
from jaxpose.labelling import ordering
from jaxpose.methods.linear import Bumps
from jaxpose.methods.parts import Head, Prior, Stored
from jaxpose.methods.solving import LinearLearner
from jaxpose.model.fitted import Model
from jaxpose.records.labels import Labels
from jaxpose.records.samples import Sample
from jaxpose.training import alignment, calibration, selection
from jaxpose.training.store import FeatureStore


class Suggestion(NamedTuple):
    """Of one object's pose, to the degree."""

    # Azimuth, elevation and roll. Those that the model has not learned are NaN.
    angles_deg: Float[Array, " 3"]
    rival_deg: Float[Array, ""]
    density: Float[Array, " 360"]
    # The azimuth's own score, before it is made a density.
    scores: Float[Array, " 360"]


def _suggestion(head: Head, calibrated: answers.Calibration, outputs: Array) -> Suggestion:
    """The grid alone, since the maximiser would take seconds to compile and a label needs no more."""
    # A refitted head knows other crops than its model did, so each crop counts as being at a usual distance from them.
    distances = jnp.exp(jnp.mean(jnp.asarray(calibrated.cue_range), axis=0)[answers.SCORE_CUES :])
    sharpness, turns = answers.doubt_at(head, calibrated, outputs, distances).sharpness, circle.Circle(head.symmetry)
    grid, degrees = turns.grid(), jnp.asarray(circle.GRID_DEG)
    log_density = head.azimuth_log_density(outputs, sharpness)
    values = log_density(jnp.asarray(grid.points))
    best = jnp.asarray(grid.points)[jnp.argmax(values)]
    tilts = jnp.where(np.array(head.learned), head.space.angles(head.lift(outputs, best[None])[0]), jnp.nan)
    rival = maximiser.rival(turns, grid, values, best)
    return Suggestion(tilts.at[0].set(best), rival, jnp.exp(log_density(degrees)), head.score(outputs, degrees))


def labels_of(samples: Sequence[Sample]) -> Labels:
    """For the first rows of a `Fitting`."""
    known = np.array([(s.azimuth_deg, s.elevation_deg, s.roll_deg, s.spread_deg) for s in samples], float).reshape(
        -1, 4
    )
    return Labels(np.arange(len(known)), known[:, :3], known[:, 3], np.full(len(known), -1))


class Fitting:
    """Objects' features, a row each, and what labels for some of the rows say of the others."""

    def __init__(self, model: Model, stored: Sequence[Stored]) -> None:
        self.model, self.head = model, cast(Bumps, model.method.head)
        self.outputs = np.array([one.inherited for one in stored])
        store = FeatureStore(stored[0].features, len(stored))
        for one in stored:
            store.append(one.features)
        self.learner = LinearLearner(self.head, model.params, store, Prior(model.params.head, self.outputs))
        self.strength = selection.usual_strength(self.learner, self.learner.prior)

    def align(self, train: Labels) -> float:
        """Turn the model's answers to the labels' zero, and return that turn."""
        scores = np.asarray(self._suggested(self.outputs[train.rows]).scores)
        offset_deg = alignment.find_offset(scores, train.azimuth_deg)
        if offset_deg:
            turned = self.outputs @ self.head.translation(self.head, offset_deg)
            # Only outputs are asked of the learner, so the prior's head need not turn with them.
            self.learner.prior = Prior(self.model.params.head, turned)
        return offset_deg

    def suggestions(self, train: Labels, rows: np.ndarray) -> Suggestion:
        outputs = np.add(*self.learner.held_out(train, rows, self.strength)) if len(train.rows) else self.outputs[rows]
        return self._suggested(outputs)

    def held_out_errors_deg(self, train: Labels, fold: np.ndarray) -> np.ndarray:
        """For labels of the first rows."""
        held = selection.cross_validate(self.learner, train, fold, np.ones(len(fold), bool), self.strength)
        answers_deg = self._suggested(held.own + held.inherited).angles_deg[np.argsort(held.rows), 0]
        return metrics.errors(answers_deg, train.azimuth_deg, symmetry=self.head.symmetry, spread_deg=train.spread_deg)

    def order(self, known: np.ndarray, rows: np.ndarray, densities: np.ndarray, count: int) -> list[int]:
        """The `count` most useful of these rows, once the `known` ones have labels."""
        doubt = ordering.doubts(densities, self.head.symmetry)
        return [int(rows[index]) for index in ordering.choose(self.outputs[known], self.outputs[rows], doubt, count)]

    def _suggested(self, outputs: np.ndarray) -> Suggestion:
        return cast(Suggestion, calibration.each(_suggestion, self.head, (self.model.calibration,), outputs))
