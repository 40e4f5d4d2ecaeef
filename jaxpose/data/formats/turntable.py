"""Turntable captures: a folder of pictures or a video for each object, one full turn at even speed."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxpose.data import files, images, video
from jaxpose.data.formats.base import Reading
from jaxpose.geometry import circle
from jaxpose.records.errors import InputError
from jaxpose.records.samples import ImageSource, Sample

# Frames closer than 2 degrees add time to training, and nothing else.
MAX_VIEWS_PER_VIDEO = 180
_MIN_VIEWS = 4


def recognises(folder: Path) -> bool:
    return bool(files.walk(folder, images.SUFFIXES | video.SUFFIXES))


def read(root: Path, reading: Reading) -> Iterator[Sample]:
    sign = reading.turn_sign(root, "from frame to frame (`Convention(start=ANGLE)` gives the first frame's azimuth)")
    for capture, members in _captures(reading.split_folder(root)).items():
        with reading.guard(capture):
            frames: Sequence[ImageSource] = _without_strays(members, reading) or list(video.frames(capture))
            if len(frames) < _MIN_VIEWS:
                reading.left_out[f"pictures in {capture}, which are too few for a turn"] += len(frames)
                continue
            views = len(frames) if members else min(len(frames), MAX_VIEWS_PER_VIDEO)
            for index in (np.arange(views) * len(frames) // views).tolist():
                azimuth = circle.wrap(reading.convention.start + sign * 360 * index / len(frames))
                origin = str(frames[index]) if members else f"{capture}, frame {index}"
                yield Sample(frames[index], azimuth, instance=str(capture), origin=origin)


def _captures(root: Path) -> dict[Path, list[Path]]:
    """Each folder with its pictures, and each video with none."""
    captures: dict[Path, list[Path]] = {}
    for path in files.walk(root, images.SUFFIXES | video.SUFFIXES) if root.is_dir() else [root]:
        if path.suffix.lower() in video.SUFFIXES:
            captures[path] = []
        else:
            captures.setdefault(path.parent, []).append(path)
    for path, pictures in captures.items():
        # Such as a phone's live photos, whose clips are no turns.
        if not pictures and len(captures.get(path.parent, ())) >= _MIN_VIEWS:
            raise InputError(f"{path.parent} holds both pictures and videos. Give each turn a folder or a video alone.")
    return captures


def _without_strays(pictures: list[Path], reading: Reading) -> list[Path]:
    """A preview or a copy among numbered frames would shift every angle after it."""
    patterns = [re.sub("[0-9]+", "0", path.stem.casefold()) for path in pictures]
    for usual, count in Counter(patterns).most_common(1):
        if count >= 0.8 * len(pictures):
            reading.left_out[f"pictures in {pictures[0].parent} not named like its frames"] += len(pictures) - count
            return [path for path, pattern in zip(pictures, patterns, strict=True) if pattern == usual]
    return pictures
