import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpose.generative import affinity, principal_eigenvector
from jaxpose.generative.graph import match_log_probability, nearest

build = jax.jit(lambda *arrays, tau1_deg=30.0: affinity(*arrays, tau1_deg=tau1_deg, tau2=1.5))
solve = jax.jit(lambda matrix: principal_eigenvector(matrix, tolerance=1e-6, max_iterations=500))


def segment(angle_deg, length):
    return np.array([[0, 0], [length * np.cos(np.deg2rad(angle_deg)), length * np.sin(np.deg2rad(angle_deg))]], "f")


@pytest.fixture(scope="module")
def problem():
    random = np.random.default_rng(0)
    query = random.random((8, 2), "f").repeat(3, axis=0)
    return query, query + random.normal(0, 0.1, query.shape).astype("f"), random.random(24, "f"), np.ones(24, bool)


@pytest.mark.parametrize(
    ("query", "model", "tau1_deg", "share"),
    [
        ((40, 1), (40, 1), 30, 1),
        ((10, 1), (25, 1), 30, 1 / 4),
        # Angles that wrap, at either place where a convention might cut the circle.
        ((355, 1), (5, 1), 30, 4 / 9),
        ((175, 1), (-175, 1), 30, 4 / 9),
        ((0, 1.25), (0, 1), 30, 1 / 4),
        ((0, 0.8), (0, 1), 30, 0.16),
        ((0, 1.25), (15, 1), 30, 1 / 16),
        ((0, 1), (60, 1), 90, 1 / 9),
        ((0, 1), (31, 1), 30, 0),
        ((0, 1), (180, 1), 30, 0),
        ((0, 1), (170, 1), 90, 0),
        ((0, 1.6), (0, 1), 30, 0),
        ((0, 0.6), (0, 1), 30, 0),
        # Two candidates of one feature, and two for one cluster.
        ((0, 0), (0, 1), 30, 0),
        ((0, 1), (0, 0), 30, 0),
    ],
)
def test_equation_7_by_hand(query, model, tau1_deg, share):
    matrix = build(segment(*query), segment(*model), np.array([2, 11], "f"), np.ones(2, bool), tau1_deg=float(tau1_deg))
    np.testing.assert_allclose(matrix, [[1, 11 * share], [11 * share, 0]], atol=1e-4)


def test_eigenvector_agrees_with_eigh(problem):
    matrix = build(*problem)
    values, vectors = np.linalg.eigh(np.asarray(matrix, float))
    vector, value, converged = solve(matrix)
    assert converged
    np.testing.assert_allclose(vector, np.abs(vectors[:, -1]), atol=1e-5)
    np.testing.assert_allclose(value, values[-1], rtol=1e-5)


def test_eigenvector_agrees_with_pygmtools(problem, peer):
    matrix = build(*problem)
    theirs = peer("pygmtools").sm(np.asarray(matrix), n1=3, n2=8, max_iter=500, backend="numpy").T.ravel()
    np.testing.assert_allclose(solve(matrix).vector, theirs / np.linalg.norm(theirs), atol=1e-4)


def test_the_cap_is_reported(problem):
    assert not principal_eigenvector(build(*problem), max_iterations=2).converged


def test_implicit_derivative_agrees_with_finite_differences(problem):
    matrix, random = np.asarray(build(*problem), float), np.random.default_rng(1)
    direction, weights = random.normal(size=(24, 24)), random.normal(size=24)
    direction += direction.T

    def exact(step):
        values, vectors = np.linalg.eigh(matrix + step * direction)
        return np.abs(vectors[:, -1]) @ weights + values[-1]

    def ours(step):
        vector, value, _ = solve(matrix + step * direction)
        return vector @ weights + value

    np.testing.assert_allclose(jax.jit(jax.grad(ours))(0.0), (exact(1e-6) - exact(-1e-6)) / 2e-6, rtol=1e-3)


def test_masked_candidates_take_no_part(problem):
    *arrays, _ = problem
    valid = np.arange(24) < 18
    spoiled = [np.where(valid.reshape(-1, *[1] * (array.ndim - 1)), array, 50).astype("f") for array in arrays]
    matrices = np.stack([build(*arrays, valid), build(*spoiled, valid), build(*arrays, ~problem[3])])
    plain, padded, empty = jax.vmap(solve)(matrices).vector
    np.testing.assert_array_equal(plain, padded)
    assert plain[:18].sum() > 1 and not plain[18:].any() and not empty.any()


def test_equation_11():
    probability = np.exp(match_log_probability(jnp.array([[0.3, 0.4], [0.0, 0.0]])))
    np.testing.assert_allclose(probability, [[0.36, 0.64], [0.5, 0.5]], atol=1e-5)


def test_nearest_agrees_with_sorting():
    queries, points = np.split(np.random.default_rng(0).normal(size=(200, 5)).astype("f"), [130])
    expected = np.argsort(np.linalg.norm(queries[:, None] - points[None], axis=2), axis=1)[:, :3]
    np.testing.assert_array_equal(jax.jit(nearest, static_argnums=2)(queries, points, 3), expected)
