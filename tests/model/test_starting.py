"""The ready model `any`, and fitting from it. These use the real DINOv2."""

import dataclasses

import numpy as np
import pytest

import jaxpose
from jaxpose import InputError, circle
from jaxpose.data import synthetic
from jaxpose.training import alignment

UNSEEN = synthetic.turntable([7, 8], 9)


@pytest.fixture(scope="module")
def any_model(pretrained):
    pretrained("facebook/dinov2-small")
    return jaxpose.load("any")


def shifted(samples, turn):
    return [dataclasses.replace(sample, azimuth_deg=(sample.azimuth_deg + turn) % 360) for sample in samples]


def nothing():
    y, x = np.mgrid[-1:1:200j, -1:1:200j]
    ball = np.where(x**2 + y**2 < 0.7, 1 - np.hypot(x + 0.3, y + 0.3) / 1.5, 0.9)[..., None] * np.array(
        [[[250, 90, 60]]]
    )
    noise = np.random.default_rng(5).integers(256, size=(200, 200, 3))
    return [picture.astype(np.uint8) for picture in (ball, noise, 0 * noise, 0 * noise + 255)]


def test_any_orients_toy_cars_with_no_labels_and_doubts_pictures_of_nothing(any_model):
    result = jaxpose.evaluate(any_model, synthetic.tumbled([7, 8], 10))
    assert result.rotation_median_error < 20
    strange = any_model.predict(nothing())
    assert strange.confidence.max() <= 0.3 and strange.rotation_confidence.max() <= 0.1


def test_five_labels_keep_what_any_knows(any_model):
    few = [dataclasses.replace(s, instance=None) for s in synthetic.turntable(range(5), 6)[::7]]
    model = jaxpose.fit(few)
    card = model.card
    assert (card.started_from.name, card.started_from.offset_deg, model.method.training.axis_deg) == ("any", 0, 0)
    assert card.sources == any_model.card.sources and card.terms is None
    result = jaxpose.evaluate(model, UNSEEN)
    assert result.within(30) >= jaxpose.evaluate(any_model, UNSEEN).within(30) - 0.06
    assert card.held_out.too_few and card.held_out.mean_error_interval[1] > card.held_out.mean_error + 10
    assert result.predictions.confidence.max() < 0.95 and np.isnan(result.predictions.elevation).all()


@pytest.fixture(scope="module")
def front_half(any_model):
    """With a zero of its own, and only the views from the front."""
    return jaxpose.fit(
        shifted([s for s in synthetic.turntable(range(3), 16) if circle.distance(s.azimuth_deg, 0) < 80], 50), copies=1
    )


def test_the_users_zero_wins(front_half):
    assert front_half.card.started_from.offset_deg == pytest.approx(50, abs=6)
    assert front_half.method.training.axis_deg == pytest.approx(50, abs=4)
    front = shifted([sample for sample in UNSEEN if circle.distance(sample.azimuth_deg, 0) < 70], 50)
    assert jaxpose.evaluate(front_half, front).median_error < 6


def test_a_side_with_no_labels_is_named_and_is_right_or_doubted(front_half):
    ((first, last),) = front_half.card.unlabelled_arcs
    assert (first, last) == pytest.approx((117.5, 342.5), abs=8)
    rear = jaxpose.evaluate(front_half, shifted([s for s in UNSEEN if circle.distance(s.azimuth_deg, 0) > 110], 50))
    assert rear.predictions.confidence.mean() <= rear.within(15) + 0.15


def test_a_fitted_model_gives_pictures_of_nothing_a_flat_density(front_half):
    result = front_half.predict(nothing())
    assert result.confidence.max() <= 0.15 and result.density.max() < 2 / 360


def test_a_start_hands_on_its_terms_and_its_training_pictures(tiny_model):
    start = dataclasses.replace(tiny_model, card=dataclasses.replace(tiny_model.card, terms="for research only"))
    model = jaxpose.fit(shifted(synthetic.turntable([5], 6), 90), from_=start, copies=0)
    assert model.info["terms"] == "for research only" and model.seen(synthetic.turntable([0], 24)) == 24
    assert jaxpose.evaluate(model, shifted(UNSEEN, 90)).median_error < 6


def test_other_networks_and_methods_start_from_nothing(tiny_model):
    assert tiny_model.card.started_from is None
    for options in ({"method": "fisher"}, {"bins": 8}):
        with pytest.raises(InputError, match="from_=none"):
            jaxpose.fit(UNSEEN, from_=tiny_model, **options)


def test_a_few_random_answers_make_no_axis_and_no_offset():
    random = np.random.default_rng(0)
    draws = random.uniform(0, 360, (300, 2, 6))
    assert sum(alignment.find_axis(*draw) is not None for draw in draws) <= 1
    scores = [np.asarray(circle.kernel(circle.GRID_DEG[None], answers[:, None], 25.0)) for _, answers in draws[:100]]
    assert sum(alignment.find_offset(score, truth) != 0 for score, (truth, _) in zip(scores, draws, strict=False)) <= 8


def test_objects_that_any_does_not_understand_are_also_fitted_from_nothing(any_model, caplog):
    def dial(azimuth, shade):
        """It faces no way, and its azimuth is the length of a bar."""
        pixels = np.full((64, 64, 3), shade, np.uint8)
        pixels[20:44, : 8 + round(azimuth / 7)] = (200, 40, 40)
        return pixels

    azimuths = np.tile(np.arange(0, 360, 30.0), 2)
    with caplog.at_level("INFO", "jaxpose"):
        model = jaxpose.fit([dial(a, 90 + 5 * i) for i, a in enumerate(azimuths)], azimuths, copies=0, mirror="off")
    assert "from nothing" in caplog.text
    assert np.median(circle.distance(model.predict([dial(a, 133) for a in azimuths[:12]]).azimuth, azimuths[:12])) < 15
