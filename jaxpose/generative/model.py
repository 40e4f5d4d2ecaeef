"""Fit the generative model of one object, or of a class, to features given as arrays."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import ArrayLike

from jaxpose.generative import clustering, tracks
from jaxpose.generative.keypoints import Keypoints
from jaxpose.generative.regression import Regressors, arc, fit_tracks
from jaxpose.generative.settings import Settings
from jaxpose.generative.space import Space, embed, fit_space
from jaxpose.geometry import circle
from jaxpose.records.errors import InputError


class Clusters(NamedTuple):
    # Shape (clusters, size): indices of tracks, padded with -1.
    members: ArrayLike
    # The means of the members, in the model's space and in the box.
    representatives: ArrayLike
    locations: ArrayLike


class GenerativeModel(NamedTuple):
    """The regressors of all tracks, and their clusters. Its float arrays have gradients; the integers are indices."""

    space: Space
    regressors: Regressors
    # Lowers the say of tracks at poses that have many.
    track_log_weights: ArrayLike
    clusters: Clusters


def restore(arrays: Mapping[str, Any]) -> GenerativeModel:
    """From nested dicts by field name."""
    parts = {"space": Space, "regressors": Regressors, "clusters": Clusters}
    return GenerativeModel(**{name: parts[name](**part) if name in parts else part for name, part in arrays.items()})


def fit(views: Keypoints, azimuth_deg: Any, sequence: Any, settings: Settings) -> GenerativeModel:
    """Follow features through each object's views, fit a regressor to each track, and cluster the tracks. Host code.

    Args:
        views: Descriptors of shape (views, m, d), locations of shape (views, m, 2), and a mask of shape (views, m).
        azimuth_deg: The pose of each view.
        sequence: A label for each view, equal for the views of one object.
        settings: Give the same ones to `match` and `estimate`.

    Returns:
        The model, as NumPy arrays.
    """
    views = Keypoints(np.asarray(views.descriptors), np.asarray(views.locations), np.asarray(views.valid, bool))
    azimuth_deg, sequence = np.asarray(azimuth_deg, float), np.asarray(sequence)
    _check(views, azimuth_deg, sequence)
    space = fit_space(
        views, azimuth_deg, location_weight=settings.location_weight, discriminants=settings.discriminants or 0
    )
    paths = _find_tracks(space, views, azimuth_deg, sequence, settings)

    features = views.valid.shape[1]
    lengths = np.sum(paths >= 0, axis=1)
    view, feature = np.divmod(paths[paths >= 0], features)
    locations, angles_deg = views.locations[view, feature], circle.wrap(azimuth_deg[view].astype(np.float32))
    points = embed(space, views.descriptors[view, feature], locations).astype(np.float32)
    regressors = fit_tracks(angles_deg, points, lengths, width_deg=settings.width_deg, ridge=settings.ridge)
    regressors = regressors._replace(variances=_shrink(np.asarray(regressors.variances), lengths, settings))

    starts = np.cumsum(lengths) - lengths
    centres_deg, _ = arc(angles_deg[starts], angles_deg[starts + lengths - 1])
    members = np.arange(len(paths), dtype=np.int32)[:, None]
    if settings.tracks_per_cluster > 1:
        graph = clustering.similarity_graph(regressors, centres_deg, settings.width_deg, settings.track_views)
        members = clustering.spectral_clusters(graph, settings.tracks_per_cluster)
    track_locations = np.add.reduceat(locations, starts) / lengths[:, None]
    clusters = Clusters(members, _mean_of(members, np.asarray(regressors.means)), _mean_of(members, track_locations))
    return GenerativeModel(space, regressors, _balance(centres_deg), clusters)


def _check(views: Keypoints, azimuth_deg: np.ndarray, sequence: np.ndarray) -> None:
    shape = views.descriptors.shape
    expected = [(*shape[:2], 2), shape[:2], shape[:1], shape[:1]]
    if len(shape) != 3 or [array.shape for array in (*views[1:], azimuth_deg, sequence)] != expected:
        raise InputError(
            "Give descriptors of shape (views, m, d), locations (views, m, 2), a mask (views, m), "
            "and one azimuth and one sequence label for each view."
        )
    if not views.valid.any():
        raise InputError("The training pictures have no keypoints. Check that the boxes hold textured objects.")
    finite = np.isfinite(views.descriptors).all(axis=2) & np.isfinite(views.locations).all(axis=2)
    if not (finite[views.valid].all() and np.isfinite(azimuth_deg).all()):
        raise InputError("Descriptors, locations and azimuths must be finite. Mask or remove the others.")
    if np.max(np.abs(views.locations[views.valid] - 0.5)) > 1.5:
        raise InputError("Locations must be shares of the box, about 0 to 1. Divide pixels by its width and height.")


def _find_tracks(
    space: Space, views: Keypoints, azimuth_deg: np.ndarray, sequence: np.ndarray, settings: Settings
) -> np.ndarray:
    """The tracks to keep, a row each, as indices into the flattened (views, features), padded with -1."""
    _, features, dimensions = views.descriptors.shape
    found = []
    for label in np.unique(sequence):
        rows = np.flatnonzero(sequence == label)
        descriptors, locations, valid = (array[rows] for array in views)
        points = embed(space, descriptors.reshape(-1, dimensions), locations.reshape(-1, 2))
        paths = tracks.follow(
            points.reshape(*valid.shape, -1), locations, valid, azimuth_deg[rows], span_deg=settings.span_deg
        )
        paths = tracks.thin(paths, settings.track_views)
        found.append(np.where(paths >= 0, rows[paths // features] * features + paths % features, -1))
    paths = np.concatenate(found)
    last = paths[np.arange(len(paths)), np.sum(paths >= 0, axis=1) - 1]
    spans_deg = circle.wrap(azimuth_deg[last // features] - azimuth_deg[paths[:, 0] // features])
    # Chance breaks ties, so that no object or pose goes first.
    order = np.lexsort([np.random.default_rng(0).random(len(paths)), -spans_deg])
    return paths[np.sort(order[: settings.max_tracks])]


def _shrink(variances: np.ndarray, lengths: np.ndarray, settings: Settings) -> np.ndarray:
    """R of Eq. 10: each track's residual variance, drawn towards the mean of all tracks, and relative to it."""
    measured = lengths > 1
    pooled = max(float(variances[measured].mean()), 1e-9) if measured.any() else 1.0
    own = variances.mean(axis=1, keepdims=True) if settings.variance == "scalar" else variances
    shrunk = np.where(measured[:, None], (1 - settings.shrinkage) * own + settings.shrinkage * pooled, pooled)
    return np.clip(shrunk / pooled, 1e-4, 1e4).astype(np.float16).astype(np.float32)


def _balance(centres_deg: np.ndarray) -> np.ndarray:
    """Minus the log of the number of tracks about each track's pose, relative to its mean."""
    cells = circle.bin_index(centres_deg, 360)
    bumps = np.asarray(circle.kernel(circle.GRID_DEG[:, None], circle.GRID_DEG[None, :], 15.0))
    crowding = (bumps @ np.bincount(cells, minlength=360))[cells]
    return -np.log(crowding / crowding.mean()).astype(np.float32)


def _mean_of(members: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.asarray(np.mean(values[members], axis=1, where=members[..., None] >= 0, dtype=np.float32))
