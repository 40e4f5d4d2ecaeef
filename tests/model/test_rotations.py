import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

import jaxpose
from jaxpose import InputError, circle, rotations
from jaxpose.data import synthetic

TRAIN, TEST = synthetic.tumbled(range(3), 24), synthetic.tumbled([7, 8], 12)
PICTURES = [sample.image for sample in TEST]


@pytest.fixture(scope="module")
def model(pretrained, tmp_path_factory):
    """Started from `any`. A third of the labels have no elevation, and another third no roll."""
    pretrained("facebook/dinov2-small")
    gaps = ({}, {"elevation_deg": None}, {"roll_deg": None})
    path = tmp_path_factory.mktemp("rotations") / "model.safetensors"
    jaxpose.fit([dataclasses.replace(s, **gaps[index % 3]) for index, s in enumerate(TRAIN)], copies=1).save(path)
    return jaxpose.load(path, dtype="float32")


def test_unseen_cars_get_all_three_angles(model):
    result = jaxpose.evaluate(model, TEST)
    assert model.info["angles"] == ["azimuth", "elevation", "roll"]
    assert result.rotation_median_error < 10 and result.elevation_mean_error < 7 and result.roll_mean_error < 6
    assert result.predictions.rotation.shape == (24, 3, 3) and result.predictions.rotation_confidence.mean() > 0.6


def test_turning_a_picture_changes_only_the_roll_and_mirroring_negates_azimuth_and_roll(model):
    plain = model.predict(PICTURES)
    for change, expected in (
        (
            lambda x: ndimage.rotate(x, 20, reshape=False, mode="nearest", order=1),
            (plain.azimuth, plain.elevation, plain.roll + 20),
        ),
        (np.fliplr, (-plain.azimuth, plain.elevation, -plain.roll)),
    ):
        changed = model.predict([change(picture) for picture in PICTURES])
        assert np.median(rotations.distance(changed.rotation, rotations.from_angles(*expected))) < 10


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_a_picture_on_its_side_keeps_its_azimuth_and_elevation(model, quarters):
    for one in (model, jaxpose.load("any")):
        plain, turned = (one.predict([np.rot90(picture, k) for picture in PICTURES]) for k in (0, quarters))
        expected = rotations.from_angles(plain.azimuth, plain.elevation, plain.roll + 90 * quarters)
        assert np.quantile(rotations.distance(turned.rotation, expected), 0.75) < 5


def test_the_rotations_density_peaks_at_the_answer_and_is_differentiable(model, assert_gradient):
    result, pixels = model.predict(PICTURES[3]), jnp.asarray(model.prepare(PICTURES[3]), float)
    best = np.array([result.azimuth[0], result.elevation[0], result.roll[0]])
    around = rotations.from_angles(*(best[None] + np.r_[np.zeros((1, 3)), 2 * np.eye(3), -2 * np.eye(3)]).T)
    logs, tangent = jax.jit(lambda p, x: jax.jvp(lambda x: model.rotation_log_density(p, x, around), (x,), (x,)))(
        model.params, pixels
    )
    assert logs.shape == (7,) and np.argmax(logs) == 0 and logs[0] > 3 and np.isfinite(tangent).all()


@pytest.fixture(scope="module")
def fit(tiny_backbone):
    return lambda samples, **options: jaxpose.fit(samples, backbone=tiny_backbone, copies=0, mirror="off", **options)


def test_an_angle_with_no_labels_is_not_answered(fit, tiny_model):
    level = [dataclasses.replace(s, roll_deg=None) for s in synthetic.tumbled(range(4), 30, roll=(0, 0))]
    model = fit(level)
    result = jaxpose.evaluate(model, level[::7]).predictions
    assert np.abs(result.elevation - [sample.elevation_deg for sample in level[::7]]).mean() < 6
    assert circle.distance(result.azimuth, np.array([sample.azimuth_deg for sample in level[::7]])).mean() < 8
    assert np.isnan([result.roll, result.rotation_confidence]).all()
    assert np.isnan(tiny_model.predict(PICTURES[0]).elevation).all()
    with pytest.raises(InputError, match="three angles"):
        model.rotation_log_density(model.params, model.prepare(PICTURES[0]), np.eye(3))


def test_the_other_angles_can_be_left_out(fit):
    assert fit(TRAIN, tilt="none").info["angles"] == ["azimuth"]
