"""One reader a format. Each module has `recognises(folder)` and `read(path, reading)`, which yields samples."""

from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from jaxpose.data import files, images, video
from jaxpose.data.captures import MIN_VIEWS
from jaxpose.data.formats import (
    afw,
    epfl,
    kitti,
    multipie,
    object3d,
    pascal3d,
    table,
    turntable,
    view_folders,
    voc,
    voc2006,
)
from jaxpose.data.formats.base import TEST_NAMES, Reading
from jaxpose.data.formats.table_angles import HEAD_POSE
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Sample

# Data sets with annotation files, which `predict` takes its boxes from.
ANNOTATED = {"epfl": epfl, "pascal3d": pascal3d, "voc": voc, "voc2006": voc2006, "kitti": kitti, "afw": afw}
# In the order they are tried.
FORMATS = ANNOTATED | {"3dobject": object3d, "multipie": multipie, "table": table, "views": view_folders}
FORMATS |= {"turntable": turntable, HEAD_POSE: table}


def read(path: Path, reading: Reading) -> Iterator[Sample]:
    """The samples of labelled data in any format."""
    reader, root = _recognise(path, reading)
    return reader.read(root, reading)


def _recognise(path: Path, reading: Reading) -> tuple[ModuleType, Path]:
    """The reader for labelled data, and where the data start: archives unpack a level or two down."""
    if reading.format and reading.format not in FORMATS:
        raise InputError(f"There is no format named {reading.format}. Choose from {', '.join(FORMATS)}.")
    if not files.exists(path):
        raise InputError(f"{path}: no such file or folder. Check the path.")
    if not path.is_dir():
        if reading.format and FORMATS[reading.format] not in (table, turntable):
            raise InputError(f"{path} is a file, and the {reading.format} format is a folder. Name the folder.")
        return turntable if path.suffix.lower() in video.SUFFIXES else table, path
    if found := _find_annotated(path, reading.format):
        return found
    if reading.format:
        return FORMATS[reading.format], path
    reader = next((reader for reader in FORMATS.values() if reader.recognises(path)), None)
    if reader is view_folders and _is_said_to_turn(path, reading) and view_folders.could_be_objects(path):
        raise InputError(
            f'{path}: its folders could name angles or objects. Say `format="views"` or `format="turntable"`.'
        )
    if reader is None or (reader is turntable and not (_is_said_to_turn(path, reading) or _holds_videos(path))):
        raise InputError(
            f"{path}: found no labels. Name a table with the columns image and azimuth, sort the pictures into "
            "folders named after angles or views, or name the layout with `format=NAME`. For photos of one turn, say "
            '`Convention(turn="clockwise")` or `Convention(turn="counterclockwise")` (seen from above), and give the '
            "first frame's azimuth with `Convention(start=ANGLE)`."
        )
    return reader, path


def _is_said_to_turn(folder: Path, reading: Reading) -> bool:
    """Any folder of photos would pass for a turn. So a remembered one holds only for videos, or for a split set."""
    if reading.convention.turn or not reading.remembered(["turn"]):
        return bool(reading.convention.turn)
    parts = {part.name.casefold() for part in files.subfolders(folder)}
    is_split = "train" in parts and not parts.isdisjoint(TEST_NAMES)
    return is_split or _holds_videos(folder)


def _holds_videos(folder: Path) -> bool:
    """And no pictures but a preview or two."""
    return len(files.walk(folder, images.SUFFIXES)) < MIN_VIEWS and bool(files.walk(folder, video.SUFFIXES))


def _find_annotated(path: Path, format: str | None) -> tuple[ModuleType, Path] | None:
    readers = [reader for name, reader in ANNOTATED.items() if format in (None, name)]
    folders = [path]
    for _ in range(3):
        found = {folder: reader for folder in folders for reader in reversed(readers) if reader.recognises(folder)}
        if len(found) > 1:
            raise InputError(f"{path} holds several data sets: {', '.join(map(str, found))}. Name the ones you want.")
        for folder, reader in found.items():
            return reader, folder
        if format is None and table.recognises(path):
            return None
        folders = [child for folder in folders for child in files.subfolders(folder)]
    return None
