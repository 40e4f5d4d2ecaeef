import jax.numpy as jnp
import numpy as np

from jaxpose.features import layout


def two_parts(first, second):
    return jnp.zeros((6, 12, 3)).at[2, first, 0].set(1.0).at[2, second, 1].set(1.0)


def test_pairs_ignore_a_shift_and_change_sign_in_a_mirror():
    order = layout.pairs(two_parts(1, 3))
    assert abs(order[0]) > 0.99
    np.testing.assert_allclose(layout.pairs(two_parts(7, 9)), order, atol=1e-6)
    np.testing.assert_allclose(layout.pairs(two_parts(3, 1)), -order, atol=1e-6)


def test_pooling_keeps_a_constant_and_the_place_of_a_peak():
    np.testing.assert_allclose(layout.pool(jnp.full((6, 12, 2), 3.0), 4), 3.0, rtol=1e-6)
    assert np.argmax(layout.pool(two_parts(10, 1), 3)[..., 0]) == 1 * 3 + 2


def test_detail_tells_a_shift_of_one_patch_that_the_grid_blurs():
    def likeness(features):
        one, other = (np.ravel(features(two_parts(first, 10))[..., :1]) for first in (4, 5))
        return one @ other / np.linalg.norm(one) / np.linalg.norm(other)

    assert likeness(lambda parts: layout.pool(parts, 6)) > 0.8
    assert likeness(lambda parts: layout.detail(parts).reshape(12, 12, 3)) < 0.2


def test_each_group_of_features_has_its_share_of_the_variance():
    tokens = jnp.asarray(np.random.default_rng(0).normal(size=(20, 5, 7, 40)), jnp.float32)
    fitted = layout.fit_layout(tokens, 3)
    variances = np.var([layout.describe(fitted, crop, 3) for crop in tokens], axis=0)
    grid, _, detail = np.split(variances, [3 * 3 * 40, -32 * 12 * 12])
    np.testing.assert_allclose([grid.sum(), detail.sum()], [1, 2], rtol=1e-3)
