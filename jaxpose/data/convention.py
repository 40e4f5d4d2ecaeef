"""What only the user can say about their data: how its angles and boxes are measured."""

import math
from dataclasses import dataclass, replace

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
}


@dataclass(frozen=True)
class Convention:
    """A field left as None is not stated: the usual reading applies, and data that look otherwise are refused.

    Published formats and the tables that `predict` writes have conventions of their own, and ignore this one.
    """

    # The data's angle for an object that faces the camera, in the data's unit.
    zero: float = 0.0
    # The way the object turns, seen from above, as the data's angle grows. Usually clockwise.
    sense: str | None = None
    unit: str | None = None
    # What four box numbers mean: two corners, a corner and a size, or a centre and a size.
    box_format: str | None = None
    # Pixels, or fractions of the picture's width and height.
    box_unit: str | None = None
    # Turntables: the azimuth of the first frame, in degrees.
    start: float = 0.0
    # Turntables and Multi-PIE: the way the object turns, seen from above, from one frame or camera to the next.
    turn: str | None = None

    def __post_init__(self) -> None:
        for field, choices in CHOICES.items():
            if (value := getattr(self, field)) not in (None, *choices):
                raise InputError(f"--{field.replace('_', '-')} must be {' or '.join(choices)}, not {value!r}.")
        for field in ("zero", "start"):
            if not isinstance(value := getattr(self, field), int | float) or not math.isfinite(value):
                raise InputError(f"--{field} must be a number, not {value!r}.")

    def in_unit(self, unit: str) -> "Convention":
        """The same convention, for data that name their own unit."""
        convert = math.radians if unit == "radians" else math.degrees
        return replace(self, unit=unit, zero=self.zero if self.unit in (None, unit) else convert(self.zero))

    def azimuth_deg(self, angle: float) -> float:
        """One of the data's angles, as an azimuth."""
        # Wrapping first keeps a huge angle finite.
        turned = angle - self.zero
        degrees = math.degrees(turned % math.tau) if self.unit == "radians" else turned
        return circle.wrap(SIGNS[self.sense or "clockwise"] * degrees)
