"""Boxes as they arrive: other layouts and units, and the ones that cannot be right."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from jaxpose.data import images
from jaxpose.data.convention import Convention, spell
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Box, ImageSource, Sample

# A box drawn over the edge has fractions a little above 1.
LARGEST_FRACTION = 1.5
_PICTURES_TO_PROBE = 48
# How far a box may reach, in lengths of its picture.
_FARTHEST_SIDES = 100
_ABSURD = 1e9


def check(box: Box, size: tuple[int, int]) -> None:
    """Refuse a box that holds no pixel of a picture of this (width, height). It may lie partly outside."""
    x1, y1, x2, y2 = box
    if not all(map(math.isfinite, box)):
        raise InputError("the box is not four numbers. Fill in x1, y1, x2 and y2, or leave all four empty.")
    if x2 <= x1 or y2 <= y1:
        fault = "is empty. x2 and y2 are the right and bottom edges, not a width and a height"
    elif x2 <= 0 or y2 <= 0 or x1 >= size[0] or y1 >= size[1]:
        fault = f"lies outside the {size[0]} x {size[1]} picture. Give pixels of the upright picture at this size"
    elif max(map(abs, box)) > _FARTHEST_SIDES * max(size):
        fault = f"reaches far beyond the {size[0]} x {size[1]} picture. Give pixels of the picture at this size"
    else:
        return
    raise InputError(f"the box {x1:g}, {y1:g}, {x2:g}, {y2:g} {fault}.")


def corners(values: Sequence[float], box_format: str | None = None) -> Box:
    a, b, c, d = map(float, values)
    if box_format == "cxcywh":
        return a - c / 2, b - d / 2, a + c / 2, b + d / 2
    return (a, b, a + c, b + d) if box_format == "xywh" else (a, b, c, d)


def from_matlab(values: Sequence[float]) -> Box:
    """From corners that count from 1 and include the last pixel."""
    x1, y1, x2, y2 = corners(values)
    return x1 - 1, y1 - 1, x2, y2


def convert(sample: Sample, convention: Convention) -> Sample:
    """The sample with its box, which is in the user's convention, as corners in pixels."""
    if sample.box is None or (convention.box_format in (None, "xyxy") and convention.box_unit != "fractions"):
        return sample
    x1, y1, x2, y2 = corners(sample.box, convention.box_format)
    width, height = picture_size(sample.image) if convention.box_unit == "fractions" else (1, 1)
    return replace(sample, box=(x1 * width, y1 * height, x2 * width, y2 * height))


def largest(samples: Sequence[Sample]) -> float:
    return max((abs(value) for box in _by_box(samples) for value in box), default=0.0)


def could_be(samples: Sequence[Sample], remembered: Mapping[str, str]) -> bool:
    """Whether boxes may be in the unit of those that a model was fitted on."""
    return not remembered or (remembered.get("box_unit") == "fractions") == (largest(samples) <= 2 * LARGEST_FRACTION)


def check_convention(
    samples: Sequence[Sample], convention: Convention, origin: object, *, assumed: bool = False
) -> None:
    """Refuse boxes that look as if they were measured another way. `assumed`: the user did not state the format."""
    if not (distinct := _by_box(samples)):
        return
    reach, xyxy = largest(samples), spell("box_format", "xyxy")
    if convention.box_unit is None and 0 < reach <= LARGEST_FRACTION:
        raise InputError(
            f"{origin}: the boxes look normalised, as no value is beyond {reach:g}. "
            f"Give pixels, or say {spell('box_unit', 'fractions')}."
        )
    if convention.box_unit == "fractions" and reach > 2 * LARGEST_FRACTION:
        raise InputError(
            f"{origin}: the boxes reach {reach:g}, so they cannot be fractions. Say {spell('box_unit', 'pixels')}."
        )
    if convention.box_format is None:
        if _look_like_sizes(np.array(list(distinct)), list(distinct.values()), convention):
            raise InputError(
                f"{origin}: x2 and y2 look like a width and a height. Say {spell('box_format', 'xywh')} (corner and "
                f"size), {spell('box_format', 'cxcywh')} (centre and size), or {xyxy} if they are the right and "
                "bottom edges."
            )
    elif assumed and _look_like_corners(distinct, convention):
        raise InputError(
            f"{origin}: read with a width and a height, the boxes overrun their pictures, but they fit as two corners. "
            f"Say {xyxy}, or {spell('box_format', convention.box_format)} if they do have sizes."
        )


def _by_box(samples: Sequence[Sample]) -> dict[Box, Sample]:
    """Without the boxes that are nonsense in any convention, which `check` refuses one by one."""
    return {sample.box: sample for sample in samples if sample.box and all(abs(x) < _ABSURD for x in sample.box)}


def _look_like_corners(by_box: dict[Box, Sample], convention: Convention) -> bool:
    probes, overruns = list(by_box)[:: math.ceil(len(by_box) / _PICTURES_TO_PROBE)], 0
    for box in probes:
        size = np.array((1, 1) if convention.box_unit == "fractions" else picture_size(by_box[box].image))
        if box[2] <= box[0] or box[3] <= box[1] or (box[2:] / size).max() > 1.02:
            return False
        read = np.reshape(corners(box, convention.box_format), (2, 2)) / size
        overruns += read.min() < -0.05 or read.max() > 1.05
    return overruns >= len(probes) / 4


def _look_like_sizes(values: np.ndarray, samples: list[Sample], convention: Convention) -> bool:
    start, end = values[:, :2], values[:, 2:]
    inverted = np.sum((end < start).any(axis=1) & (end > 0).all(axis=1))
    if inverted >= max(2, len(values) / 4):
        return True
    if len(values) < (5 if inverted else 12):
        return False
    # Corners read as sizes soon overrun the picture. Real sizes never do.
    reaches = []
    for index in range(0, len(values), math.ceil(len(values) / _PICTURES_TO_PROBE)):
        size = (1, 1) if convention.box_unit == "fractions" else picture_size(samples[index].image)
        reaches.append((start[index] + end[index]) / size)
        if not reaches[-1].max() <= 1.02:
            return False
    # Corners fit too if every object is in the middle (a reach of 1), or deep in the top left.
    return bool(inverted or (np.median(reaches, axis=0).max() < 0.9 and np.max(reaches, axis=0).min() > 0.7))


def picture_size(image: ImageSource) -> tuple[float, float]:
    try:
        return images.size(image)
    except InputError:
        # Whoever loads the picture reports it.
        return math.nan, math.nan
