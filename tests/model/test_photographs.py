"""Bounds on real photographs. They skip unless the data lie beside the checkout."""

import pytest

import jaxpose
from jaxpose.data.sources import read_labelled


@pytest.fixture(scope="module")
def cows(shared_data, pretrained):
    pretrained("facebook/dinov2-small")
    return jaxpose.fit(read_labelled(shared_data / "eth80/cow3d-train.csv")[::3], copies=2)


def test_a_small_fit_is_accurate_and_calibrated(cows, shared_data):
    result = jaxpose.evaluate(cows, read_labelled(shared_data / "eth80/cow3d-test.csv")[::3])
    assert result.rotation_median_error < 8 and result.within(30) > 0.95
    # Five groups of 13 answers leave a calibration error of about 0.08 by chance alone.
    assert result.calibration_error < 0.2 and result.rotation_calibration_error < 0.2
    assert 0.7 < result.predictions.confidence.mean() < result.within(15) + 0.08


@pytest.mark.parametrize("table", ["faces/aflw3d-test.csv", "epfl-cars/test.csv"])
def test_a_model_of_cows_doubts_other_things(cows, shared_data, table):
    samples = read_labelled(shared_data / table)
    assert cows.predict(samples[:: len(samples) // 16]).confidence.mean() <= 0.3
