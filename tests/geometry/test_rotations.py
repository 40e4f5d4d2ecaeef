import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jaxpose import circle, rotations

TO_OPENCV = np.diag([1.0, -1.0, -1.0])
ANGLES = np.random.default_rng(0).uniform([0, -90, -180], [360, 90, 180], (200, 3))
MATRICES = rotations.from_angles(*ANGLES.T)


def test_matrices_follow_the_stated_convention():
    azimuth, elevation, roll = ANGLES.T
    reference = Rotation.from_euler("ZXY", np.stack([roll, elevation, -azimuth], axis=1), degrees=True).as_matrix()
    np.testing.assert_allclose(MATRICES, TO_OPENCV @ reference, atol=1e-12)
    np.testing.assert_allclose(jax.jit(jax.vmap(rotations.from_angles))(*ANGLES.T), MATRICES, atol=1e-5)


@pytest.mark.parametrize(
    ("angles", "axis", "direction"),
    [
        ((0, 0, 0), 2, (0, 0, -1)),
        ((90, 0, 0), 2, (-1, 0, 0)),
        ((0, 90, 0), 1, (0, 0, -1)),
        ((0, 0, 90), 1, (-1, 0, 0)),
    ],
    ids=["front to the camera", "front to image left", "seen from above", "top to image left"],
)
def test_the_signs(angles, axis, direction):
    np.testing.assert_allclose(rotations.from_angles(*angles)[:, axis], direction, atol=1e-12)


def test_angles_come_back():
    np.testing.assert_allclose(np.stack(rotations.to_angles(MATRICES), axis=1), ANGLES, atol=1e-8)


@pytest.mark.parametrize("elevation", [90.0, -90.0, 89.9999, 89.99])
def test_the_poles_keep_their_rotation_and_a_finite_gradient(elevation):
    matrix = jnp.asarray(rotations.from_angles(70.0, elevation, 25.0), jnp.float32)
    assert rotations.distance(rotations.from_angles(*rotations.to_angles(matrix)), matrix) < 0.01
    assert np.isfinite(jax.jacrev(rotations.to_angles)(matrix)).all()


def test_head_pose_follows_its_convention():
    yaw, pitch, roll = ANGLES[:, 1], ANGLES[:, 2], circle.difference(ANGLES[:, 0], 0)
    reference = TO_OPENCV @ Rotation.from_euler("XYZ", -np.stack([pitch, yaw, roll], axis=1), degrees=True).as_matrix()
    np.testing.assert_allclose(rotations.from_head_pose(yaw, pitch, roll), reference, atol=1e-12)
    np.testing.assert_allclose(rotations.to_head_pose(reference), [yaw, pitch, roll], atol=1e-8)


def test_distance_is_the_geodesic_angle():
    between = Rotation.from_matrix(MATRICES[:100]).inv() * Rotation.from_matrix(MATRICES[100:])
    np.testing.assert_allclose(rotations.distance(MATRICES[:100], MATRICES[100:]), np.rad2deg(between.magnitude()))


def test_a_step_is_the_exponential_map():
    for tangent in ([0.01, 0.0, -0.02], [1.0, 1.0, 1.0], [40.0, -70.0, 10.0]):
        moved = rotations.Rotations().step(jnp.asarray(MATRICES[0]), jnp.array(tangent))
        reference = MATRICES[0] @ Rotation.from_rotvec(tangent, degrees=True).as_matrix()
        np.testing.assert_allclose(moved, reference, atol=1e-6)
