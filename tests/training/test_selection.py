import dataclasses

import numpy as np
import pytest

import jaxpose
from jaxpose import Sample, circle, metrics
from jaxpose.data import synthetic
from jaxpose.methods import linear
from jaxpose.records.labels import Labels
from jaxpose.training import calibration, selection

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
    named = selection.assign_folds([Sample(PIXEL, i, instance=f"car{i % 7}") for i in range(40)], pictures, 5, 0)
    assert named.grouping == "instance" and len(set(named.of_sample)) == 5
    assert all(len(set(named.of_sample[car::7])) == 1 for car in range(7))
    unnamed = selection.assign_folds([Sample(PIXEL, i) for i in range(40)], pictures, 5, 0)
    assert unnamed.grouping == "image" and np.array_equal(unnamed.of_sample[::2], unnamed.of_sample[1::2])


def test_a_single_instance_is_interleaved_by_angle():
    folds = selection.assign_folds(
        [Sample(PIXEL, a, instance="one") for a in (50, 10, 30, 20, 370, 40)], np.arange(6), 3, 0
    )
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


def test_symmetry_folds_the_circle(fit):
    model = fit(relabelled(range(5), lambda a: a / 2 + 180 * (a % 30 > 0)), symmetry=2)
    test = relabelled([7], lambda a: a / 2 + 180)
    result = model.predict([s.image for s in test])
    assert result.azimuth.max() < 180 and result.confidence.mean() > 0.8
    np.testing.assert_allclose(result.density[:, :180], result.density[:, 180:], atol=1e-4)
    assert jaxpose.evaluate(model, test).median_error < 3


def test_large_data_are_chosen_on_a_sample_and_streamed(fit, tiny_model, monkeypatch):
    for module in (linear, selection):
        monkeypatch.setattr(module, "GRAM_ROWS", 160)
    streamed = fit(synthetic.turntable(range(5), 24), strength=tiny_model.info["strength"], mirror="on")
    pictures = [s.image for s in synthetic.turntable([7], 12)]
    assert circle.distance(streamed.predict(pictures).azimuth, tiny_model.predict(pictures).azimuth).max() < 1


def test_calibration_recovers_a_known_noise():
    random = np.random.default_rng(0)
    answer, width = random.uniform(0, 360, 2000), random.choice([8.0, 25.0], 2000)
    truth = answer + width * random.normal(size=2000)
    scores = (-0.5 * (circle.distance(circle.GRID_DEG[None], answer[:, None]) / width[:, None]) ** 2 / 7).astype(
        np.float32
    )
    exact = calibration.calibrate(circle.Circle(), scores, answer, Labels(None, truth[:, None], np.zeros(2000), None))
    assert exact == pytest.approx((7, 1, 0), rel=0.1, abs=0.2)
    # Labels that are only good to 45 degrees cannot vouch for 15.
    coarse = calibration.calibrate(
        circle.Circle(),
        scores,
        answer,
        Labels(None, metrics.round_to_grid(truth, 90)[:, None], np.full(2000, 45.0), None),
    )
    assert coarse.sharpness < exact.sharpness / 3
