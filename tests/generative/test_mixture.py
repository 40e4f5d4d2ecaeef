import dataclasses
import functools

import jax
import numpy as np
import optax
import pytest

from jaxpose import InputError, circle, generative
from jaxpose.generative import Keypoints, Settings, graph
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


@pytest.mark.parametrize(
    "prior", [[0, 0, 0, 0], np.log([0.1, 0.7, 0.1, 0.1]), [1, np.nan], [1, np.inf], [], [[1, 1]], 1]
)
def test_a_prior_that_is_no_probability_is_refused(model, prior):
    with pytest.raises(InputError, match="one probability for each bin"):
        estimate(model, observe(10.0, 2), prior)


def test_a_bad_prior_under_jit_gives_nan(model):
    answer = jax.jit(lambda prior: generative.estimate(model, observe(100.0, 2), SETTINGS, prior).best.azimuth_deg)
    assert np.isnan(answer(np.zeros(4))) and np.isnan(answer(np.log([0.1, 0.7, 0.1, 0.1])))
    assert circle.distance(answer(np.ones(4)), 100) < 4


def test_too_many_features_are_refused_before_any_work(model):
    crowd = Keypoints(*(np.repeat(array, 500, axis=0) for array in observe(10.0, 2)))
    with pytest.raises(InputError, match="strongest 2,500 features"):
        estimate(model, crowd)


def test_the_estimate_says_whether_the_eigenvector_converged(model, monkeypatch):
    query = observe(10.0, 2)
    assert estimate(model, query).converged
    monkeypatch.setattr(
        graph, "principal_eigenvector", functools.partial(graph.principal_eigenvector, max_iterations=1)
    )
    assert not generative.estimate(model, query, dataclasses.replace(SETTINGS, tau2=1.6)).converged


def test_optax_tunes_the_regressors(model):
    query, optimiser = observe(124.0, 2), optax.adam(1e-3)

    @jax.jit
    @jax.value_and_grad
    def loss(arrays):
        tuned = model._replace(regressors=model.regressors._replace(**arrays))
        return -generative.objective(generative.match(tuned, query, SETTINGS), SETTINGS)(131.0)

    arrays = {name: getattr(model.regressors, name) for name in ("weights", "means", "variances")}
    before, gradients = loss(arrays)
    updates, _ = optimiser.update(gradients, optimiser.init(arrays))
    assert loss(optax.apply_updates(arrays, updates))[0] < before


def test_x64_gives_the_same_answer(model):
    query = observe(124.0, 2)
    expected = estimate(model, query).best.azimuth_deg
    with jax.enable_x64(True):
        answer = estimate(fit(SETTINGS), query).best.azimuth_deg
        slope = value_and_gradients(model, query._replace(descriptors=query.descriptors.astype(float)), 131.0)[1][0]
    assert answer.dtype == np.float64
    np.testing.assert_allclose(answer, expected, atol=0.05)
    np.testing.assert_allclose(slope, value_and_gradients(model, query, 131.0)[1][0], rtol=1e-3)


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


@pytest.fixture(scope="module")
def printed():
    settings = dataclasses.replace(SETTINGS, printed=True, variance="diagonal", shrinkage=0.5, geometry=False)
    return fit(settings), settings


@pytest.mark.parametrize(("inverse", "power"), [(None, 1), (True, -1)])
def test_the_printed_form_is_equations_10_and_12(printed, inverse, power):
    (model, settings), query, azimuth_deg = printed, observe(124.0, 2), 117.0
    settings = dataclasses.replace(settings, inverse=inverse, bandwidth=0.01)

    @jax.jit
    def run(model, query):
        mixture = generative.match(model, query, settings)
        return mixture, log_terms(mixture, azimuth_deg, settings), generative.objective(mixture, settings)(azimuth_deg)

    mixture, terms, score = run(model, query)
    np.testing.assert_allclose(np.exp(score), np.exp(terms).sum(axis=0).max(axis=0).sum(), rtol=1e-4)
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
        likelihoods.append(np.exp(-np.sum(error * track.variance**power * error) / 0.01 / 2) * nearness)
    assert len(weights) == 2
    expected = np.array(weights) / sum(weights) * likelihoods
    np.testing.assert_allclose(2 * np.exp(terms[:, 0, 0]), expected, rtol=0.02)


def test_each_feature_counts_its_best_cluster_only_as_printed():
    """Two clusters that explain a feature equally well are worth one, where a sum would make them two."""
    settings = Settings(single=True, printed=True, geometry=False, candidates=2, track_views=2)
    view = observe(0.0, 0)
    twins = generative.fit(stack([view, view]), [90, 90], [0, 1], settings)
    score = jax.jit(lambda view: generative.objective(generative.match(twins, view, settings), settings)(90.0))
    np.testing.assert_allclose(np.exp(score(view)), PARTS / 2, rtol=1e-3)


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
