"""Which object is which, from frame to frame: by where it should be, its size, its colours and which way it faces.

Costs are negative log likelihoods. Lengths are in units of an object's size, the geometric mean of its box's sides.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxpose.detection import looks
from jaxpose.geometry import boxes, circle
from jaxpose.records.predictions import Row

# A track that is not seen for longer has ended.
MAX_GAP_FRAMES = 50
# A box that costs more with every track starts its own.
NEW_TRACK_COST = 10.0
# Standard deviations: of a box's centre, of a new object's speed, and of the change in speed over a second.
JITTER, SPEED_PER_S, DRIFT_PER_S = 0.06, 10.0, 2.5
# The same for the logarithm of a side, and for the colours, in grey levels.
RESIZING, RECOLOURING = 0.15, 5.0
# Less than a new track, as a flip alone is likelier than another object.
MAX_FACING_COST = 3.0


class Sight(NamedTuple):
    """What a frame looks like, and the colours of each row that has a box."""

    scene: looks.Scene
    colours: Sequence[np.ndarray]


class Track(NamedTuple):
    number: int
    time_s: float
    # The Kalman filter's centre and velocity, by axis, and the covariance that both axes share.
    motion: np.ndarray
    covariance: np.ndarray
    sides: np.ndarray
    colours: np.ndarray
    azimuth_deg: float
    confidence: float
    missed: int = 0


class Links(NamedTuple):
    """The state between frames."""

    tracks: tuple[Track, ...] = ()
    next_number: int = 0
    scene: looks.Scene | None = None


def link(state: Links, rows: list[Row], sight: Sight, time_s: float, symmetry: int = 1) -> tuple[Links, list[Row]]:
    """One frame's rows with their track numbers. Numbers that the user gave are kept."""
    from scipy.optimize import linear_sum_assignment

    objects = [index for index, row in enumerate(rows) if row.status == "ok"]
    given = {number for row in rows if (number := row.track) is not None}
    seen = {
        index: _begin(rows[index], colours, time_s)
        for index, colours in zip(objects, sight.colours, strict=True)
        if rows[index].track is None
    }
    tracks = [] if sight.scene.is_cut_from(state.scene) else [_advance(track, time_s) for track in state.tracks]
    tracks = [track for track in tracks if track.number not in given and _may_return(track, sight.scene.size)]
    costs = np.array([[_cost(track, new, symmetry) for track in tracks] for new in seen.values()])
    costs = costs.reshape(len(seen), len(tracks)).clip(max=NEW_TRACK_COST)
    pairs = zip(*linear_sum_assignment(costs), strict=True)
    partners = {int(new): int(old) for new, old in pairs if costs[new, old] < NEW_TRACK_COST}

    expected = [_box(track) for track in tracks]
    next_number, rows = max([state.next_number, *(number + 1 for number in given)]), list(rows)
    for place, (index, new) in enumerate(seen.items()):
        if (old := partners.get(place)) is None:
            tracks.append(new._replace(number=next_number))
            old, next_number = -1, next_number + 1
        else:
            crowded = np.delete(boxes.iou(_box(new), expected)[0], old).max(initial=0) > 0.1
            tracks[old] = _correct(tracks[old], new, crowded=bool(crowded))
        rows[index] = replace(rows[index], track=tracks[old].number)
    return Links(tuple(tracks), next_number, sight.scene), rows


def _begin(row: Row, colours: np.ndarray, time_s: float) -> Track:
    start, stop = np.reshape(row.box, (2, 2))
    motion, covariance = np.array([(start + stop) / 2, (0, 0)]), np.diag([JITTER, SPEED_PER_S]) ** 2
    return Track(-1, time_s, motion, covariance, stop - start, colours, row.azimuth, row.confidence)


def _box(track: Track) -> np.ndarray:
    return np.concatenate([track.motion[0] - track.sides / 2, track.motion[0] + track.sides / 2])


def _advance(track: Track, time_s: float) -> Track:
    gap_s = time_s - track.time_s
    step, span_s = np.array([[1, gap_s], [0, 1]]), abs(gap_s)
    noise = DRIFT_PER_S**2 * span_s * np.array([[gap_s**2 / 3, gap_s / 2], [gap_s / 2, 1]])
    covariance = step @ track.covariance @ step.T + noise
    return track._replace(time_s=time_s, motion=step @ track.motion, covariance=covariance, missed=track.missed + 1)


def _may_return(track: Track, size: tuple[int, int]) -> bool:
    """An unseen object that should have left the picture has left it."""
    has_left = track.missed > 1 and not boxes.iou(_box(track), [0, 0, *size]).any()
    return track.missed <= MAX_GAP_FRAMES + 1 and not has_left


def _surprise(squared: float) -> float:
    """Student's t with 4 degrees of freedom in a plane, so that one jolt breaks no track."""
    return float(3 * np.log1p(squared / 4))


def _cost(track: Track, new: Track, symmetry: int) -> float:
    # After a long gap, an object is still likelier near where it should be than anywhere.
    variance = min(track.covariance[0, 0] + JITTER**2, 0.5**2)
    away = np.sum((new.motion[0] - track.motion[0]) ** 2) / np.prod(track.sides)
    place = _surprise(away / variance) + 0.5 * np.log(variance / (2 * JITTER**2))
    size = _surprise(np.sum(np.log(new.sides / track.sides) ** 2) / RESIZING**2)
    colour = _surprise((looks.difference(new.colours, track.colours) / RECOLOURING) ** 2)
    turn = min(circle.distance(new.azimuth_deg, track.azimuth_deg, symmetry=symmetry) / 90, 1.0) ** 2
    return float(place + size + colour + MAX_FACING_COST * turn * new.confidence * track.confidence)


def _correct(track: Track, new: Track, *, crowded: bool) -> Track:
    """Where objects overlap, a box may hold parts of both, so it teaches the track little."""
    noise, rate = ((4 * JITTER) ** 2, 0.05) if crowded else (JITTER**2, 0.5)
    gain = track.covariance[0] / (track.covariance[0, 0] + noise)
    facing = track if crowded else new
    return facing._replace(
        number=track.number,
        motion=track.motion + np.outer(gain, new.motion[0] - track.motion[0]),
        covariance=track.covariance - np.outer(gain, track.covariance[0]),
        sides=track.sides + rate * (new.sides - track.sides),
        colours=track.colours + rate * (new.colours - track.colours),
        missed=0,
    )
