import jax
import numpy as np
import pytest

from jaxpose.features import pyramid, sift
from jaxpose.features.fisher import fisher_pyramid
from jaxpose.features.gmm import Gmm, em, fit_gmm
from jaxpose.features.kmeans import lloyd
from jaxpose.features.words import word_pyramid

GRID = sift.Grid(2, 8, 4)
PIXELS = np.random.default_rng(0).integers(256, size=(24, 24, 3), dtype=np.uint8)


@jax.jit
def codes(pixels):
    places = GRID.locations(24, 24)
    points = sift.enrich(sift.dense_sift(sift.to_grey(pixels), GRID), places, root=True)[:, -6:]
    words = lloyd(points, points[:3], 2)
    gmm = em(points, Gmm(np.full(3, 1 / 3, "f"), words, np.full((3, 6), 0.01, "f")), 2)
    fisher = pyramid.join(fisher_pyramid(gmm, points, places, levels=2), root=False)
    return fisher, word_pyramid(words, points, places, levels=2), fit_gmm(jax.random.key(0), points, 1)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_x64_gives_the_same_codes_for_any_input(dtype):
    expected = codes(PIXELS)
    with jax.enable_x64(True):
        found = codes(PIXELS.astype(dtype))
    assert dtype != np.float64 or found[0].dtype == dtype
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-3), found, expected)
