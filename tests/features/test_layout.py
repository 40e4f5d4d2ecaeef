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
