"""Eq. 7's affinity and its principal eigenvector, beside NumPy with `eigsh` and beside pygmtools.

pygmtools can build an affinity only over all pairs of nodes, so it solves the matrix that NumPy builds.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pygmtools
from scipy.sparse.linalg import eigsh

from experiments.benchmarks.harness import Case
from jaxpose.generative import affinity, principal_eigenvector

TAU1_DEG, TAU2, TOLERANCE = 30.0, 1.5, 1e-4
CANDIDATES_A_FEATURE = 5


def problem(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each feature's first candidate lies near it, and the others farther off, as a search by location leaves them."""
    random = np.random.default_rng(0)
    features = random.random((count // CANDIDATES_A_FEATURE, 2))
    query = np.repeat(features, CANDIDATES_A_FEATURE, axis=0)
    scatter = np.where(np.arange(count) % CANDIDATES_A_FEATURE == 0, 0.02, 0.2)
    model = query + scatter[:, None] * random.normal(size=query.shape)
    return features.astype(np.float32), model.astype(np.float32), random.uniform(0.3, 1, count).astype(np.float32)


def numpy_affinity(features: np.ndarray, model: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Eq. 6 and 7 in float32, with the query's segments measured once a pair of features."""

    def attributes(locations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        dx, dy = (axis[None] - axis[:, None] for axis in np.ascontiguousarray(locations.T))
        return np.arctan2(dy, dx), np.sqrt(dx * dx + dy * dy)

    repeats = len(model) // len(features)
    angle, length = (array.repeat(repeats, 0).repeat(repeats, 1) for array in attributes(features))
    model_angle, model_length = attributes(model)
    beta = np.abs(angle - model_angle)
    beta = np.minimum(beta, 2 * np.pi - beta)
    rho = length / np.maximum(model_length, 1e-12)
    by_length = np.maximum(np.minimum(TAU2 - rho, TAU2 * rho - 1), 0)
    by_angle = np.maximum(1 - beta / np.float32(np.deg2rad(TAU1_DEG)), 0)
    m = distances.max()
    matrix = m / (TAU2 - 1) ** 2 * np.square(by_angle * by_length)
    np.fill_diagonal(matrix, np.log10(m - distances + 1))
    return matrix


def _with_eigsh(features: np.ndarray, model: np.ndarray, distances: np.ndarray) -> np.ndarray:
    matrix = numpy_affinity(features, model, distances)
    return eigsh(matrix, k=1, which="LA", v0=np.ones_like(distances), ncv=8, tol=TOLERANCE)[1][:, 0]


def _with_pygmtools(features: np.ndarray, model: np.ndarray, distances: np.ndarray) -> np.ndarray:
    matrix = numpy_affinity(features, model, distances)
    return pygmtools.sm(matrix, n1=CANDIDATES_A_FEATURE, n2=len(features), backend="numpy").T.ravel()


@jax.jit
def _ours(features: jax.Array, model: jax.Array, distances: jax.Array) -> jax.Array:
    query, valid = features.repeat(CANDIDATES_A_FEATURE, axis=0), np.ones(len(model), bool)
    matrix = affinity(query, model, distances, valid, tau1_deg=TAU1_DEG, tau2=TAU2)
    return principal_eigenvector(matrix, tolerance=TOLERANCE).vector


def _agree(ours: jax.Array, theirs: np.ndarray) -> str:
    gap = float(np.linalg.norm(np.asarray(ours) - np.abs(theirs) / np.linalg.norm(theirs)))
    if not gap < 2e-3:
        raise AssertionError(f"The eigenvectors are {gap} apart.")
    return f"unit vectors within {gap:.0e}"


def cases(data: Path | None) -> Iterator[Case]:
    for count in (1000, 2500):
        inputs = problem(count)
        peers = {"NumPy and eigsh": partial(_with_eigsh, *inputs), "pygmtools": partial(_with_pygmtools, *inputs)}
        yield Case(f"affinity and eigenvector, {count} candidates", partial(_ours, *inputs), peers, _agree, repeats=21)
