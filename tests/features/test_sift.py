import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpose.data import synthetic
from jaxpose.features import sift

dense_sift = jax.jit(sift.dense_sift, static_argnums=1)


@pytest.fixture(scope="module")
def grey():
    picture = synthetic.render(0, 40.0)[10:71, 20:103]
    return sift.to_grey(jnp.asarray(picture)) + np.random.default_rng(0).uniform(0, 0.02, picture.shape[:2])


@pytest.mark.parametrize("grid", [sift.Grid(), sift.Grid(scales=2, patch=12, step=3)])
def test_every_scale_matches_vlfeat(vlfeat, grey, grid):
    levels = sift.scale_space(grey, grid)
    theirs = [vlfeat.dense_sift(np.asarray(level), grid.patch, grid.step) for level in levels]
    places = [(centres + 0.5) / level.shape[::-1] for (_, centres), level in zip(theirs, levels, strict=True)]
    # VLFeat's square root is approximate.
    np.testing.assert_allclose(dense_sift(grey, grid), np.concatenate([found for found, _ in theirs]), atol=1e-3)
    np.testing.assert_allclose(grid.locations(*grey.shape), np.concatenate(places), atol=1e-6)


def test_scales_are_a_root_of_two_apart_while_a_patch_fits():
    assert sift.Grid().shapes(128, 256) == [(128, 256), (91, 181), (64, 128), (45, 91), (32, 64)]
    assert sift.Grid().shapes(64, 256) == [(64, 256), (45, 181), (32, 128)]


def test_gain_and_offset_change_nothing_and_a_flat_picture_gives_zeros(grey):
    pictures = jnp.stack([grey, 0.5 * grey + 0.1, jnp.full_like(grey, 0.7)])
    plain, dimmed, flat = jax.jit(jax.vmap(lambda picture: sift.dense_sift(picture, sift.Grid())))(pictures)
    np.testing.assert_allclose(plain, dense_sift(grey, sift.Grid()), atol=1e-5)
    np.testing.assert_allclose(dimmed, plain, atol=1e-3)
    assert np.abs(flat).max() < 0.01


def test_sift_plus_location_has_130_values_that_sum_to_one(grey):
    descriptors, locations = dense_sift(grey, sift.Grid()), sift.Grid().locations(*grey.shape)
    joined = np.c_[descriptors, locations]
    expected = joined / joined.sum(axis=1, keepdims=True)
    assert expected.shape[1] == 130
    np.testing.assert_allclose(sift.enrich(descriptors, locations, root=False), expected, atol=1e-6)
    np.testing.assert_allclose(sift.enrich(descriptors, locations, root=True), np.sqrt(expected), atol=1e-5)
