"""From stored Fisher pyramids to the weights of 36 SVMs with suppression, beside scikit-learn."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from sklearn.svm import SVC, LinearSVC

from experiments.benchmarks.harness import Case
from experiments.benchmarks.pyramids import car_crops, fitted_encoder, pyramids
from jaxpose import circle
from jaxpose.heads.linear import LinearHead
from jaxpose.methods.linear import Bins
from jaxpose.methods.parts import Choice, Params
from jaxpose.records.labels import Labels
from jaxpose.training.store import FeatureStore

SAMPLES = 1032
BINS = 36
STRENGTH = 0.3
# liblinear takes 24 bytes for each value of its input, so the bins do not fit in memory side by side.
LIBLINEAR = "LinearSVC, one bin timed and scaled to 36 spread perfectly over the cores"


def cases(data: Path | None) -> Iterator[Case]:
    method, crops, azimuth_deg = car_crops(data, SAMPLES)
    bins, count, cores = Bins(bins=BINS), len(crops), len(os.sched_getaffinity(0))
    features = np.stack(pyramids(method, fitted_encoder(method, crops), crops))
    store = FeatureStore(features[0], count)
    for row in features:
        store.append(row)
    labels = Labels(np.arange(count), circle.Circle().angles(azimuth_deg), np.zeros(count), np.full(count, -1))
    targets = bins.targets(labels).T
    # Ours centres and scales as it goes. The peers get that done for them.
    standard = features.astype(np.float32)
    mean = standard.mean(axis=0)
    standard -= mean
    scale = np.sqrt(np.einsum("nd,nd->n", standard, standard).mean())
    standard /= scale
    del features

    def ours() -> LinearHead:
        return bins.learner(Params(), store).fit(labels, [Choice(STRENGTH)]).head

    def liblinear() -> np.ndarray:
        kept = targets[0] != 0
        return LinearSVC(C=1 / (2 * STRENGTH), tol=1e-3).fit(standard[kept], targets[0][kept]).coef_

    def libsvm() -> np.ndarray:
        gram = standard @ standard.T

        def dual(signs: np.ndarray) -> np.ndarray:
            kept, coefficients = np.flatnonzero(signs), np.zeros(count, np.float32)
            # A hard margin with a raised diagonal is the squared hinge.
            raised = gram[np.ix_(kept, kept)] + STRENGTH * np.eye(len(kept))
            fitted = SVC(C=1e6, kernel="precomputed").fit(raised, signs[kept])
            coefficients[kept[fitted.support_]] = fitted.dual_coef_[0]
            return coefficients

        with ThreadPoolExecutor(cores) as pool:
            return np.stack(list(pool.map(dual, targets))) @ standard

    def agree(head: LinearHead, theirs: np.ndarray) -> str:
        weights = np.asarray(head.kernel[...]).T[: len(theirs)] * scale
        gap = float(np.max(np.linalg.norm(weights - theirs, axis=1) / np.linalg.norm(theirs, axis=1)))
        # libsvm leaves the bias out of the penalty, which moves the weights a little.
        if not gap < 0.1:
            raise AssertionError(f"The weights differ by {gap:.1%}.")
        return f"weights within {gap:.1%}"

    peers = {LIBLINEAR: liblinear, "SVC on a precomputed Gram matrix, which is counted": libsvm}
    yield Case(
        f"{BINS} SVMs on {count} pyramids",
        ours,
        peers,
        agree,
        repeats=3,
        slow_seconds=5,
        scales={LIBLINEAR: BINS / cores},
    )
