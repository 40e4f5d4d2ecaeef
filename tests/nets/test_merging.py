import jax
import numpy as np
import pytest

from jaxpose.methods.patches import load_dinov2
from jaxpose.nets import merging
from jaxpose.nets.merging import Tokens


@pytest.fixture(scope="module")
def merge(tiny_backbone):
    block = load_dinov2(str(tiny_backbone), "float32")[0].blocks[0]
    return jax.jit(lambda tokens, share, number=2: merging.before(number, block, tokens, share), static_argnums=(1, 2))


VALUES = jax.random.normal(jax.random.key(0), (21, 32))


def test_equal_tokens_merge_and_nothing_is_lost(merge):
    values = VALUES.at[np.array([2, 8, 12, 20])].set(VALUES[np.array([5, 5, 1, 19])])
    merged = merge(Tokens.of(values), 0.2)
    assert len(merged.values) == 17
    np.testing.assert_allclose(merged.spread(), values, atol=1e-6)


def test_a_token_stays_the_mean_of_its_patches(merge):
    merged = merge(merge(Tokens.of(VALUES), 0.5), 0.3)
    assert len(merged.values) == 8 and np.flatnonzero(merged.owners == 0).tolist() == [0]
    means = [VALUES[np.asarray(merged.owners) == index].mean(axis=0) for index in range(8)]
    np.testing.assert_allclose(merged.values, means, atol=1e-6)


def test_ties_leave_no_token_empty(merge):
    assert np.isfinite(merge(Tokens.of(0 * VALUES + 1), 0.3).values).all()


def test_other_blocks_take_every_token(merge):
    assert len(merge(Tokens.of(VALUES), 0.3, 3).values) == 21
