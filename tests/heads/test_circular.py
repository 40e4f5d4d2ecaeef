import jax
import numpy as np
import pytest

from jaxpose import circle
from jaxpose.heads import circular, svm
from jaxpose.methods import dual, solving
from jaxpose.methods.linear import Bumps
from jaxpose.methods.parts import Choice, Params
from jaxpose.records.labels import Labels
from jaxpose.training.store import FeatureStore


@pytest.fixture(scope="module")
def problem():
    random = np.random.default_rng(0)
    azimuth = random.uniform(0, 360, 300).astype(np.float32)
    features = circular.basis(azimuth, 4) @ random.normal(size=(8, 150)) + 3 * random.normal(size=(300, 150)) + 5
    return features.astype(np.float32), azimuth


@pytest.fixture
def design(problem, monkeypatch):
    # Several tiles each way, the last of them partial.
    monkeypatch.setattr(dual, "TILE_ROWS", 128)
    monkeypatch.setattr(dual, "TILE_COLUMNS", 64)
    return dual.Design(lambda rows, columns: problem[0][rows, columns], 300)


def test_ridge_agrees_with_scikit_learn(problem, design, peer):
    features, azimuth = problem
    scaled = np.column_stack([(features - design.mean) / design.variance**0.5, np.ones(300)])
    reference = peer("sklearn.linear_model").Ridge(0.3, fit_intercept=False).fit(scaled, circular.targets(azimuth))
    head = circular.fit(features, azimuth, strength=0.3)
    np.testing.assert_allclose(jax.vmap(head)(features), reference.predict(scaled), atol=3e-4)


@pytest.mark.parametrize("gram_rows", [1000, 100])
def test_weights_count_as_in_weighted_least_squares(problem, peer, monkeypatch, gram_rows):
    monkeypatch.setattr(solving, "GRAM_ROWS", gram_rows)
    (features, azimuth), weight = problem, np.resize(np.float32([1, 0.1, 0.1]), 300)
    store = FeatureStore(features[0], 300)
    for row in features:
        store.append(row)
    labels = Labels(np.arange(300), azimuth[:, None], np.zeros(300), np.full(300, -1), weight)
    learner = Bumps().learner(Params(), store)
    scaled = np.column_stack([(features - learner.design.mean) / learner.design.variance**0.5, np.ones(300)])
    reference = (
        peer("sklearn.linear_model").Ridge(1.0, fit_intercept=False).fit(scaled, Bumps().targets(labels), weight)
    )
    head = learner.fit(labels, [Choice(1.0)]).head
    np.testing.assert_allclose(jax.vmap(head)(features), reference.predict(scaled), atol=1e-3)


@pytest.mark.parametrize("head", ["circular", "svm"])
def test_streaming_reaches_the_solution_of_the_whole_gram_matrix(problem, design, head):
    rows, azimuth = np.arange(300), problem[1]
    solve = {"circular": circular.solve, "svm": svm.solve}[head]
    targets = (
        circular.targets(azimuth) if head == "circular" else np.asarray(svm.targets(azimuth, 8, suppression_deg=10.0))
    )
    gram = design.gram(rows)
    exact = gram @ dual.solve_block(solve, gram, targets, np.zeros_like(targets), 1.0)[0]
    kernel, bias, converged = dual.solve_streamed(solve, design, rows, targets, 1.0, tolerance=2e-3)
    assert converged
    assert np.linalg.norm(design.outputs(rows, kernel, bias) - exact) < 0.01 * np.linalg.norm(exact)
    assert not dual.solve_streamed(solve, design, rows, targets, 1.0, max_passes=1)[2]


def test_a_target_peaks_at_its_label_and_a_coarse_one_is_flatter():
    exact, coarse = (
        circular.score(row, circle.GRID_DEG) for row in circular.targets(np.full(2, 77.0), np.array([0, 45.0]))
    )
    assert np.argmax(exact) == np.argmax(coarse) == 77
    assert coarse[102] / coarse[77] > 0.75 > 0.6 > exact[102] / exact[77]


def test_targets_work_under_jit_and_do_not_depend_on_their_batch():
    labels = np.array([77.0, 90.0, 180.0, 270.0], np.float32)
    np.testing.assert_allclose(jax.jit(circular.targets)(labels)[:1], circular.targets(labels[:1]), atol=1e-5)


def test_fit_has_a_gradient_by_the_features_and_by_the_labels(problem, assert_gradient):
    features, azimuth = problem[0][:30, :12], problem[1][:30]

    def score(x, labels):
        return circular.score(circular.fit(x, labels)(features[0]), azimuth[0] + 9)

    assert_gradient(lambda x: score(x, azimuth), features)
    assert_gradient(lambda labels: score(features, labels), azimuth)
