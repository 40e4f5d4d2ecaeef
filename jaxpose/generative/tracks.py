"""Follow features through one object's views, in order of azimuth. This is ragged host work, so it is NumPy."""

import numpy as np

from jaxpose.geometry import circle

# How far a feature may move between views, in boxes: some for the box's jitter, and some for each radian of turn.
JITTER = 0.1
RADIUS = 0.5


def largest_gap_deg(steps_deg: np.ndarray) -> float:
    """The widest step between views that a track may cross: four typical steps, within 25 to 60 degrees."""
    turns = steps_deg[steps_deg > 0]
    return float(np.clip(4 * np.median(turns), 25, 60)) if len(turns) else 0.0


def mutual_neighbours(first: np.ndarray, second: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of two sets of vectors that are each other's nearest among the allowed pairs."""
    distances = np.where(allowed, _squared_distances(first, second), np.inf)
    rows, nearest = np.arange(len(first)), distances.argmin(axis=1)
    mutual = (distances.argmin(axis=0)[nearest] == rows) & allowed[rows, nearest]
    return rows[mutual], nearest[mutual]


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.sum(first**2, axis=1)[:, None] + np.sum(second**2, axis=1) - 2 * first @ second.T


def follow(
    descriptors: np.ndarray, locations: np.ndarray, valid: np.ndarray, azimuth_deg: np.ndarray, *, span_deg: float
) -> np.ndarray:
    """The tracks of one sequence, a row each, as indices into its flattened (views, features), padded with -1.

    The last view leads on to the first. A track is cut after `span_deg`, and the next piece starts where it ends.
    A feature with no partner is a track of one.
    """
    views, features = valid.shape
    order = np.argsort(circle.wrap(azimuth_deg), kind="stable")
    steps_deg = np.empty(views)
    steps_deg[order] = np.diff(circle.wrap(azimuth_deg[order]), append=circle.wrap(azimuth_deg[order[0]]) + 360)
    largest = largest_gap_deg(steps_deg)
    following = np.full((views, features), -1)
    for view, after in zip(order, np.roll(order, -1), strict=True):
        if steps_deg[view] <= largest:
            reach = JITTER + RADIUS * np.deg2rad(steps_deg[view])
            near = _squared_distances(locations[view], locations[after]) <= reach**2
            rows, partners = mutual_neighbours(
                descriptors[view], descriptors[after], near & np.outer(valid[view], valid[after])
            )
            following[view, rows] = after * features + partners
    return _chain(following.ravel(), np.repeat(steps_deg, features), valid.ravel(), span_deg)


def _chain(following: np.ndarray, steps_deg: np.ndarray, valid: np.ndarray, span_deg: float) -> np.ndarray:
    """Walk all chains of links at once. Each link is used up as it is walked."""
    starts = np.setdiff1d(np.flatnonzero(valid), following)
    pieces = [np.empty((0, 1), int)]
    while len(starts) or np.any(following >= 0):
        if not len(starts):
            # Only closed loops are left, which go right round the object.
            starts = np.flatnonzero(following >= 0)[:1]
        columns, ends, turned = [starts], starts, np.zeros(len(starts))
        going = following[ends] >= 0
        while going.any():
            turned = turned + steps_deg[ends]
            left, ends = ends[going], np.where(going, following[ends], ends)
            following[left] = -1
            columns.append(np.where(going, ends, -1))
            going &= (following[ends] >= 0) & (turned + steps_deg[ends] <= span_deg)
        pieces.append(np.stack(columns, axis=1))
        starts = ends[following[ends] >= 0]
    longest = max(piece.shape[1] for piece in pieces)
    return np.concatenate([np.pad(p, ((0, 0), (0, longest - p.shape[1])), constant_values=-1) for p in pieces])


def thin(tracks: np.ndarray, views: int) -> np.ndarray:
    """At most so many evenly spaced views of each track, its two ends included, padded with -1."""
    lengths = np.sum(tracks >= 0, axis=1, keepdims=True)
    stride = np.maximum((lengths - 1) / (views - 1), 1)
    columns = np.rint(np.arange(views) * stride).astype(int)
    return np.where(columns < lengths, np.take_along_axis(tracks, np.minimum(columns, lengths - 1), axis=1), -1)
