import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpose import circle, rotations
from jaxpose.inference import answers
from jaxpose.methods.linear import Bumps, Tilted
from jaxpose.records.labels import Labels

HEAD = Tilted(tilt="both")
SHARPNESS = jnp.array([6.0, 5.0, 7.0])


def outputs(*viewpoints, head=HEAD):
    """What a perfect head says of a crop that has any of these viewpoints."""
    angles = np.array([*viewpoints, *((azimuth, 0, 0) for azimuth in range(360))], float)
    return head.targets(Labels(None, angles, np.zeros(len(angles)), None))[: len(viewpoints)].mean(axis=0)


@jax.jit
def find(evidence, sharpness=SHARPNESS):
    return answers.find(HEAD, evidence, answers.Doubt(jnp.ones((3, 3)), sharpness, jnp.array(0.0)))


@pytest.fixture(scope="module")
def cells():
    """The middles of cells of 4 degrees in each angle, their shares of all rotations, and a density there."""
    azimuth, elevation, roll = np.meshgrid(np.arange(0, 360, 4), np.arange(-88, 90, 4), np.arange(0, 360, 4))
    matrices, shares = rotations.from_angles(azimuth, elevation, roll), np.cos(np.deg2rad(elevation))
    evidence = outputs((40, 60, -20), (40, 60, -20), (220, 55, 150))
    logs = jax.jit(jax.vmap(HEAD.log_density(evidence, SHARPNESS)))
    density = np.exp([logs(part.reshape(-1, 3, 3)) for part in matrices]).reshape(shares.shape)
    return evidence, matrices, density * shares / shares.sum()


def test_the_density_integrates_to_one_and_has_the_azimuths_as_its_marginal(cells):
    evidence, _, mass = cells
    assert mass.sum() == pytest.approx(1, abs=5e-3)
    marginal = np.exp(HEAD.azimuth_log_density(evidence, SHARPNESS)(jnp.arange(0.0, 360, 4)))
    np.testing.assert_allclose(mass.sum(axis=(0, 2)) / 4, marginal, rtol=0.01)


def test_the_answer_is_the_peak_and_its_mass_is_that_of_the_ball(cells):
    evidence, matrices, mass = cells
    found = find(evidence)
    assert rotations.distance(rotations.from_angles(*found.angles_deg), rotations.from_angles(40, 60, -20)) < 2
    assert circle.distance(found.rival_deg, 220) < 4
    near = rotations.distance(matrices, np.asarray(rotations.from_angles(*found.angles_deg))) <= 15
    assert found.masses[1] == pytest.approx(mass[near].sum(), abs=0.02)


@pytest.mark.parametrize("elevation", [90, 88, -90])
def test_at_a_pole_the_rotation_is_known_though_neither_azimuth_nor_roll_is(elevation):
    equals = [(azimuth, elevation, 50 + np.sign(elevation) * azimuth) for azimuth in range(0, 360, 5)]
    truth = rotations.from_angles(*equals[0])
    assert rotations.distance(rotations.from_angles(*equals[9]), truth) < 4
    found = find(outputs(*equals), 4 * SHARPNESS)
    assert rotations.distance(rotations.from_angles(*found.angles_deg), truth) < 5
    assert found.masses[1] > 0.7 > 0.15 > found.masses[0]


def test_the_three_angles_have_implicit_gradients(assert_gradient):
    weights = jnp.array([1.0, -2.0, 0.5])
    assert_gradient(lambda x: find(x).angles_deg @ weights, jnp.asarray(outputs((40, 30, -20))), step=3e-3)


@pytest.mark.parametrize("head", [HEAD, Tilted(tilt="both", symmetry=2), Bumps()], ids=repr)
def test_a_head_translates_anothers_outputs_to_its_own_zero(head):
    translated = outputs((40, 30, -20)) @ head.translation(HEAD, 25.0)
    assert np.argmax(head.score(translated, circle.GRID_DEG[:180])) == 65
    np.testing.assert_allclose(translated[32:], outputs((65, 30, -20), head=head)[32:], atol=1e-5)
