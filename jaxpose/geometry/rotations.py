"""The space of rotations, and the conventions that name them. See docs/angles.md.

A rotation is a 3 x 3 matrix from the object's frame (+Y up, +Z its front, +X its own left) to OpenCV's camera frame.
It equals diag(1, -1, -1) Rz(roll) Rx(elevation) Ry(-azimuth). NumPy arrays stay NumPy arrays, and JAX arrays trace.
"""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxpose.geometry import circle
from jaxpose.geometry.space import Grid, Points, Score, Space

# From OpenCV's camera frame to one with y up and z toward the viewer, and back. It scales a matrix's rows.
_FLIP = np.array([[1.0], [-1.0], [-1.0]], np.float32)
# Nearer to a pole than this cosine of the elevation, azimuth and roll are one angle, which is called the azimuth.
_POLE = 1e-5


def _library(*arrays: Any) -> Any:
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def _times(matrix: Points, factors: np.ndarray) -> Points:
    return matrix * factors.reshape((1,) * (matrix.ndim - 2) + factors.shape)


def _compose(a: Points, b: Points) -> Points:
    """A matrix product that keeps full precision on any device."""
    return (a[..., :, :, None] * b[..., None, :, :]).sum(axis=-2)


def from_angles(azimuth_deg: Points, elevation_deg: Points, roll_deg: Points) -> Points:
    """The matrices for angles that broadcast together, with shape (..., 3, 3).

    >>> rotations.from_angles(90, 0, 0)[:, 2].round().astype(int).tolist()  # the front points to image left
    [-1, 0, 0]
    """
    xp = _library(azimuth_deg, elevation_deg, roll_deg)
    angles = xp.broadcast_arrays(*(xp.deg2rad(xp.asarray(x, float)) for x in (azimuth_deg, elevation_deg, roll_deg)))
    (ca, ce, cr), (sa, se, sr) = map(xp.cos, angles), map(xp.sin, angles)
    rows = (
        (cr * ca + sr * se * sa, -sr * ce, sr * se * ca - cr * sa),
        (cr * se * sa - sr * ca, -cr * ce, sr * sa + cr * se * ca),
        (-ce * sa, -se, -ce * ca),
    )
    return xp.stack([xp.stack(row, axis=-1) for row in rows], axis=-2)


def to_angles(matrix: Points) -> tuple[Points, Points, Points]:
    """The azimuth, the elevation and the roll of matrices of shape (..., 3, 3), each with shape (...).

    They lie in [0, 360), [-90, 90] and [-180, 180). At a pole the roll is 0.

    >>> np.round(rotations.to_angles(rotations.from_angles(-30, 15, 5))).tolist()
    [330.0, 15.0, 5.0]
    """
    xp = _library(matrix)
    m = xp.asarray(matrix)
    level = m[..., 2, 0] ** 2 + m[..., 2, 2] ** 2
    pole = level < _POLE**2
    # Each `where` stands inside the function that would have no gradient at the pole.
    azimuth = xp.arctan2(xp.where(pole, -m[..., 0, 2], -m[..., 2, 0]), xp.where(pole, m[..., 0, 0], -m[..., 2, 2]))
    elevation = xp.arctan2(-m[..., 2, 1], xp.sqrt(xp.where(pole, 1e-30, level)))
    # The roll is read from what the azimuth leaves, so that near a pole their errors cancel.
    cosine, sine = xp.cos(azimuth), xp.sin(azimuth)
    roll = xp.arctan2(sine * m[..., 1, 2] - cosine * m[..., 1, 0], cosine * m[..., 0, 0] - sine * m[..., 0, 2])
    return circle.wrap(xp.rad2deg(azimuth)), xp.rad2deg(elevation), circle.difference(xp.rad2deg(roll), 0.0)


def from_head_pose(yaw_deg: Points, pitch_deg: Points, roll_deg: Points) -> Points:
    """The matrices for the angles of 300W-LP and AFLW2000: Rx(-pitch) Ry(-yaw) Rz(-roll), with y up."""
    xp = _library(yaw_deg, pitch_deg, roll_deg)
    yaw, pitch, roll = xp.broadcast_arrays(*map(xp.asarray, (yaw_deg, pitch_deg, roll_deg)))
    return _compose(from_angles(yaw, -pitch, 0.0), _times(from_angles(0.0, 0.0, -roll), _FLIP))


def to_head_pose(matrix: Points) -> tuple[Points, Points, Points]:
    """Signed yaw in [-90, 90], and pitch and roll in [-180, 180]."""
    xp = _library(matrix)
    m = _times(xp.asarray(matrix), _FLIP)
    yaw = xp.arctan2(-m[..., 0, 2], xp.hypot(m[..., 0, 0], m[..., 0, 1]))
    roll = xp.arctan2(m[..., 0, 1], m[..., 0, 0])
    # As in `to_angles`, the last angle is read from what the other leaves.
    cosine, sine = xp.cos(roll), xp.sin(roll)
    pitch = xp.arctan2(sine * m[..., 2, 0] - cosine * m[..., 2, 1], cosine * m[..., 1, 1] - sine * m[..., 1, 0])
    return xp.rad2deg(yaw), xp.rad2deg(pitch), xp.rad2deg(roll)


def distance(a: Points, b: Points, *, symmetry: int = 1) -> Points:
    """The geodesic angle in degrees, for an object that looks the same `symmetry` times a turn.

    `a` and `b` have shape (..., 3, 3), and broadcast together.

    >>> round(float(rotations.distance(rotations.from_angles(60, 15, 0), rotations.from_angles(70, 15, 0))))
    10
    """
    xp = _library(a, b)
    a, b = xp.broadcast_arrays(xp.asarray(a), xp.asarray(b))
    turns = [_FLIP * from_angles(360.0 * turn / symmetry, 0.0, 0.0) for turn in range(1, symmetry)]
    equals = [b, *(_compose(b, xp.broadcast_to(turn, b.shape)) for turn in turns)]
    # The chord keeps small angles exact, where the trace would round them away.
    chord_squared = xp.min(xp.stack([((a - equal) ** 2).sum(axis=(-2, -1)) for equal in equals]), axis=0)
    return xp.rad2deg(2 * xp.arcsin(xp.sqrt(xp.clip(chord_squared / 8, 1e-30, 1.0))))


def _exponential(tangent_deg: Array) -> Array:
    """Rodrigues' formula. A series near zero keeps every derivative finite there, where the maximiser takes them."""
    x, y, z = vector = jnp.deg2rad(tangent_deg)
    cross = jnp.array([[0 * x, -z, y], [z, 0 * x, -x], [-y, x, 0 * x]])
    squared = jnp.sum(vector**2)
    small = squared < 1e-3
    angle = jnp.sqrt(jnp.where(small, 1.0, squared))
    first = jnp.where(small, 1 - squared / 6 + squared**2 / 120, jnp.sin(angle) / angle)
    second = jnp.where(small, 0.5 - squared / 24 + squared**2 / 720, 2 * (jnp.sin(angle / 2) / angle) ** 2)
    return jnp.eye(3, dtype=vector.dtype) + first * cross + second * _compose(cross, cross)


@functools.cache
def _grid(directions: int = 184, rolls: int = 24) -> Grid:
    """About 15 degrees apart: a Fibonacci sphere of directions, each at every roll."""
    index = np.arange(directions)[:, None]
    elevation_deg = np.rad2deg(np.arcsin((2 * index + 1) / directions - 1))
    points = from_angles(index * 180 * (3 - 5**0.5), elevation_deg, circle.bin_centres(rolls)[None]).reshape(-1, 3, 3)
    flat = points.reshape(-1, 9).astype(np.float32)
    return Grid(flat.reshape(-1, 3, 3), np.argpartition(-flat @ flat.T, 19, axis=1)[:, :19].astype(np.int32))


@functools.cache
def _ball(radius_deg: float) -> tuple[np.ndarray, np.ndarray]:
    """Tangents and weights that integrate over a ball: Gauss-Legendre shells, each a Fibonacci sphere."""
    nodes, weights = np.polynomial.legendre.leggauss(6)
    radii, index = (nodes + 1) / 2 * radius_deg, np.arange(48)
    height, turn = (2 * index + 1) / len(index) - 1, index * np.pi * (3 - 5**0.5)
    sphere = np.stack([np.sqrt(1 - height**2) * np.cos(turn), np.sqrt(1 - height**2) * np.sin(turn), height], axis=1)
    shells = weights * np.deg2rad(radius_deg) / 2 * (1 - np.cos(np.deg2rad(radii))) / np.pi
    tangents = (radii[:, None, None] * sphere[None]).reshape(-1, 3)
    # JAX remembers its conversion of a lasting 64-bit array, which would be wrong once x64 is switched.
    return tangents.astype(np.float32), np.repeat(shells / len(index), len(index)).astype(np.float32)


@dataclass(frozen=True)
class Rotations(Space):
    """The rotations. A point is a 3 x 3 matrix, and a tangent is a rotation vector in the object's frame.

    A density here is relative to the uniform one, so a flat log density is 0.
    """

    dimensions = 3
    shape = (3, 3)
    flat = 0.0

    def grid(self) -> Grid:
        return _grid()

    def distance(self, a: Points, b: Points) -> Points:
        return distance(a, b, symmetry=self.symmetry)

    def step(self, point: Array, tangent_deg: Array) -> Array:
        return _compose(point, _exponential(tangent_deg))

    def mirror(self, points: Points, axis_deg: float = 0.0) -> Points:
        azimuth_deg, elevation_deg, roll_deg = to_angles(points)
        return from_angles(2 * axis_deg - azimuth_deg, elevation_deg, -roll_deg)

    def mass_near(self, log_density: Score, point: Array, tolerance_deg: float) -> Array:
        tangents, weights = _ball(tolerance_deg)
        values = jax.vmap(lambda tangent: log_density(self.step(point, tangent)))(jnp.asarray(tangents))
        return jnp.minimum(self.symmetry * jnp.sum(weights * jnp.exp(values)), 1.0)

    def share(self, tolerance_deg: float) -> float:
        return self.symmetry * float(_ball(tolerance_deg)[1].sum())

    def from_angles(self, angles_deg: Points) -> Points:
        return from_angles(angles_deg[..., 0], angles_deg[..., 1], angles_deg[..., 2])

    def angles(self, points: Points) -> Points:
        azimuth_deg, elevation_deg, roll_deg = to_angles(points)
        return _library(points).stack([azimuth_deg % self.period_deg, elevation_deg, roll_deg], axis=-1)
