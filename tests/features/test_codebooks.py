import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpose.features.gmm import CHUNK, Gmm, em, fit_gmm
from jaxpose.features.kmeans import lloyd
from jaxpose.features.pca import fit_pca, project

# Two chunks and a part of one.
COUNT = 2 * CHUNK + 345


@pytest.fixture(scope="module")
def points():
    random = np.random.default_rng(0)
    centres = random.normal(0, 2, (4, 5))
    return jnp.asarray(centres[random.integers(4, size=COUNT)] + random.normal(3, [1, 2, 0.5, 1, 3], (COUNT, 5)))


def start(means):
    return Gmm(jnp.full(len(means), 1 / len(means)), means, jnp.ones_like(means))


def test_pca_matches_scikit_learn(peer, points):
    expected = peer("sklearn.decomposition").PCA(3).fit_transform(np.asarray(points, float))
    np.testing.assert_allclose(project(fit_pca(points, 3), points), expected, atol=2e-3)


def test_kmeans_matches_scikit_learn(peer, points):
    oracle = peer("sklearn.cluster").KMeans(6, init=np.asarray(points[:6]), max_iter=3, tol=0).fit(np.asarray(points))
    np.testing.assert_allclose(lloyd(points, points[:6], 3), oracle.cluster_centers_, atol=1e-4)


def test_a_centre_without_points_stays(points):
    assert (lloyd(points, points[:6].at[2].set(1000.0), 3)[2] == 1000).all()


@pytest.mark.filterwarnings("ignore:Best performing initialization")
@pytest.mark.parametrize("steps", [1, 10])
def test_em_steps_match_scikit_learn(peer, points, steps):
    weights, means, variances = (np.asarray(part, float) for part in start(points[:4]))
    oracle = peer("sklearn.mixture").GaussianMixture(4, covariance_type="diag", tol=0, reg_covar=0, max_iter=steps)
    oracle.set_params(weights_init=weights, means_init=means, precisions_init=1 / variances)
    oracle.fit(np.asarray(points, float))
    expected = oracle.weights_, oracle.means_, oracle.covariances_
    for ours, theirs in zip(em(points, start(points[:4]), steps), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)


def test_an_empty_component_keeps_its_place_and_a_positive_weight(points):
    fitted = em(points, start(points[:4].at[0].set(500.0)), 5)
    assert 0 < fitted.weights[0] < 1e-4
    assert fitted.weights.sum() == pytest.approx(1)
    np.testing.assert_allclose(fitted.means[0], 500)


@pytest.mark.parametrize("repeated", [COUNT // 2, COUNT])
def test_variances_do_not_collapse_on_repeated_points(points, repeated):
    fitted = fit_gmm(jax.random.key(0), points.at[:repeated].set(9.0).at[:, 0].set(1.0), 4)
    assert all(np.isfinite(part).all() for part in fitted)
    assert fitted.variances.min() > 0
    assert (fitted.variances[:, 1:].min() > 1e-3) == (repeated < COUNT)
