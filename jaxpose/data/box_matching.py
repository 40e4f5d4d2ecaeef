"""Which picture each entry of a box file is for. Numbers that may count another way are refused, never shifted."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from jaxpose.data import files, images
from jaxpose.data.box_formats import Key
from jaxpose.data.formats.base import Reading
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Sample, VideoFrame

_NUMBERED = re.compile(r"(.*?)([0-9]{1,18})")
_NAME_THEM = "Give each record its picture's file_name, or name each text file after its picture."


def match(
    pictures: Sequence[Sample], keys: Collection[Key], path: Path, reading: Reading
) -> list[tuple[Sample, Key | None]]:
    """Each picture that the detector saw, with its entry if it has one."""
    stills = [picture.image for picture in pictures if not isinstance(picture.image, VideoFrame)]
    loose = {_loosely(key): key for key in keys}
    chosen = {images.identity(image): _of_still(Path(images.name(image)), keys, loose) for image in stills}
    _check_numbers([Path(images.name(image)) for image in stills], keys, set(chosen.values()), path)
    lengths: dict[Path, int] = defaultdict(int)
    for frame in (picture.image for picture in pictures if isinstance(picture.image, VideoFrame)):
        lengths[frame.path] = max(lengths[frame.path], frame.index + 1)
    for video, length in lengths.items():
        of_frames = _of_frames(video, length, keys, path, reading.convention.vid_stride)
        chosen |= {VideoFrame(video, index): key for index, key in of_frames.items()}
    pairs = [(picture, chosen[name]) for picture in pictures if (name := images.identity(picture.image)) in chosen]
    owners: dict[Key, Sample] = {}
    for picture, key in pairs:
        owner = picture if key is None else owners.setdefault(key, picture)
        if images.identity(owner.image) != images.identity(picture.image):
            names = f"{images.name(owner.image)} and {images.name(picture.image)}"
            raise InputError(f"{path}: the same boxes would go to {names}. Rename one, or run their folders apart.")
    if keys and not owners:
        raise InputError(f"{path} names none of these pictures. Its names or ids must match their file names.")
    reading.left_out[f"pictures that {path} has boxes for, but that were not given"] += len(keys) - len(owners)
    return pairs


def _numbered(stem: str) -> tuple[str, int] | None:
    match = _NUMBERED.fullmatch(stem)
    return (match[1].casefold(), int(match[2])) if match else None


def _series(names: Iterable[tuple[str, int]]) -> dict[str, set[int]]:
    numbers = defaultdict(set)
    for prefix, number in names:
        numbers[prefix].add(number)
    return numbers


def _loosely(key: Key) -> Key:
    """Without letter case, the way that accents are composed, or a number's leading zeros."""
    if isinstance(key, int):
        return key
    return tuple(re.sub(r"(?<![0-9])0+(?=[0-9]+$)", "", unicodedata.normalize("NFC", p).casefold()) for p in key)


def _of_still(picture: Path, keys: Collection[Key], loose: dict[Key, Key]) -> Key | None:
    """The entry with the most exact of the names that a detector may have given a picture."""
    parts = (*picture.absolute().parent.parts, picture.stem)
    names: list[Key] = [*(parts[start:] for start in range(len(parts))), (picture.name,)]
    names += [number[1]] if (number := _numbered(picture.stem)) else []
    exact = next((name for name in names if name in keys), None)
    return exact if exact is not None else next((loose[n] for n in map(_loosely, names) if n in loose), None)


def _check_numbers(pictures: list[Path], keys: Collection[Key], used: set[Key | None], path: Path) -> None:
    """A count that starts elsewhere than the pictures' numbers leaves an entry over, at one end."""
    if len(used - {None}) == len(keys) and not any(isinstance(key, int) for key in keys):
        return
    # The pictures that lie beside the given ones explain entries too.
    beside = (file for folder in {p.parent for p in pictures} for file in files.with_suffix(folder, images.SUFFIXES))
    known = {number for picture in (*pictures, *beside) if (number := _numbered(picture.stem))}
    ids = {key for key in keys if isinstance(key, int)}
    # The ids of COCO's own pictures are large and far apart.
    if ids & used and min(ids) <= 1:
        if strays := ids - {number for _, number in known}:
            raise InputError(
                f"{path}: no picture's name ends in its image_id {min(strays)}, so its ids seem to count the pictures "
                f"another way, and boxes would go to the wrong ones. {_NAME_THEM}"
            )
        if len({name[0] for picture in pictures if (name := _numbered(picture.stem)) and name[1] in ids}) > 1:
            raise InputError(f"{path}: its ids may count the pictures, whose names are not one series. {_NAME_THEM}")
    names = {key: name for key in keys if not isinstance(key, int) and key and (name := _numbered(key[-1]))}
    of_entries, of_pictures = _series(names.values()), _series(known)
    for prefix in {name[0] for key, name in names.items() if key in used}:
        entries, numbers = of_entries[prefix], of_pictures[prefix]
        starts_early = 0 in entries and min(numbers, default=0) == 1
        ends_late = 0 in numbers - entries and max(entries) == max(numbers) + 1
        if starts_early or ends_late:
            raise InputError(
                f"{path}: its names count from {int(ends_late)} and the pictures' from {int(starts_early)}, so boxes "
                f"would go to the wrong pictures. {_NAME_THEM}"
            )


def _of_frames(
    video: Path, length: int, keys: Collection[Key], path: Path, stride: int | None
) -> dict[int, Key | None]:
    """The entry for each frame that the detector saw. Ultralytics counts those frames from 1, and others from 0."""
    parts, series = (
        (*video.absolute().parent.parts, f"{video.stem}_"),
        defaultdict[tuple[str, ...], dict[int, Key]](dict),
    )
    for key in keys:
        if not isinstance(key, int) and key and (match := _NUMBERED.fullmatch(key[-1])):
            series[*key[:-1], match[1]][int(match[2])] = key
    entries = next((series[parts[start:]] for start in range(len(parts)) if parts[start:] in series), {})
    first, last = min(1, min(entries, default=1)), max(entries, default=0)
    if stride is None and len(entries) > 2 and last + 1 - first <= math.ceil(length / 2):
        raise InputError(
            f"{path}: the boxes for {video.name} end at number {last}, and it has {length} frames. If the detector saw "
            "one frame in N, say `Convention(vid_stride=N)`. If it saw them all, say `Convention(vid_stride=1)`."
        )
    # Of each group of frames, Ultralytics takes the last.
    seen = range((stride or 1) - 1 if first else 0, length, stride or 1)
    if last - first >= len(seen) and (stride or 1) > 1:
        raise InputError(
            f"{path}: the boxes for {video.name} reach number {last}, but one in {stride} of its {length} frames makes "
            f"only {len(seen)}. Correct `Convention(vid_stride=N)`."
        )
    return {index: entries.get(number) for number, index in enumerate(seen, first)}
