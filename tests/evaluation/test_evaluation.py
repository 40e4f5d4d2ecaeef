import json
from types import SimpleNamespace

import numpy as np
import pytest

import jaxpose
from jaxpose.data import synthetic
from jaxpose.records.predictions import Row
from jaxpose.records.samples import Sample

LEFT, RIGHT, NOWHERE = (0, 0, 10, 10), (20, 0, 30, 10), (50, 50, 60, 60)


def scripted(answers, symmetry=1):
    """A model that gives these (box, azimuth, score) for the picture filled with each number."""

    def stream(samples, **options):
        for index, sample in enumerate(samples):
            assert options["detect"] is False or sample.box is None
            found = answers[sample.image[0, 0, 0]]
            rows = [Row(sample, index, box=box, azimuth=at, confidence=0.75, score=score) for box, at, score in found]
            yield rows or [Row(sample, index, "no_object")]

    predictor = SimpleNamespace(symmetry=symmetry)
    return SimpleNamespace(stream=stream, predictor=predictor, category=None, info={"convention": {}}, seen=lambda _: 0)


def pictures(count):
    return [np.full((64, 64, 3), number, np.uint8) for number in range(count)]


def test_figures_of_known_answers():
    model = scripted([[(LEFT, azimuth, np.nan)] for azimuth in (358, 110, 0, 280)])
    result = jaxpose.evaluate(model, pictures(4), [2, 90, 180, 270])
    figures = json.loads(result.to_json())
    assert (figures["mean_error"], figures["median_error"]) == (result.mean_error, result.median_error) == (53.5, 15)
    assert (figures["within_15"], figures["within_15_rounded"], figures["within_30"]) == (0.5, 0.75, 0.75)
    assert (figures["flip_rate"], figures["mppe_4"], figures["calibration_error"]) == (0.25, 0.75, 0.5)
    assert "53.5°" in str(result)


def test_symmetry_forgives_a_flip():
    assert jaxpose.evaluate(scripted([[(LEFT, 5, np.nan)]], symmetry=2), pictures(1), [180]).mean_error == 5


def test_coarse_labels_are_ranges():
    model = scripted([[(LEFT, 40, np.nan)], [(LEFT, 55, np.nan)]])
    figures = jaxpose.evaluate(model, [Sample(picture, 0, spread_deg=45) for picture in pictures(2)]).to_dict()
    assert (figures["mean_error"], figures["mppe_4"]) == (5, 0.5)
    assert figures["mppe_8"] is figures["calibration_error"] is None


def test_detection_counts_misses_and_difficult_objects():
    first, second, third = pictures(3)
    labels = [
        Sample(first, 0, LEFT),
        Sample(second, 0, LEFT, difficult=True),
        Sample(third, 0, LEFT),
        Sample(first, 90, RIGHT),
    ]
    # By falling score: right, the difficult object, flipped, a duplicate, nothing. The third picture is missed.
    model = scripted([[(LEFT, 90, 0.6), (LEFT, 5, 0.9), (RIGHT, 270, 0.7), (NOWHERE, 0, 0.1)], [(LEFT, 0, 0.8)], []])
    figures = jaxpose.evaluate(model, labels, detect=True).to_dict()
    expected = {"count": 3, "detected": 2, "difficult": 1, "max_recall": 2 / 3, "fvp_15": 1 / 3, "mean_error": 92.5}
    expected |= {"ap": (1 + 2 / 3) / 3, "avp_24": (1 + 1 / 3) / 3}
    assert {key: figures[key] for key in expected} == pytest.approx(expected)


def test_a_detector_that_finds_nothing_scores_zero():
    result = jaxpose.evaluate(scripted([[]]), pictures(1), [0], boxes=[LEFT], detect=True)
    assert (result.ap, result.avp(8), result.within(30), result.to_dict()["mean_error"]) == (0, 0, 0, None)
    assert "AVP" in result._repr_html_()


def test_refusals():
    with pytest.raises(jaxpose.InputError, match="no box"):
        jaxpose.evaluate(scripted([]), pictures(1), [0], detect=True)
    with pytest.raises(jaxpose.InputError, match="difficult"):
        jaxpose.evaluate(scripted([]), [Sample(pictures(1)[0], 0, difficult=True)])


def test_overlap_with_the_training_data_is_stated(tiny_model, caplog):
    assert jaxpose.evaluate(tiny_model, synthetic.turntable([7], 4)).seen == 0
    assert "training" not in caplog.text
    assert jaxpose.evaluate(tiny_model, synthetic.turntable([0, 7], 4)).seen == 4
    assert "training data: 4" in caplog.text
