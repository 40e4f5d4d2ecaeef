"""The path that a turning object's features trace: how far along it each frame is, and where it meets itself.

Up to about 45 degrees, the squared distance between two views' features grows in proportion to the turn between them.
All `distances` here are such squares, scaled so that unrelated views are about 1 apart.
"""

import numpy as np
from jaxtyping import Float
from scipy.signal import find_peaks

Cells = Float[np.ndarray, "frames rows columns d"]

# The distance of a repeated frame, at most, and the usual length of one turn's path.
SAME_VIEW, USUAL_TURN = 0.01, 8.0
# The distance up to which it still tells the turn well.
NEAR = 0.5
# The distance past which it tells nothing.
RELATED = 0.85
# Where a step changes the looks much, that is due partly to the view. The turn grows only with this power of it.
POWER = 0.5
_LANDMARKS = 16
# The least jump between held views, and how many times longer it is than any step that noise makes.
_NOISE, _LEAST_JUMP, _JUMP_LEAD = 0.005, 0.04, 2.5
_MOST_JUMPS = 40


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-9)


def centred(cells: Cells) -> Cells:
    """Features without what all frames share, such as a still background. Each frame's have unit length."""
    cells = unit(cells.astype(np.float32))
    flat = cells.reshape(len(cells), -1)
    # Views far from each other stand for the capture, however long it pauses.
    marks, alike = [0], flat @ flat.T
    while len(marks) < min(_LANDMARKS, len(cells)):
        marks.append(int(alike[marks].max(axis=0).argmin()))
    return unit(flat - flat[marks].mean(axis=0)).reshape(cells.shape)


def distances(first: Cells, second: Cells) -> np.ndarray:
    """From each frame of one set of centred features to each of another."""
    a, b = (cells.reshape(len(cells), -1).astype(np.float32) for cells in (first, second))
    return np.maximum(((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1)[None]) / 2 - a @ b.T, 0).astype(float)


def strays(distances: np.ndarray) -> np.ndarray:
    """Frames off the path, as when a hand covers the object: far from both sides, while those are near each other."""
    count, found = len(distances), np.zeros(len(distances), bool)
    reach = max(1, count // 16)
    for index in range(1, count - 1):
        before, after = slice(max(index - reach, 0), index), slice(index + 1, index + 1 + reach)
        detour = np.minimum.outer(distances[index, before], distances[index, after])
        found[index] = np.any(detour > np.maximum(2 * distances[before, after], NEAR))
    # At either end, such as a fade from black, a stray is like nothing in the rest of the capture.
    for edge in np.flatnonzero(np.diag(distances, 1) > max(RELATED, 3 * np.median(np.diag(distances, 1)))):
        if distances[: edge + 1, edge + 1 :].min() > NEAR:
            found[: edge + 1] |= edge < reach
            found[edge + 1 :] |= edge >= count - 1 - reach
    return found


def stepped(distances: np.ndarray) -> list[np.ndarray]:
    """Clocks that count jumps, if the object jumps and rests by turns, as in stop motion.

    A turn ends one jump after the last view, or perhaps at a view that looks like the first.
    """
    jumps = np.diag(distances, 1) + _NOISE
    ranked = np.sort(jumps)
    leads = ranked[1:] / ranked[:-1] * (ranked[1:] > _LEAST_JUMP) * (ranked[:-1] < 2 * _LEAST_JUMP)
    is_jump = jumps > ranked[leads.argmax()]
    views = np.cumsum(np.append(0, is_jump))
    rests = np.count_nonzero(np.bincount(views) > 1)
    if leads.max() < _JUMP_LEAD or views[-1] > min(_MOST_JUMPS, 4 * rests) or np.median(jumps[is_jump]) < NEAR / 3:
        return []
    late = np.where(views > views[-1] / 2, distances[0], np.inf)
    ends = [views[late.argmin()]] if late.min() < np.median(jumps[is_jump]) / 3 else []
    return [views / end for end in (*ends, views[-1] + 1)]


def ways(distances: np.ndarray, leftward: np.ndarray) -> np.ndarray:
    """For each step, -1 where the turn goes back, and else 1.

    Where it reverses, the views repeat those before and move the other way. But so they do where a handle swings out
    and back, so each stretch between such places must also move backward as a whole.
    """
    found, free = [], 0
    for index in range(1, len(distances) - 1):
        row = distances[index]
        before, after = (int(np.argmax(side > NEAR / 2)) for side in (row[index::-1], row[index:]))
        if index < free or min(before, after) < 2:
            continue
        first, last = index - before, index + after
        if distances[first, last] < NEAR / 4 and leftward[first:index].sum() * leftward[index:last].sum() < 0:
            found.append(first + int(np.argmax(distances[first, first:last] + distances[last, first:last])))
            free = last
    stretches, least = np.split(leftward * np.sign(leftward.sum()), found), 0.007 * np.abs(leftward).sum()
    return np.concatenate([np.full(len(part), -1.0 if part.sum() < -least else 1.0) for part in stretches])


def steps(distances: np.ndarray) -> np.ndarray:
    """How far each frame is ahead of the last: further from the views behind, and nearer to those to come.

    Unlike the plain distance between the two, this does not add up while the camera only shakes.
    """

    def gain(row: np.ndarray, other: np.ndarray) -> float:
        """`row` runs from a frame away from its neighbour, whose distances to the same frames are `other`."""
        within = max(int(np.argmax(np.append(row, np.inf) > NEAR)), 1)
        # Frames that repeat each other count once.
        weights = np.diff(np.maximum.accumulate(row[:within]), prepend=0.0) + 1e-9
        return float(np.average(other[:within] - row[:within], weights=weights))

    found = []
    for index in range(len(distances) - 1):
        here, there = distances[index], distances[index + 1]
        gains = gain(here[index::-1], there[index::-1]), gain(there[index + 1 :], here[index + 1 :])
        found.append(np.mean(gains))
    return np.array(found)


def nearest(row: np.ndarray, places: np.ndarray, guess: float, reach: float) -> float | None:
    """The place near `guess` at which the distances in `row` dip, to a fraction of a step. None at the path's ends."""
    (window,) = np.nonzero(np.abs(places - guess) <= reach)
    if not len(window) or (best := window[row[window].argmin()]) in (0, len(places) - 1):
        return None
    if min(row[best - 1], row[best + 1]) < row[best]:
        return None
    # The tip of a V through three points.
    (left, middle, right), (before, lowest, after) = places[best - 1 : best + 2], row[best - 1 : best + 2]
    slope = max((before - lowest) / (middle - left), (after - lowest) / (right - middle), 1e-9)
    return float(np.clip((left + right) / 2 + (before - after) / (2 * slope), left, right))


def reach(row: np.ndarray, places: np.ndarray, distance: float) -> float:
    """How far from the first place the distances in `row` first come to this."""
    rising = np.maximum.accumulate(row)
    return float(np.interp(distance, rising + 1e-9 * np.arange(len(row)), np.abs(places - places[0])))


def gap(distances: np.ndarray, places: np.ndarray) -> float:
    """The length of path that would lead from the last view on to the first. Infinite if they are unrelated."""
    if (distance := distances[0, -1]) > max(RELATED, 2 * np.median(np.diag(distances, 1))):
        return np.inf
    beside = distances[[0, -1], [1, -2]]
    if distance < 1.6 * beside.max():
        ratio = distance / beside.mean()
        return float(np.diff(places)[[0, -1]].mean() * min(ratio, ratio**POWER))
    return (reach(distances[0], places, distance) + reach(distances[-1, ::-1], places[::-1], distance)) / 2


def returns(distances: np.ndarray, places: np.ndarray) -> list[tuple[float, float]]:
    """The lengths after which the path may be back at its start, each with the length by which it misses."""
    row = distances[0]
    dips, shapes = find_peaks(-row, height=-RELATED, prominence=0)
    dips = dips[shapes["prominences"] > np.minimum(0.05, row[dips] + _NOISE)]
    found = [(places[dip] - places[0], reach(row, places, row[dip])) for dip in dips if row[:dip].max() > RELATED]
    # A path that has just passed its start ends near it too, but not before it.
    has_passed = np.any((row[dips] < row[-1]) & (places[dips] - places[0] > 0.8 * np.ptp(places)))
    met = distances[-1, : len(row) // 5 + 1].argmin()
    if not has_passed and (has_passed := distances[-1, met] < min(0.7 * row[-1], NEAR)):
        found.append((places[-1] - places[met], reach(row, places, distances[-1, met])))
    if np.isfinite(missing := gap(distances, places)) and row.max() > RELATED and not has_passed:
        found.append((np.ptp(places) + missing, max(missing - np.diff(places).max(), 0)))
    return found
