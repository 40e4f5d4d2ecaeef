import json

import numpy as np
import pytest

from jaxpose.evaluation.result import Evaluation
from jaxpose.records.predictions import Predictions, Row
from jaxpose.records.samples import Sample

PIXELS = np.zeros((8, 8, 3), np.uint8)
ROTATION_KEYS = ["rotation_mean_error", "rotation_median_error", "rotation_within_30", "rotation_calibration_error"]
ANGLE_KEYS = ["elevation_mean_error", "roll_mean_error"]


def answer(azimuth, elevation=np.nan, roll=np.nan):
    sure = np.nan if np.isnan(roll) else 0.9
    return Row(
        Sample(PIXELS), 0, azimuth=azimuth, elevation=elevation, roll=roll, confidence=0.5, rotation_confidence=sure
    )


def label(azimuth, elevation=None, roll=None, **others):
    return Sample(PIXELS, azimuth, elevation_deg=elevation, roll_deg=roll, **others)


def scored(*pairs, **options):
    rows, labels = zip(*pairs, strict=True)
    return Evaluation(Predictions(rows), labels, **options)


def test_each_figure_covers_the_rows_that_have_its_angles():
    result = scored(
        (answer(10, 20, 175), label(10, 20, -175)),
        (answer(90, 45, 0), label(90, 5, 0)),
        (answer(0, 0, 0), label(1, 0, 0)),
        (answer(0, 9, 50), label(0, 0)),
        (answer(0, 9, 50), label(0)),
        (answer(40, 0, 0), label(0, 0, 2, spread_deg=45)),
    )
    figures = json.loads(result.to_json())
    for key, value in zip(ROTATION_KEYS + ANGLE_KEYS, [17, 10, 2 / 3, 1.1 / 3, 49 / 5, 3], strict=True):
        assert figures[key] == getattr(result, key) == pytest.approx(value)
    assert any("rotation" in note and note.endswith(": 3.") for note in result.notes)


@pytest.mark.parametrize("pair", [(answer(0), label(0, 5, 5)), (answer(0, 5, 5), label(0))])
def test_rotation_figures_are_null_where_either_side_lacks_them(pair):
    result = scored(pair)
    assert [json.loads(result.to_json())[key] for key in ROTATION_KEYS + ANGLE_KEYS] == [None] * 6
    assert "rotation" not in str(result) and not result.notes


def test_a_rotation_error_knows_symmetry_and_the_poles():
    flipped = answer(200, 30, 10), label(20, 30, 10)
    assert scored(flipped).rotation_mean_error == pytest.approx(180)
    assert scored(flipped, symmetry=2).rotation_mean_error == pytest.approx(0, abs=1e-4)
    from_above = scored((answer(70, 90, 50), label(20, 90, 0)))
    assert (from_above.mean_error, from_above.rotation_mean_error) == pytest.approx((50, 0), abs=1e-4)


def test_categories_weigh_equally_in_the_class_mean():
    cars = [(answer(error), label(0, category=name)) for error, name in ((2, "car"), (4, "Car"), (6, "CAR"))]
    result = scored(*cars, (answer(100, 0, 0), label(0, 0, 0, category="bus")))
    figures = json.loads(result.to_json())
    assert {name: part["mean_error"] for name, part in figures["categories"].items()} == {"bus": 100, "car": 4}
    assert (figures["within_30"], figures["class_mean"]["within_30"]) == (0.75, 0.5)
    assert figures["class_mean"]["rotation_mean_error"] == pytest.approx(100)
    assert [row[:3] for row in result.category_table()[2:]] == [["car", "3", "4.0°"], ["class mean", "-", "52.0°"]]
    assert "categories" not in scored(*cars).to_dict() and "class mean" not in str(scored(*cars))


def test_the_text_leads_with_a_few_figures():
    lead, rest = str(scored((answer(3), label(0)))).split("\n\n")
    assert [line.split()[-1] for line in lead.splitlines()] == ["1", "3.0°", "3.0°", "100.0%"]
    assert "MPPE" in rest and "median" not in rest
