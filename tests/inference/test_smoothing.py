import itertools
from types import SimpleNamespace

import numpy as np
import pytest

import jaxpose
from jaxpose import InputError, Sample, circle, rotations
from jaxpose.inference import smoothing, tracking
from jaxpose.inference.locating import Shot
from jaxpose.records.predictions import Predictions, Row

SAMPLE = Sample(np.zeros((1, 1, 3), np.uint8))


def bumps(azimuths, width=6, symmetry=1):
    distance = circle.distance(circle.GRID_DEG[None], np.array(azimuths, float)[:, None], symmetry=symmetry)
    bump = np.exp(-((distance / width) ** 2) / 2)
    return bump / bump.sum(axis=1, keepdims=True)


def worst_error(densities, truth):
    return circle.distance(densities.argmax(axis=1), np.array(truth)).max()


def row(azimuth, confidence=0.9, width=6, **angles):
    density = bumps([azimuth], width)[0]
    return Row(SAMPLE, 0, azimuth=azimuth % 360, confidence=confidence, density=density, track=0, **angles)


@pytest.fixture(params=["file", "live"])
def play(request):
    def play(rows, fps=25, candidates_deg=None):
        predictor = SimpleNamespace(symmetry=1, candidates_deg=candidates_deg)
        shots, memories, answers = [Shot([row], index / fps) for index, row in enumerate(rows)], {}, []
        if request.param == "file":
            return Predictions(tuple(row for (row,) in tracking.smoothed(predictor, shots)))
        for shot in shots:
            memories, (answer,) = tracking.filtered(predictor, memories, shot)
            answers.append(answer)
        return Predictions(tuple(answers))

    return play


def test_forward_backward_equals_the_sum_over_all_paths():
    evidence, gaps_s = np.random.default_rng(0).dirichlet(np.ones(360) / 20, (3, 1, 2)), np.array([0.04, 0.2])
    # A state is an angle, outside or inside a lapse.
    steps = [smoothing._predict(np.eye(720).reshape(720, 2, 360), gap_s).reshape(720, 720) for gap_s in gaps_s]
    first, second, third = evidence.reshape(3, 720)
    factors = np.repeat(smoothing._LAPSE_PRIOR, 360) * first, steps[0], second, steps[1], third
    for kept, posterior in zip("abc", smoothing._posteriors(evidence, gaps_s), strict=True):
        joint = np.einsum(f"a,ab,b,bc,c->{kept}", *factors, optimize=True)
        np.testing.assert_allclose(posterior.ravel() / posterior.sum(), joint / joint.sum(), atol=1e-9)


@pytest.mark.parametrize("speed", [0, 1, -4, 10])
def test_lone_flips_vanish_while_the_object_turns_through_zero(speed, play):
    truth = speed * np.arange(-20, 20)
    seen = truth + 180 * np.isin(np.arange(40), [7, 20, 21, 33])
    assert worst_error(jaxpose.smooth(bumps(seen)), truth) <= 1 + abs(speed) / 2
    result = play([row(azimuth) for azimuth in seen])
    assert circle.distance(result.azimuth, truth).max() <= 1 + abs(speed) / 2
    assert 1 - result.confidence[21] > 1.2 * (1 - result.confidence[15])
    assert circle.distance(result.runner_up[21], seen[21]) < 10


@pytest.mark.parametrize(
    "density",
    [
        bumps([40], 20),
        0.7 * bumps([90]) + 0.3 * bumps([270]),
        0.3 * bumps([0], 3) + 0.7 * bumps([99], 25),
        bumps([0], 1e9),
    ],
)
@pytest.mark.parametrize("frames", [1, 20])
def test_a_repeated_density_stays_as_it_is(density, frames):
    assert np.abs(jaxpose.smooth(density.repeat(frames, 0)) - density).sum(axis=1).max() < 0.02


def test_a_parked_car_keeps_its_answer_and_its_confidence(play):
    result = play([row(35.4, 0.43, 20, elevation=12.0, roll=-3.0, rotation_confidence=0.3) for _ in range(30)])
    np.testing.assert_allclose([result.confidence, result.rotation_confidence], [[0.43] * 30, [0.3] * 30], atol=1e-3)
    np.testing.assert_allclose(np.c_[result.azimuth, result.elevation, result.roll], [[35.4, 12, -3]] * 30, atol=0.05)


def test_only_agreement_from_different_sides_raises_confidence(play):
    jitter = np.random.default_rng(0).normal(0, 3, 30)
    assert play([row(35 + error, 0.6, 15) for error in jitter]).confidence.max() < 0.62
    assert 0.7 < play([row(5 * index, 0.6, 15) for index in range(30)]).confidence[15] < 0.92


def test_frames_far_apart_are_independent(play):
    seen = [0, 180, 5, 185, 10, 190]
    result = play([row(azimuth) for azimuth in seen], fps=0.7)
    assert circle.distance(result.azimuth, np.array(seen)).max() < 0.01
    np.testing.assert_allclose(result.confidence, 0.9, atol=1e-3)
    assert worst_error(jaxpose.smooth(bumps(seen), 1.5 * np.arange(6)), seen) == 0
    assert worst_error(jaxpose.smooth(bumps(seen)), seen) > 170


def test_elevation_and_roll_are_smoothed_and_an_outlier_costs_confidence(play):
    noise, truth = np.random.default_rng(0).normal(0, 3, (2, 60)), np.array([np.full(60, 20), 150 + np.arange(60)])
    seen = truth + noise
    seen[1, 30] -= 90
    rows = [row(50, elevation=e, roll=circle.difference(r, 0), rotation_confidence=0.8) for e, r in seen.T]
    result = play(rows)
    error = circle.distance(np.array([result.elevation, result.roll]), truth)
    assert error.max() < 10 and error.mean() < 0.9 * np.abs(noise).mean()
    assert result.rotation_confidence[30] < 0.76 and result.rotation_confidence.max() <= 0.8


def test_seen_from_straight_above_the_rotation_survives_a_wandering_azimuth(play):
    azimuths = np.random.default_rng(0).uniform(-60, 60, 20)
    result = play([row(azimuth, 0.3, 40, elevation=90.0, roll=azimuth + 25) for azimuth in azimuths])
    assert rotations.distance(result.rotation, rotations.from_angles(0.0, 90.0, 25.0)).max() < 0.1


def test_a_model_with_bins_answers_their_centres_and_one_without_tilts_gets_none(play):
    result = play([row(45 * (index // 5), width=20) for index in range(20)], candidates_deg=circle.bin_centres(8))
    assert (
        result.azimuth[2::5].tolist() == [0, 45, 90, 135] and not (np.r_[result.azimuth, result.runner_up] % 45).any()
    )
    assert np.isnan([result.elevation, result.roll, result.rotation_confidence]).all()


def test_a_run_of_flips_is_bridged():
    truth = 3 * np.arange(100)
    assert worst_error(jaxpose.smooth(bumps(truth + 180 * (abs(truth - 150) < 30))), truth) <= 2


@pytest.mark.parametrize("after", [110, 200])
def test_a_jump_is_followed_at_once(after):
    truth = [20] * 45 + [after] * 45
    assert worst_error(jaxpose.smooth(bumps(truth)), truth) <= 1


def test_missed_frames_are_filled_and_symmetry_is_kept():
    densities = bumps(2 * np.arange(20), symmetry=2)
    densities[9:12] = np.nan
    smoothed = jaxpose.smooth(densities)
    np.testing.assert_allclose(smoothed[:, :180], smoothed[:, 180:], atol=1e-6)
    np.testing.assert_allclose(smoothed.sum(axis=1), 1, atol=1e-5)
    assert smoothed[10, :180].argmax() == 20
    with pytest.raises(InputError, match=r"\(frames, 360\)"):
        jaxpose.smooth(densities[0])


def test_an_endless_video_streams_with_no_seam_between_blocks():
    numbers, predictor = itertools.count(), SimpleNamespace(symmetry=1, candidates_deg=None)
    shots = (Shot([row(n + 180 * (n % 20 == 19))], n / 25) for n in numbers)
    azimuths = np.array([rows[0].azimuth for rows in itertools.islice(tracking.smoothed(predictor, shots), 130)])
    assert circle.distance(azimuths, np.arange(130)).max() <= 2
    assert next(numbers) <= 130 + 2 * tracking.LAG_FRAMES
