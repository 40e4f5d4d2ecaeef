"""How far each frame of a capture has turned, from its pictures and its clocks."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.ndimage import gaussian_filter1d
from scipy.special import softmax

from jaxpose.training.pacing import circling, evidence, path, route
from jaxpose.training.pacing.seen import Seen, TooRound, UnknownDirection, Untrusted

# The spread of the logarithm of a turn's length, between objects.
_TURN_SPREAD = 0.35
# Log odds: those that decide, those against a loop that does not close, and those for exactly one even turn.
_DECISIVE, _OPEN_LOOP, _EVEN_FAVOUR = 2.5, 4.0, 2.0
# Below the first agreement a model knows nothing of the object. Above the second it can stand in for a closed loop.
_CHANCE_AGREEMENT, _GOOD_AGREEMENT = 0.2, 0.55
# How many independent opinions a model has of one capture.
_OPINIONS = 25
# The distance between neighbours that trace no path.
_SPARSE = 0.75
# So few views are too far apart in any turn. They pass for one object if their summaries are this alike.
_FEW_VIEWS, _SAME_OBJECT = 12, 0.9
# A turn in so few pictures was most likely shot in fixed steps.
_STEPPED_VIEWS = 24
# Without a loop, the scale of a shorter turn is too uncertain.
_LEAST_DEG = 225
# In turns.
_OVERRUN = 1.4
# The sizes of the path's errors, and those where followed points can overrule it.
_PATH_SIZES, _ROUGH_PATH_SIZES = (0.6, 1.2, 2.4), (2.4, 4.8)
# The same for mirror images, and where a model can overrule them. Light and background are never symmetric.
_MIRROR_SIZES, _ROUGH_MIRROR_SIZES = (1.5, 3.0, 9.0), (5.0, 9.0)
# The share of the points' steps that fit their circles, where the camera keeps its aim and distance.
_RIGID = 0.55
# As a share of the time.
_MOST_UNSEEN = 0.5
_WOBBLES_DEG = (8.0, 25.0, 75.0)
# Past this, the path has put frames in the wrong order, which only a model that knows the object can mend.
_MOST_RELAPSE_DEG = 25.0


class Paced(NamedTuple):
    # Since the first frame, clockwise.
    turned_deg: np.ndarray
    sign: int
    # "even" is exactly one turn at even speed, and "steady" is more or less than one. "unchecked" is taken for even.
    # "stepped" moves in equal jumps, and rests between them for any time.
    pace: Literal["even", "steady", "stepped", "uneven", "unchecked"]


class Opinion(NamedTuple):
    densities: Float[np.ndarray, "frames 360"]
    # How far apart the two captures start, up to half a turn. The densities have that taken out.
    apart_deg: float


class _Course(NamedTuple):
    route: route.Route
    sign: int
    # Each view's angle by the path alone, and how much of each step between them is assumed and not seen.
    along_deg: np.ndarray
    unseen_deg: np.ndarray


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
    if not np.any(steps > path.SAME_VIEW):
        raise Untrusted("its pictures are all the same")
    usual = np.median(steps[steps > path.SAME_VIEW])
    # A turntable may shoot its first view again at the end.
    if seen.distances[0, -1] < min(usual / 4, seen.distances[0, 3 * count // 4 :].min() + path.SAME_VIEW):
        clocks = [clock / clock[-1] for clock in clocks]
    if count <= _FEW_VIEWS or usual > _SPARSE:
        return _sparse(seen, clocks, expected)
    stepped = path.stepped(seen.plain)
    in_steps = bool(stepped) or count <= _STEPPED_VIEWS
    course = _course(seen, clocks, expected, np.zeros(count), every_view=in_steps)
    sign, angles = course.sign, course.along_deg
    opinions = [one[:, sign * np.arange(360) % 360] for one in (seen.densities, others) if one is not None]
    is_known = evidence.agreement(opinions[0][course.route.views], angles)[0] > _GOOD_AGREEMENT
    if not is_known and course.route.relapse * angles[-1] / course.route.along[-1] > _MOST_RELAPSE_DEG:
        raise TooRound("its looks flicker more than they change as it turns, as a fine print on a round thing does")
    # A short path means that the looks change little, and then they change unevenly too.
    is_round = not is_known and course.route.length * 360 / angles[-1] < path.USUAL_TURN
    if circled := None if is_known or in_steps else _circled(seen, clocks, sign):
        course, angles = circled
    elif is_round and not in_steps:
        raise TooRound
    views = seen.of(frames := course.route.views)
    opinions = [one[frames] for one in opinions if evidence.agreement(one[frames], angles)[0] > _CHANCE_AGREEMENT]
    by_path = evidence.of_path(course.along_deg, _ROUGH_PATH_SIZES if is_round else _PATH_SIZES)
    wobbling = evidence.of_clock((stepped or clocks)[0][frames], wobbles_deg=_WOBBLES_DEG)
    # Matches are sought near a guess, so a better guess finds better ones.
    for _ in range(2):
        guess = _rising(angles)
        pictures = evidence.joined(
            _by_circles(views, course, guess)[0] if circled else by_path,
            evidence.of_loop(views.distances, guess),
            evidence.of_mirror(views.mirrored, guess, _ROUGH_MIRROR_SIZES if is_known else _MIRROR_SIZES),
            *(evidence.of_densities(densities, guess) for densities in opinions),
        )
        angles, odds = evidence.solve(evidence.joined(pictures, wobbling))
    options = [(odds, Paced(course.route.spread(angles, count), sign, "uneven"))]
    options += [option for clock in clocks for option in _by_clock(pictures, clock, frames, sign)]
    for clock in stepped:
        options += [(odds, one._replace(pace="stepped")) for odds, one in _by_clock(pictures, clock, frames, sign)]
    best = max(options, key=lambda option: option[0])[1]
    if is_round and not circled and best.pace == "uneven":
        raise TooRound
    if np.ptp(best.turned_deg) < _LEAST_DEG:
        raise Untrusted("it shows only about half a turn, or less")
    return best._replace(turned_deg=sign * best.turned_deg)


def _by_clock(
    pictures: evidence.Evidence, clock: np.ndarray, frames: np.ndarray, sign: int
) -> list[tuple[float, Paced]]:
    """Exactly one turn at even speed, and any other angle at even speed. Each has its log odds, and counts up."""
    even = evidence.solve(evidence.joined(pictures, evidence.of_clock(clock[frames], whole=True)))[1]
    angles, steady = evidence.solve(evidence.joined(pictures, evidence.of_clock(clock[frames])))
    favour = _EVEN_FAVOUR * (3 if len(np.unique(clock)) <= _STEPPED_VIEWS else 1)
    return [
        (even + favour, Paced(360 * clock, sign, "even")),
        (steady, Paced(np.polyfit(clock[frames], angles, 1)[0] * clock, sign, "steady")),
    ]


def _course(
    seen: Seen, clocks: Sequence[np.ndarray], expected: int | None, unseen: np.ndarray, *, every_view: bool = False
) -> _Course:
    way = route.find(seen, clocks, unseen, every_view=every_view)
    # Optical flow loses its way between views that lie far apart.
    odds = _clockwise_odds(way, seen.crossed, *([] if every_view else [seen.moved]))
    turn = _turn(seen.of(way.views), way.along, way.length, odds, expected)
    return _Course(way, turn.sign, 360 * way.along / turn.length, 360 * np.abs(np.diff(unseen[way.views])))


def _circled(seen: Seen, clocks: Sequence[np.ndarray], sign: int) -> tuple[_Course, np.ndarray] | None:
    """The views' angles by the circles of followed points. None unless most points do go round in circles."""
    unseen = np.cumsum(np.append(0, circling.unseen(seen.swings) * np.diff(clocks[0])))
    course = _course(seen, clocks, sign, unseen)
    views, angles = seen.of(course.route.views), course.along_deg
    for _ in range(5):
        shape, circles = _by_circles(views, course, guess := _rising(angles))
        angles = evidence.solve(evidence.joined(shape, evidence.of_loop(views.distances, guess)))[0]
    is_rigid = circles.fitting > _RIGID and circles.spanned > 0.6 * (1 - unseen[-1]) and unseen[-1] < _MOST_UNSEEN
    # Points that are mistaken for their neighbours, as on a fine print, can hold the turn up while the looks move on.
    ahead = np.interp(course.along_deg + 60, course.along_deg, angles, right=np.inf) - angles
    return (course, angles) if is_rigid and ahead.min() > 20 else None


def _by_circles(views: Seen, course: _Course, guess_deg: np.ndarray) -> tuple[evidence.Evidence, circling.Circles]:
    circles = circling.fit(-course.sign * views.swings, guess_deg)
    roughly = evidence.of_path(course.along_deg, _ROUGH_PATH_SIZES, course.unseen_deg)
    return evidence.joined(roughly, evidence.of_circles(circles, guess_deg)), circles


def _rising(angles_deg: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(angles_deg - angles_deg[0]) + 1e-3 * np.arange(len(angles_deg))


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


def _clockwise_odds(way: route.Route, *leftward: np.ndarray) -> float:
    """Each stretch of the path votes by how it moves, in each of these measures."""
    steps = np.diff(way.places)
    votes = (np.diff(np.array(leftward)[:, way.frames]) * np.sign(steps))[:, np.abs(steps) > 0.2 * np.abs(steps).mean()]
    votes = np.clip(votes, -(limit := np.quantile(np.abs(votes), 0.8, axis=1, keepdims=True)), limit)
    # Neighbouring frames of a long video repeat each other's mistakes.
    scores = votes.sum(axis=1) / np.sqrt(np.sum(votes**2, axis=1) * max(votes.shape[1] / 40, 1) + 1e-12)
    return float(scores.sum() * abs(scores.sum()) / len(scores) / 2)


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
    # A back is seldom so very like the front.
    comes_again = np.any(
        (views.distances[0] < path.NEAR / 3) & (np.maximum.accumulate(views.distances[0]) > path.RELATED)
    )
    stays_open = -_OPEN_LOOP * (3 if comes_again else 1)
    turns = []
    for length in (*closed, *(along[-1] / np.geomspace(0.3, _OVERRUN, 24))):
        count = along[-1] / length
        usual = -((np.log(distance / count / path.USUAL_TURN) / _TURN_SPREAD) ** 2) / 2
        closes = closed.get(length, -np.inf) > -_OPEN_LOOP
        is_long = count < _OVERRUN or distance / count > 0.75 * path.USUAL_TURN
        for sign in (1, -1):
            gain = evidence.agreement(views.densities, sign * 360 * along / length)[0]
            if closes or gain > _GOOD_AGREEMENT:
                odds = max(closed.get(length, -np.inf), stays_open) + _OPINIONS * max(gain - _CHANCE_AGREEMENT, 0)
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
