"""One set of laws, on every space."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpose import circle, rotations
from jaxpose.geometry import maximiser
from jaxpose.geometry.circle import Circle
from jaxpose.geometry.rotations import Rotations

ANGLES = np.random.default_rng(0).uniform([0, -90, -180], [360, 90, 180], (60, 3))


@pytest.fixture(params=[Circle(), Circle(3), Rotations(), Rotations(2)], ids=repr)
def space(request):
    return request.param


def bump(space, centre):
    """A smooth score with its peak at the centre, and at the viewpoints that look the same."""
    azimuths = np.arange(space.symmetry) * space.period_deg
    if isinstance(space, Circle):
        return lambda point: jnp.sum(circle.kernel(point, centre + azimuths, 20.0))
    turns = rotations.from_angles(0, 0, 0)[None] @ rotations.from_angles(azimuths, 0, 0)
    return lambda point: jnp.sum(jnp.exp(-4 * jnp.sum((point[None] - centre[None] @ turns) ** 2, axis=(1, 2))))


def test_distance_is_a_metric(space):
    a, b, c = (space.from_angles(part) for part in np.split(ANGLES, 3))
    np.testing.assert_allclose(space.distance(a, a), 0, atol=1e-6)
    np.testing.assert_allclose(space.distance(a, b), space.distance(b, a))
    assert np.all(space.distance(a, c) <= space.distance(a, b) + space.distance(b, c) + 1e-9)


def test_viewpoints_that_look_the_same_are_one_point(space):
    points, turned = space.from_angles(ANGLES), space.from_angles(ANGLES + np.array([space.period_deg, 0, 0]))
    np.testing.assert_allclose(space.distance(points, turned), 0, atol=1e-5)
    named = space.angles(points)
    assert named[:, 0].max() < space.period_deg
    np.testing.assert_allclose(space.distance(space.from_angles(named), points), 0, atol=1e-5)


def test_a_step_goes_as_far_as_its_tangent_is_long_and_can_be_undone(space):
    point, tangent = jnp.asarray(space.from_angles(ANGLES[0])), jnp.array([12.0, -20.0, 9.0])[: space.dimensions]
    moved = space.step(point, tangent)
    assert space.distance(point, moved) == pytest.approx(np.linalg.norm(tangent), abs=1e-3)
    assert space.distance(point, space.step(moved, -tangent)) < 1e-3


def test_mirroring_is_an_isometry_that_undoes_itself(space):
    a, b = (space.from_angles(part) for part in np.split(ANGLES, 2))
    np.testing.assert_allclose(space.distance(space.mirror(space.mirror(a, 35.0), 35.0), a), 0, atol=1e-5)
    np.testing.assert_allclose(space.distance(space.mirror(a, 35.0), space.mirror(b, 35.0)), space.distance(a, b))
    expected = space.from_angles(np.array([70.0 - 10, 20, -30]))
    assert space.distance(space.mirror(space.from_angles(np.array([10.0, 20, 30])), 35.0), expected) < 1e-5


def test_the_grid_covers_the_space(space):
    away = space.distance(space.from_angles(ANGLES)[:, None], space.grid().points[None])
    assert away.min(axis=1).max() <= (0.5 if isinstance(space, Circle) else 15)


def test_a_flat_density_has_a_balls_share_near_any_point(space):
    point = jnp.asarray(space.from_angles(ANGLES[1]))
    drawn = np.random.default_rng(1).uniform([0, -1, 0], [360, 1, 360], (200_000, 3))
    drawn[:, 1] = np.rad2deg(np.arcsin(drawn[:, 1]))
    counted = np.mean(space.distance(space.from_angles(drawn), np.asarray(point)[None]) <= 40)
    assert space.share(40.0) == pytest.approx(counted, rel=0.05)
    assert space.mass_near(lambda _: jnp.array(space.flat), point, 40.0) == pytest.approx(space.share(40.0), rel=1e-3)


def test_the_maximiser_finds_peaks_at_the_poles_too_and_their_rivals(space):
    other = jnp.asarray(space.from_angles(np.array([10.0 + space.period_deg / 2, -20, 100])))

    @jax.jit
    def search(centre):
        return maximiser.maximise(space, lambda x: bump(space, centre)(x) + 0.5 * bump(space, other)(x))

    for elevation in (17.3, 90.0, -89.5):
        centre = jnp.asarray(space.from_angles(np.array([10.4, elevation, -33.0])))
        best, rival = search(centre)
        assert space.distance(best, centre) < 0.3 and space.distance(rival, other) < 15


@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize("space", [Circle(), Rotations()], ids=repr)
def test_a_climb_reaches_a_far_peak_and_moves_with_it(space, double):
    with jax.enable_x64(double):
        centre, direction = jnp.asarray(space.from_angles(ANGLES[2])), jnp.ones(space.dimensions)

        def top(shift, steps=100):
            score = bump(space, space.step(centre, shift * direction))
            return maximiser.climb(space, score, space.step(centre, 25 * direction), steps=steps)

        (peak, _, converged), (moved, _, _) = jax.jit(lambda x: jax.jvp(top, (x,), (1.0,)))(0.0)
        assert converged and space.distance(peak, centre) < 0.05 and peak.dtype == ("float64" if double else "float32")
        np.testing.assert_allclose(moved, jax.jacfwd(lambda x: space.step(centre, x * direction))(0.0), atol=2e-3)
        assert not top(0.0, steps=2).converged


def test_a_climb_on_a_score_that_is_no_number_has_not_converged():
    assert not maximiser.climb(Circle(), lambda angle: angle * jnp.nan, jnp.array(3.0)).converged
