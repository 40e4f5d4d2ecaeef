import numpy as np
import pytest

from jaxpose.methods import dual


@pytest.mark.parametrize(("count", "width", "tolerance"), [(530, 50, 1e-5), (40, dual.WIDE + 3, 2e-4)])
def test_products_by_tiles_equal_the_whole_ones(count, width, tolerance):
    random = np.random.default_rng(0)
    features = (3 + random.normal(size=(count, 1)) + random.normal(size=(count, width))).astype(np.float16)
    design = dual.Design(lambda rows, columns: features[rows, columns], count)
    rows, coefficients = random.permutation(count)[3:], random.normal(size=(count - 3, 2)).astype(np.float32)
    centred = features[rows].astype(float) - design.mean
    assert design.variance == pytest.approx(features.astype(float).var(axis=0).sum(), rel=0.15)
    gram = centred @ centred.T / design.variance + 1
    np.testing.assert_allclose(design.gram(rows), gram, atol=tolerance * gram.max())
    outputs = design.outputs(rows, *design.weights(rows, coefficients))
    np.testing.assert_allclose(outputs, gram @ coefficients, atol=2e-3)
