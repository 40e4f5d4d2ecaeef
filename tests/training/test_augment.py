import cv2
import numpy as np
import pytest

from jaxpose import circle
from jaxpose.data import crops
from jaxpose.geometry.framing import Framing
from jaxpose.training import augment


def square(width, height):
    return Framing(120, 120, keep_shape=1.0)


@pytest.mark.parametrize("zoom", [1, 6])
def test_a_copy_shows_its_object_turned_as_its_transform_says(zoom):
    # A red spot straight above a green one, in a box that is not in the middle of its picture.
    pixels = np.full((200, 300, 3), 40, np.uint8)
    for y, colour in ((70, (255, 0, 0)), (110, (0, 255, 0))):
        cv2.circle(pixels, (190, y), 14, colour, -1)
    picture = crops.Picture(cv2.resize(pixels, None, fx=zoom, fy=zoom), 300, 200)
    random, rolls = np.random.default_rng(0), []
    for _ in range(20):
        crop, transform = augment.augmented(picture, (150, 40, 230, 140), square, augment.Odds(any_roll=1), random)
        red, green = (
            np.argwhere(crop[..., a].astype(int) - crop[..., b] > 100).mean(axis=0) for a, b in ((0, 1), (1, 0))
        )
        up, left = green - red
        assert circle.distance(np.rad2deg(np.arctan2(left, up)), transform.roll_deg) < 4
        assert np.abs((red + green) / 2 - 60).max() < 12
        rolls.append(transform.roll_deg)
    assert np.ptp(rolls) > 270


def test_bars_tell_a_boxs_shape_and_mirror_with_it():
    white = crops.Picture(np.full((100, 400, 3), 255, np.uint8), 400, 100)
    crop = crops.cut(white, white.whole, lambda *_: Framing(120, 120, keep_shape=0.5))
    assert crop.shape == (120, 120, 3) and np.flatnonzero(crop[:, 0, 0] == 255).tolist() == list(range(30, 90))
