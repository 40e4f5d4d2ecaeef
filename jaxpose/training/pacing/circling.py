"""Points on a turning object go round in circles, so each swings from side to side as a sine of the turn.

That holds whatever the object looks like. It measures a mug by its handle, and a bottle by its label.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

# How far right of the picture's middle each point is, in widths. NaN where it is not followed.
Swings = Float[np.ndarray, "frames points"]

# So many new points are sought, at most so many times, and each is followed by a window of so many pixels.
_POINTS, _SEEDINGS, _WINDOW = 60, 64, 9
# Fewer points than this tell nothing of a step.
_FEWEST = 3
_FITTED, _ROUNDS = 120, 6
# In widths: the least swing of a point that turns, the usual radius of its circle, and the usual error of a step.
_LEAST_SWING, _RADIUS, _NOISE = 0.08, 0.4, 0.003
# In widths: how far the axis may lie from the middle, and move in one step, and how far the camera's aim may wander.
_AXIS, _DRIFT, _WANDER = 0.05, 0.005, 0.2
# The picture's width over the focal length.
_NEARNESS, _NEARNESS_SPREAD = 0.35, 0.15


def follow(pictures: Sequence[np.ndarray]) -> Swings:
    """The points that move, less the camera's shaking."""
    grey = [cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) for pixels in pictures]
    places = np.full((len(grey), _POINTS * _SEEDINGS, 2), np.nan, np.float32)
    alive, count, every = np.zeros(0, int), 0, max(3, len(grey) // _SEEDINGS + 1)
    for index, (before, after) in enumerate(pairwise(grey)):
        if index % every == 0:
            fresh = _corners(before, places[index, alive])
            places[index, count : count + len(fresh)] = fresh
            alive, count = np.append(alive, count + np.arange(len(fresh))), count + len(fresh)
        if len(alive):
            there = _moved(before, after, here := places[index, alive])
            is_kept = np.linalg.norm(_moved(after, before, there) - here, axis=1) < 1
            places[index + 1, alive := alive[is_kept]] = there[is_kept]
    swings = (_steadied(places[:, :count], width := grey[0].shape[1]) + 0.5) / width - 0.5
    swings = swings[:, _spans(swings) > _LEAST_SWING]
    # A point on the outline stays there, until a passing part drags it along. One that comes to the outline sticks.
    for way in (swings, swings[::-1]):
        waits = np.fmax.accumulate(way) - np.fmin.accumulate(way) < _LEAST_SWING / 8
        way[:-1][waits[1:]] = np.nan
    return swings


def _steadied(places: Float[np.ndarray, "frames points 2"], width: int) -> Float[np.ndarray, "frames points"]:
    """The points' columns, had the camera stood still. Points that last long and go nowhere show how it moved."""
    columns, is_there = places[..., 0].astype(float), np.isfinite(places[..., 0])
    is_still = (_spans(columns) < _WANDER * width) & (is_there.mean(axis=0) > 0.6)
    back = np.eye(3)
    for index in range(1, len(places) if is_still.sum() > _FEWEST else 0):
        after, before = places[[index, index - 1]].compress(is_still & is_there[index] & is_there[index - 1], axis=1)
        step = cv2.estimateAffinePartial2D(after, before, method=cv2.LMEDS)[0] if len(after) > _FEWEST else None
        back = back if step is None else back @ np.vstack([step, (0, 0, 1)])
        columns[index] = places[index] @ back[0, :2] + back[0, 2]
    return columns


def unseen(swings: Swings) -> np.ndarray:
    """The steps in which nothing is followed, as while a mug hides its handle. Points outlast a mere pause."""
    is_seen = np.isfinite(np.diff(swings, axis=0)).sum(axis=1) >= _FEWEST
    return ~is_seen & np.maximum.accumulate(is_seen) & np.maximum.accumulate(is_seen[::-1])[::-1]


def _corners(grey: np.ndarray, taken: np.ndarray) -> np.ndarray:
    free = np.ones(grey.shape, np.uint8)
    for x, y in taken.round().astype(int).tolist():
        cv2.circle(free, (x, y), 5, (0,), -1)
    found = cv2.goodFeaturesToTrack(grey, _POINTS, 0.01, 5, mask=free)
    return np.zeros((0, 2)) if found is None else found[:, 0]


def _moved(before: np.ndarray, after: np.ndarray, places: np.ndarray) -> np.ndarray:
    moved, found, _ = cv2.calcOpticalFlowPyrLK(before, after, places, None, winSize=(_WINDOW, _WINDOW), maxLevel=2)
    return np.where(found, moved, np.float32(-1e3))


def _spans(swings: Swings) -> np.ndarray:
    return np.fmax.reduce(swings) - np.fmin.reduce(swings)


class Circles(NamedTuple):
    """Near a guess, `rows @ angles` is about `values`, with errors of size 1."""

    rows: Float[np.ndarray, "views views"]
    values: Float[np.ndarray, " views"]
    # The share of all points' steps that fit their circles, and the share of the views' steps that some points span.
    fitting: float
    spanned: float


def fit(swings: Swings, guess_deg: np.ndarray) -> Circles:
    """Each point's circle and the camera are fitted, and then eliminated. The near side must move right."""
    x = _telling(swings).T
    count, first = len(guess_deg), np.isfinite(x).argmax(axis=1)

    def observed(values: np.ndarray) -> np.ndarray:
        """A followed point drifts, so its errors lie in its steps. Only its first place counts as a place."""
        return np.concatenate([values[np.arange(len(x)), first][:, None], np.diff(values, axis=1)], axis=1)

    used, seen = np.isfinite(observed(x)), np.nan_to_num(observed(x))
    used[:, 1:] &= used[:, 1:].sum(axis=0) >= _FEWEST
    size = np.where(np.arange(count), _NOISE + 0.1 * np.abs(seen), 5 * _NOISE)
    turn = np.deg2rad(guess_deg)
    along, across = np.stack([np.sin(turn), np.cos(turn)], 1), np.stack([np.cos(turn), -np.sin(turn)], 1)
    # The axis may drift from view to view.
    by_axis = observed(np.broadcast_to(np.tri(count), (len(x), count, count)))
    firmness = np.diag(np.append([_AXIS, *[_DRIFT] * (count - 1)], _NEARNESS_SPREAD) ** -2)
    points, axis, trust = np.zeros((len(x), 2)), np.zeros(count), used * 1.0
    for round_ in range(_ROUNDS):
        side, depth, weights = points @ along.T, points @ across.T, np.sqrt(trust) / size
        # The near side looks larger.
        zoom = 1 / np.maximum(1 - _NEARNESS * depth, 0.5)
        swell = side * zoom**2
        by_point = weights[..., None] * observed(zoom[..., None] * along + _NEARNESS * swell[..., None] * across)
        spread = np.linalg.inv(by_point.mT @ by_point + np.eye(2) / _RADIUS**2)
        misses = weights * (seen - observed(side * zoom) - by_axis @ axis)
        step = spread @ (by_point.mT @ misses[..., None] - points[..., None] / _RADIUS**2)
        points, misses = points + step[..., 0], misses - (by_point @ step)[..., 0]
        slopes = [by_axis, observed(swell * depth)]
        if round_ == _ROUNDS - 1:
            slopes.append(observed(np.deg2rad(zoom * depth - _NEARNESS * swell * side)[..., None] * np.eye(count)))
        elif round_:
            trust = used / (1 + misses**2 / (4 * trust + 1e-9))
            # A point that strays often is no point of the object.
            trust *= (trust.sum(axis=1) / used.sum(axis=1))[:, None] ** 2
        whole = _eliminated(weights[..., None] * np.dstack(slopes), misses, by_point, spread)
        whole[: count + 1, : count + 1] += firmness
        whole[:count, -1] -= firmness[:count, :count] @ axis
        camera = np.linalg.solve(whole[: count + 1, : count + 1], whole[: count + 1, count + 1 :])
        axis = axis + camera[:count, -1]
    reduced = whole[count + 1 :, count + 1 :] - whole[count + 1 :, : count + 1] @ camera
    strengths, axes = np.linalg.eigh(reduced[:, :count])
    roots = np.sqrt(np.maximum(strengths, 1e-9))
    rows = roots[:, None] * axes.T
    values = rows @ guess_deg + axes.T @ reduced[:, -1] / roots * (strengths > 1e-9)
    support = trust[:, 1:].sum(axis=0)
    return Circles(rows, values, support.sum() / max(used[:, 1:].sum(), 1), np.mean(support > _FEWEST / 2))


def _eliminated(slopes: np.ndarray, misses: np.ndarray, by_point: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The normal equations of what all points share, with their right side as the last column."""
    shared, flat = by_point.mT @ slopes, slopes.reshape(-1, slopes.shape[-1])
    normal = flat.T @ flat - np.tensordot(shared, spread @ shared, ((0, 1), (0, 1)))
    return np.column_stack([normal, flat.T @ misses.ravel()])


def _telling(swings: Swings) -> Swings:
    """The points that are followed longest, above all where others are few."""
    steps = np.isfinite(np.diff(swings, axis=0))
    worth = (steps / (steps.sum(axis=1, keepdims=True) + 1)).sum(axis=0) * (steps.sum(axis=0) >= 3)
    return swings[:, np.argsort(-worth)[: min(np.count_nonzero(worth), _FITTED)]]
