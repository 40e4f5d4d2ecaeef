import jax
import numpy as np

from jaxpose.features import readout


def test_a_belief_peaks_where_its_first_harmonics_point():
    coefficients = np.zeros((3, 2, readout.HARMONICS), np.float32)
    peaks = np.deg2rad([200, -25, 300])
    coefficients[:, 0, 0], coefficients[:, 1, 0] = 30 * np.cos(peaks), 30 * np.sin(peaks)
    # Only the class token's first entry is read.
    kernel = np.zeros((4 * (1 + readout.CELLS**2), readout.OUTPUTS), np.float32)
    kernel[0] = np.concatenate([coefficients.ravel(), np.arange(9)])
    tokens = np.zeros((1 + 4 * 5, 4), np.float32)
    tokens[0, 0] = 1
    head = readout.Readout(*jax.device_put((kernel, np.zeros(readout.OUTPUTS, np.float32))))
    belief = jax.jit(readout.believe, static_argnums=2)(head, tokens, (4, 5))
    assert [int(np.argmax(x)) for x in belief[:3]] == [200, 90 - 25, 300]
    np.testing.assert_allclose([np.sum(x) for x in belief[:3]], 1, rtol=1e-5)
    np.testing.assert_array_equal(belief.matrix.ravel(), np.arange(9))
