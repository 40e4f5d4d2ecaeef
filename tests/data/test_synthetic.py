import cv2
import numpy as np
import pytest

from jaxpose.data import synthetic
from jaxpose.geometry import rotations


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


@pytest.mark.parametrize(
    "angles", [(150, 20, 0), (200, 40, 70), (120, -30, -140), (180, 60, 180), (170, -50, 25), (215, 0, -90)]
)
def test_the_number_plate_lies_where_the_rotation_puts_it(angles):
    azimuth, elevation, roll = angles
    red, green, blue = np.moveaxis(
        synthetic.render(1, azimuth, elevation=elevation, roll=roll, size=(255, 255)).astype(int), -1, 0
    )
    rows, columns = np.nonzero((abs(red - 4 * blue) < 8) & (abs(green - 3.5 * blue) < 8) & (blue > 25))
    x, y, z = rotations.from_angles(*angles) @ [0.0, -0.04, -1.0]
    assert [np.median(columns), np.median(rows)] == pytest.approx(127 + 700 * np.array([x, y]) / (7 + z), abs=8)


def test_turning_the_picture_is_a_roll_and_at_the_poles_an_azimuth():
    def car(azimuth, elevation, roll):
        return synthetic.render(2, azimuth, elevation=elevation, roll=roll, size=(96, 96)).astype(float)

    assert np.abs(np.rot90(car(40, 25, 10)) - car(40, 25, 100)).mean() < 0.5
    for pole in (90, -90):
        gaps = [np.abs(car(40, pole, 0) - car(40 + np.sign(pole) * 30, pole, roll)).mean() for roll in (30, -30)]
        same = [rotations.from_angles(40 + np.sign(pole) * 30, pole, roll) for roll in (30, -30)]
        assert np.argmin(gaps) == np.argmin(rotations.distance(np.stack(same), rotations.from_angles(40, pole, 0)))


def test_from_below_the_floor_hides_the_cabin():
    middle = synthetic.render(2, 0, elevation=-90, size=(128, 128))[50:70, 54:74].astype(int)
    assert np.ptp(middle, axis=-1).max() < 8


def test_tumbled_cars_cover_the_ranges_and_match_their_labels():
    samples = synthetic.tumbled([0, 1], 20, elevation=(-90, 90), roll=(-10, 50), size=(32, 32))
    angles = np.array([(s.azimuth_deg, s.elevation_deg, s.roll_deg) for s in samples])
    assert len(np.unique(angles, axis=0)) == 40
    for column, span in zip(angles.T, [(0, 360), (-90, 90), (-10, 50)], strict=True):
        counts = np.histogram(column, 4, span)[0]
        assert counts.sum() == 40 and counts.min() >= 7
    azimuth, elevation, roll = angles[25]
    assert np.array_equal(
        samples[25].image, synthetic.render(1, azimuth, elevation=elevation, roll=roll, size=(32, 32))
    )
