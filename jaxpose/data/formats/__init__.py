"""One reader a format. Each module has `recognises(folder)` and `read(path, reading)`, which yields samples."""

from pathlib import Path
from types import ModuleType

from jaxpose.data import files, video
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
from jaxpose.data.formats.base import Reading
from jaxpose.records.errors import InputError

# Data sets with annotation files, which `predict` takes its boxes from.
ANNOTATED = {"epfl": epfl, "pascal3d": pascal3d, "voc": voc, "voc2006": voc2006, "kitti": kitti, "afw": afw}
# In the order they are tried.
FORMATS = ANNOTATED | {"3dobject": object3d, "multipie": multipie, "table": table, "views": view_folders}
FORMATS |= {"turntable": turntable}


def recognise(path: Path, reading: Reading) -> tuple[ModuleType, Path]:
    """The reader for labelled data, and where the data start: archives unpack a level or two down."""
    if reading.format and reading.format not in FORMATS:
        raise InputError(f"There is no format named {reading.format}. Choose from {', '.join(FORMATS)}.")
    if not files.exists(path):
        raise InputError(f"{path}: no such file or folder. Check the path.")
    if not path.is_dir():
        if reading.format not in (None, "table", "turntable"):
            raise InputError(f"{path} is a file, and the {reading.format} format is a folder. Name the folder.")
        return turntable if path.suffix.lower() in video.SUFFIXES else table, path
    if found := _find_annotated(path, reading.format):
        return found
    if reading.format:
        return FORMATS[reading.format], path
    reader = next((reader for reader in FORMATS.values() if reader.recognises(path)), None)
    if reader is view_folders and reading.convention.turn and view_folders.could_be_objects(path):
        raise InputError(f"{path}: its folders could name angles or objects. Say --format views or --format turntable.")
    if reader is None or (reader is turntable and not reading.convention.turn):
        raise InputError(
            f"{path}: found no labels. Name a table with the columns image and azimuth, sort the pictures into "
            "folders named after angles or views, or name the layout with --format. For a turntable capture, say "
            "--turn clockwise or counterclockwise (seen from above), and --start with the first frame's azimuth."
        )
    return reader, path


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
