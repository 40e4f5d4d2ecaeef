import numpy as np
import pytest

from jaxpose.data import crops
from jaxpose.geometry.framing import Framing
from jaxpose.inference.answers import Answer
from jaxpose.inference.righting import Crop, righted


def answered(*objects):
    """Each object is its (azimuth, confidence, roll) by quarter turn. Also gives the turns that were looked at."""
    asked = []

    def look(jobs):
        for job, inputs in jobs:
            asked.extend(quarters for _, quarters in inputs)
            views = (views[quarters] for views, quarters in inputs)
            yield job, [Answer(azimuth, sure, 0, 0, None, 0, roll, sure) for azimuth, sure, roll in views]

    jobs = [("empty", []), ("full", [Crop((views, 0), None) for views in objects])]
    (_, none), (_, found) = righted(look, lambda crop, quarters: (crop.inputs[0], quarters), jobs)
    assert not none
    return [(one.azimuth, one.roll) for one in found], sorted(asked)


def test_upright_and_sure_objects_are_looked_at_once():
    assert answered({0: (10, 0.2, 30)}, {0: (20, 0.95, 90)}) == ([(10, 30), (20, 90)], [0, 0])
    assert answered({0: (10, 0.2, np.nan)})[1] == [0]


def test_the_turn_is_added_back_to_the_roll():
    assert answered({0: (200, 0.3, 80), 3: (20, 0.8, 5)}) == ([(20, 95)], [0, 3])


def test_the_other_quarters_are_tried_if_the_likeliest_is_not_upright():
    views = {0: (200, 0.3, 80), 3: (100, 0.9, 170), 2: (50, 0.2, 90), 1: (20, 0.8, -5)}
    assert answered(views) == ([(20, -95)], [0, 1, 2, 3])


def test_a_less_sure_second_look_is_dropped():
    assert answered({0: (200, 0.6, 80), 3: (20, 0.3, 0)})[0] == [(200, 80)]


@pytest.mark.parametrize("quarters", range(4))
@pytest.mark.parametrize("box", [(40, 60, 260, 130), (100, 20, 160, 180)])
def test_a_turned_crop_is_the_crop_of_the_turned_picture(box, quarters):
    y, x = np.mgrid[:200, :300]
    pixels, framing = np.dstack([x * 0.8, y, x * y / 240]).astype(np.uint8), Framing(182, 154, 0.06, 0.4)

    def cut(pixels, box):
        return crops.cut(crops.Picture(pixels, *pixels.shape[1::-1]), box, lambda *_: framing)

    turned = crops.quarter_turned(cut(pixels, box), box, framing, quarters)
    for _ in range(quarters):
        box = box[1], pixels.shape[1] - box[2], box[3], pixels.shape[1] - box[0]
        pixels = np.ascontiguousarray(np.rot90(pixels))
    np.testing.assert_allclose(turned, cut(pixels, box), atol=3)
