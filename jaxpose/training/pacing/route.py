"""The order of a capture's frames along its path, and the views that stand for them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxpose.training.pacing import path
from jaxpose.training.pacing.seen import Seen, Untrusted

# The path is thinned to views this far apart, which is about 8 degrees. Less than the second tells no two views apart.
_VIEW_STEP, _LEAST_STEP = 0.47, 0.15
# But it is cut into no more parts than the first of these, and no fewer than the second.
_VIEWS = np.array([72, 36])
# The distance between the frames on either side of a cut.
_CUT = 1.3


class Route(NamedTuple):
    """The frames that are no strays, their places along the path, and which of them are its views."""

    frames: np.ndarray
    places: np.ndarray
    chosen: np.ndarray
    # In units of distance.
    length: float
    # The farthest that noise alone sends the places back.
    relapse: float

    @property
    def views(self) -> np.ndarray:
        return self.frames[self.chosen]

    @property
    def along(self) -> np.ndarray:
        return self.places[self.chosen] - self.places[self.chosen[0]]

    def spread(self, angles_deg: np.ndarray, count: int) -> np.ndarray:
        """From the views' angles, those of all frames since the first. Strays keep the speed of their neighbours."""
        angles_deg, frames = np.interp(self.places, self.places[self.chosen], angles_deg), self.frames
        early, late = (np.polyfit(frames[part], angles_deg[part], 1)[0] for part in (slice(4), slice(-4, None)))
        every = np.arange(count)
        beyond = early * np.minimum(every - frames[0], 0) + late * np.maximum(every - frames[-1], 0)
        turned = np.interp(every, frames, angles_deg) + beyond
        return turned - turned[0]


def find(seen: Seen, clocks: Sequence[np.ndarray], unseen: np.ndarray, *, every_view: bool = False) -> Route:
    """`unseen` is the time up to each frame in which the object is taken to turn on, though it shows no sign of it."""
    frames = np.flatnonzero(~path.strays(seen.distances))
    distances = seen.of(frames).distances
    lengths, jumps = path.steps(distances), np.diag(distances, 1)
    if every_view:
        # Where a handle swings out and back, the next view is no further from the earlier ones.
        lengths = np.maximum(lengths, jumps / 2 - path.SAME_VIEW)
    steps = lengths / (np.abs(lengths) + 0.01) ** (1 - path.POWER)
    waits = np.max([np.diff(clock[frames]) / np.median(np.diff(clock)) for clock in clocks], axis=0)
    usual = np.median(jumps[jumps > path.SAME_VIEW])
    for leap in np.flatnonzero(jumps > max(path.NEAR, 2 * usual)):
        # Another object may start in the pose in which the last one ended, once that one's loop has closed.
        is_second = jumps[leap] > 3 * usual and distances[leap, 0] < 3 * usual < distances[0, : leap + 1].max()
        is_second &= min(lengths[:leap].sum(), lengths[leap + 1 :].sum()) > path.USUAL_TURN / 4
        is_second &= distances[: leap + 1, leap + 1 :].min() > 1.5 * usual
        if waits[leap] > 1.5:
            steps[leap] = max(steps[leap], waits[leap] * np.mean(steps) * (jumps[leap] > path.RELATED))
        elif jumps[leap] > max(_CUT, 2.5 * usual) or is_second:
            raise Untrusted("it jumps to another view or another object", int(frames[leap + 1]))
    times = np.diff(unseen[frames])
    steps = np.where(times > 0, times * steps[times == 0].sum() / (1 - min(unseen[-1], 0.5)), steps)
    ways = path.ways(distances, np.diff(seen.crossed[frames]))
    ways *= np.sign(ways @ steps) or 1
    places = np.cumsum(np.append(0, ways * steps))
    order = np.argsort(places, kind="stable")
    chosen, least = [order[0]], np.clip(_LEAST_STEP if every_view else _VIEW_STEP, *np.ptp(places) / _VIEWS)
    for frame in order:
        if min(places[frame] - places[chosen[-1]], 2 * (places[order[-1]] - places[frame])) >= least:
            chosen.append(frame)
    if len(chosen) < 4:
        raise Untrusted("it shows too few different views")
    length, onward = np.ptp(np.cumsum(np.append(0, ways * lengths))), np.cumsum(np.append(0, steps))
    # A relapse to before the first frame moves the zero, and so every label.
    relapse = max(np.max(np.maximum.accumulate(onward) - onward), -2 * onward.min())
    return Route(frames, places, np.array([*chosen, order[-1]]), float(length), float(relapse))
