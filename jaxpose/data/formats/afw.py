"""Annotated Faces in the Wild: one MAT file, in MATLAB's version 5 or 7.3."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxpose.data import box_rules
from jaxpose.data.formats.base import NO_PICTURE, Reading
from jaxpose.geometry import circle
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Sample

_INDEX = "anno.mat"
# A picture's name, and for each face [[x1, y1], [x2, y2]] and [yaw, pitch, roll].
Entry = tuple[str, list[np.ndarray], list[np.ndarray]]


def recognises(folder: Path) -> bool:
    return (folder / _INDEX).is_file()


def read(root: Path, reading: Reading) -> Iterator[Sample]:
    # All of AFW is a test set.
    reading.choose_split(root, ["test"] if reading.split else [])
    with reading.guard(path := root / _INDEX, "AFW's annotations"):
        for row, (name, corners, poses) in enumerate(_hdf5(path) if _is_hdf5(path) else _mat5(path), 1):
            if not (root / name).is_file():
                reading.left_out[NO_PICTURE] += 1
                continue
            for box, pose in zip(corners, poses, strict=True):
                # The yaw grows toward image right, the pitch upward, and the roll counterclockwise in the picture.
                yaw, pitch, roll = map(float, pose.flat)
                yield Sample(
                    root / name,
                    circle.wrap(-yaw),
                    box_rules.from_matlab(box.ravel().tolist()),
                    category="face",
                    origin=f"{path}, row {row}",
                    elevation_deg=0.0 - pitch,
                    roll_deg=roll,
                )


def _is_hdf5(path: Path) -> bool:
    """MATLAB puts a block of its own before HDF5's signature."""
    with path.open("rb") as file:
        return file.read(516)[512:] == b"\x89HDF"


def _mat5(path: Path) -> list[Entry]:
    from scipy.io import loadmat

    return [(str(row[0].item()), list(row[1].flat), list(row[2].flat)) for row in loadmat(path)["anno"]]


def _hdf5(path: Path) -> list[Entry]:
    try:
        import h5py
    except ImportError:
        raise InputError(f"{path}: reading this version of a MAT file needs h5py. Run: pip install h5py") from None

    with h5py.File(path) as file:

        def array(reference: h5py.Reference) -> np.ndarray:
            # MATLAB stores by column.
            return file[reference][()].T

        return [
            ("".join(map(chr, array(name).flat)), [*map(array, array(corners).flat)], [*map(array, array(poses).flat)])
            for name, corners, poses, *_ in file["anno"][()].T
        ]
