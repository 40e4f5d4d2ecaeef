"""How far each frame of a capture has turned, from its pictures and its clocks."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.ndimage import gaussian_filter1d
from scipy.special import softmax

from jaxpose.training.pacing import evidence, path

# The path is thinned to views this far apart, which is about 8 degrees.
_VIEW_STEP, _MAX_VIEWS = 0.47, 72
# The length of one turn's path, and the spread of its logarithm between objects.
_USUAL_TURN, _TURN_SPREAD = 8.0, 0.35
# Log odds: those that decide, those against a loop that does not close, and those for exactly one even turn.
_DECISIVE, _OPEN_LOOP, _EVEN_FAVOUR = 2.5, 4.0, 2.0
# Below the first agreement a model knows nothing of the object. Above the second it can stand in for a closed loop.
_CHANCE_AGREEMENT, _GOOD_AGREEMENT = 0.1, 0.45
# How many independent opinions a model has of one capture.
_OPINIONS = 25
# Distances between neighbours: of a repeated frame, of frames that trace no path, and of a cut.
_SAME_VIEW, _SPARSE, _CUT = 0.01, 0.75, 1.3
# So few views are too far apart in any turn. They pass for one object if their summaries are this alike.
_FEW_VIEWS, _SAME_OBJECT = 12, 0.9
# A turn in so few pictures was most likely shot in fixed steps.
_STEPPED_VIEWS = 24
# Without a loop, the scale of a shorter turn is too uncertain.
_LEAST_DEG = 225
# In turns.
_OVERRUN = 1.4
_WOBBLES_DEG = (8.0, 25.0, 75.0)


class Untrusted(Exception):
    """The pictures do not give the angles. The message says why, and `frame` where."""

    def __init__(self, reason: str, frame: int | None = None) -> None:
        super().__init__(reason)
        self.frame = frame


class UnknownDirection(Untrusted):
    pass


class Seen(NamedTuple):
    """What is known of a capture's pictures."""

    # Between frames, and from each frame to each frame's mirror image. See `path`.
    distances: Float[np.ndarray, "frames frames"]
    mirrored: Float[np.ndarray, "frames frames"]
    # A model's opinion of each frame's azimuth.
    densities: Float[np.ndarray, "frames 360"]
    # The sum of `motion.leftward` since the first frame.
    moved: Float[np.ndarray, " frames"]
    # Unit vectors that tell what is shown, more than from where.
    summaries: Float[np.ndarray, "frames d"]

    def of(self, frames: np.ndarray) -> "Seen":
        pairs = np.ix_(frames, frames)
        return Seen(self.distances[pairs], self.mirrored[pairs], *(values[frames] for values in self[2:]))


class Paced(NamedTuple):
    # Since the first frame, clockwise.
    turned_deg: np.ndarray
    sign: int
    # "even" is exactly one turn at even speed, and "steady" is more or less than one. "unchecked" is taken for even.
    pace: Literal["even", "steady", "uneven", "unchecked"]


class Opinion(NamedTuple):
    densities: Float[np.ndarray, "frames 360"]
    # How far apart the two captures start, up to half a turn. The densities have that taken out.
    apart_deg: float


class _Route(NamedTuple):
    """The frames that are no strays, their places along the path, and the views that stand for them."""

    frames: np.ndarray
    places: np.ndarray
    chosen: np.ndarray
    # In units of distance.
    length: float


class _Turn(NamedTuple):
    odds: float
    sign: int
    # Of one whole turn, along the path.
    length: float
    # Otherwise it only casts doubt on the others.
    is_credible: bool


def pace(
    seen: Seen, clocks: Sequence[np.ndarray], expected: int | None = None, others: np.ndarray | None = None
) -> Paced:
    """The angles. `expected` is the sign to take unless the pictures plainly show the other.

    `others` is a second opinion of each frame's azimuth, such as `opinion` gives.
    """
    count, steps = len(seen.distances), np.diag(seen.distances, 1)
    if not np.any(steps > _SAME_VIEW):
        raise Untrusted("its pictures are all the same")
    usual = np.median(steps[steps > _SAME_VIEW])
    # A turntable may shoot its first view again at the end.
    if seen.distances[0, -1] < usual / 4:
        clocks = [clock / clock[-1] for clock in clocks]
    if count <= _FEW_VIEWS or usual > _SPARSE:
        return _sparse(seen, clocks, expected)
    route = _route(seen, clocks)
    frames, along = route.frames[route.chosen], route.places[route.chosen] - route.places[route.chosen[0]]
    views = seen.of(frames)
    turn = _turn(views, along, route.length, _clockwise_odds(seen, route), expected)
    opinions = [views.densities, *([] if others is None else [others[frames]])]
    opinions = [densities[:, turn.sign * np.arange(360) % 360] for densities in opinions]
    angles = along = 360 * along / turn.length
    opinions = [densities for densities in opinions if evidence.agreement(densities, along)[0] > 2 * _CHANCE_AGREEMENT]
    # Matches are sought near a guess, so a better guess finds better ones.
    for _ in range(2):
        guess = np.maximum.accumulate(angles - angles[0]) + 1e-3 * np.arange(len(angles))
        pictures = evidence.joined(
            evidence.of_path(along),
            evidence.of_loop(views.distances, guess),
            evidence.of_mirror(views.mirrored, guess),
            *(evidence.of_densities(densities, guess) for densities in opinions),
        )
        wobbling = evidence.of_clock(clocks[0][frames], wobbles_deg=_WOBBLES_DEG)
        angles, odds = evidence.solve(evidence.joined(pictures, wobbling))
    turned = _with_strays(np.interp(route.places, route.places[route.chosen], angles), route.frames, count)
    options = [(odds, Paced(turn.sign * (turned - turned[0]), turn.sign, "uneven"))]
    for clock in clocks:
        odds = evidence.solve(evidence.joined(pictures, evidence.of_clock(clock[frames], whole=True)))[1]
        options.append(
            (
                odds + _EVEN_FAVOUR * (3 if count <= _STEPPED_VIEWS else 1),
                Paced(turn.sign * 360 * clock, turn.sign, "even"),
            )
        )
        angles, odds = evidence.solve(evidence.joined(pictures, evidence.of_clock(clock[frames])))
        options.append((odds, Paced(turn.sign * np.polyfit(clock[frames], angles, 1)[0] * clock, turn.sign, "steady")))
    best = max(options, key=lambda option: option[0])[1]
    if np.ptp(best.turned_deg) < _LEAST_DEG:
        raise Untrusted("it shows only about half a turn, or less")
    return best


def opinion(distances: np.ndarray, turned_deg: np.ndarray, other_deg: np.ndarray) -> Opinion | None:
    """Of a capture's frames, from their distances to those of another and its angles. None if the two are unlike."""
    order = np.argsort(other_deg % 360)
    by_angle = [np.interp(np.arange(360), other_deg[order] % 360, row[order], period=360) for row in distances]
    densities = softmax(-gaussian_filter1d(by_angle, 3, axis=1, mode="wrap") / 0.05, axis=1)
    gain, offset = evidence.agreement(densities, turned_deg)
    return Opinion(np.roll(densities, -offset, axis=1), min(offset, 180 - offset)) if gain > _GOOD_AGREEMENT else None


def _sparse(seen: Seen, clocks: Sequence[np.ndarray], expected: int | None) -> Paced:
    """A few views of one object are taken for an even turn. Only a model can speak against that."""
    alike = np.median(np.sum(seen.summaries[1:] * seen.summaries[:-1], axis=1))
    gains = {sign: evidence.agreement(seen.densities, sign * 360 * clocks[0])[0] for sign in (1, -1)}
    if len(seen.distances) > _FEW_VIEWS or (alike < _SAME_OBJECT and max(gains.values()) < _GOOD_AGREEMENT):
        raise Untrusted("its pictures do not follow one from another, as those of one turning object do")
    odds = {sign: len(seen.distances) * gain if gain > _GOOD_AGREEMENT else 0.0 for sign, gain in gains.items()}
    sign = _sign(odds[1] - odds[-1] if min(odds.values()) == 0 else 0.0, expected)
    if len(clocks) > 1:
        raise Untrusted("its pictures are unevenly spaced or numbered, and too few to measure the steps between them")
    return Paced(sign * 360 * clocks[0], sign, "unchecked")


def _route(seen: Seen, clocks: Sequence[np.ndarray]) -> _Route:
    frames = np.flatnonzero(~path.strays(seen.distances))
    distances = seen.of(frames).distances
    lengths, jumps = path.steps(distances), np.diag(distances, 1)
    steps = lengths / (np.abs(lengths) + 0.01) ** (1 - path.POWER)
    waits = np.max([np.diff(clock[frames]) / np.median(np.diff(clock)) for clock in clocks], axis=0)
    usual = np.median(jumps[jumps > _SAME_VIEW])
    for leap in np.flatnonzero(jumps > max(path.NEAR, 2 * usual)):
        # Another object may start in the pose in which the last one ended, once that one's loop has closed.
        is_second = jumps[leap] > 3 * usual and distances[leap, 0] < 3 * usual < distances[0, : leap + 1].max()
        is_second &= min(lengths[:leap].sum(), lengths[leap + 1 :].sum()) > _USUAL_TURN / 4
        is_second &= distances[: leap + 1, leap + 1 :].min() > 1.5 * usual
        if waits[leap] > 1.5:
            steps[leap] = max(steps[leap], waits[leap] * np.mean(steps) * (jumps[leap] > path.RELATED))
        elif jumps[leap] > max(_CUT, 2.5 * usual) or is_second:
            raise Untrusted("it jumps to another view or another object", int(frames[leap + 1]))
    ways = np.ones(len(steps))
    for reversal in path.reversals(distances, np.diff(seen.moved[frames])):
        ways[reversal:] *= -1
    ways *= np.sign(ways @ steps) or 1
    places = np.cumsum(np.append(0, ways * steps))
    order, least = np.argsort(places, kind="stable"), max(_VIEW_STEP, np.ptp(places) / _MAX_VIEWS)
    chosen = [order[0]]
    for frame in order:
        if min(places[frame] - places[chosen[-1]], 2 * (places[order[-1]] - places[frame])) >= least:
            chosen.append(frame)
    if len(chosen) < 4:
        raise Untrusted("it shows too few different views")
    return _Route(
        frames, places, np.array([*chosen, order[-1]]), float(np.ptp(np.cumsum(np.append(0, ways * lengths))))
    )


def _clockwise_odds(seen: Seen, route: _Route) -> float:
    """Each stretch of the path votes by how its pixels move."""
    votes = np.diff(seen.moved[route.frames]) * np.sign(steps := np.diff(route.places))
    votes = votes[np.abs(steps) > 0.2 * np.abs(steps).mean()]
    votes = np.clip(votes, -(limit := np.quantile(np.abs(votes), 0.7)), limit)
    # Neighbouring frames of a long video repeat each other's mistakes.
    score = votes.sum() / np.sqrt(np.sum(votes**2) * max(len(votes) / 40, 1) + 1e-12)
    return float(score * abs(score) / 2)


def _sign(clockwise_odds: float, expected: int | None) -> int:
    # It takes more to contradict the user than to fill in what they left open.
    if abs(clockwise_odds) > (2 * _DECISIVE if expected else _DECISIVE):
        return 1 if clockwise_odds > 0 else -1
    if expected is None:
        raise UnknownDirection("its pictures do not show which way the object turns")
    return expected


def _turn(views: Seen, along: np.ndarray, distance: float, clockwise_odds: float, expected: int | None) -> _Turn:
    """The direction, and how much of the path makes one turn."""
    # Many objects look much the same from behind. So a loop that the path runs far past must close very well.
    closed = {
        length: -((miss / length / (0.06 if along[-1] < _OVERRUN * length else 0.02)) ** 2) / 2
        for length, miss in path.returns(views.distances, along)
    }
    turns = []
    for length in (*closed, *(along[-1] / np.geomspace(0.3, _OVERRUN, 24))):
        count = along[-1] / length
        usual = -((np.log(distance / count / _USUAL_TURN) / _TURN_SPREAD) ** 2) / 2
        closes = closed.get(length, -np.inf) > -_OPEN_LOOP
        is_long = count < _OVERRUN or distance / count > 0.75 * _USUAL_TURN
        for sign in (1, -1):
            gain = evidence.agreement(views.densities, sign * 360 * along / length)[0]
            if closes or gain > _GOOD_AGREEMENT:
                odds = max(closed.get(length, -np.inf), -_OPEN_LOOP) + _OPINIONS * max(gain - _CHANCE_AGREEMENT, 0)
                turns.append(_Turn(odds + usual, sign, length, is_long or gain > _GOOD_AGREEMENT))
    if not any(turn.is_credible for turn in turns):
        raise Untrusted("it does not come back to its first view, and its pictures do not tell how far it turns")
    tops = {sign: max((turn.odds for turn in turns if turn.sign == sign), default=-_OPEN_LOOP) for sign in (1, -1)}
    sign = _sign(clockwise_odds + tops[1] - tops[-1], expected)
    rest = [turn for turn in turns if turn.sign == sign]
    if not (best := max((turn for turn in rest if turn.is_credible), default=None)):
        raise Untrusted("its motion and its views disagree about which way the object turns")
    if any(abs(np.log(turn.length / best.length)) > 0.3 and turn.odds > best.odds - 1 for turn in rest):
        raise Untrusted("its views repeat, and it is unclear whether after a whole turn or after part of one")
    return best


def _with_strays(angles_deg: np.ndarray, frames: np.ndarray, count: int) -> np.ndarray:
    """Angles for all frames. Strays keep the speed of the frames beside them."""
    early, late = (np.polyfit(frames[part], angles_deg[part], 1)[0] for part in (slice(4), slice(-4, None)))
    every = np.arange(count)
    beyond = early * np.minimum(every - frames[0], 0) + late * np.maximum(every - frames[-1], 0)
    return np.interp(every, frames, angles_deg) + beyond
