"""Pictures sorted into folders named after angles or views. Such a label is a range, not an exact angle."""

import math
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from jaxpose.data import files, images, labels
from jaxpose.data.formats import angle_rules
from jaxpose.data.formats.base import TEST_NAMES, Reading
from jaxpose.geometry import circle
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Sample

_PREFIX = re.compile(r"^(azimuth|angle|az|deg)[_ ]?|_(?=deg)", re.IGNORECASE)


def recognises(folder: Path) -> bool:
    return _level(_folders(folder).values())[1] > 0


def could_be_objects(folder: Path) -> bool:
    return not any(labels.view(name) is not None for names in _folders(folder).values() for name in names)


def read(root: Path, reading: Reading) -> Iterator[Sample]:
    folders = _folders(reading.split_folder(root))
    level, _ = _level(folders.values())
    names = {parts[level] for parts in folders.values() if parts[level : level + 1]}
    named = {name: azimuth for name in names if (azimuth := labels.view(name)) is not None}
    numbered = {name: angle for name in names if math.isfinite(angle := _angle(name))}
    if not named and not numbered:
        raise InputError(f"{root}: found no folder of pictures named like 0, 45, front or back-left.")
    places = {name: f"{root}, folder {name}" for name in numbered}
    angles = {places[name]: angle for name, angle in numbered.items()}
    read = angle_rules.azimuths(angles, reading, root, "folders")[0] if angles else {}
    azimuths = named | {name: read[place] for name, place in places.items() if place in read}
    spread = min(_smallest_step(azimuths.values()) / 2, labels.view_spread_deg(named.values()))
    labelled = {path: parts for path, parts in folders.items() if parts[level : level + 1] and parts[level] in azimuths}
    objects = {
        path: "/".join(
            name for name in parts[:level] + parts[level + 1 :] if name.casefold() not in ("train", *TEST_NAMES)
        )
        for path, parts in labelled.items()
    }
    # A folder that all pictures share, such as "images", names no object.
    are_objects = len(set(objects.values())) > 1
    for path, parts in folders.items():
        if path in labelled:
            instance = objects[path] if are_objects and objects[path] else None
            yield Sample(path, azimuths[parts[level]], instance=instance, spread_deg=spread, origin=str(path))
        else:
            reading.left_out[f"pictures in {path.parent}, whose name is no angle or view"] += 1


def _folders(root: Path) -> dict[Path, tuple[str, ...]]:
    return {path: path.parent.relative_to(root).parts for path in files.walk(root, images.SUFFIXES)}


def _angle(name: str) -> float:
    return labels.angle(_PREFIX.sub("", name))


def _smallest_step(angles_deg: Collection[float]) -> float:
    # Rounding keeps two spellings of one angle together.
    return float(circle.gaps(np.round(list(angles_deg), 6))[1].min(initial=360))


def _could_be_serial_numbers(angles: list[float]) -> bool:
    if any(angle % 1 or angle < 0 for angle in angles):
        return False
    if _smallest_step(angles) < 5:
        return min(angles) > 0 or max(angles) < 345
    return max(angles) < 90 and any(angle % 5 for angle in angles)


def _level(folders: Collection[tuple[str, ...]]) -> tuple[int, float]:
    """The depth whose folders are most like labels, and how much so. Above 0, they can be taken for labels."""
    scores = [-2.0]
    for level in range(max(map(len, folders), default=0)):
        names = {parts[level] for parts in folders if len(parts) > level}
        words = sum(labels.view(name) is not None for name in names)
        angles = [angle for angle in map(_angle, names) if abs(angle) <= 360]
        are_labels = words > 1 or (len(angles) > 1 and not _could_be_serial_numbers(angles))
        scores.append((words + len(angles)) / len(names) - (0.5 if are_labels else 1))
    return max(int(np.argmax(scores)) - 1, 0), max(scores)
