import cv2
import numpy as np
import pytest

from jaxpose.data import synthetic


def brake_lights(pixels):
    """The columns of the red pixels, from the middle of the picture."""
    red, green, blue = np.moveaxis(pixels.astype(int), -1, 0)
    return np.nonzero((red > 130) & (green < 30) & (blue < 30))[1] - pixels.shape[1] / 2


@pytest.mark.parametrize("car", [1, 3, 4])
def test_the_brake_lights_follow_the_convention(car):
    assert len(brake_lights(synthetic.render(car, 0))) == 0
    assert np.median(brake_lights(synthetic.render(car, 90))) > 50
    assert abs(brake_lights(synthetic.render(car, 180)).mean()) < 2
    assert np.median(brake_lights(synthetic.render(car, 270))) < -50


def test_a_mirrored_picture_shows_the_opposite_angle():
    mirrored = synthetic.render(2, 60)[:, ::-1].astype(float)
    gaps = [np.abs(mirrored - synthetic.render(2, angle)).mean() for angle in (297, 300, 303)]
    assert np.argmin(gaps) == 1


def test_keypoints_stay_on_the_surface():
    sift = cv2.SIFT_create()
    (before, first), (after, second) = (sift.detectAndCompute(synthetic.render(0, angle), None) for angle in (60, 66))
    pairs = cv2.BFMatcher(crossCheck=True).match(first, second)
    moves = np.array([np.subtract(after[pair.trainIdx].pt, before[pair.queryIdx].pt) for pair in pairs])
    assert np.count_nonzero(np.linalg.norm(moves, axis=1) < 8) > 30


@pytest.mark.parametrize("size", [(16, 16), (30, 200), (200, 30)])
def test_turntable(size):
    samples = synthetic.turntable([5, 6], 4, size=size)
    assert [sample.azimuth_deg for sample in samples] == [0, 90, 180, 270] * 2
    assert len({sample.instance for sample in samples}) == 2
    assert samples[0].image.shape == (size[1], size[0], 3)
    assert not np.array_equal(samples[1].image, samples[5].image)
