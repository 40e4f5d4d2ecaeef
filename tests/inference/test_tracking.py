import itertools

import numpy as np
import pytest

from jaxpose import circle
from jaxpose.inference import tracking
from jaxpose.records.predictions import Row
from jaxpose.records.samples import Sample

SAMPLE = Sample(np.zeros((1, 1, 3), np.uint8))


def bumps(azimuths, symmetry=1):
    distance = circle.distance(circle.GRID_DEG[None], np.array(azimuths, float)[:, None], symmetry=symmetry)
    bump = np.exp(-((distance / 6) ** 2) / 2)
    return bump / bump.sum(axis=1, keepdims=True)


def worst_error(densities, truth):
    return circle.distance(densities.argmax(axis=1), np.array(truth)).max()


def row(x, azimuth=0):
    return Row(SAMPLE, 0, box=(x, 0, x + 40, 40), azimuth=azimuth, density=bumps([azimuth])[0])


def track(frames):
    return tracking.track(frames, decide=lambda density: {"azimuth": float(density.argmax())})


def test_forward_backward_equals_the_sum_over_all_paths():
    densities = np.random.default_rng(0).dirichlet(np.ones(360) / 20, 3)
    # A state is an angle, outside or inside a lapse.
    lapsed = np.maximum(densities, np.roll(densities, 180, axis=1)).clip(min=tracking._LAPSE_FLOOR)
    first, second, third = np.hstack([densities, lapsed])
    step = np.kron([[0.9, 0.1], [0.25, 0.75]], tracking._transition(5.0, 0.01))
    start = np.repeat([0.25, 0.1], 360) * first
    joint = np.array(
        [np.einsum(f"a,ab,b,bc,c->{kept}", start, step, second, step, third, optimize=True) for kept in "abc"]
    )
    expected = joint.reshape(3, 2, 360).sum(axis=1) / joint[0].sum()
    smoothed = tracking._forward_backward(densities, tracking._transition(5.0, 0.01), lapse=0.1, lapse_frames=4)
    np.testing.assert_allclose(smoothed, expected, atol=1e-6)


@pytest.mark.parametrize("speed", [0, 1, -4, 10])
def test_lone_flips_vanish_while_the_object_turns_through_zero(speed):
    truth = speed * np.arange(-20, 20)
    seen = truth + 180 * np.isin(np.arange(40), [7, 20, 21, 33])
    assert worst_error(tracking.smooth(bumps(seen))[3:-3], truth[3:-3]) <= 1 + abs(speed)


@pytest.mark.parametrize("frames", [1, 100])
def test_seeing_one_doubtful_view_again_and_again_settles_nothing(frames):
    smoothed = tracking.smooth(0.7 * bumps([90] * frames) + 0.3 * bumps([270] * frames))
    np.testing.assert_allclose(smoothed[:, 180:].sum(axis=1), 0.3, atol=0.01)


def test_a_run_of_flips_is_bridged():
    truth = 3 * np.arange(100)
    assert worst_error(tracking.smooth(bumps(truth + 180 * (abs(truth - 150) < 30))), truth) <= 2


@pytest.mark.parametrize("after", [110, 200])
def test_a_cut_is_followed_at_once(after):
    truth = [20] * 45 + [after] * 45
    assert worst_error(tracking.smooth(bumps(truth)), truth) <= 1


def test_missed_frames_are_filled_and_symmetry_is_kept():
    densities = bumps(2 * np.arange(20), symmetry=2)
    densities[9:12] = np.nan
    smoothed = tracking.smooth(densities)
    np.testing.assert_allclose(smoothed[:, :180], smoothed[:, 180:], atol=1e-6)
    np.testing.assert_allclose(smoothed.sum(axis=1), 1, atol=1e-5)
    assert smoothed[10, :180].argmax() == 20


def test_objects_keep_their_tracks_when_they_cross_and_in_any_order():
    frames = [[row(8 * n, 270), row(236 - 8 * n, 90)][:: 1 if n % 3 else -1] for n in range(30)]
    for before, after in zip(frames, track(frames), strict=True):
        assert [(r.box, r.azimuth, r.track) for r in after] == [(r.box, r.azimuth, r.azimuth == 270) for r in before]


@pytest.mark.parametrize(("gap", "last_track"), [(tracking.MAX_GAP_FRAMES, 0), (tracking.MAX_GAP_FRAMES + 1, 1)])
def test_a_track_survives_a_short_gap_only(gap, last_track):
    frames = [[row(0)], *[[Row(SAMPLE, 0, "no_object")]] * gap, [row(0)]]
    assert [rows[0].track for rows in track(frames)] == [0, *[None] * gap, last_track]


def test_an_endless_video_streams_with_no_seam_between_blocks():
    numbers = itertools.count()
    frames = ([row(0, (n + 180 * (n % 20 == 19)) % 360)] for n in numbers)
    azimuths = np.array([rows[0].azimuth for rows in itertools.islice(track(frames), 200)])
    assert circle.distance(azimuths, np.arange(200)).max() <= 2
    assert next(numbers) <= 200 + 2 * tracking.LAG_FRAMES
