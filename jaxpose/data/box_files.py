"""Boxes from the user's own detector: COCO result JSON, YOLO text files, or arrays."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxpose.data import box_rules, files, images
from jaxpose.data.convention import Convention
from jaxpose.data.formats import spreadsheet
from jaxpose.data.formats.base import Reading
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Box, Sample, VideoFrame


class Detection(NamedTuple):
    box: Box
    score: float | None
    category: str
    origin: str


# By the end of a picture's path without its suffix, or by the number that ends its name.
Found = dict[tuple[str, ...] | int, list[Detection]]


def from_arrays(pictures: Sequence[Sample], given: Any, reading: Reading) -> list[Sample]:
    """Take one box for all pictures, any number for one picture, or an entry a picture: a box, several, or None."""
    try:
        is_one_box = len(given) > 0 and given[0] is not None and np.ndim(given[0]) == 0
        for_one_picture = len(pictures) == 1 and len(given) != 1
        entries = [given] * len(pictures) if is_one_box or for_one_picture else list(given)
        arrays = [None if entry is None else np.atleast_2d(np.asarray(entry, float)) for entry in entries]
    except (TypeError, ValueError, KeyError) as error:
        raise InputError(f"Boxes must be numbers: x1, y1, x2, y2 for each object ({error}).") from error
    if len(arrays) != len(pictures):
        raise InputError(f"There are {len(pictures)} pictures but {len(arrays)} entries of boxes. Give one a picture.")
    samples = []
    for index, (picture, array) in enumerate(zip(pictures, arrays, strict=True)):
        if array is None or not array.size:
            samples.append(picture if array is None else _without_object(picture))
        elif array.ndim != 2 or array.shape[1] not in (4, 5):
            raise InputError(f"Boxes of shape {array.shape}: each needs x1, y1, x2, y2, and may add a score.")
        else:
            scores = array[:, 4].tolist() if array.shape[1] == 5 else [None] * len(array)
            for row, score in zip(array, scores, strict=True):
                samples.append(replace(picture, box=box_rules.corners(row[:4]), score=score, entry=index))
    convention = reading.convention
    box_rules.check_convention(samples, convention, "boxes")
    return [box_rules.convert(sample, convention) for sample in samples]


def from_files(pictures: Sequence[Sample], path: Path, reading: Reading) -> Iterator[Sample]:
    """Give each picture the boxes that a COCO file or a folder of YOLO files has for it."""
    is_coco = path.suffix.lower() == ".json"
    found = _read_coco(path, reading) if is_coco else _read_yolo(path, reading)
    classes = {detection.category for detections in found.values() for detection in detections}
    wanted = replace(reading, labelled=True).choose_category(path, classes)
    keys = _match(pictures, found, path)
    convention = Convention(box_unit="pixels" if is_coco else "fractions")

    def attach(picture: Sample, key: Any) -> list[Sample]:
        return [
            box_rules.convert(replace(picture, box=box, score=score, origin=origin), convention)
            for box, score, category, origin in found.get(key, [])
            if wanted in (None, category.casefold())
        ] or [_without_object(picture)]

    return (sample for picture, key in zip(pictures, keys, strict=True) for sample in attach(picture, key))


def _without_object(picture: Sample) -> Sample:
    return replace(picture, score=0.0)


def _match(pictures: Sequence[Sample], found: Found, path: Path) -> list[Any]:
    keys = [next((key for key in _keys(picture) if key in found), None) for picture in pictures]
    owners: dict[Any, Sample] = {}
    for picture, key in zip(pictures, keys, strict=True):
        owner = picture if key is None else owners.setdefault(key, picture)
        if images.identity(owner.image) != images.identity(picture.image):
            names = f"{images.name(owners[key].image)} and {images.name(picture.image)}"
            raise InputError(f"{path}: the same boxes would go to {names}. Rename one, or run their folders apart.")
    if found and not owners:
        raise InputError(f"{path} names none of these pictures. Its names or ids must match their file names.")
    return keys


def _keys(picture: Sample) -> list[tuple[str, ...] | int]:
    """The names that a detector may have given a picture, the most exact first."""
    if isinstance(frame := picture.image, VideoFrame):
        # As Ultralytics names a video's frames.
        return [(f"{frame.path.stem}_{frame.index + 1}",)]
    path = Path(images.name(picture.image))
    parts = (*path.absolute().parent.parts, path.stem)
    return [*(parts[start:] for start in range(len(parts))), *map(int, re.findall("[0-9]+$", path.stem))]


def _key(name: str | int) -> tuple[str, ...] | int:
    if isinstance(name, int):
        return name
    path = Path(name.replace("\\", "/"))
    return (path.with_suffix("") if path.suffix.lower() in images.SUFFIXES else path).parts


def _read_coco(path: Path, reading: Reading) -> Found:
    content: Any = spreadsheet.parse_json(files.read_text(path), path)
    found: Found = {}
    with reading.guard(path, "COCO results: a list of records with image_id and bbox"):
        whole = content if isinstance(content, dict) else {"annotations": content}
        pictures = {entry["id"]: entry["file_name"] for entry in whole.get("images", [])}
        classes = {entry["id"]: entry["name"] for entry in whole.get("categories", [])}
        for number, record in enumerate(whole["annotations"], 1):
            name = record.get("file_name") or pictures.get(record["image_id"], record["image_id"])
            category = str(classes.get(record.get("category_id"), record.get("category_id", "")))
            score = None if record.get("score") is None else float(record["score"])
            detection = Detection(
                box_rules.corners(record["bbox"], "xywh"), score, category, f"{path}, record {number}"
            )
            found.setdefault(_key(name), []).append(detection)
    largest = max((max(detection.box) for detections in found.values() for detection in detections), default=math.inf)
    if largest <= box_rules.LARGEST_FRACTION:
        raise InputError(f"{path}: the boxes look normalised, but COCO's are x, y, width and height in pixels.")
    return found


def _read_yolo(path: Path, reading: Reading) -> Found:
    if not files.exists(path):
        raise InputError(f"{path}: no such file or folder. Name a COCO .json file or a folder of YOLO .txt files.")
    folder = path if path.is_dir() else path.parent
    folder = folder / "labels" if (folder / "labels").is_dir() and path.is_dir() else folder
    names = folder / "classes.txt"
    lines = files.read_lines(names).values() if names.is_file() else ()
    classes = {index: " ".join(words) for index, words in enumerate(lines)}
    found: Found = {}
    for file in files.walk(folder, {".txt"}) if path.is_dir() else [path]:
        if file == names:
            continue
        detections = found[file.relative_to(folder).with_suffix("").parts] = []
        for number, words in files.read_lines(file).items():
            origin = f"{file}, line {number}"
            with reading.guard(origin, "class, centre x, centre y, width, height as fractions, and maybe a score"):
                index, x, y, width, height, *rest = map(float, words)
                if len(rest) > 2 or max(x, y, width, height) > box_rules.LARGEST_FRACTION:
                    raise ValueError("these are pixels, or a polygon")
                # A tracker adds its id, after the score or in its place.
                score = rest[0] if rest and rest[0] <= 1 else None
                box = box_rules.corners((x, y, width, height), "cxcywh")
                detections.append(Detection(box, score, classes.get(int(index), str(int(index))), origin))
    if not found:
        raise InputError(f"{path} holds no YOLO .txt files. Name their folder, or a COCO .json file.")
    return found
