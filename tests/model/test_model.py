import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import jaxpose
from jaxpose import InputError, circle, methods
from jaxpose.data import synthetic

CAR = synthetic.render(7, 100.0)


def test_unseen_cars_get_their_angles(tiny_model):
    test = synthetic.turntable([7, 8], 10)
    result = tiny_model.predict([sample.image for sample in test])
    assert np.median(circle.distance(result.azimuth, np.array([sample.azimuth_deg for sample in test]))) < 5
    assert result.density.shape == (20, 360) and result.image_index.tolist() == list(range(20))
    np.testing.assert_allclose(result.density.sum(axis=1), 1, rtol=1e-4)
    assert circle.distance(result.density.argmax(axis=1), result.azimuth).max() <= 1


def test_a_path_a_pil_image_an_array_and_a_box_agree(tiny_model, tmp_path):
    Image.fromarray(CAR).save(tmp_path / "car.png")
    azimuth = tiny_model.predict([tmp_path / "car.png", Image.fromarray(CAR), CAR]).azimuth
    boxed = tiny_model.predict(np.pad(CAR, ((9, 30), (40, 5), (0, 0))), [(40, 9, 232, 137)]).azimuth
    np.testing.assert_allclose([*azimuth, *boxed], azimuth[0], atol=0.05)


def test_a_large_jpeg_decoded_at_reduced_scale_agrees_with_its_pixels(tiny_model, tmp_path):
    Image.fromarray(CAR).resize((3072, 2048)).save(tmp_path / "large.jpg")
    box = [(100, 50, 3000, 2000)]
    reduced, full = (
        tiny_model.predict(x, box).azimuth
        for x in (tmp_path / "large.jpg", np.array(Image.open(tmp_path / "large.jpg")))
    )
    assert circle.distance(reduced, full) < 0.5


def test_a_box_partly_outside_is_padded_not_stretched(tiny_model):
    crop = tiny_model.prepare(np.full((100, 100, 3), 255, np.uint8), (50, 0, 150, 100))
    assert np.mean(crop[0, :, 0] == 255) == pytest.approx(0.5, abs=0.01) and crop[0, 0, 0] == 255


def test_a_picture_listed_twice_keeps_both_places(tiny_model):
    boxes = [[(0, 0, 90, 90), (9, 9, 99, 99)], [(0, 0, 50, 50)], None]
    assert tiny_model.predict([CAR] * 3, boxes).image_index.tolist() == [0, 0, 1, 2]


def test_a_bad_picture_keeps_its_place(tiny_model, tmp_path):
    (tmp_path / "bad.jpg").write_text("no picture")
    with pytest.warns(UserWarning, match="bad.jpg"):
        assert np.isnan(tiny_model.predict([CAR, tmp_path / "bad.jpg", CAR]).azimuth).tolist() == [False, True, False]
    with pytest.raises(InputError, match=r"bad\.jpg"):
        tiny_model.predict(tmp_path / "bad.jpg")


def test_log_density_is_pure_and_differentiable_down_to_the_pixels(tiny_model, assert_gradient):
    params, pixels = tiny_model.params, jnp.asarray(tiny_model.prepare(CAR), jnp.float32)
    curve = jax.jit(jax.vmap(tiny_model.log_density, (None, None, 0)))(params, pixels, circle.GRID_DEG)
    np.testing.assert_allclose(np.exp(curve), tiny_model.predict(CAR).density[0], atol=1e-4)
    assert_gradient(lambda x: tiny_model.log_density(params, x, 110.0), pixels)
    assert_gradient(lambda x: tiny_model.answer(params, x).azimuth, pixels)


def test_tuning_learns_and_survives_the_file(tiny_backbone, tmp_path):
    settings = {"backbone": tiny_backbone, "tuned_blocks": 1, "steps": 120, "copies": 0, "patches": 36, "mirror": "on"}
    model = jaxpose.fit(synthetic.turntable(range(5), 24), preset="accurate", **settings)
    assert np.abs(model.params.encoder.adapters["0"]["expand"]["up"]).max() > 0
    assert jaxpose.evaluate(model, synthetic.turntable([7], 12)).median_error < 15
    model.save(tmp_path / "tuned.safetensors")
    assert jaxpose.load(tmp_path / "tuned.safetensors").predict(CAR).azimuth == pytest.approx(
        model.predict(CAR).azimuth
    )


def test_settings_are_read_from_text():
    method = methods.configure("vit", {"bins": "8", "mirror": "False", "context": "0.1", "strength": "none"})
    assert [method.settings[key] for key in ("bins", "mirror", "context", "strength")] == [8, "off", 0.1, None]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "Choose from vit"),
        ({"colour": 1}, "no setting 'colour'"),
        ({"bins": "8.5"}, "valid integer"),
        ({"context": "nan"}, "finite number"),
        ({"bins": 1}, "equal to 2"),
        ({"preset": "swift"}, "accurate"),
        ({"detect": True}, "`category=NAME`"),
    ],
)
def test_a_wrong_call_names_the_remedy(options, message):
    with pytest.raises(InputError, match=message):
        jaxpose.fit([CAR] * 4, [0, 90, 180, 270], **options)


def test_too_little_data_is_refused():
    with pytest.raises(InputError, match="2 or more angles"):
        jaxpose.fit([CAR] * 5, [0, 360, 0, 0, 720])


def test_a_truncated_picture_is_named_before_the_backbone_is_needed(tmp_path):
    for name in "abcd":
        Image.fromarray(CAR).save(tmp_path / f"{name}.jpg")
    (tmp_path / "d.jpg").write_bytes((tmp_path / "d.jpg").read_bytes()[:1500])
    (tmp_path / "train.csv").write_text("image,azimuth\na.jpg,0\nb.jpg,90\nc.jpg,180\nd.jpg,270\n")
    with pytest.raises(InputError, match=r"train\.csv, (row|line) \d.*d\.jpg"):
        jaxpose.fit(tmp_path / "train.csv", backbone=tmp_path)
