"""From captures to labelled samples: crop each to its object, measure its turn, and say what was found."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxpose.data.captures import Capture
from jaxpose.data.convention import SIGNS, spell
from jaxpose.data.formats.base import Reading
from jaxpose.detection import subject
from jaxpose.methods.patches import Patches
from jaxpose.model import starting
from jaxpose.model.fitted import load
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Sample
from jaxpose.training.pacing import angles, looking, path
from jaxpose.training.pacing.seen import Seen, TooRound, UnknownDirection, Untrusted

_WAYS = {sign: way for way, sign in SIGNS.items()}
_EVEN = f"If it is exactly one turn at even speed, say {spell('pace', 'even')} and {spell('turn', 'WAY')}."
_FOR_ROUND = "Stand it on a patterned mat that turns with it, film it from a little above with a steady camera"
_FOR_OTHERS = "Give each object one unbroken capture of a little over one turn"
# How many other captures are asked about each.
_WITNESSES = 4
_SAME_START_DEG = 25


class _Measured(NamedTuple):
    capture: Capture
    frames: list[Sample]
    seen: Seen
    cells: path.Cells
    paced: angles.Paced


def label(reading: Reading, backbone: Any = None) -> Iterator[Sample]:
    """The samples of `reading.captures`. A capture whose angles cannot be trusted becomes one of its problems.

    `backbone` is a folder that may hold the network of `any`.
    """
    measured = []
    with reading.guard():
        eye = open_eye(backbone)
        for capture in reading.captures:
            with reading.guard(capture.name):
                frames = _cropped(capture, reading)
                seen, cells = looking.see(frames, eye)
                measured.append(_Measured(capture, frames, seen, cells, _paced(capture, frames, seen)))
    for index, one in enumerate(measured):
        paced = _with_others(one, (measured[index + 1 :] + measured[:index])[:_WITNESSES], reading)
        reading.notes.append(f"{one.capture.name}: {_account(paced)}")
        yield from one.capture.labelled(one.frames, paced.turned_deg)


def open_eye(backbone: Any = None) -> looking.Eye:
    model = None
    if backbone and Path(backbone).expanduser().exists():
        with suppress(InputError):
            model = load(starting.DEFAULT, backbone=backbone)
    try:
        model = model or load(starting.DEFAULT)
    except InputError as error:
        raise InputError(f"A capture's angles are measured with the model any. {error} {_EVEN}") from error
    assert isinstance(model.method.encoder, Patches)
    return looking.eye_of(model.method.encoder, model.params)


def _cropped(capture: Capture, reading: Reading) -> list[Sample]:
    frames = list(capture.frames)
    if not (category := reading.category or reading.default_category):
        return frames
    if not len(boxes := subject.boxes(frames, category)):
        reading.notes.append(f"{capture.name}: using whole frames, since the {category} fills them or was not found.")
        return frames
    return [
        replace(frame, box=tuple(box), category=category) for frame, box in zip(frames, boxes.tolist(), strict=True)
    ]


def _paced(capture: Capture, frames: list[Sample], seen: Seen) -> angles.Paced:
    turn = capture.convention.turn
    try:
        paced = angles.pace(seen, capture.clocks, SIGNS[turn] if turn else None)
    except UnknownDirection as error:
        ways = " or ".join(spell("turn", way) for way in SIGNS)
        raise InputError(f"{error}. Say {ways}. The near side of an object that turns clockwise moves left.") from None
    except Untrusted as error:
        where = "" if error.frame is None else f" at {frames[error.frame].origin}"
        advice = _FOR_ROUND if isinstance(error, TooRound) else _FOR_OTHERS
        raise InputError(
            f"cannot tell its angles, since {error}{where}. {advice}, and name a small object with "
            f"`category=NAME`. {_EVEN}"
        ) from None
    if turn and not capture.turn_is_remembered and paced.sign != SIGNS[turn]:
        raise InputError(
            f"the pictures turn the other way than {spell('turn', turn)} says. The object turns {_WAYS[paced.sign]}, "
            f"seen from above, which is the same as walking {turn} round it. Say "
            f"{spell('turn', _WAYS[paced.sign])}."
        )
    return paced


def _with_others(one: _Measured, others: list[_Measured], reading: Reading) -> angles.Paced:
    """Views that look alike in two captures have one angle, up to where each starts."""
    opinions = []
    for other in others:
        distances = path.distances(one.cells, other.cells)
        if found := angles.opinion(distances, one.paced.turned_deg, other.paced.turned_deg):
            opinions.append(found)
    if opinions and (apart_deg := np.median([found.apart_deg for found in opinions])) > _SAME_START_DEG:
        reading.notes.append(
            f"{one.capture.name} seems to start about {apart_deg:.0f} degrees from where the other captures do. "
            "All first frames get one angle, so trim the captures to start at one view."
        )
    if one.paced.pace != "uneven" or not opinions:
        return one.paced
    densities = np.mean([found.densities for found in opinions], axis=0)
    # It was trusted alone, so others can only refine it.
    with suppress(Untrusted):
        return angles.pace(one.seen, one.capture.clocks, one.paced.sign, densities)
    return one.paced


def _account(paced: angles.Paced) -> str:
    way, degrees = _WAYS[paced.sign], f"{np.ptp(paced.turned_deg):.0f} degrees"
    return {
        "even": f"one {way} turn at even speed.",
        "steady": f"turns {way} through {degrees}, at even speed.",
        "stepped": f"turns {way} through {degrees}, in equal steps with rests between them.",
        "uneven": f"turns {way} through {degrees}, at an uneven pace. Its angles are measured from the pictures.",
        "unchecked": f"taken for one {way} turn in even steps. Its pictures are too few to check that.",
    }[paced.pace]
