import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpose.features import pyramid
from jaxpose.features.fisher import fisher_pyramid
from jaxpose.features.gmm import Gmm
from jaxpose.features.words import word_pyramid

random = np.random.default_rng(0)
POINTS = random.normal(size=(2, 300, 6)).astype(np.float32)
# The last column of fine cells is empty.
LOCATIONS = random.uniform(0, [0.75, 1], (300, 2)).astype(np.float32)
MIXTURE = [np.float32(x) for x in (random.dirichlet([5] * 5), random.normal(size=(5, 6)), random.uniform(1, 2, (5, 6)))]


def members():
    """The points of each of the 21 cells, found one by one."""
    for side in (4, 2, 1):
        for row, column in np.ndindex(side, side):
            yield (np.floor(LOCATIONS * side) == (column, row)).all(axis=1)


def test_each_cell_is_the_improved_fisher_vector_of_vlfeat(vlfeat):
    def encode(points):
        return pyramid.join(fisher_pyramid(Gmm(*map(jnp.asarray, MIXTURE)), points, LOCATIONS, levels=3), root=True)

    for points, ours in zip(POINTS, jax.jit(jax.vmap(encode))(POINTS), strict=True):
        theirs = [vlfeat.fisher(points[inside], *MIXTURE, vlfeat.IMPROVED) for inside in members()]
        np.testing.assert_allclose(ours * np.sqrt(21), np.ravel(theirs), atol=1e-3)


def test_words_are_counted_in_each_cell():
    words, points = MIXTURE[1], POINTS[0]
    owners = np.linalg.norm(points[:, None] - words, axis=2).argmin(axis=1)
    counts = jax.jit(lambda words, points: word_pyramid(words, points, LOCATIONS, levels=3))(words, points)
    np.testing.assert_array_equal(counts, [np.bincount(owners[inside], minlength=5) for inside in members()])


def test_join_gives_cells_one_length():
    joined = pyramid.join(jnp.array([[3.0, -4.0], [0.0, 50.0]]), root=False)
    np.testing.assert_allclose(joined * np.sqrt(2), [0.6, -0.8, 0, 1], atol=1e-6)


def test_average_cells_splits_border_pixels_and_never_enlarges():
    averaged = pyramid.average_cells(jnp.array([[[3.0], [6.0], [12.0]]]), 2, 2)
    assert np.ravel(averaged) == pytest.approx([4, 10])
