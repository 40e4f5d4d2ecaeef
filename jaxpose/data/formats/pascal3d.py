"""PASCAL3D+: a MAT file a picture, in a folder for each class and source."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxpose.data import box_rules, files, images
from jaxpose.data.formats.base import NO_PICTURE, Reading
from jaxpose.geometry import circle
from jaxpose.records.samples import Sample

_VOC = Path("PASCAL/VOCdevkit/VOC2012")


def recognises(folder: Path) -> bool:
    return bool(_class_folders(folder))


def read(root: Path, reading: Reading) -> Iterator[Sample]:
    every_class = _class_folders(root)
    wanted = reading.choose_category(root, [category for category, _ in every_class.values()])
    folders = {folder: key for folder, key in every_class.items() if wanted in (None, key[0])}
    parts = _parts(root, folders)
    split = reading.choose_split(root, parts)
    for folder, (category, source) in folders.items():
        pictures = files.by_stem(
            files.with_suffix(root / "Images" / folder.name, images.SUFFIXES)
            or files.with_suffix(root / _VOC / "JPEGImages", images.SUFFIXES)
        )
        for path in files.with_suffix(folder, {".mat"}):
            if split and path not in parts[split]:
                continue
            if path.stem not in pictures:
                reading.left_out[NO_PICTURE] += 1
                continue
            with reading.guard(path, "a PASCAL3D+ record"):
                yield from _objects(path, pictures[path.stem], category)
        if reading.background and source == "pascal":
            others = _voc_pictures(root, every_class) | pictures
            stems = [stem for stem in others if not split or folder / f"{stem}.mat" in parts[split]]
            yield from (Sample(others[stem], origin=str(others[stem])) for stem in stems)


def _voc_pictures(root: Path, folders: dict[Path, tuple[str, str]]) -> dict[str, Path]:
    """VOC's pictures of every class. The benchmark searches them all."""
    places = [root / "Images" / folder.name for folder, (_, source) in folders.items() if source == "pascal"]
    places.append(root / _VOC / "JPEGImages")
    return files.by_stem(path for place in places for path in files.with_suffix(place, images.SUFFIXES))


def _class_folders(root: Path) -> dict[Path, tuple[str, str]]:
    matches = {path: re.fullmatch("(.+)_(pascal|imagenet)", path.name) for path in files.children(root / "Annotations")}
    return {path: (match[1].casefold(), match[2]) for path, match in matches.items() if match}


def _parts(root: Path, folders: dict[Path, tuple[str, str]]) -> dict[str, set[Path]]:
    """The annotation files in each split. The benchmark tests on VOC's validation pictures alone."""
    parts: dict[str, set[Path]] = {}
    for folder, (_, source) in folders.items():
        for part in ("train", "val"):
            lists = root / _VOC / "ImageSets/Main" / f"{part}.txt", root / "Image_sets" / f"{folder.name}_{part}.txt"
            if (listed := lists[source == "imagenet"]).is_file():
                members = {folder / f"{words[0]}.mat" for words in files.read_lines(listed).values()}
                parts.setdefault(f"{source}-{part}", set()).update(members)
    if train := parts.get("pascal-train", set()) | parts.get("imagenet-train", set()):
        parts["train"] = train
    if val := parts.get("pascal-val") or parts.get("imagenet-val"):
        parts["val"] = val
    return parts


def _objects(path: Path, picture: Path, category: str) -> Iterator[Sample]:
    from scipy.io import loadmat

    objects = loadmat(path, simplify_cells=True)["record"]["objects"]
    for number, entry in enumerate([objects] if isinstance(objects, dict) else objects, 1):
        if str(entry["class"]).casefold() == category:
            box, difficult = box_rules.from_matlab(entry["bbox"]), bool(_scalar(entry, "difficult"))
            azimuth, elevation, roll = _angles(entry.get("viewpoint"))
            origin = f"{path}, object {number}"
            yield Sample(
                picture, azimuth, box, None, category, difficult, origin=origin, elevation_deg=elevation, roll_deg=roll
            )


def _angles(viewpoint: Any) -> tuple[float | None, float | None, float | None]:
    if not isinstance(viewpoint, dict):
        return None, None, None
    azimuth, elevation, roll = (_scalar(viewpoint, key) for key in ("azimuth", "elevation", "theta"))
    # A distance of zero marks an object whose 3D model was never aligned. Its fine angles are mere zeros.
    if azimuth is None or _scalar(viewpoint, "distance") == 0:
        azimuth, elevation, roll = _scalar(viewpoint, "azimuth_coarse"), _scalar(viewpoint, "elevation_coarse"), None
    if azimuth is None:
        return None, None, None
    if elevation is not None and abs(elevation := circle.difference(elevation, 0.0)) > 90:
        # The same rotation, from this side of the pole.
        azimuth, elevation = azimuth + 180, circle.difference(180.0, elevation)
        roll = None if roll is None else roll + 180
    return circle.wrap(azimuth), elevation, None if roll is None else circle.difference(roll, 0.0)


def _scalar(record: dict[str, Any], key: str) -> float | None:
    """MATLAB leaves a field it has no value for as an empty array."""
    return float(record[key]) if np.size(record.get(key, [])) else None
