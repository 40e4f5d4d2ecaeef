import dataclasses

import jax
import numpy as np
import pytest

from jaxpose import InputError, circle, generative
from jaxpose.generative import Keypoints, Settings
from jaxpose.generative.mixture import log_terms
from jaxpose.generative.regression import take
from jaxpose.generative.space import embed, fit_space

PARTS = 12
SETTINGS = Settings(cluster_size=2, candidates=2, track_views=3)
ANGLES = np.arange(0, 360, 10.0)


def observe(azimuth_deg, instance):
    """Parts whose descriptors and places vary smoothly with the pose, and a little with the object."""
    parts, own = np.random.default_rng(0), np.random.default_rng([1, instance])
    base, phases = parts.normal(size=(2, PARTS, 6))
    turn = np.deg2rad(azimuth_deg)
    descriptors = 3 * base + np.sin(turn + 3 * phases) + 0.05 * own.normal(size=base.shape)
    locations = parts.uniform(0.2, 0.8, (PARTS, 2)) + 0.1 * np.sin(turn + phases[:, :2])
    return Keypoints(descriptors.astype("f"), locations.astype("f"), np.ones(PARTS, bool))


def stack(views):
    return Keypoints(*map(np.stack, zip(*views, strict=True)))


def fit(settings):
    views = stack([observe(angle, instance) for instance in (0, 1) for angle in ANGLES])
    return generative.fit(views, np.tile(ANGLES, 2), np.repeat(["a", "b"], len(ANGLES)), settings)


@pytest.fixture(scope="module")
def model():
    return fit(SETTINGS)


@jax.jit
def value_and_gradients(model, keypoints, azimuth_deg):
    def score(azimuth_deg, descriptors, locations):
        mixture = generative.match(model, Keypoints(descriptors, locations, keypoints.valid), SETTINGS)
        return generative.objective(mixture, SETTINGS)(azimuth_deg)

    return jax.value_and_grad(score, argnums=(0, 1, 2))(azimuth_deg, *keypoints[:2])


def estimate(model, keypoints, prior=(1, 1, 1, 1)):
    return generative.estimate(model, keypoints, SETTINGS, np.array(prior, "f"))


def test_own_features_give_the_pose_of_a_new_object(model):
    assert np.mean(model.clusters.members >= 0) > 0.6
    for azimuth_deg in (3.0, 124.0, 356.0):
        query = observe(azimuth_deg, 2)
        found = estimate(model, query)
        assert circle.distance(found.best.azimuth_deg, azimuth_deg) < 4
        assert found.best.score > found.runner_up.score
        np.testing.assert_allclose(found.best.model_locations, query.locations, atol=0.08)


def test_a_prior_confines_the_answer(model):
    assert circle.bin_index(estimate(model, observe(10.0, 2), [0, 1, 0, 0]).best.azimuth_deg, 4) == 1


def test_gradients_agree_with_finite_differences(model):
    query, azimuth_deg = observe(124.0, 2), 131.0
    _, (by_angle, *by_input) = value_and_gradients(model, query, azimuth_deg)
    ahead, behind = (value_and_gradients(model, query, azimuth_deg + step)[0] for step in (0.1, -0.1))
    np.testing.assert_allclose(by_angle, (ahead - behind) / 0.2, rtol=0.02)
    for name, gradient in zip(("descriptors", "locations"), by_input, strict=True):
        size = np.linalg.norm(gradient)
        moved = (query._replace(**{name: getattr(query, name) + step * gradient / size}) for step in (1e-3, -1e-3))
        ahead, behind = (value_and_gradients(model, keypoints, azimuth_deg)[0] for keypoints in moved)
        np.testing.assert_allclose(size, (ahead - behind) / 2e-3, rtol=0.05)


def test_padding_changes_nothing(model):
    query = observe(124.0, 2)
    padded = Keypoints(
        *(np.concatenate([array, np.full_like(array[:3], np.nan)]) for array in query[:2]), np.arange(15) < 12
    )
    score = jax.jit(
        lambda keypoints: generative.objective(generative.match(model, keypoints, SETTINGS), SETTINGS)(131.0)
    )
    np.testing.assert_allclose(score(padded), value_and_gradients(model, query, 131.0)[0], rtol=1e-3)


def test_no_keypoints_give_a_flat_score_and_zero_gradients(model):
    empty = observe(0.0, 2)._replace(valid=np.zeros(PARTS, bool))
    for leaf in jax.tree.leaves(value_and_gradients(model, empty, 40.0)):
        np.testing.assert_array_equal(leaf, 0)


def test_the_printed_form_is_equation_10():
    settings = dataclasses.replace(SETTINGS, printed=True, variance="diagonal", geometry=False)
    model, query, azimuth_deg = fit(settings), observe(124.0, 2), 117.0
    mixture = jax.jit(generative.match, static_argnums=2)(model, query, settings)
    terms = jax.jit(log_terms, static_argnums=2)(mixture, azimuth_deg, settings)
    point = embed(model.space, *query[:2])[0]
    seen = {(angle, i): embed(model.space, *observe(angle, i)[:2])[0] for angle in ANGLES for i in (0, 1)}
    members = model.clusters.members[mixture.candidates.clusters[0, 0]]
    weights, likelihoods = [], []
    for index in members[members >= 0]:
        track = jax.device_get(take(model.regressors, jax.numpy.array(index), 3))
        owner = min(
            (0, 1), key=lambda i: np.linalg.norm(np.mean([seen[a, i] for a in track.angles_deg], 0) - track.mean)
        )
        error = point - generative.predict(track, azimuth_deg, width_deg=20.0)
        weights.append(min(np.linalg.norm(point - seen[angle, owner]) for angle in track.angles_deg))
        nearness = circle.kernel(azimuth_deg, track.angles_deg, 20.0).max()
        likelihoods.append(np.exp(-np.sum(error * track.variance * error) / 2) * nearness)
    assert len(weights) == 2
    expected = np.array(weights) / sum(weights) * likelihoods
    np.testing.assert_allclose(2 * np.exp(terms[:, 0, 0]), expected, rtol=0.02)


@pytest.mark.parametrize("geometry", [True, False])
def test_a_mirrored_layout_is_resolved_by_geometry_alone(geometry):
    settings = Settings(single=True, candidates=2, location_weight=0.0, geometry=geometry, track_views=2)
    left = observe(0.0, 0)
    right = left._replace(locations=np.abs([1, 0] - left.locations).astype("f"))
    model = generative.fit(stack([left, right]), [90, 270], [0, 0], settings)

    @jax.jit
    def preference_for_left(view):
        score = generative.objective(generative.match(model, view, settings), settings)
        return score(90.0) - score(270.0)

    if geometry:
        assert preference_for_left(left) > 10 and preference_for_left(right) < -10
    else:
        assert abs(preference_for_left(left)) < 0.1


def test_discriminants_pass_over_what_differs_between_objects():
    views = stack([observe(angle, 0) for _ in range(4) for angle in ANGLES])
    colour = np.broadcast_to(np.repeat([-30, -10, 10, 30], len(ANGLES))[:, None, None], (4 * len(ANGLES), PARTS, 1))
    views = views._replace(descriptors=np.concatenate([views.descriptors, colour], axis=2))
    space = fit_space(views, np.tile(ANGLES, 4), location_weight=0.0, discriminants=4)
    first, last = (embed(space, views.descriptors[row], views.locations[row]) for row in (0, 3 * len(ANGLES)))
    np.testing.assert_allclose(first, last, atol=0.01)
    assert np.linalg.norm(first[0] - first[1]) > 0.3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda views: views._replace(valid=~views.valid), "no keypoints"),
        (lambda views: views._replace(locations=views.locations * 200), "shares of the box"),
        (lambda views: views._replace(descriptors=views.descriptors * np.nan), "finite"),
        (lambda views: views._replace(valid=views.valid[:1]), "shape"),
    ],
)
def test_bad_arrays_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        generative.fit(change(stack([observe(0.0, 0)] * 2)), [0, 10], [0, 0], SETTINGS)
