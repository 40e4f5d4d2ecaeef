import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpose import circle
from jaxpose.heads import svm


@pytest.fixture(scope="module")
def problem():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 360, 80).astype(np.float32)
    features = np.c_[np.cos(np.deg2rad(angles)), np.sin(np.deg2rad(angles)), rng.normal(0, 0.1, (80, 30))]
    features -= features.mean(axis=0)
    return angles, features, jnp.asarray(features @ features.T + 1, jnp.float32)


@pytest.mark.parametrize("c", [0.1, 1.0, 50.0])
def test_reaches_the_objective_of_liblinear(peer, problem, c):
    angles, features, gram = problem
    targets = svm.targets(angles, 8, suppression_deg=10.0)
    solution = svm.solve(gram, targets, jnp.zeros_like(targets), 1 / (2 * c), tolerance=1e-4)
    assert solution.converged
    extended = np.c_[features, np.ones(len(features))]
    for labels, dual in zip(np.asarray(targets).T, np.asarray(solution.dual).T, strict=True):
        kept = labels != 0
        oracle = peer("sklearn.svm").LinearSVC(C=c, tol=1e-8, max_iter=100_000).fit(features[kept], labels[kept])
        ours, theirs = (
            w @ w / 2 + c * np.sum(np.maximum(0, 1 - labels[kept] * (extended[kept] @ w)) ** 2)
            for w in (extended.T @ dual, np.r_[oracle.coef_[0], oracle.intercept_])
        )
        assert ours == pytest.approx(theirs, rel=1e-4)
        assert not dual[~kept].any()


def test_a_block_given_the_others_as_offset_keeps_the_joint_solution(problem):
    angles, _, gram = problem
    targets = svm.targets(angles, 8, suppression_deg=10.0)
    whole = svm.solve(gram, targets, jnp.zeros_like(targets), 0.5, tolerance=1e-4).dual
    first = jnp.arange(80)[:, None] < 50
    block = svm.solve(gram, targets * first, gram @ (whole * ~first), 0.5, tolerance=1e-4).dual
    np.testing.assert_allclose(block, whole * first, atol=1e-3)


def test_says_when_it_stopped_early(problem):
    angles, _, gram = problem
    targets = svm.targets(angles, 8, suppression_deg=10.0)
    assert not svm.solve(gram, targets, jnp.zeros_like(targets), 1e-3, max_iterations=1).converged


def test_suppression_reaches_from_the_edge_of_a_bin():
    angles = np.array([0, 22, 23, 32, 33, 328, 327], np.float32)
    assert svm.targets(angles, 8, suppression_deg=10.0)[:, 0].tolist() == [1, 1, 0, 0, -1, 0, -1]
    assert svm.targets(angles, 8, suppression_deg=0.0)[:, 0].tolist() == [1, 1, -1, -1, -1, -1, -1]


def test_ten_degrees_drop_only_the_neighbours_of_a_fifteen_degree_grid():
    views = np.array([330, 345, 0, 15, 30], np.float32)
    assert svm.targets(views, 24, suppression_deg=10.0)[:, 0].tolist() == [-1, 0, 1, 0, -1]


def test_a_bin_never_loses_all_its_negatives():
    assert svm.targets(np.array([0.0, 15.0]), 24, suppression_deg=10.0)[:, :2].tolist() == [[1, -1], [-1, 1]]


def test_an_empty_bin_never_wins(problem):
    angles, features, gram = problem
    targets = svm.targets(angles / 2, 8, suppression_deg=10.0)
    dual = np.asarray(svm.solve(gram, targets, jnp.zeros_like(targets), 0.05).dual)
    strangers = np.random.default_rng(1).normal(0, 0.3, (2000, features.shape[1]))
    assert ((strangers @ features.T + 1) @ dual).argmax(axis=1).max() == 4


def test_score_passes_through_the_bins_and_is_periodic():
    values = jnp.array([3.0, -1.0, 0.5, 2.0])
    np.testing.assert_allclose(svm.score(values, circle.bin_centres(4)), values, atol=1e-6)
    assert svm.score(values, -45.0) == pytest.approx(2.5)
    assert jax.grad(svm.score, argnums=1)(values, 315.0) > 0
