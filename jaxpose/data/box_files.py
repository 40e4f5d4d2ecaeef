"""Giving pictures the boxes of the user's own detector, from arrays or from files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxpose.data import box_classes, box_formats, box_matching, box_rules
from jaxpose.data.box_classes import Classes
from jaxpose.data.box_formats import Detection
from jaxpose.data.convention import BOX_FIELDS
from jaxpose.data.formats.base import Reading
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Sample

_COLUMNS = "x1, y1, x2, y2, and may add a score, a score and a class, or a track id, a score and a class"


def from_arrays(pictures: Sequence[Sample], given: Any, reading: Reading) -> list[Sample]:
    """Take one box for all pictures, any number for one picture, or an entry a picture: a box, several, or None."""
    try:
        is_one_box = len(given) > 0 and given[0] is not None and np.ndim(given[0]) == 0
        for_one_picture = len(pictures) == 1 and len(given) != 1
        entries = [given] * len(pictures) if is_one_box or for_one_picture else list(given)
        arrays = [None if entry is None else np.atleast_2d(np.asarray(entry, float)) for entry in entries]
    except (TypeError, ValueError, KeyError, OverflowError) as error:
        raise InputError(f"Boxes must be numbers: x1, y1, x2, y2 for each object ({error}).") from error
    if len(arrays) != len(pictures):
        raise InputError(f"There are {len(pictures)} pictures but {len(arrays)} entries of boxes. Give one a picture.")
    filled = [array for array in arrays if array is not None and array.size]
    if wrong := [array.shape for array in filled if array.ndim != 2 or not 4 <= array.shape[1] <= 7]:
        raise InputError(f"Boxes of shape {wrong[0]}: each needs {_COLUMNS}.")
    # A tracker such as SORT puts its id where a detector puts its score.
    fifths = [array[:, 4] for array in filled if array.shape[1] == 5]
    has_ids = any(fifth.max() > 1 for fifth in fifths) and all(map(_could_be_ids, fifths))
    detections = [None if array is None else _from_rows(array, has_ids=has_ids) for array in arrays]
    numbered = [replace(picture, entry=index) for index, picture in enumerate(pictures)]
    samples = _attach(list(zip(numbered, detections, strict=True)), Classes(), reading, "The array of boxes")
    convention = reading.convention
    if reading.labelled:
        fits = box_rules.could_be(samples, reading.remembered(BOX_FIELDS))
        convention = reading.convention_for("boxes", "arrays of boxes", BOX_FIELDS, fits=fits)
    box_rules.check_convention(samples, convention, "boxes", assumed=not reading.convention.box_format)
    return [box_rules.convert(sample, convention) for sample in samples]


def from_files(pictures: Sequence[Sample], path: Path, reading: Reading) -> list[Sample]:
    """Give each picture the boxes that a COCO file, or a folder of YOLO or KITTI files, has for it."""
    found, classes, usual = box_formats.read(path, reading)
    if reading.problems:
        return []
    pairs = box_matching.match(pictures, found, path, reading)
    # The other pictures' boxes help to tell how the classes are numbered.
    present = {detection.category for detections in found.values() for detection in detections}
    entries = [(picture, [] if key is None else found[key]) for picture, key in pairs]
    samples = _attach(entries, classes, reading, path, present)
    stated = reading.convention
    convention = replace(usual, **{name: value for name in BOX_FIELDS if (value := getattr(stated, name))})
    if usual.box_format:
        box_rules.check_convention(samples, convention, path, assumed=not stated.box_format)
    return [box_rules.convert(sample, convention) for sample in samples]


def _could_be_ids(values: np.ndarray) -> bool:
    return bool(np.isfinite(values).all() and (values % 1 == 0).all()) and len(set(values)) == len(values)


def _from_rows(array: np.ndarray, *, has_ids: bool) -> list[Detection]:
    """Rows as in Ultralytics' `boxes.data`."""
    detections = []
    for row in array.tolist() if array.size else []:
        box, extra = box_rules.corners(row[:4]), row[4:]
        track = extra.pop(0) if len(extra) == 3 or (has_ids and len(extra) == 1) else -1.0
        score, category = (*extra, None, None)[:2]
        if track % 1 > 0 or (category is not None and not (category.is_integer() and 0 <= extra[0] <= 1)):
            raise InputError(f"The box {', '.join(f'{x:g}' for x in row)} is in another order. Each needs {_COLUMNS}.")
        category = None if category is None else int(category)
        detections.append(Detection(box, score, category, box_formats.track_id(track), ""))
    return detections


def _attach(
    entries: Sequence[tuple[Sample, list[Detection] | None]],
    classes: Classes,
    reading: Reading,
    origin: object,
    present: set[box_classes.Class] | None = None,
) -> list[Sample]:
    """A sample for each box of the wanted class. A picture with none gets a score of 0, unless it was not searched."""
    present = present or {detection.category for _, detections in entries for detection in detections or ()}
    wanted = box_classes.choose(present, classes, reading, origin)
    samples = []
    for picture, detections in entries:
        samples += [
            replace(picture, box=box, score=score, track=track, origin=place or picture.origin)
            for box, score, category, track, place in detections or ()
            if category in wanted
        ] or [picture if detections is None else replace(picture, score=0.0)]
    return samples
