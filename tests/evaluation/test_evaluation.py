import json
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import jaxpose
from jaxpose.data import images, synthetic
from jaxpose.detection import owl
from jaxpose.records.predictions import Row
from jaxpose.records.samples import Sample

LEFT, RIGHT, NOWHERE = (0, 0, 10, 10), (20, 0, 30, 10), (50, 50, 60, 60)


@pytest.fixture
def scripted(monkeypatch, tmp_path):
    """A model and a detector that give these (box, azimuth, score) for the picture filled with each number."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def build(answers, symmetry=1, category="car", convention=None):
        def stream(samples, **options):
            assert options == {"detect": False, "smooth": False}
            for index, sample in enumerate(samples):
                found = answers[images.load(sample.image)[0, 0, 0]]
                azimuth = next(at for box, at, _ in found if sample.box in (None, box))
                yield [Row(sample, index, azimuth=azimuth, elevation=10.0, roll=0.0, confidence=0.75)]

        def find(detector, jobs):
            for key, picture in jobs:
                model.searched.append(detector.category)
                found = sorted(answers[picture.pixels[0, 0, 0]], key=lambda one: -one[2])
                yield key, np.array([(*box, score) for box, _, score in found], float).reshape(-1, 5)

        monkeypatch.setattr(owl.Owl, "find", find)
        model = SimpleNamespace(stream=stream, category=category, seen=lambda _: 0, searched=[])
        model.predictor = SimpleNamespace(symmetry=symmetry, any_category=category is None)
        model.info = {"convention": convention or {}}
        return model

    return build


def pictures(count):
    return [np.full((64, 64, 3), number, np.uint8) for number in range(count)]


def table(folder, *rows, header="image,azimuth,x1,y1,x2,y2,category"):
    for number, pixels in enumerate(pictures(4)):
        Image.fromarray(pixels).save(folder / f"{number}.png")
    (folder / "labels.csv").write_text("\n".join([header, *rows]))
    return folder / "labels.csv"


def test_figures_of_known_answers(scripted):
    model = scripted([[(LEFT, azimuth, np.nan)] for azimuth in (358, 110, 0, 280)])
    result = jaxpose.evaluate(model, pictures(4), [2, 90, 180, 270])
    figures = json.loads(result.to_json())
    assert (figures["mean_error"], figures["median_error"]) == (result.mean_error, result.median_error) == (53.5, 15)
    assert (figures["within_15"], figures["within_15_rounded"], figures["within_30"]) == (0.5, 0.75, 0.75)
    assert (figures["flip_rate"], figures["mppe_4"], figures["calibration_error"]) == (0.25, 0.75, 0.5)
    assert "53.5°" in str(result)


def test_symmetry_forgives_a_flip(scripted):
    assert jaxpose.evaluate(scripted([[(LEFT, 5, np.nan)]], symmetry=2), pictures(1), [180]).mean_error == 5


def test_coarse_labels_are_ranges(scripted):
    model = scripted([[(LEFT, 40, np.nan)], [(LEFT, 55, np.nan)]])
    figures = jaxpose.evaluate(model, [Sample(picture, 0, spread_deg=45) for picture in pictures(2)]).to_dict()
    assert (figures["mean_error"], figures["mppe_4"]) == (5, 0.5)
    assert figures["mppe_8"] is figures["calibration_error"] is None


def test_detection_counts_misses_and_difficult_objects(scripted):
    first, second, third = pictures(3)
    labels = [
        Sample(first, 0, LEFT),
        Sample(second, 0, LEFT, difficult=True),
        Sample(third, 0, LEFT),
        Sample(first, 90, RIGHT),
    ]
    # By falling score: right, the difficult object, flipped, a duplicate, nothing. The third picture is missed.
    model = scripted(
        [[((0, 0, 10, 9), 90, 0.6), (LEFT, 5, 0.9), (RIGHT, 270, 0.7), (NOWHERE, 0, 0.1)], [(LEFT, 0, 0.8)], []]
    )
    figures = jaxpose.evaluate(model, labels, detect=True).to_dict()
    expected = {"count": 3, "detected": 2, "difficult": 1, "max_recall": 2 / 3, "fvp_15": 1 / 3, "mean_error": 92.5}
    expected |= {"ap": (1 + 2 / 3) / 3, "avp_24": (1 + 1 / 3) / 3}
    assert {key: figures[key] for key in expected} == pytest.approx(expected)


def test_figures_at_the_default_threshold_and_a_second_run_from_the_cache(scripted):
    first, second = pictures(2)
    labels = [Sample(first, 0, LEFT), Sample(first, 0, RIGHT), Sample(second, 0, LEFT), Sample(second, 0, RIGHT)]
    faint = owl.THRESHOLD / 2
    model = scripted(
        [[(LEFT, 0, 0.9), (RIGHT, 90, owl.THRESHOLD), (NOWHERE, 0, 0.8)], [(LEFT, 0, faint), (NOWHERE, 0, faint)]]
    )
    expected = {"recall": 2 / 4, "precision": 2 / 3, "found_within_30": 1 / 4, "max_recall": 3 / 4, "fvp_30": 2 / 4}
    for _ in range(2):
        figures = jaxpose.evaluate(model, labels, detect=True).to_dict()
        assert {key: figures[key] for key in expected} == pytest.approx(expected)
    assert model.searched == ["car"] * 2


def test_detection_searches_pictures_without_the_class_and_ignores_objects_with_no_angle(scripted, tmp_path):
    rows = "0.png,0,0,0,10,10,bus", "0.png,,20,0,30,10,bus", "1.png,0,0,0,10,10,cow", "2.png,,0,0,10,10,bus"
    # By falling score: the bus with no angle, the cow, and the labelled bus. The other bus with no angle is missed.
    model = scripted([[(RIGHT, 0, 0.9), (LEFT, 0, 0.7)], [(LEFT, 0, 0.8)], []], category=None)
    result = jaxpose.evaluate(model, table(tmp_path, *rows), category="bus", detect=True)
    assert model.searched == ["bus"] * 3
    assert (result.ap, result.avp(8), result.precision, result.recall) == (0.5, 0.5, 0.5, 1)
    assert any("no angle" in note and note.endswith(": 2.") for note in result.notes)
    with pytest.raises(jaxpose.InputError, match="category="):
        jaxpose.evaluate(model, table(tmp_path, *rows), detect=True)


def test_a_model_for_any_category_is_scored_on_each(scripted, tmp_path):
    labels = table(tmp_path, "0.png,0,0,0,10,10,car", "1.png,20,0,0,10,10,car", "2.png,100,0,0,10,10,bus")
    answers = [[(LEFT, 0, np.nan)]] * 3
    figures = jaxpose.evaluate(scripted(answers, category=None), labels).to_dict()
    assert (figures["mean_error"], figures["class_mean"]["mean_error"]) == (40, 55)
    assert jaxpose.evaluate(scripted(answers, category=None), labels, category="bus").mean_error == 100
    assert jaxpose.evaluate(scripted(answers), labels).mean_error == 10


def test_elevations_and_rolls_go_with_images(scripted, tmp_path):
    model = scripted([[(LEFT, 0, np.nan)]] * 2)
    result = jaxpose.evaluate(model, pictures(2), [0, 0], elevations=[30, 0], rolls=[0, np.nan])
    assert (result.rotation_mean_error, result.elevation_mean_error, result.roll_mean_error) == pytest.approx(
        (20, 15, 0)
    )
    with pytest.raises(jaxpose.InputError, match="column"):
        jaxpose.evaluate(model, table(tmp_path, "0.png,0,0,0,10,10,car"), elevations=[30])


def test_a_remembered_convention_describes_only_data_of_its_kind(scripted, tmp_path):
    model = scripted([[(LEFT, 0, np.nan)]] * 4, convention={"turn": "clockwise", "start": 90.0, "zero": 70.0})
    labels = table(tmp_path, "0.png,70", "1.png,100", header="image,azimuth")
    assert jaxpose.evaluate(model, labels).truth.tolist() == [0, 30]
    model.info["data_kinds"] = ["views"]
    assert jaxpose.evaluate(model, labels).truth.tolist() == [70, 100]
    labels.unlink()
    with pytest.raises(jaxpose.InputError, match="no labels"):
        jaxpose.evaluate(model, tmp_path)


def test_a_detector_that_finds_nothing_scores_zero(scripted):
    result = jaxpose.evaluate(scripted([[]]), pictures(1), [0], boxes=[LEFT], detect=True)
    assert (result.ap, result.avp(8), result.within(30), result.to_dict()["mean_error"]) == (0, 0, 0, None)
    assert "AVP" in result._repr_html_()


def test_refusals(scripted):
    with pytest.raises(jaxpose.InputError, match="no box"):
        jaxpose.evaluate(scripted([]), pictures(1), [0], detect=True)
    with pytest.raises(jaxpose.InputError, match="difficult"):
        jaxpose.evaluate(scripted([]), [Sample(pictures(1)[0], 0, difficult=True)])


def test_overlap_with_the_training_data_is_stated(tiny_model, caplog):
    assert jaxpose.evaluate(tiny_model, synthetic.turntable([7], 4)).seen == 0
    assert "training" not in caplog.text
    assert jaxpose.evaluate(tiny_model, synthetic.turntable([0, 7], 4)).seen == 4
    assert "training data: 4" in caplog.text
