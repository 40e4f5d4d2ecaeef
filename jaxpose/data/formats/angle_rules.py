"""Numbers that are given as angles, and the ones that cannot be: radians, class numbers and marks for "unknown"."""

import math
from collections.abc import Collection, Mapping

from jaxpose.data.convention import ANGLE_FIELDS, Convention, spell
from jaxpose.data.formats.base import Reading

_RADIANS_END, _NO_RADIANS = 6.31, 4 * math.tau
# A turntable in steps of 5 degrees.
_MOST_CLASSES = 72


def looks_like_radians(angles: Collection[float]) -> bool:
    return all(abs(value) < _RADIANS_END for value in angles) and any(value % 1 for value in angles)


def looks_like_classes(angles: Collection[float]) -> bool:
    """Whole numbers that count up from about 0, as the numbers of bins or frames do."""
    distinct = set(angles)
    if len(distinct) < 2 or any(value % 1 for value in distinct) or not any(value % 5 for value in distinct):
        return False
    low, high = min(distinct), max(distinct)
    return max(-low, high) <= 8 or (abs(low) <= 1 and high <= _MOST_CLASSES and 2 * len(distinct) > high - low)


def sentinels(angles: Collection[float]) -> set[float]:
    """The values that stand for "unknown", such as -999, or -1 among angles from 0 to 360."""
    distinct, found = set(angles), set()
    for sign in (1, -1):
        # A turntable's angle may count on through many turns, but without a jump.
        reach = 720.0
        for value in sorted(sign * value for value in distinct):
            if value > reach:
                found.add(sign * value)
            else:
                reach = max(reach, value + 180)
    for code in distinct & {-1, -9, -10, -99}:
        if len(rest := distinct - found - {code}) < 2:
            continue
        if code == -10:
            # KITTI's mark, among radians.
            stands_out = looks_like_radians(rest)
        else:
            half_turn = math.pi if looks_like_radians(rest) else 180
            is_unsigned = min(rest) >= 0 and (max(rest) > half_turn or not any(value % 5 for value in rest))
            stands_out = is_unsigned or (code == -99 and max(map(abs, rest)) <= 90)
        found |= {code} if stands_out else set()
    return found


def settle_unit(
    angles: Collection[float], reading: Reading, origin: object, kind: str, named_unit: str | None = None
) -> Convention:
    """The convention for a data set's azimuths. Angles that look as if they meant something else are refused."""
    distinct = set(angles)
    largest = max(map(abs, distinct), default=0)
    seeming = "degrees" if largest > _NO_RADIANS else "radians" if looks_like_radians(distinct) else None
    expected = reading.remembered(["unit"]).get("unit") or reading.convention.unit or "degrees"
    convention = reading.convention_for(origin, kind, ANGLE_FIELDS, fits=(named_unit or seeming) in (None, expected))
    convention = convention.in_unit(named_unit) if named_unit else convention
    degrees = spell("unit", "degrees")
    if convention.unit is None and len(distinct) > 1 and seeming == "radians":
        reading.problems.append(
            f"{origin}: the angles look like radians, as none is beyond {largest:g}. "
            f"Say {spell('unit', 'radians')}, or {degrees} if they are not."
        )
    elif convention.unit is None and looks_like_classes(distinct) and reading.format != "views":
        reading.problems.append(
            f"{origin}: the angles are whole numbers from {min(distinct):g} to {max(distinct):g}, like the numbers of "
            "classes. What do they mean? Replace each class by its angle in degrees or the name of its view, such as "
            f"front-left, or say {degrees} if they are degrees."
        )
    elif convention.unit == "radians" and seeming == "degrees":
        reading.problems.append(f"{origin}: the angles reach {largest:g}, so they cannot be radians. Say {degrees}.")
    return convention


def azimuths(
    angles: Mapping[str, float], reading: Reading, origin: object, kind: str, named_unit: str | None = None
) -> tuple[dict[str, float], Convention]:
    """Numbers as azimuths, by where each was written, and the convention that they were read in."""
    codes = sentinels(angles.values())
    for place, value in angles.items():
        if value in codes:
            reading.problems.append(
                f"{place}: the azimuth {value:g} stands apart from the others, like a mark for an unknown angle. "
                "Remove it, or write the angle as one from 0 to 360 degrees."
            )
    angles = {place: value for place, value in angles.items() if value not in codes}
    convention = settle_unit(angles.values(), reading, origin, kind, named_unit)
    return {place: convention.azimuth_deg(value) for place, value in angles.items()}, convention


def tilt_deg(name: str, angle_deg: float) -> float:
    """An elevation or a roll in its range, or NaN if it cannot be one. Radians that were rounded may pass a pole."""
    if name == "elevation":
        return max(-90.0, min(angle_deg, 90.0)) if abs(angle_deg) <= 90.3 else math.nan
    return angle_deg - 360 * math.floor(angle_deg / 360 + 0.5) if abs(angle_deg) <= 360 else math.nan
