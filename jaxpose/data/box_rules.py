"""Boxes as they arrive: other layouts and units, and the ones that cannot be right."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxpose.data import images
from jaxpose.data.convention import Convention
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Box, Sample

# A box drawn over the edge has fractions a little above 1.
LARGEST_FRACTION = 1.5
_PICTURES_TO_PROBE = 48


def check(box: Box, size: tuple[int, int]) -> None:
    """Refuse a box that holds no pixel of a picture of this (width, height). It may lie partly outside."""
    x1, y1, x2, y2 = box
    if not all(map(math.isfinite, box)):
        raise InputError("the box is not four numbers. Fill in x1, y1, x2 and y2, or leave all four empty.")
    if x2 <= x1 or y2 <= y1:
        fault = "is empty. x2 and y2 are the right and bottom edges, not a width and a height"
    elif x2 <= 0 or y2 <= 0 or x1 >= size[0] or y1 >= size[1]:
        fault = f"lies outside the {size[0]} x {size[1]} picture. Give pixels of the upright picture at this size"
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
    width, height = _size(sample) if convention.box_unit == "fractions" else (1, 1)
    return replace(sample, box=(x1 * width, y1 * height, x2 * width, y2 * height))


def check_convention(samples: Sequence[Sample], convention: Convention, origin: object) -> None:
    """Refuse boxes that look as if they were measured another way than the one stated or assumed."""
    distinct = {sample.box: sample for sample in samples if sample.box and all(map(math.isfinite, sample.box))}
    if not distinct:
        return
    values = np.array(list(distinct))
    largest = np.abs(values).max()
    if convention.box_unit is None and 0 < largest <= LARGEST_FRACTION:
        raise InputError(
            f"{origin}: the boxes look normalised, as no value is beyond {largest:g}. "
            "Give pixels, or say --box-unit fractions."
        )
    if convention.box_unit == "fractions" and largest > 2 * LARGEST_FRACTION:
        raise InputError(f"{origin}: the boxes reach {largest:g}, so they cannot be fractions. Say --box-unit pixels.")
    if convention.box_format is None and _look_like_sizes(values, list(distinct.values()), convention):
        raise InputError(
            f"{origin}: x2 and y2 look like a width and a height. Say --box-format xywh (corner and size), "
            "cxcywh (centre and size), or xyxy if they are the right and bottom edges."
        )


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
        size = (1, 1) if convention.box_unit == "fractions" else _size(samples[index])
        reaches.append((start[index] + end[index]) / size)
        if not reaches[-1].max() <= 1.02:
            return False
    # Corners fit too if every object is in the middle (a reach of 1), or deep in the top left.
    return bool(inverted or (np.median(reaches, axis=0).max() < 0.9 and np.max(reaches, axis=0).min() > 0.7))


def _size(sample: Sample) -> tuple[float, float]:
    try:
        return images.size(sample.image)
    except InputError:
        # Whoever loads the picture reports it.
        return math.nan, math.nan
