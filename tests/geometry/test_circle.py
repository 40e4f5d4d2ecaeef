import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxpose import circle
from jaxpose.heads import circular

angles = st.floats(-1e6, 1e6)


@settings(derandomize=True)
@given(angles, angles)
def test_arithmetic_laws(a, b):
    assert 0 <= circle.wrap(a) < 360
    assert circle.distance(a, b) == pytest.approx(circle.distance(b, a), abs=1e-6)
    assert circle.distance(b + circle.difference(a, b), a) < 1e-6
    assert circle.distance(a, a + 120, symmetry=3) < 1e-6


def test_a_tiny_negative_angle_wraps_below_360():
    assert circle.wrap(-1e-20) == 0
    assert circle.wrap(jnp.float32(-1e-6)) == 0


def test_bins_are_centred_on_zero():
    assert circle.bin_index(np.array([337.6, 22.4, 22.6, 337.4, -45]), 8).tolist() == [0, 0, 1, 7, 7]


@pytest.mark.parametrize("width", [5.0, 60.0, 400.0])
def test_the_kernel_is_positive_definite_at_any_width(width):
    grid = jnp.arange(0.0, 360.0, 15.0)
    assert np.linalg.eigvalsh(np.asarray(circle.kernel(grid[:, None], grid[None], width))).min() > -1e-5


def best(coefficients):
    return circle.maximise(lambda angle: circular.score(coefficients, angle))


def test_refinement_beats_the_grid_and_matches_a_fine_search():
    coefficients = jax.random.normal(jax.random.key(0), (200, 32))
    found = jax.jit(jax.vmap(best))(coefficients)
    reached = jax.vmap(circular.score)(coefficients, found.azimuth_deg)
    curves = jax.vmap(circular.score, (0, None))(coefficients, jnp.arange(0, 360, 0.02))
    assert np.all(reached >= curves[:, ::50].max(axis=1) - 1e-4)
    np.testing.assert_allclose(reached, curves.max(axis=1), atol=1e-3)
    assert np.all(circle.distance(found.azimuth_deg, found.runner_up_deg) >= 30)


def test_the_runner_up_is_the_second_peak_and_the_seam_is_no_edge():
    found = circle.maximise(lambda a: circle.kernel(a, 359.7, 10.0) + 0.8 * circle.kernel(a, 170.0, 10.0))
    assert found == pytest.approx((359.7, 170), abs=0.02)


def test_a_flat_score_gives_a_finite_answer_and_gradient():
    value, gradient = jax.jit(jax.value_and_grad(lambda c: best(c).azimuth_deg))(jnp.zeros(32))
    assert np.isfinite(value) and np.isfinite(gradient).all()


def test_the_refined_angle_has_the_implicit_derivative():
    def peak(centre):
        return circle.maximise(lambda a: circle.kernel(a, centre, 20.0) + circle.kernel(a, 110.0, 20.0)).azimuth_deg

    # Two equal bumps peak half way between them.
    assert jax.jit(jax.grad(peak))(100.3) == pytest.approx(0.5, abs=1e-2)
    assert jax.jit(jax.jacfwd(peak))(100.3) == pytest.approx(0.5, abs=1e-2)


def test_candidates_turn_refinement_off():
    assert (
        circle.maximise(lambda a: circle.kernel(a, 100.0, 30.0), candidates_deg=circle.bin_centres(8)).azimuth_deg == 90
    )


def test_refine_goes_all_the_way_from_an_integer_start_and_wraps():
    assert circle.refine(lambda a: circle.kernel(a, 310.4, 30.0), 20) == pytest.approx(310.4, abs=0.02)
