import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxpose import metrics
from jaxpose.evaluation import precision
from jaxpose.geometry import boxes

angles = st.floats(-1e4, 1e4)


@settings(derandomize=True, deadline=None)
@given(angles, angles, angles, st.integers(1, 6))
def test_error_is_a_distance_that_ignores_the_zero(a, b, shift, symmetry):
    error = metrics.errors(a, b, symmetry=symmetry)
    assert 0 <= error <= 180 / symmetry
    assert error == pytest.approx(metrics.errors(b + shift, a + shift + 360 / symmetry, symmetry=symmetry), abs=1e-6)


def test_errors_cross_zero_and_stop_at_a_coarse_range():
    assert metrics.errors([359, 10, 0], [1, 350, 180]).tolist() == [2, 20, 180]
    assert metrics.errors([40, 310], [0, 0], spread_deg=45).tolist() == [0, 5]
    assert metrics.errors([185], [0], symmetry=2).tolist() == [5]


def test_summaries():
    error = [180, 1, 2, 3, 4, 5, 6, 7, 15, 47]
    assert (metrics.mean_error(error), metrics.median_error(error)) == (27, 5.5)
    assert metrics.trimmed_mean(error, 0.9) == 10
    assert metrics.share_within(error, 15) == 0.8
    assert metrics.flip_rate(error) == 0.1


def test_rounding_to_the_grid_wraps():
    assert metrics.round_to_grid([7.4, 7.6, 353, -20]).tolist() == [0, 15, 0, 345]


def test_mppe_weighs_the_bins_that_occur_equally():
    predicted, truth = [350, 44, 46, 90], [0, 0, 0, 100]
    assert metrics.confusion_matrix(predicted, truth, 4).tolist() == [[2, 1, 0, 0], [0, 1, 0, 0], [0] * 4, [0] * 4]
    assert metrics.mppe(predicted, truth, 4) == pytest.approx((2 / 3 + 1) / 2)
    assert metrics.mppe([180, 270], [0, 90], 4, symmetry=2) == 1


def test_mppe_is_balanced_accuracy(peer):
    rng = np.random.default_rng(0)
    truth = rng.uniform(0, 360, 500)
    predicted = truth + rng.normal(0, 20, 500)
    labels = [np.round(angles / 22.5).astype(int) % 16 for angles in (truth, predicted)]
    assert metrics.mppe(predicted, truth, 16) == pytest.approx(peer("sklearn.metrics").balanced_accuracy_score(*labels))


def test_calibration_error_sees_errors_that_cancel_overall():
    rng = np.random.default_rng(0)
    confidence = rng.uniform(size=20_000)
    error = np.where(rng.uniform(size=20_000) < confidence, 15, 16)
    assert metrics.calibration_error(confidence, error) < 0.01
    assert metrics.calibration_error(1 - confidence, error) == pytest.approx(0.48, abs=0.01)
    assert metrics.calibration_error([0.75], [0]) == 0.25


def test_iou():
    overlaps = boxes.iou([[0, 0, 2, 2], [5, 5, 5, 5]], [[1, 0, 3, 2], [2, 2, 4, 4], [5, 5, 5, 5]])
    np.testing.assert_allclose(overlaps, [[1 / 3, 0, 0], [0, 0, 0]])
    assert boxes.iou([], [[0, 0, 1, 1]]).shape == (0, 1)


def test_a_detection_tries_only_the_box_it_overlaps_most():
    labelled = [[0, 0, 10, 10], [1, 0, 11, 10], [50, 0, 60, 10]]
    detected = [[0, 0, 10, 10], [0, 0, 10, 9], [50, 0, 55, 10], [80, 0, 90, 10]]
    assert precision.match(detected, labelled).tolist() == [0, -1, 2, -1]
    assert precision.match(detected, []).tolist() == [-1] * 4


def test_average_precisions_of_a_worked_example():
    # By falling score: right view, false alarm, wrong view, right view. One of four objects is missed.
    score, predicted, truth = [0.6, 0.9, 0.7, 0.8], [90, 350, 0, 0], [100, 10, 180, np.nan]
    assert precision.average_precision(score, ~np.isnan(truth), 4) == pytest.approx((1 + 3 / 4 + 3 / 4) / 4)
    avp = precision.average_viewpoint_precision
    assert avp(score, predicted, truth, 4, views=4) == pytest.approx((1 + 2 / 4 + 2 / 4) / 4)
    assert avp(score, predicted, truth, 4, views=24) == 0
    assert avp([], [], [], 4, views=4) == 0
    assert precision.fvp([10, 20, 180], 4, 20) == 0.5


def test_rotation_errors_are_geodesic():
    from scipy.spatial.transform import Rotation

    a, b = np.random.default_rng(0).uniform([0, -90, -180], [360, 90, 180], (2, 50, 3))
    first, second = (Rotation.from_euler("yxz", angles * [[-1, 1, 1]], degrees=True) for angles in (a, b))
    np.testing.assert_allclose(metrics.rotation_errors(a, b), np.rad2deg((first.inv() * second).magnitude()), atol=1e-6)


def test_dropping_the_least_confident_answers():
    confidence, error = [0.9, 0.1, 0.8, 0.2, 0.5], [31, 180, 30, 2, 90]
    assert metrics.wrong_left(confidence, error, [0, 0.2, 0.4, 0.6, 0.8, 1]) * 3 == pytest.approx([3, 2, 2, 1, 1, 0])
    # One confidence for all is no better than chance, wherever the errors stand in the list.
    assert metrics.wrong_left([0.5] * 5, [90, 0, 0, 0, 0], 0.2) == pytest.approx(0.8)
    assert np.isnan(metrics.wrong_left([0.5], [3], 0.2))
