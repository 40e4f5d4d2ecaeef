"""From whatever a user names to samples."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jaxpose.data import box_files, box_rules, files, formats, images, video
from jaxpose.data.convention import Convention
from jaxpose.data.formats import FORMATS, angle_rules, object3d, spreadsheet, table
from jaxpose.data.formats.base import Pacer, Reading
from jaxpose.records.errors import InputError
from jaxpose.records.samples import ImageSource, Sample, VideoFrame
from jaxpose.runtime.progress import note

_PROBLEMS_SHOWN = 5
# Tells `predict` to ignore a folder's annotations.
_PICTURES = "pictures"


class Labelled(list[Sample]):
    """Checked samples. A model records their `kinds`, to tell later which data its convention describes."""

    kinds: list[str]


def _checked(paths: Any, reading: Reading) -> Labelled:
    samples = Labelled(gather(paths, reading))
    samples.kinds = sorted(reading.kinds)
    _report(reading)
    return samples


def read_labelled(
    paths: Any,
    *,
    split: str | None = None,
    default_split: str = "train",
    category: str | None = None,
    default_category: str | None = None,
    format: str | None = None,
    convention: Convention | None = None,
    mixed: bool = False,
    background: bool = False,
    pacer: Pacer | None = None,
) -> Labelled:
    """The labelled objects in tables, data set folders or samples, difficult ones included, with every file checked.

    `default_split` applies to data that have a split, and `default_category` to data that have it. With `mixed`,
    several categories need no choice. With `background`, some samples have no azimuth: those with a box are objects
    that have no angle, and those without are pictures that hold no object of the category. Without a
    `pacer`, a capture is taken for one turn at even speed.
    """
    convention = convention or Convention()
    reading = Reading(True, split, default_split, category, default_category, format, convention, mixed, background)
    return _checked(paths, replace(reading, pacer=pacer))


def gather(
    paths: Any, reading: Reading, verify: Callable[[ImageSource], tuple[int, int]] = images.verify
) -> list[Sample]:
    """The sound samples. What is wrong with the others goes to `reading`."""
    items, everything = _items(paths), list[Sample]()
    for item in items:
        with reading.guard():
            if isinstance(item, Sample):
                everything.append(item)
            elif isinstance(item, Path) and item.suffix.lower() not in images.SUFFIXES:
                everything.extend(formats.read(item, reading))
            else:
                raise InputError(f"{images.name(item)} is a picture with no angle. Name a table, or pass azimuths.")
    if reading.pacer and reading.captures:
        everything.extend(reading.pacer(reading))
    name = ", ".join(str(item) for item in items if isinstance(item, Path)) or "The data"
    samples = [s for s in everything if not reading.background or s.box or s.azimuth_deg is not None]
    with reading.guard():
        samples = _of_category(samples, name, reading)
    labelled = [sample for sample in samples if sample.azimuth_deg is not None]
    if not reading.background:
        reading.left_out["objects with no angle"] += len(samples) - len(labelled)
    if not labelled and not reading.problems:
        reading.problems.append(" ".join([f"{name}: found no labelled object.", *reading.remarks()]))
    return list(_sound([*samples, *_empty(everything, samples)] if reading.background else labelled, reading, verify))


def label(
    pictures: Any,
    azimuths: Any,
    *,
    elevations: Any = None,
    rolls: Any = None,
    instances: Any = None,
    boxes: Any = None,
    convention: Convention | None = None,
) -> Labelled:
    """Checked samples from pictures and, for each, its angles and perhaps a box and the name of its object.

    An elevation or a roll that is None or NaN is unknown.
    """
    reading = Reading(convention=convention or Convention(), mixed=True)
    items = enumerate(_items(pictures))
    samples = [item if isinstance(item, Sample) else Sample(item, origin=f"picture {index}") for index, item in items]
    if boxes is not None:
        samples = box_files.from_arrays(samples, boxes, reading)
    angles = _one_each("azimuths", azimuths, float, len(samples))
    finite = {f"picture {index}": angle for index, angle in enumerate(angles) if math.isfinite(angle)}
    read, convention = angle_rules.azimuths(finite, reading, "azimuths", "arrays")
    # What was refused has been reported, or is reported by `gather`.
    angles = [read.get(f"picture {index}", angle) for index, angle in enumerate(angles)]
    elevations, rolls = (
        [None if angle is None else convention.degrees(angle) for angle in _one_each(what, given, float, len(samples))]
        for what, given in (("elevations", elevations), ("rolls", rolls))
    )
    names = [None if name is None else str(name) for name in _one_each("instances", instances, object, len(samples))]
    labelled = [
        replace(sample, azimuth_deg=azimuth, elevation_deg=elevation, roll_deg=roll, instance=name)
        for sample, azimuth, elevation, roll, name in zip(samples, angles, elevations, rolls, names, strict=True)
    ]
    return _checked(labelled, reading)


def _one_each(what: str, given: Any, dtype: type, count: int) -> list[Any]:
    if given is None and what != "azimuths":
        return [None] * count
    try:
        values: list[Any] = np.asarray(given, dtype).ravel().tolist()
    except (TypeError, ValueError) as error:
        raise InputError(f"The {what} must be numbers of degrees ({error}).") from error
    if len(values) != count:
        raise InputError(f"There are {count} pictures but {len(values)} {what}. Give one for each.")
    return values


@dataclass(frozen=True)
class Sources:
    """Samples to predict. A video is one entry of `listed`, and becomes its frames only when iterated."""

    listed: list[Sample]

    def __iter__(self) -> Iterator[Sample]:
        return _with_frames(self.listed)

    @property
    def count(self) -> int | None:
        """How many samples there are, unless a video would have to be decoded to tell."""
        return None if any(map(_is_whole_video, self.listed)) else len(self.listed)

    @property
    def files(self) -> list[Path]:
        named = (images.name(sample.image) for sample in self.listed if isinstance(sample.image, Path | VideoFrame))
        return [Path(name) for name in dict.fromkeys(named)]


def read_sources(
    sources: Any,
    boxes: Any = None,
    *,
    split: str | None = None,
    category: str | int | None = None,
    default_category: str | None = None,
    format: str | None = None,
    convention: Convention | None = None,
    mixed: bool = False,
) -> Sources:
    """What to predict, from one or many pictures, folders, videos, tables or data sets. No picture is kept.

    `boxes` is an array, a COCO result file or a folder of YOLO or KITTI files; a picture that they give no box of the
    category has a score of 0. With `mixed` and no category, every class is taken. A bad picture or box is passed on,
    to cost only its own row.
    """
    wanted = None if category is None else str(category)
    reading = Reading(False, split, None, wanted, default_category, format, convention or Convention(), mixed)
    listed = _list_sources(sources, reading)
    if boxes is not None:
        if any(sample.box for sample in listed):
            raise InputError("These sources have boxes already. Give the pictures alone, or leave the boxes out.")
        if isinstance(boxes, str | os.PathLike):
            listed = box_files.from_files(list(_with_frames(listed)), Path(boxes).expanduser(), reading)
        else:
            listed = box_files.from_arrays(list(_with_frames(listed)), boxes, reading)
    _report(reading)
    return Sources(listed)


def _items(given: Any) -> list[Sample | ImageSource]:
    """One thing or many, as a list."""
    if isinstance(given, Sample | VideoFrame | Image.Image):
        return [given]
    if isinstance(given, str | os.PathLike):
        return [Path(os.path.expanduser(given))]  # noqa: PTH111, as `Path.expanduser` raises for "~draft.jpg"
    if isinstance(given, bytes | bytearray | memoryview) or hasattr(given, "read"):
        return [images.from_memory(given)]
    if hasattr(given, "__array__") and (array := np.asarray(given)).dtype.kind not in "OU":
        # Three or four planes may be one picture with its channels first, which `images` refuses by name.
        is_grey_stack = array.ndim == 3 and array.shape[2] > 4 and len(array) not in (3, 4)
        return list(array) if array.ndim == 4 or is_grey_stack else [array]
    if isinstance(given, Iterable) and not isinstance(given, dict):
        return [item for entry in given for item in _items(entry)]
    raise InputError(
        f"Expected a path, a Pillow image, an array, bytes, a file or a list of them, not {type(given).__name__}."
    )


def _of_category(samples: list[Sample], name: object, reading: Reading) -> list[Sample]:
    wanted = reading.choose_category(name, {sample.category for sample in samples if sample.category})
    # In a table that mixes categories, a row without one could be anything.
    mixed = len({sample.category.casefold() for sample in samples if sample.category}) > 1
    kept = [s for s in samples if not wanted or (s.category.casefold() == wanted if s.category else not mixed)]
    if not reading.category:
        reading.left_out[f"objects that are not of the category {wanted}"] += len(samples) - len(kept)
    return kept


def _sound(
    samples: Sequence[Sample], reading: Reading, verify: Callable[[ImageSource], tuple[int, int]]
) -> Iterator[Sample]:
    sizes: dict[object, tuple[int, int]] = {}
    for index, sample in enumerate(samples):
        with reading.guard(sample.origin or f"sample {index}"):
            if not math.isfinite(sample.azimuth_deg or 0):
                raise InputError("the azimuth is not a finite number. Correct or remove it.")
            key = images.identity(sample.image)
            if key not in sizes:
                sizes[key] = verify(sample.image)
            if sample.box:
                box_rules.check(sample.box, sizes[key])
            elevation, roll = _tilt("elevation", sample.elevation_deg), _tilt("roll", sample.roll_deg)
            is_same = (elevation, roll) == (sample.elevation_deg, sample.roll_deg)
            yield sample if is_same else replace(sample, elevation_deg=elevation, roll_deg=roll)


def _tilt(name: str, angle_deg: float | None) -> float | None:
    if angle_deg is None or math.isnan(angle_deg):
        return None
    if math.isnan(checked := angle_rules.tilt_deg(name, angle_deg)):
        raise InputError(f"the {name} of {angle_deg:g} degrees is out of range. Correct it, or give None if unknown.")
    return checked


def _empty(everything: Sequence[Sample], objects: Sequence[Sample]) -> list[Sample]:
    """A sample for each picture that holds none of the objects."""
    taken = {images.identity(sample.image) for sample in objects}
    pictures = {images.identity(sample.image): sample for sample in everything}
    return [Sample(sample.image, origin=sample.origin) for key, sample in pictures.items() if key not in taken]


def _report(reading: Reading) -> None:
    if problems := reading.problems:
        shown = problems[:_PROBLEMS_SHOWN]
        if len(problems) > len(shown):
            shown.append(f"There are {len(problems) - len(shown)} more problems. `jaxpose inspect` lists them all.")
        raise InputError("\n".join(shown))
    for remark in reading.remarks():
        note(remark, problem=True)


def _list_sources(sources: Any, reading: Reading) -> list[Sample]:
    items = _items(sources)
    if reading.format not in (None, _PICTURES, *FORMATS):
        raise InputError(f"There is no format named {reading.format}. Choose from {_PICTURES}, {', '.join(FORMATS)}.")
    if items and all(isinstance(item, Path) and not files.exists(item) for item in items):
        raise InputError(f"{items[0]!s}: no such file or folder. Check the path.")
    return list(chain.from_iterable(_list_source(item, reading) for item in items))


def _list_source(item: Sample | ImageSource, reading: Reading) -> list[Sample]:
    if isinstance(item, np.ndarray):
        # An array of the wrong shape is a wrong call, not a bad row.
        images.size(item)
    if not isinstance(item, Path):
        return [item if isinstance(item, Sample) else Sample(item)]
    if not files.exists(item) and item.suffix.lower() not in images.SUFFIXES | video.SUFFIXES:
        raise InputError(f"{item}: no such file or folder. Check the path.")
    if os.path.isdir(item):  # noqa: PTH112, as `Path.is_dir` raises for a name that is too long
        samples = _list_folder(item, reading)
    elif item.suffix.lower() in spreadsheet.SUFFIXES or FORMATS.get(reading.format or "") is table:
        # A table's rows all keep their place in the output, unless the user asks for fewer.
        samples = _of_category(list(table.read(item, reading)), item, replace(reading, default_category=None))
    else:
        samples = [Sample(item)]
    if not samples and not reading.problems:
        raise InputError(f"{item}: found no picture or video to read. Check the path.")
    return samples


def _list_folder(folder: Path, reading: Reading) -> list[Sample]:
    for name, reader in {**formats.ANNOTATED, "3dobject": object3d}.items():
        if reading.format == name or (reading.format is None and name != "3dobject" and reader.recognises(folder)):
            return _of_category(list(reader.read(folder, reading)), folder, reading)
    return [Sample(path) for path in files.walk(folder, images.SUFFIXES | video.SUFFIXES)]


def _is_whole_video(sample: Sample) -> bool:
    return isinstance(sample.image, Path) and sample.image.suffix.lower() in video.SUFFIXES


def _with_frames(samples: Iterable[Sample]) -> Iterator[Sample]:
    for path, run in groupby(samples, lambda sample: sample.image if _is_whole_video(sample) else None):
        if not isinstance(path, Path):
            yield from run
            continue
        # A table may give a video several fixed boxes.
        objects, count = list(run), 0
        try:
            for count, frame in enumerate(video.frames(path), 1):  # noqa: B007
                yield from (replace(sample, image=frame) for sample in objects)
        except InputError:
            # Loading the frame that is not there gives the damage its row.
            yield replace(objects[0], image=VideoFrame(path, count))
