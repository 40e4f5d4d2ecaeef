import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jaxpose import InputError, circle, refine, rotations


def gaussian(distance_deg, width_deg):
    return -0.5 * jnp.sum((distance_deg / width_deg) ** 2)


def test_a_prior_pulls_by_its_precision_across_the_seam_and_the_result_has_that_derivative():
    @jax.jit
    def found(centre, used):
        def score(azimuth):
            prior = gaussian(circle.difference(azimuth, centre), 20.0)
            return gaussian(circle.difference(azimuth, 10.0), 10.0) + jnp.where(used, prior, 0.0)

        return refine(score, 300)

    # The mask is a traced value with no tangent, which the derivative must carry along.
    assert found(340.0, True) == pytest.approx((4.0, -0.9, True), abs=2e-3)
    slopes = jax.jacrev(lambda centre: found(centre, True)[:2])(340.0)
    assert slopes == pytest.approx((0.2, 30 / 500), abs=1e-4)


def test_a_stiff_track_of_many_angles_equals_the_linear_solution():
    seen = np.linspace(100, 220, 120) + np.random.default_rng(0).normal(0, 5, 120)
    found = refine(lambda track: gaussian(track - seen, 5.0) + gaussian(jnp.diff(track, 2), 0.2), seen)
    bend = np.diff(np.eye(120), 2, axis=0)
    assert found.converged
    np.testing.assert_allclose(found.pose, np.linalg.solve(np.eye(120) + 625 * bend.T @ bend, seen), atol=0.02)


def test_calibrated_views_give_one_pose_whether_by_search_or_by_constraint():
    cameras, pose = Rotation.random(4, random_state=0).as_matrix(), rotations.from_angles(40.0, 88.0, -30.0)
    noise = Rotation.from_rotvec(np.random.default_rng(0).normal(0, 6, (4, 3)), degrees=True).as_matrix()
    seen = cameras @ pose[None] @ noise
    mean = Rotation.from_matrix(cameras.mT @ seen).mean().as_matrix()

    def score(views):
        return -30 * jnp.sum((views - seen) ** 2)

    def rigid(views):
        return jnp.diff(cameras.mT @ views, axis=0)

    one = jax.jit(lambda: refine(lambda pose: score(cameras @ pose[None]), space=rotations.Rotations()))()
    each = jax.jit(lambda: refine(score, seen, constraint=rigid))()
    assert one.converged and rotations.distance(np.asarray(one.pose), mean) < 0.01
    assert each.converged and rotations.distance(np.asarray(each.pose), cameras @ mean[None]).max() < 0.03


def test_a_rotation_may_start_at_its_priors_centre_and_be_held_to_a_cone():
    centre, seen = rotations.from_angles(10.0, 0.0, 0.0), rotations.from_angles(60.0, 0.0, 0.0)

    def azimuth(radius):
        found = refine(
            lambda pose: (
                gaussian(rotations.distance(pose, seen), 10.0) + gaussian(rotations.distance(pose, centre), 20)
            ),
            centre,
            constraint=lambda pose: jax.nn.relu(rotations.distance(pose, centre) - radius),
        )
        return rotations.to_angles(found.pose)[0], found.converged

    (angles, converged), slopes = jax.jit(jax.vmap(jax.value_and_grad(azimuth, has_aux=True)))(jnp.array([15.0, 70.0]))
    assert converged.all()
    np.testing.assert_allclose([angles, slopes], [[25, 50], [1, 0]], atol=0.02)


@pytest.mark.parametrize("unit", [1e-3, 1.0, 100.0])
def test_a_constraint_holds_in_any_unit(unit):
    def score(pair):
        return gaussian(pair - jnp.array([10.0, 130.0]), jnp.array([5.0, 10.0]))

    found = refine(score, [0, 100], constraint=lambda pair: unit * (pair[1] - pair[0] - 90))
    assert found.converged
    np.testing.assert_allclose(found.pose, [16, 106], atol=0.02)


def test_a_search_finds_the_best_peak_that_is_allowed():
    def score(azimuth):
        return 500 * circle.kernel(azimuth, 20.0, 10.0) + circle.kernel(azimuth, 200.3, 10.0)

    @jax.jit
    def within(radius):
        return refine(score, space=circle.Circle(), constraint=lambda a: jax.nn.relu(circle.distance(a, 180) - radius))

    assert (within(180.0).pose, within(60.0).pose) == pytest.approx((20, 200.3), abs=0.02)


def test_a_climb_leaves_a_valley_and_is_not_held_back_by_a_free_pose():
    found = refine(lambda pair: -jnp.cos(jnp.deg2rad(pair[0])), [0.0, 77.0])
    assert found.converged
    np.testing.assert_allclose(found.pose, [180, 77], atol=0.01)


@pytest.mark.parametrize(
    ("score", "options"),
    [
        (lambda a: gaussian(a - 170, 10.0), {"steps": 2}),
        (lambda a: a * jnp.nan, {}),
        (lambda a: jnp.round(a), {}),
        (lambda a: jnp.where(a < 30, gaussian(a - 170, 10.0), -jnp.inf), {}),
        (lambda a: gaussian(a, 10.0), {"constraint": lambda a: (a - 10, a - 20)}),
    ],
    ids=["few steps", "NaN", "no gradient", "a cliff", "constraints at odds"],
)
def test_it_says_when_it_did_not_converge(score, options):
    with pytest.warns(UserWarning, match="did not converge"):
        found = refine(score, 5.0, **options)
    assert not found.converged and np.isfinite(found.pose)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give a `start`"),
        ({"start": np.zeros(1001)}, "1,000 angles"),
        ({"start": []}, "has 0"),
        ({"start": np.ones((3, 3))}, "no rotation"),
        ({"start": np.full((2, 3, 3), np.nan)}, "no rotation"),
        ({"start": [30, 10, 0], "space": rotations.Rotations()}, r"\(\.\.\., 3, 3\)"),
        ({"start": [1, 2], "score": jnp.cos}, "Sum its terms"),
        ({"start": 1, "constraint": lambda a: a < 3}, "how far"),
    ],
)
def test_a_wrong_call_names_the_remedy(options, message):
    with pytest.raises(InputError, match=message):
        refine(**{"score": jnp.sum, **options})
