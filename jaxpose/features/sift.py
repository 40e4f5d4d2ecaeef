"""Dense SIFT at several scales (Lowe, 2004; Ghodrati et al., Section 3), laid out as VLFeat's `vl_dsift` does it.

Pooling is separable, so each scale costs two matrix products. The window is flat within each spatial bin.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import Precision
from jaxtyping import Array, ArrayLike, Float, Real

ORIENTATIONS = 8
# Spatial bins along each side of a patch.
SIDE = 4
CLIP = 0.2
# A patch with less contrast than this holds only rounding noise, which must not be scaled up to unit length.
MIN_CONTRAST = 1e-4


class Grid(NamedTuple):
    """Where patches are taken. `patch` and `step` are in the pixels of each scale, a factor sqrt(2) apart."""

    scales: int = 5
    patch: int = 32
    step: int = 5

    def starts(self, length: int) -> np.ndarray:
        """The centre of each patch's first bin, along one axis."""
        return np.arange(0, length - (SIDE - 1) * (self.patch // SIDE), self.step)

    def shapes(self, height: int, width: int) -> list[tuple[int, int]]:
        """The picture's shape at each scale that still holds a patch."""
        shapes = [(round(height / 2 ** (s / 2)), round(width / 2 ** (s / 2))) for s in range(self.scales)]
        return [shape for shape in shapes if len(self.starts(min(shape)))]

    def locations(self, height: int, width: int) -> Float[np.ndarray, "n 2"]:
        """The x and y of each patch's centre as shares of the picture, in the order of `dense_sift`."""
        to_centre = (SIDE - 1) / 2 * (self.patch // SIDE) + 0.5
        levels = [
            np.stack(np.meshgrid((self.starts(w) + to_centre) / w, (self.starts(h) + to_centre) / h), axis=-1)
            for h, w in self.shapes(height, width)
        ]
        return np.concatenate([level.reshape(-1, 2) for level in levels]).astype(np.float32)


def to_grey(pixels: Real[ArrayLike, "h w 3"]) -> Float[Array, "h w"]:
    """Luminance in [0, 1], from RGB in [0, 255]."""
    red, green, blue = jnp.unstack(jnp.asarray(pixels), axis=-1)
    return (0.299 * red + 0.587 * green + 0.114 * blue) / 255


def _turns(dy: Array, dx: Array) -> Array:
    """atan2 in turns, by a cubic that is within 0.4 degrees and, unlike the exact function, vectorises."""
    ratio = (jnp.abs(dx) - jnp.abs(dy)) / (jnp.abs(dx) + jnp.abs(dy) + 1e-12)
    first_quadrant = math.pi / 4 + (0.1821 * ratio**2 - 0.9675) * ratio
    upper_half = jnp.where(dx >= 0, first_quadrant, math.pi - first_quadrant)
    return jnp.where(dy >= 0, upper_half, 2 * math.pi - upper_half) / (2 * math.pi)


def orientation_planes(grey: Float[Array, "h w"]) -> Float[Array, "h 8 w"]:
    """Each pixel's gradient magnitude, shared between the two nearest orientations."""
    dy, dx = jnp.gradient(grey)
    magnitude, position = jax.lax.optimization_barrier((jnp.sqrt(dx**2 + dy**2 + 1e-24), _turns(dy, dx) * ORIENTATIONS))
    gap = jnp.abs(position[:, None] - jnp.arange(ORIENTATIONS)[None, :, None])
    return magnitude[:, None] * jnp.maximum(1 - jnp.minimum(gap, ORIENTATIONS - gap), 0)


def _pooling(length: int, grid: Grid) -> Float[np.ndarray, "length 4 starts"]:
    """The weight of each pixel in each spatial bin of each patch, along one axis. Edge pixels repeat outwards."""
    size, bins = grid.patch // SIDE, np.arange(SIDE)[:, None]
    centres = grid.starts(length)[None] + size * bins
    reach = np.arange(-size, length + size)
    triangles = np.maximum(1 - np.abs(reach[:, None, None] - centres[None]) / size, 0) / size
    # The mean over each bin of a Gaussian window, whose deviation is two bins.
    window = np.exp(-((np.arange(1 - size, size) / size + bins - (SIDE - 1) / 2) ** 2) / 8).mean(axis=1, keepdims=True)
    weights = np.zeros((length, *centres.shape), np.float32)
    np.add.at(weights, reach.clip(0, length - 1), triangles * window)
    return weights


def _histograms(grey: Float[Array, "h w"], grid: Grid) -> Float[Array, "128 n"]:
    height, width = grey.shape
    across = jnp.einsum("hot,tbx->hobx", orientation_planes(grey), _pooling(width, grid), precision=Precision.HIGHEST)
    pooled = jnp.einsum(
        "ayh,hobx->ayobx", _pooling(height, grid).transpose(1, 2, 0), across, precision=Precision.HIGHEST
    )
    return pooled.transpose(0, 3, 2, 1, 4).reshape(SIDE * SIDE * ORIENTATIONS, -1)


def scale_space(grey: Float[Array, "h w"], grid: Grid) -> list[Array]:
    levels = [grey]
    for shape in grid.shapes(*grey.shape)[1:]:
        levels.append(jax.image.resize(levels[-1], shape, "linear"))
    return levels


def dense_sift(grey: Float[Array, "h w"], grid: Grid) -> Float[Array, "n 128"]:
    """Unit-length descriptors, scale by scale and row by row. Patches without contrast give zeros."""
    histograms = jnp.concatenate([_histograms(level, grid) for level in scale_space(grey, grid)], axis=1)
    clipped = jnp.minimum(
        histograms / jnp.maximum(jnp.linalg.norm(histograms, axis=0, keepdims=True), MIN_CONTRAST), CLIP
    )
    return (clipped / jnp.maximum(jnp.linalg.norm(clipped, axis=0, keepdims=True), CLIP)).T


def enrich(
    descriptors: Float[Array, "n 128"], locations: Float[np.ndarray, "n extra"], *, root: bool
) -> Float[Array, "n d"]:
    """Append locations and scale to a sum of 1: the paper's `sift+loc`. `root` then takes square roots (RootSIFT)."""
    joined = jnp.concatenate([descriptors.T, locations.T])
    # Only a patch without contrast sums to less than 1.
    shares = joined / jnp.maximum(jnp.sum(joined, axis=0, keepdims=True), 1.0)
    return (jnp.sqrt(shares + 1e-12) if root else shares).T
