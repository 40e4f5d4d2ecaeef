import dataclasses

import jax
import numpy as np
import pytest

import jaxpose
from jaxpose import Sample, circle, metrics
from jaxpose.data import synthetic
from jaxpose.inference import answers
from jaxpose.methods import solving
from jaxpose.methods.linear import Bumps
from jaxpose.methods.parts import Evidence
from jaxpose.records.labels import Labels
from jaxpose.training import calibration, selection
from jaxpose.training.folds import assign_folds

PIXEL = np.zeros((1, 1, 3), np.uint8)


@pytest.fixture(scope="module")
def fit(tiny_backbone):
    return lambda samples, **options: jaxpose.fit(
        samples, backbone=tiny_backbone, dtype="float32", **{"copies": 0, **options}
    )


def relabelled(cars, change, views=24):
    return [dataclasses.replace(s, azimuth_deg=change(s.azimuth_deg)) for s in synthetic.turntable(cars, views)]


def test_folds_keep_instances_or_else_pictures_together():
    pictures = np.arange(40) // 2
    named = assign_folds([Sample(PIXEL, i, instance=f"car{i % 7}") for i in range(40)], np.arange(40), 5, 0)
    assert named.grouping == "instance" and len(set(named.of_sample)) == 5
    assert all(len(set(named.of_sample[car::7])) == 1 for car in range(7))
    unnamed = assign_folds([Sample(PIXEL, i) for i in range(40)], pictures, 5, 0)
    assert unnamed.grouping == "image" and np.array_equal(unnamed.of_sample[::2], unnamed.of_sample[1::2])


def test_one_picture_is_in_one_fold_whatever_its_instances_are_called():
    twice = [Sample(PIXEL, 10.0 * (i % 12), instance=f"copy {i // 12} of car {i % 3}") for i in range(24)]
    folds = assign_folds(twice, np.arange(24) % 12, 5, 0)
    assert np.array_equal(folds.of_sample[:12], folds.of_sample[12:]) and len(set(folds.of_sample)) == 3
    one_car = [dataclasses.replace(sample, instance=f"copy {i // 12}") for i, sample in enumerate(twice)]
    folds = assign_folds(one_car, np.arange(24) % 12, 5, 0)
    assert folds.grouping == "angle" and np.array_equal(folds.of_sample[:12], folds.of_sample[12:])


def test_a_single_instance_is_interleaved_by_angle():
    folds = assign_folds([Sample(PIXEL, a, instance="one") for a in (50, 10, 30, 20, 370, 40)], np.arange(6), 3, 0)
    assert folds.grouping == "angle" and folds.of_sample.tolist() == [1, 0, 2, 1, 0, 0]


def test_the_mirror_axis_is_found_wherever_zero_lies(fit, tiny_model):
    assert (tiny_model.method.training.mirror, tiny_model.method.training.axis_deg) == ("on", 0)
    model = fit(relabelled(range(5), lambda a: a + 35))
    assert model.method.training.mirror == "on" and model.method.training.axis_deg == pytest.approx(35, abs=2)
    assert jaxpose.evaluate(model, relabelled([7, 8], lambda a: a + 35)).median_error < 5


def test_mirroring_is_refused_where_labels_have_no_plane_of_symmetry(fit):
    def warped(a):
        return a + 30 * np.cos(np.deg2rad(a)) + 25 * np.cos(np.deg2rad(2 * a))

    assert fit(relabelled(range(5), warped)).method.training.mirror == "off"


def test_labels_on_part_of_the_circle_give_answers_there(fit):
    def front(cars):
        return [s for s in synthetic.turntable(cars, 36) if circle.distance(s.azimuth_deg, 20) <= 70]

    model = fit(front(range(6)))
    assert model.info["angle_range"] == [310, 90]
    assert jaxpose.evaluate(model, front([7, 8])).mean_error < 6


def test_copies_stay_in_their_fold_so_random_labels_look_random(fit):
    random = np.random.default_rng(0)
    noise = [Sample(s.image, random.uniform(0, 360)) for s in synthetic.turntable(range(3), 20)]
    model = fit(noise, copies=2, mirror="off", cut_off=0.5)
    assert model.info["held_out"]["mean_error"] > 60
    assert model.predict([s.image for s in synthetic.turntable([7], 8)]).confidence.mean() < 0.3
    assert model.info["held_out"]["optimistic"]


def test_augmented_copies_teach_a_model_to_bear_loose_boxes(fit):
    random, test = np.random.default_rng(0), synthetic.turntable(range(7, 12), 20)
    loose = [dataclasses.replace(s, box=tuple(np.array([0, 0, 192, 128]) + random.uniform(-14, 14, 4))) for s in test]
    plain, augmented = (
        jaxpose.evaluate(fit(synthetic.turntable(range(3), 24), copies=n, mirror="on"), loose) for n in (0, 4)
    )
    assert np.sqrt(augmented.errors).mean() < 0.95 * np.sqrt(plain.errors).mean()


def test_a_small_perfect_fit_is_not_certain_and_tells_its_answers_apart(fit):
    model = fit(synthetic.turntable([0], 16), mirror="on")
    confidence = model.predict([synthetic.render(car, 11.0 * car) for car in range(12)]).confidence
    assert model.card.held_out.too_few and confidence.max() < 0.98 and np.ptp(confidence) > 0.05


def test_labels_at_four_sides_do_not_vouch_for_the_views_between(fit):
    model = fit(synthetic.turntable(range(8), 4))
    assert len(model.card.unlabelled_arcs) == 4
    between = [s for s in synthetic.turntable([8, 9], 36) if circle.distance(s.azimuth_deg, 0, symmetry=4) > 15]
    assert model.card.held_out.within_30 > 0.8 and model.predict(between).confidence.mean() < 0.25


def test_symmetry_folds_the_circle(fit):
    model = fit(relabelled(range(5), lambda a: a / 2 + 180 * (a % 30 > 0)), symmetry=2)
    test = relabelled([7], lambda a: a / 2 + 180)
    result = model.predict([s.image for s in test])
    assert result.azimuth.max() < 180 and result.confidence.mean() > 0.8
    np.testing.assert_allclose(result.density[:, :180], result.density[:, 180:], atol=1e-4)
    assert jaxpose.evaluate(model, test).median_error < 3


def test_large_data_are_chosen_on_a_sample_and_streamed(fit, tiny_model, monkeypatch):
    for module in (solving, selection):
        monkeypatch.setattr(module, "GRAM_ROWS", 160)
    streamed = fit(synthetic.turntable(range(5), 24), strength=tiny_model.info["strength"], mirror="on")
    pictures = [s.image for s in synthetic.turntable([7], 12)]
    assert circle.distance(streamed.predict(pictures).azimuth, tiny_model.predict(pictures).azimuth).max() < 1


def test_calibration_recovers_a_noise_that_the_cues_tell():
    random, head = np.random.default_rng(0), Bumps()
    answer, width = random.uniform(0, 360, 1000), random.choice([6.0, 20.0], 1000)
    truth = answer + width * random.normal(size=1000)

    def stated(truth_deg, spread_deg):
        labels = Labels(None, circle.Circle().angles(truth_deg), np.full(1000, spread_deg), None)
        # A low peak is the cue for a wide error.
        outputs = head.targets(Labels(None, answer[:, None], np.zeros(1000), None)) * (6 / width[:, None])
        fitted, _ = calibration.calibrate(head, calibration.Trials(outputs, np.ones((1000, 0)), labels, np.ones(1000)))
        evidence = Evidence(outputs[[width.argmin(), width.argmax()]], np.zeros((2, 1)))
        return jax.jit(jax.vmap(lambda one: answers.answer(head, fitted, one).confidence))(evidence)

    shares = [np.mean(circle.distance(answer, truth)[width == one] <= 15) for one in (6, 20)]
    np.testing.assert_allclose(stated(truth, 0.0), shares, atol=0.02)
    # Labels that are only good to 45 degrees cannot vouch for 15.
    assert stated(metrics.round_to_grid(truth, 90), 45.0).max() < 0.4
