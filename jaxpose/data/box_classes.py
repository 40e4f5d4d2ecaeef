"""Which of a detector's classes is the model's."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from jaxpose.data.formats.base import Reading
from jaxpose.records.errors import InputError

# A number, a name where the file has none, or None where it has neither.
Class = int | str | None

# COCO's categories, by their ids from 1. Detectors that count from 0 skip the ids that were never used.
_COCO = """person bicycle car motorcycle airplane bus train truck boat trafficlight firehydrant - stopsign parkingmeter
bench bird cat dog horse sheep cow elephant bear zebra giraffe - backpack umbrella - - handbag tie suitcase frisbee skis
snowboard sportsball kite baseballbat baseballglove skateboard surfboard tennisracket bottle - wineglass cup fork knife
spoon bowl banana apple sandwich orange broccoli carrot hotdog pizza donut cake chair couch pottedplant bed -
diningtable - - toilet - tv laptop mouse remote keyboard cellphone microwave oven toaster sink refrigerator - book clock
vase scissors teddybear hairdrier toothbrush"""
COCO_IDS = {number: name for number, name in enumerate(_COCO.split(), 1) if name != "-"}
COCO_INDICES = dict(enumerate(COCO_IDS.values()))
# PASCAL VOC's and KITTI's words for COCO's.
_SYNONYMS = {
    "aeroplane": "airplane",
    "motorbike": "motorcycle",
    "sofa": "couch",
    "tvmonitor": "tv",
    "pedestrian": "person",
}


@dataclass(frozen=True)
class Classes:
    """What a box file says about its classes."""

    # The names that it declares.
    names: Mapping[Class, str] = field(default_factory=dict)
    # What its numbers mean, if its detector was trained on COCO.
    usual: Mapping[int, str] = field(default_factory=lambda: COCO_INDICES)


def choose(present: Collection[Class], classes: Classes, reading: Reading, origin: object) -> set[Class]:
    """Those of the classes that are present which are the user's category, or else the model's."""
    found, wanted = set(present) - {None}, reading.category or reading.default_category
    names = {key: key for key in found if isinstance(key, str)} | dict(classes.names)
    listed = ", ".join(sorted({names.get(key, str(key)) for key in found}, key=lambda name: name.rjust(3))[:30])
    if not found or (not wanted and (reading.mixed or len(found) == 1)):
        return set(present)
    if not wanted:
        raise InputError(f"{origin} mixes categories: {listed}. Choose one with `category=NAME`.")
    if meant := {key for key, name in names.items() if _plain(name) == _plain(wanted)}:
        chosen = found & meant
    elif wanted.isdecimal():
        chosen = found & {int(wanted)}
    elif not names:
        chosen = _by_usual_number({key for key in found if isinstance(key, int)}, wanted, classes, reading, origin)
    elif _is_another_thing(wanted, [names.get(key, "") for key in found], reading):
        chosen = set()
    else:
        raise InputError(
            f"{origin} has no class named {wanted}. It has: {listed}. If one of them is what the model knows, choose "
            "it with `category=NAME`."
        )
    if not chosen:
        reading.notes.append(f"{origin} has no box of the class {wanted}, only of: {listed}.")
    return chosen | {None}


def _plain(name: str) -> str:
    name = re.sub(r"[\W_]", "", name.casefold())
    return _SYNONYMS.get(name, name)


def _is_another_thing(wanted: str, present: list[str], reading: Reading) -> bool:
    """A person is surely no car. A "vehicle" may be one, and a name that the user typed may be misspelt."""
    known = set(COCO_IDS.values())
    return known.issuperset(map(_plain, present)) and (_plain(wanted) in known or not reading.category)


def _by_usual_number(found: set[int], wanted: str, classes: Classes, reading: Reading, origin: object) -> set[Class]:
    """Without names, the numbers are COCO's, unless they may be those of a detector with a class or two of its own."""
    number = next((number for number, name in classes.usual.items() if name == _plain(wanted)), None)
    listed = ", ".join(map(str, sorted(found)[:30]))
    if number is None and len(found) == 1:
        reading.notes.append(f"{origin} names no classes. Its only class, {listed}, is taken for {wanted}.")
        return set(found)
    may_be_own = not found <= classes.usual.keys() or (number not in found and max(found) <= min(classes.usual) + 1)
    if number is None or may_be_own:
        coco = "" if number is None else f" If the detector was trained on COCO, that is `category={number}`."
        raise InputError(
            f"{origin} has class numbers ({listed}) but no names. Say which is {wanted} with `category=NUMBER`.{coco}"
        )
    reading.notes.append(
        f"{origin} names no classes, so class {number} is taken for {wanted}, as in COCO. "
        "Choose another with `category=NUMBER`."
    )
    return {key for key in found if key == number}
