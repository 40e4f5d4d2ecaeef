"""Look again at an object that lies on its side or upside down.

A network tells such a roll far better than the azimuth under it. So the crop is turned upright by quarters and answered
again, and the turn is added back to the roll.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jaxpose.geometry import circle
from jaxpose.inference.answers import Answer
from jaxpose.records.samples import Box

Job = TypeVar("Job")

UPRIGHT_DEG = 50.0
# A model that is this sure was trained on such pictures, and needs no second look.
SURE = 0.9


class Crop(NamedTuple):
    # Of the encoder.
    inputs: Any
    box: Box


# From jobs with inputs to jobs with answers, in order.
Looker = Callable[[Iterable[tuple[Any, Sequence[Any]]]], Iterator[tuple[Any, list[Answer]]]]
# The answers for one crop, by the counterclockwise quarters that it was turned.
Looks = dict[int, Answer]
Seen = Iterator[tuple[Job, list[tuple[Crop, Looks]]]]


def _is_upright(look: Answer) -> bool:
    """True where the roll is not learned. There a turn may be what the azimuth means, as in a view from above."""
    return not circle.distance(float(look.roll), 0.0) > UPRIGHT_DEG


def _sureness(look: Answer) -> float:
    return float(np.fmin(look.confidence, look.rotation_confidence))


def _likeliest(looks: Looks) -> list[int]:
    return [round(-float(looks[0].roll) / 90) % 4]


def _untried(looks: Looks) -> list[int]:
    return [quarters for quarters in range(4) if quarters not in looks]


def _best(looks: Looks) -> Answer:
    quarters = max((q for q, look in looks.items() if q == 0 or _is_upright(look)), key=lambda q: _sureness(looks[q]))
    answer = looks[quarters]
    return answer._replace(roll=circle.difference(answer.roll, 90.0 * quarters)) if quarters else answer


def righted(
    look: Looker, turn: Callable[[Crop, int], Any], jobs: Iterable[tuple[Job, Sequence[Crop]]]
) -> Iterator[tuple[Job, list[Answer]]]:
    """Each job's answers, in order. `turn` gives a crop's inputs after some quarter turns."""

    def again(seen: Seen[Job], choose: Callable[[Looks], list[int]]) -> Seen[Job]:
        def tasks() -> Iterator[tuple[Any, list[Any]]]:
            for job, objects in seen:
                wanted = [
                    (crop, looks, quarters)
                    for crop, looks in objects
                    if not any(map(_is_upright, looks.values())) and _sureness(looks[0]) < SURE
                    for quarters in choose(looks)
                ]
                yield (job, objects, wanted), [turn(crop, quarters) for crop, _, quarters in wanted]

        for (job, objects, wanted), results in look(tasks()):
            for (_, looks, quarters), result in zip(wanted, results, strict=True):
                looks[quarters] = result
            yield job, objects

    first = look(((job, crops), [crop.inputs for crop in crops]) for job, crops in jobs)
    seen = ((job, [(crop, {0: one}) for crop, one in zip(crops, looks, strict=True)]) for (job, crops), looks in first)
    for job, objects in again(again(seen, _likeliest), _untried):
        yield job, [_best(looks) for _, looks in objects]
