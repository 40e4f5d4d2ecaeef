"""A table's angles: the azimuth, and the elevation and roll where their columns can be ours."""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxpose.data import labels
from jaxpose.data.convention import Convention, spell
from jaxpose.data.formats import angle_rules
from jaxpose.data.formats.base import Reading
from jaxpose.data.formats.spreadsheet import Rows, Sheet
from jaxpose.geometry import rotations
from jaxpose.records.errors import InputError

# The format of a table with the yaw, pitch and roll of 300W-LP and AFLW2000.
HEAD_POSE = "head-pose"
_HEAD_COLUMNS = ("yaw", "pitch", "roll")
_UNITS = {"deg": "degrees", "rad": "radians"}
_RANGES = {"elevation": "-90 to 90", "roll": "-180 to 180"}
_PLACE_COLUMNS = {"lat", "latitude", "gpslatitude"}


class Angles(NamedTuple):
    azimuth_deg: float | None = None
    spread_deg: float = 0.0
    elevation_deg: float | None = None
    roll_deg: float | None = None


def read(sheet: Sheet, rows: Rows, path: Path, reading: Reading) -> dict[str, Angles]:
    """The angles of each row that is sound."""
    if reading.format == HEAD_POSE:
        return _read_head_poses(sheet, rows, path, reading)
    if "azimuth" not in sheet.columns:
        remedy = "Rename or add one."
        if set(_HEAD_COLUMNS) <= set(sheet.columns):
            remedy = f'If yaw, pitch and roll are those of 300W-LP and AFLW2000, say `format="{HEAD_POSE}"`.'
        raise InputError(f"{path} has no column named azimuth. It has: {', '.join(sheet.columns)}. {remedy}")
    angles, convention = _read_azimuths(sheet, rows, path, reading)
    rows = {origin: rows[origin] for origin, row in angles.items() if row.azimuth_deg is not None}
    elevations, rolls = (_read_tilts(name, sheet, rows, path, reading, convention) for name in _RANGES)
    for name in sheet.columns:
        if name.startswith("elevation") and name != "elevation" and "elevation" not in sheet.columns:
            reading.notes.append(f"{path}: {name} is not learned. If it is an angle, head it elevation (deg).")
    return {
        origin: row._replace(elevation_deg=elevations.get(origin), roll_deg=rolls.get(origin))
        for origin, row in angles.items()
    }


def _named_unit(name: str, sheet: Sheet, rows: Rows) -> str | None:
    says_degrees = any(labels.says_degrees(cells[name]) for cells in rows.values())
    return "degrees" if says_degrees else _UNITS.get(sheet.units[name])


def _read_azimuths(sheet: Sheet, rows: Rows, path: Path, reading: Reading) -> tuple[dict[str, Angles], Convention]:
    numbers, views, angles = {}, {}, {}
    for origin, cells in rows.items():
        text = cells["azimuth"]
        if math.isfinite(angle := labels.angle(text)):
            numbers[origin] = angle
        elif (azimuth := labels.view(text)) is not None:
            views[origin] = azimuth
        elif not text and cells.get("status", "").casefold().replace(" ", "_") in ("no_object", "error"):
            reading.left_out["rows that predict gave no angle"] += 1
        elif not text and "labelstatus" in cells:
            reading.left_out["rows that were skipped or are not labelled yet"] += 1
        elif not text and reading.background:
            angles[origin] = Angles()
        else:
            fault = f"the azimuth {text[:40]!r} is not an angle" if text else "the azimuth is empty"
            reading.problems.append(f"{origin}: {fault}. Write a number of degrees, or remove the row.")
    convention = reading.convention
    if numbers:
        unit = _named_unit("azimuth", sheet, rows)
        numbers, convention = angle_rules.azimuths(numbers, reading, path, "table", unit)
    spread = labels.view_spread_deg(views.values())
    angles |= {origin: Angles(azimuth, spread) for origin, azimuth in views.items()}
    return angles | {origin: Angles(azimuth) for origin, azimuth in numbers.items()}, convention


def _read_tilts(
    name: str, sheet: Sheet, rows: Rows, path: Path, reading: Reading, convention: Convention
) -> dict[str, float]:
    """A column that as a whole is something else is left out, like any other column. A stray value is a fault."""
    if name not in sheet.columns:
        return {}
    texts = {origin: cells[name] for origin, cells in rows.items() if cells[name].casefold() not in labels.BLANKS}
    named_unit = _named_unit(name, sheet, rows)
    convention = replace(convention, unit=named_unit or convention.unit)
    numbers = {origin: labels.angle(text) for origin, text in texts.items()}
    finite = [value for value in numbers.values() if math.isfinite(value)]
    codes = angle_rules.sentinels(finite)
    angles = {
        origin: angle
        for origin, value in numbers.items()
        if value not in codes and math.isfinite(angle := angle_rules.tilt_deg(name, convention.degrees(value)))
    }
    strays = [origin for origin in texts if origin not in angles]
    if name == "roll" and not {"yaw", "pitch"}.isdisjoint(sheet.columns):
        reason = (
            "beside a yaw or a pitch it is a head pose's, which is measured another way. For the angles of 300W-LP, "
            f'head them yaw, pitch and roll, and say `format="{HEAD_POSE}"`. If it is ours, rename the others'
        )
    elif len({texts[origin] for origin in strays}) > 2 or (strays and not angles):
        reason = f"{texts[strays[0]][:20]!r}, in {strays[0].rpartition(', ')[2]}, is no angle from {_RANGES[name]}"
        if len(strays) < len(texts) / 4:
            reason = ""
    else:
        # A unit in the azimuth's heading says nothing of whether this column holds angles.
        has_unit = bool(reading.convention.unit) or convention.unit == "radians"
        doubt = "" if named_unit else _doubt(name, sheet, [numbers[origin] for origin in angles], has_unit=has_unit)
        reason = doubt and f"{doubt}. If it is an angle, head it {name} (deg) or {name} (rad)"
    if reason and texts:
        reading.notes.append(f"{path}: the {name} column is not learned, as {reason}.")
        return {}
    reading.problems += [
        f"{origin}: the {name} {texts[origin][:40]!r} is no angle from {_RANGES[name]} degrees, or marks an unknown "
        "one. Correct it or leave the cell empty. If the column holds no angles, rename it."
        for origin in strays
    ]
    return angles


def _doubt(name: str, sheet: Sheet, values: list[float], *, has_unit: bool) -> str:
    """Why numbers that are in range may still be no angles."""
    if name == "elevation" and (sheet.units[name] or not _PLACE_COLUMNS.isdisjoint(sheet.columns)):
        return "it seems to be a height"
    if has_unit:
        return ""
    if angle_rules.looks_like_classes(values) and min(values) >= 0:
        return "its numbers seem to count something"
    # Rolls of a few degrees are what a hand-held camera gives.
    if name == "elevation" and angle_rules.looks_like_radians(values):
        return "its numbers are so small that they may be metres or radians"
    return ""


def _read_head_poses(sheet: Sheet, rows: Rows, path: Path, reading: Reading) -> dict[str, Angles]:
    if missing := [name for name in _HEAD_COLUMNS if name not in sheet.columns]:
        raise InputError(f"{path}: a table of head poses needs yaw, pitch and roll. Add {', '.join(missing)}.")
    if reading.convention.zero or reading.convention.sense:
        raise InputError(
            f"{path}: head poses have a zero and a sense of their own. Leave out `Convention(zero=ANGLE)` and "
            f"{spell('sense', 'WAY')}."
        )
    poses = {origin: [labels.angle(cells[name]) for name in _HEAD_COLUMNS] for origin, cells in rows.items()}
    for origin, pose in list(poses.items()):
        if not all(abs(angle) <= 360 for angle in poses[origin]):
            reading.problems.append(f"{origin}: {pose} are not three angles. Correct them, or remove the row.")
            del poses[origin]
    values = np.reshape(list(poses.values()), (-1, 3))
    unit = _named_unit("yaw", sheet, rows)
    convention = angle_rules.settle_unit(values.ravel().tolist(), reading, path, HEAD_POSE, unit)
    angles = rotations.to_angles(rotations.from_head_pose(*(values * convention.degrees(1.0)).T))
    return {
        origin: Angles(azimuth, 0.0, elevation, roll)
        for origin, (azimuth, elevation, roll) in zip(poses, np.transpose(angles).tolist(), strict=True)
    }
