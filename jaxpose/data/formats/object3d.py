"""The 3D Object Categories set: ten objects a class, from eight sides, with masks."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxpose.data import box_rules, files, images
from jaxpose.data.convention import TURN_FIELDS
from jaxpose.data.formats.base import Reading
from jaxpose.geometry import circle
from jaxpose.records.samples import Box, Sample

_NAME = re.compile(r"(.+)_A([1-8])_H[0-9]+_S[0-9]+")
_INSTANCE = re.compile(r"(.*?)[-_ ]?([0-9]+)")
# The azimuth of A1, and the sign of the steps. No other class's are established.
_TURNS = {"car": (180.0, -1), "bicycle": (180.0, 1)}
_TRAINING_INSTANCES = 7


def recognises(folder: Path) -> bool:
    return bool(_pictures(folder))


def read(root: Path, reading: Reading) -> Iterator[Sample]:
    pictures = _pictures(root)
    wanted = reading.choose_category(root, [category for _, category, _, _ in pictures])
    parts = {number: "train" if number <= _TRAINING_INSTANCES else "test" for _, _, number, _ in pictures}
    names = sorted(set(parts.values()))
    split = reading.choose_split(root, names if reading.split or len(names) > 1 else ())
    if reading.labelled and wanted not in _TURNS:
        reading = replace(reading, convention=reading.convention_for(root, "3dobject", TURN_FIELDS))
    for path, category, number, side in pictures:
        if wanted not in (None, category) or split not in (None, parts[number]):
            continue
        azimuth = None
        if reading.labelled:
            steps = "from A1 (whose azimuth is `Convention(start=ANGLE)`) to A2"
            start, sign = _TURNS.get(category) or (reading.convention.start, reading.turn_sign(root, steps))
            azimuth = circle.wrap(start + sign * 45 * side)
        with reading.guard(mask := path.parent / "mask" / f"{path.stem}.mask", "height, width and a mask by column"):
            box = _box(mask) if mask.is_file() else None
            yield Sample(path, azimuth, box, f"{category}_{number}", category, origin=str(path))


def _pictures(root: Path) -> list[tuple[Path, str, int, int]]:
    """Each picture's path, class, instance number and side, which counts from 0."""
    found = []
    for path in files.walk(root, images.SUFFIXES):
        if (name := _NAME.fullmatch(path.stem)) and path.parent.name != "mask":
            in_folder, in_name = _INSTANCE.fullmatch(path.absolute().parent.name), _INSTANCE.fullmatch(name[1])
            prefix = (in_name[1] if in_name else name[1]).casefold()
            # Files may abbreviate the class that their folder spells out.
            category = in_folder[1].casefold() if in_folder and in_folder[1].casefold() in _TURNS else prefix
            numbered = in_name or in_folder
            found.append((path, category, int(numbered[2]) if numbered else 1, int(name[2]) - 1))
    return found


def _box(path: Path) -> Box:
    height, width, *values = files.read_text(path).split()
    x, y = np.nonzero(np.array(values, float).reshape(int(float(width)), int(float(height))))
    if not len(x):
        raise ValueError("the mask is empty")
    return box_rules.corners([x.min(), y.min(), x.max() + 1, y.max() + 1])
