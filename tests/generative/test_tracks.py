import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

from jaxpose.generative import clustering, fit_track, predict, sift, tracks
from jaxpose.generative.regression import fit_tracks, take

fit = jax.jit(fit_track)


def curve(angles_deg):
    return np.stack([np.cos(np.deg2rad(angles_deg)), np.sin(np.deg2rad(2 * angles_deg))], axis=-1).astype("f")


def test_a_track_interpolates_across_the_seam():
    angles = np.array([330, 340, 350, 0, 10, 20, 30, 40], "f")
    track = fit(angles, curve(angles), np.ones(8, bool), width_deg=20.0, ridge=1e-3)
    for angle in (345.0, 0.0, 5.0):
        np.testing.assert_allclose(predict(track, angle, width_deg=20.0), curve(angle), atol=5e-3)


def test_repeated_angles_and_a_wide_kernel_stay_solvable():
    angles = np.array([0, 0, 90, 90, 180, 180, 270, 270], "f")
    track = fit(angles, curve(angles), np.ones(8, bool), width_deg=120.0, ridge=1e-3)
    np.testing.assert_allclose(predict(track, 180.0, width_deg=120.0), curve(180.0), atol=0.02)


def test_ragged_tracks_equal_tracks_fitted_alone():
    lengths = np.array([1, 6, 3])
    angles = np.arange(10, dtype="f") * 7
    regressors = fit_tracks(angles, curve(angles), lengths, width_deg=20.0, ridge=0.1)
    assert regressors.weights.shape == (10, 2)
    for index, owner in enumerate(np.split(angles, np.cumsum(lengths)[:-1])):
        valid = np.arange(8) < len(owner)
        padded = np.resize(owner, 8) + 100 * ~valid
        alone = fit(padded.astype("f"), curve(padded), valid, width_deg=20.0, ridge=0.1)
        for ours, expected in zip(take(regressors, jnp.array(index), 8), alone, strict=True):
            np.testing.assert_allclose(ours, expected, atol=2e-3)


def follow(angles, span_deg=30.0, shift=0.0):
    """Two features, which swap slots from view to view. Gives each track's angles and features."""
    which = (np.arange(len(angles))[:, None] + np.arange(2)) % 2
    locations = np.full((len(angles), 2, 2), 0.5) + shift * np.arange(len(angles))[:, None, None]
    found = tracks.follow(np.eye(2)[which], locations, np.ones(which.shape, bool), np.array(angles), span_deg=span_deg)
    assert all(len(set(which.ravel()[row[row >= 0]])) == 1 for row in found)
    return sorted([angles[index // 2] for index in row[row >= 0]] for row in found)


def test_tracks_cross_the_seam_and_stop_at_gaps():
    assert follow([5, 350, 120, 355, 0]) == [[120]] * 2 + [[350, 355, 0, 5]] * 2


def test_a_closed_loop_is_cut_into_pieces_that_cover_the_circle():
    pieces = follow(list(range(0, 360, 10)))
    assert len(pieces) == 24 and {len(piece) for piece in pieces} == {4}
    assert [330, 340, 350, 0] in pieces


def test_a_feature_may_not_jump():
    assert follow([0, 5], shift=0.3) == [[0], [0], [5], [5]]


def test_thinning_keeps_both_ends():
    paths = np.array([[*range(7)], [7, 8, *[-1] * 5]])
    np.testing.assert_array_equal(tracks.thin(paths, 4), [[0, 2, 4, 6], [7, 8, -1, -1]])


@pytest.mark.parametrize("leak", [0.0, 0.01])
def test_spectral_clustering_recovers_planted_groups(leak):
    random = np.random.default_rng(0)
    group = random.permutation(240) // 4
    noise = leak * (random.random((240, 240)) < 0.02)
    weights = np.maximum(group[:, None] == group[None], np.maximum(noise, noise.T)) * (1 - np.eye(240))
    clusters = clustering.spectral_clusters(sparse.csr_array(weights), 4)
    assert sorted(clusters[clusters >= 0]) == list(range(240))
    assert np.mean([len(set(group[row])) == 1 and row.min() >= 0 for row in clusters]) > 0.9


def test_sift_pads_and_leaves_out_blank_patches():
    pixels = np.full((96, 192, 3), 128, np.uint8)
    assert not sift(pixels, detected=8, grid=32).valid.any()
    pixels[40:56, 20:36] = 255
    found = sift(pixels, detected=8, grid=32)
    assert found.descriptors.shape == (40, 128) and found.locations[found.valid, 0].max() < 0.5
    np.testing.assert_allclose(found.locations[0], [28 / 192, 48 / 96], atol=0.02)
    np.testing.assert_allclose(np.linalg.norm(found.descriptors[found.valid], axis=1), 1, atol=1e-5)
