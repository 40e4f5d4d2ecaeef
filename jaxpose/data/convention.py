"""What only the user can say about their data: how its angles and boxes are measured."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from jaxpose.geometry import circle
from jaxpose.records.errors import InputError

# Seen from above, an object that faces the camera and turns clockwise comes to face image left.
SIGNS = {"clockwise": 1, "counterclockwise": -1}
CHOICES = {
    "sense": tuple(SIGNS),
    "unit": ("degrees", "radians"),
    "box_format": ("xyxy", "xywh", "cxcywh"),
    "box_unit": ("pixels", "fractions"),
    "turn": tuple(SIGNS),
    "pace": ("measured", "even"),
}
ANGLE_FIELDS, BOX_FIELDS = ("zero", "sense", "unit"), ("box_format", "box_unit")
TURN_FIELDS = ("start", "turn", "pace")
# Stating the usual reading only settles a doubt about one data set, so a model does not pass it on.
_USUAL = (None, 0, "degrees", "xyxy", "pixels", "measured")


@dataclass(frozen=True)
class Convention:
    """How your data's angles and boxes are measured.

    A field left as None is not stated: the usual reading applies, and data that look otherwise are refused. Published
    formats and the tables that jaxpose writes have conventions of their own, and ignore this one.

    >>> jaxpose.Convention(zero=90, sense="counterclockwise").azimuth_deg(120)
    330.0
    """

    # The data's angle for an object that faces the camera, in the data's unit.
    zero: float = 0.0
    # The way the object turns, seen from above, as the data's angle grows. Usually clockwise.
    sense: str | None = None
    # Of the azimuth, the elevation and the roll.
    unit: str | None = None
    # What four box numbers mean: two corners, a corner and a size, or a centre and a size.
    box_format: str | None = None
    # Pixels, or fractions of the picture's width and height.
    box_unit: str | None = None
    # Turntables: the azimuth of the first frame, in degrees.
    start: float = 0.0
    # Turntables: the way the object turns, seen from above, from one frame to the next.
    turn: str | None = None
    # Box files for a video: the user's detector saw one frame in this many.
    vid_stride: int | None = None
    # Turntables: "even" says that a capture is exactly one turn at even speed. Usually the pictures give the angles.
    pace: str | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(f"{spell(name, value)} is not known. Choose {' or '.join(choices)}.")
        for name in ("zero", "start"):
            if not isinstance(value := getattr(self, name), int | float) or not math.isfinite(value):
                raise InputError(f"{spell(name, value)} must be a number.")
        if self.vid_stride is not None and not (isinstance(self.vid_stride, int) and self.vid_stride > 0):
            raise InputError(f"{spell('vid_stride', self.vid_stride)} must be a whole number, from 1.")

    def in_unit(self, unit: str) -> "Convention":
        """The same convention, for data that name their own unit."""
        convert = math.radians if unit == "radians" else math.degrees
        return replace(self, unit=unit, zero=self.zero if self.unit in (None, unit) else convert(self.zero))

    def degrees(self, angle: float) -> float:
        """One of the data's angles, in degrees."""
        return math.degrees(angle) if self.unit == "radians" else angle

    def azimuth_deg(self, angle: float) -> float:
        """One of the data's angles, as an azimuth."""
        # Wrapping first keeps a huge angle finite.
        turned = (angle - self.zero) % math.tau if self.unit == "radians" else angle - self.zero
        return circle.wrap(SIGNS[self.sense or "clockwise"] * self.degrees(turned))


@dataclass(frozen=True)
class Recalled(Convention):
    """What the user states now, in the usual fields, beside what a model remembers of its training data."""

    remembered: Mapping[str, Any] = field(default_factory=dict)
    # What those data were, such as "table". None where the model does not record it.
    kinds: tuple[str, ...] | None = None


def recall(info: Mapping[str, Any], **stated: Any) -> Recalled:
    """The convention for testing the model that `info` describes. A stated field replaces the remembered one."""
    known = {entry.name for entry in fields(Convention)} - stated.keys()
    remembered = {name: value for name, value in info["convention"].items() if name in known and value not in _USUAL}
    kinds = info.get("data_kinds")
    return Recalled(**stated, remembered=remembered, kinds=None if kinds is None else tuple(kinds))


def spell(name: str, value: object) -> str:
    """A field and its value, as messages name them."""
    return f'`Convention({name}="{value}")`' if isinstance(value, str) else f"`Convention({name}={value})`"
