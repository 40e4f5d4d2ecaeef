"""A regressor a track: its descriptor as a function of the pose (Fenzi & Ostermann, Eq. 1 and 2)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxpose.geometry import circle

# Tracks that one call of the compiled solver fits.
BATCH = 1024


class Track(NamedTuple):
    """One fitted track. Its angles rise. Padding repeats the last one, and has zero weight."""

    angles_deg: Float[Array, "*tracks n"]
    mean: Float[Array, "*tracks d"]
    weights: Float[Array, "*tracks n d"]
    # Of the residuals: one number, or one for each dimension.
    variance: Float[Array, "*tracks v"]


def arc(first_deg: circle.Angles, last_deg: circle.Angles) -> tuple[circle.Angles, circle.Angles]:
    """The middle of a track's rising range of poses, and half its extent."""
    half_deg = circle.wrap(last_deg - first_deg) / 2
    return circle.wrap(first_deg + half_deg), half_deg


def fit_track(
    angles_deg: Float[Array, " n"],
    descriptors: Float[Array, "n d"],
    valid: Bool[Array, " n"],
    *,
    width_deg: ArrayLike,
    ridge: ArrayLike,
) -> Track:
    """Solve (G + ridge I) W = Z (Eq. 2) about the mean descriptor. The variance is of the leave-one-out residuals."""
    angles_deg = jnp.where(valid, angles_deg, angles_deg[jnp.argmax(jnp.cumsum(valid))])
    mean = jnp.mean(descriptors, axis=0, where=valid[:, None])
    gram = circle.kernel(angles_deg[:, None], angles_deg[None, :], width_deg) * jnp.outer(valid, valid)
    inverse = jnp.linalg.inv(gram + ridge * jnp.eye(len(valid)))
    weights = jnp.dot(inverse, jnp.where(valid[:, None], descriptors - mean[None], 0), precision="highest")
    residuals = weights / jnp.diag(inverse)[:, None]
    return Track(angles_deg, mean, weights, jnp.mean(residuals**2, axis=0, where=valid[:, None]))


def predict(track: Track, azimuth_deg: ArrayLike, *, width_deg: ArrayLike) -> Float[Array, " d"]:
    """Eq. 1: the descriptor that one track expects at a pose."""
    kernels = circle.kernel(azimuth_deg, track.angles_deg, width_deg)
    return track.mean + jnp.dot(kernels, track.weights, precision="highest")


class Regressors(NamedTuple):
    """Many tracks, ragged: track i owns the rows from `offsets[i]` to `offsets[i + 1]` of angles and weights."""

    offsets: ArrayLike
    angles_deg: ArrayLike
    # Rounded to half precision, which halves a model file, but held in float32, which optimisers need.
    weights: ArrayLike
    means: ArrayLike
    variances: ArrayLike


def take(regressors: Regressors, index: Array, views: int) -> Track:
    """The tracks at an array of indices, padded to a number of views."""
    offsets, angles_deg, weights, means, variances = map(jnp.asarray, regressors)
    rows = offsets[index][..., None] + jnp.expand_dims(jnp.arange(views), tuple(range(index.ndim)))
    last = offsets[index + 1][..., None] - 1
    clipped = jnp.minimum(rows, last)
    return Track(
        angles_deg[clipped],
        means[index].astype(float),
        jnp.where((rows <= last)[..., None], weights[clipped].astype(float), 0),
        variances[index].astype(float),
    )


@jax.jit
def _fit_batch(angles_deg: Array, descriptors: Array, valid: Array, width_deg: ArrayLike, ridge: ArrayLike) -> Track:
    return jax.vmap(lambda *track: fit_track(*track, width_deg=width_deg, ridge=ridge))(angles_deg, descriptors, valid)


def fit_tracks(
    angles_deg: np.ndarray, descriptors: np.ndarray, lengths: np.ndarray, *, width_deg: float, ridge: float
) -> Regressors:
    """Fit ragged tracks, given one after another. Tracks are padded to a power of two and solved in those buckets."""
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    weights = np.zeros(descriptors.shape, np.float16)
    means = np.zeros((len(lengths), descriptors.shape[1]), np.float16)
    variances = np.zeros(means.shape, np.float32)
    buckets = np.maximum(2 ** np.ceil(np.log2(lengths)).astype(int), 4)
    for views in np.unique(buckets):
        bucket = np.flatnonzero(buckets == views)
        for start in range(0, len(bucket), BATCH):
            # Repeats fill the last batch.
            tracks = np.resize(bucket[start : start + BATCH], BATCH)
            valid = np.arange(views) < lengths[tracks, None]
            rows = offsets[tracks, None] + np.arange(views) * valid
            fitted = jax.device_get(_fit_batch(angles_deg[rows], descriptors[rows], valid, width_deg, ridge))
            weights[rows[valid]], means[tracks], variances[tracks] = fitted.weights[valid], fitted.mean, fitted.variance
    return Regressors(offsets, angles_deg, weights.astype(np.float32), means.astype(np.float32), variances)
