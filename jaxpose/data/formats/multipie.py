"""CMU Multi-PIE: the camera, named in each file's name, gives the angle."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxpose.data import files, images
from jaxpose.data.formats.base import Reading
from jaxpose.geometry import circle
from jaxpose.records.samples import Sample

# Subject, session, recording, camera, illumination.
_NAME = re.compile(r"([0-9]{3})_[0-9]{2}_[0-9]{2}_([0-9]{3})_[0-9]{2}")
# From a face that looks to image left to one that looks to image right.
_CAMERAS = ("110", "120", "090", "080", "130", "140", "051", "050", "041", "190", "200", "010", "240")
_FRONTAL = "051"
# Ghodrati et al. train on 900 faces, 300 of them frontal.
_QUOTAS = {camera: 300 if camera == _FRONTAL else 50 for camera in _CAMERAS}


def recognises(folder: Path) -> bool:
    pictures = files.walk(folder, images.SUFFIXES)
    return 2 * sum(bool(_NAME.match(path.stem)) for path in pictures) > len(pictures)


def read(root: Path, reading: Reading) -> Iterator[Sample]:
    faces = []
    for path in files.walk(root, images.SUFFIXES):
        if (match := _NAME.match(path.stem)) and match[2] in _CAMERAS:
            faces.append((path, match[1], match[2]))
        else:
            reading.left_out["pictures from none of the 13 cameras at head height"] += 1
    subjects = sorted({subject for _, subject, _ in faces})
    can_split = len(subjects) > 1 and len(faces) > sum(_QUOTAS.values())
    if split := reading.choose_split(root, ("train", "test") if can_split else ()):
        members = set(subjects[split == "test" :: 2])
        faces = _take_quotas([face for face in faces if face[1] in members])
    for path, subject, camera in faces:
        azimuth = circle.wrap(15.0 * (_CAMERAS.index(_FRONTAL) - _CAMERAS.index(camera)))
        yield Sample(path, azimuth, instance=subject, category="face", origin=str(path))


def _take_quotas(faces: list[tuple[Path, str, str]]) -> list[tuple[Path, str, str]]:
    """The same draw every time. An even stride could land on one illumination throughout."""
    room, taken = dict(_QUOTAS), []
    for index in np.random.RandomState(0).permutation(len(faces)):
        if room[camera := faces[index][2]]:
            room[camera] -= 1
            taken.append(index)
    return [faces[index] for index in sorted(taken)]
