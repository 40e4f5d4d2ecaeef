"""The files in which detectors write boxes: COCO's JSON, and text files in YOLO's or KITTI's layout."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from jaxpose.data import box_rules, files, images, labels
from jaxpose.data.box_classes import COCO_IDS, Class, Classes
from jaxpose.data.convention import Convention
from jaxpose.data.formats import kitti, spreadsheet
from jaxpose.data.formats.base import Reading
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Box

_YOLO_LINE = "class, centre x, centre y, width and height as fractions, and maybe a score and a track id"
_KITTI_CLASSES = ("car", "van", "truck", "pedestrian", "person_sitting", "cyclist", "tram", "misc")
_CLASS_KEYS = ("category_id", "class_id", "class", "cls", "category", "label", "category_name", "class_name")
_NAME_FILES = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml")


class Detection(NamedTuple):
    # The four numbers as they are written.
    box: Box
    score: float | None
    category: Class
    track: int | None
    origin: str


# The end of a picture's path without its suffix, or an id.
Key = tuple[str, ...] | int


class BoxFile(NamedTuple):
    found: dict[Key, list[Detection]]
    classes: Classes
    # How this format measures its boxes, unless the user says otherwise.
    convention: Convention


def read(path: Path, reading: Reading) -> BoxFile:
    if not files.exists(path):
        raise InputError(f"{path}: no such file or folder. Name a COCO .json file, or a folder of .txt files.")
    return _read_coco(path, reading) if path.suffix.lower() == ".json" else _read_texts(path, reading)


def track_id(value: float) -> int | None:
    """Trackers give a box that they do not follow a negative id."""
    if math.isfinite(value) and not value.is_integer():
        raise ValueError(f"the track id {value:g} is no whole number")
    return int(value) if 0 <= value < math.inf else None


def _whole(value: Any) -> Any:
    """An id as an integer, however JSON has it."""
    return int(float(value)) if str(value).removesuffix(".0").isdecimal() else value


def _key(name: Any) -> Key:
    if not isinstance(name, str):
        return int(name)
    path = Path(name.replace("\\", "/"))
    return (path.with_suffix("") if path.suffix.lower() in images.SUFFIXES else path).parts


def _read_coco(path: Path, reading: Reading) -> BoxFile:
    content: Any = spreadsheet.parse_json(files.read_text(path), path)
    found: dict[Key, list[Detection]] = {}
    names: dict[Class, str] = {}
    with reading.guard(path, expected := "COCO results: a list of records with image_id and bbox"):
        whole = content if isinstance(content, dict) else {"annotations": content}
        pictures = {_whole(entry["id"]): entry["file_name"] for entry in whole.get("images", [])}
        names |= {_whole(entry["id"]): str(entry["name"]) for entry in whole.get("categories", [])}
        for number, record in enumerate(whole["annotations"], 1):
            with reading.guard(origin := f"{path}, record {number}", expected):
                name = record.get("file_name") or record["image_id"]
                name = pictures[_whole(name)] if pictures and not record.get("file_name") else name
                found.setdefault(_key(name), []).append(_coco_detection(record, names, origin))
    return BoxFile(found, Classes(names, COCO_IDS), Convention(box_format="xywh"))


def _coco_detection(record: dict[str, Any], names: dict[Class, str], origin: str) -> Detection:
    """A name that the record gives its class is added to `names`."""
    given = [_whole(record[key]) for key in _CLASS_KEYS if record.get(key) is not None]
    if given and (name := next((value for value in given if isinstance(value, str)), None)):
        names.setdefault(given[0], name)
    score = None if record.get("score") is None else float(record["score"])
    track = None if record.get("track_id") is None else track_id(float(record["track_id"]))
    category = None if not given else given[0] if isinstance(given[0], str) else int(given[0])
    return Detection(box_rules.corners(_four(record["bbox"])), score, category, track, origin)


def _four(values: Any) -> list[Any]:
    if not isinstance(values, list) or len(values) != 4:
        raise ValueError(f"the bbox {values!r} is not a list of four numbers")
    return values


def _read_texts(path: Path, reading: Reading) -> BoxFile:
    folder = path if path.is_dir() else path.parent
    if path.is_dir():
        folder = next((folder / name for name in ("labels", "label_2") if (folder / name).is_dir()), folder)
    paths = files.walk(folder, {".txt"}) if path.is_dir() else [path]
    lines = {file: _lines(file) for file in paths if file.name.casefold() not in _NAME_FILES}
    if not lines and any(child.name.casefold() not in _NAME_FILES for child in files.children(folder)):
        raise InputError(f"{path} holds no YOLO or KITTI .txt files. Name their folder, or a COCO .json file.")
    if not lines:
        reading.notes.append(f"{path} holds no box files, so no picture has an object.")
    keys = {file: file.relative_to(folder).with_suffix("").parts for file in lines}
    every_line = [words for file_lines in lines.values() for words in file_lines.values()]
    if any(len(words) in (kitti.FIELDS, kitti.FIELDS + 1) and words[0][0].isalpha() for words in every_line):
        found: dict[Key, list[Detection]] = {keys[file]: list(_kitti(file, reading)) for file in lines}
        return BoxFile(found, Classes({name: name for name in _KITTI_CLASSES}), Convention())
    # After the box, a tracker writes its id where a detector writes its score. Only the whole set tells which.
    extras = [words[5:] for words in every_line if words[5:]]
    has_ids = all(len(extra) == 1 and labels.number(extra[0]).is_integer() for extra in extras)
    has_ids = has_ids and not all(extra[0].startswith(("1.0", "0.0")) for extra in extras)
    found = {keys[file]: list(_yolo(file, lines[file], reading, has_ids=has_ids)) for file in lines}
    return BoxFile(found, Classes(_class_names(folder, reading)), Convention(box_format="cxcywh", box_unit="fractions"))


def _lines(file: Path) -> dict[int, list[str]]:
    return {number: words for number, words in files.read_lines(file).items() if not words[0].startswith("#")}


def _kitti(file: Path, reading: Reading) -> Iterator[Detection]:
    for sample in kitti.objects(file, file, reading):
        assert sample.box
        yield Detection(sample.box, sample.score, sample.category, None, sample.origin)


def _yolo(file: Path, lines: dict[int, list[str]], reading: Reading, *, has_ids: bool) -> Iterator[Detection]:
    for number, (written, *words) in lines.items():
        origin, values = f"{file}, line {number}", [labels.number(word) for word in words]
        with reading.guard(origin, _YOLO_LINE):
            if len(values) < 4 or not all(map(math.isfinite, values)):
                raise ValueError(f"found {' '.join([written, *words])[:60]!r}")
            if _is_polygon(values):
                raise InputError(
                    f"its {len(values)} numbers are a polygon, a turned box or key points, not a box. Run a detection "
                    "model, or give its boxes as JSON."
                )
            if max(values[:4]) > 2 * box_rules.LARGEST_FRACTION and reading.convention.box_unit != "pixels":
                raise InputError(f'expected {_YOLO_LINE}. If these are pixels, say `Convention(box_unit="pixels")`.')
            score = None if has_ids or not values[4:] else values[4]
            if score is not None and not 0 <= score <= 1:
                raise ValueError(f"{score:g} is no score from 0 to 1, and not all lines have a track id there")
            track = track_id(values[-1]) if len(values) == 6 or (has_ids and values[4:]) else None
            index = labels.number(written)
            if math.isfinite(index) and not index.is_integer():
                raise ValueError(f"{written} is no class")
            category = int(index) if index.is_integer() else written
            yield Detection(box_rules.corners(values[:4]), score, category, track, origin)


def _is_polygon(values: list[float]) -> bool:
    """A triangle has as many numbers as a box with a score and an id. An id is whole, and a box is in its picture."""
    if len(values) != 6:
        return len(values) > 6
    x1, y1, x2, y2 = box_rules.corners(values[:4], "cxcywh")
    return not values[5].is_integer() or (max(values) <= 1 and (min(x1, y1) < -0.02 or max(x2, y2) > 1.02))


def _class_names(folder: Path, reading: Reading) -> dict[Class, str]:
    """From a list in the folder, or beside the `labels` folder that holds it."""
    places = [folder, *(part.parent for part in (folder.absolute(), folder.absolute().parent) if part.name == "labels")]
    path = next((place / name for place in places for name in _NAME_FILES if (place / name).is_file()), None)
    if path and path.suffix == ".yaml":
        import yaml

        with reading.guard(path, "a list of class names under `names`"):
            names = yaml.safe_load(files.read_text(path))["names"]
            return {
                int(key): str(name) for key, name in (names.items() if isinstance(names, dict) else enumerate(names))
            }
    elif path:
        return {index: " ".join(words) for index, words in enumerate(files.read_lines(path).values())}
    return {}
