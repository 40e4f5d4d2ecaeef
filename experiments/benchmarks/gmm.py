"""The paper's mixture, by the same EM steps from the same start, beside scikit-learn."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from experiments.benchmarks.harness import Case
from experiments.benchmarks.pyramids import car_crops
from jaxpose.features.gmm import Gmm, em, fit_gmm
from jaxpose.methods.dense import CODEBOOK_CROPS

ITERATIONS = 20


def _agree(ours: Gmm, theirs: GaussianMixture) -> str:
    gap = float(np.median(np.abs(np.asarray(ours.means) - theirs.means_) / np.sqrt(theirs.covariances_)))
    if not gap < 0.01:
        raise AssertionError(f"The means differ by {gap} deviations.")
    return f"means within {gap:.0e} deviations (median)"


def cases(data: Path | None) -> Iterator[Case]:
    method, crops, _ = car_crops(data, CODEBOOK_CROPS)
    key = jax.random.key(0)
    points = np.asarray(method.sample_points(crops, key)[1])
    start = jax.device_get(fit_gmm(key, points, method.components, iterations=0))

    def peer() -> GaussianMixture:
        mixture = GaussianMixture(
            method.components,
            covariance_type="diag",
            tol=0,
            reg_covar=1e-10,
            max_iter=ITERATIONS,
            init_params="random_from_data",
            weights_init=start.weights,
            means_init=start.means,
            precisions_init=1 / start.variances,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return mixture.fit(points)

    work = f"GMM, {len(points):,} points, {method.components} components, {ITERATIONS} iterations"
    yield Case(work, lambda: em(points, start, ITERATIONS), {"scikit-learn, float32": peer}, _agree, repeats=3)
