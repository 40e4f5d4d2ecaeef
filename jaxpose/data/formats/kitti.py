"""KITTI's object labels. Alpha is the angle as the camera sees it, unlike the heading in the last column."""

import math
from collections.abc import Iterator
from pathlib import Path

from jaxpose.data import box_rules, files, images
from jaxpose.data.formats.base import NO_PICTURE, Reading
from jaxpose.geometry import circle
from jaxpose.records.samples import Sample

# On a line with no score.
FIELDS = 15
_UNKNOWN_ALPHA = -10


def recognises(folder: Path) -> bool:
    return (folder / "label_2").is_dir() or (folder / "training" / "label_2").is_dir()


def read(root: Path, reading: Reading) -> Iterator[Sample]:
    folder = root if (root / "label_2").is_dir() else root / "training"
    annotations = files.by_stem(files.with_suffix(folder / "label_2", {".txt"}))
    pictures = files.by_stem(files.with_suffix(folder / "image_2", images.SUFFIXES))
    lists = (folder if (folder / "ImageSets").is_dir() else folder.absolute().parent) / "ImageSets"
    # The unlabelled test pictures reuse the numbers of the training ones.
    for stem in reading.listed_split(root, lists, annotations, without="test"):
        if stem not in pictures:
            reading.left_out[NO_PICTURE] += 1
            continue
        if reading.background:
            yield Sample(pictures[stem], origin=str(annotations[stem]))
        yield from objects(annotations[stem], pictures[stem], reading)


def objects(path: Path, picture: Path, reading: Reading) -> Iterator[Sample]:
    """The objects in one label file. A detector's file adds a score to each line."""
    for number, (category, *values) in files.read_lines(path).items():
        origin = f"{path}, line {number}"
        with reading.guard(origin, "type, truncated, occluded, alpha, x1, y1, x2, y2"):
            if category.casefold() != "dontcare":
                alpha, *corners = map(float, values[2:7])
                azimuth = None if alpha == _UNKNOWN_ALPHA else circle.wrap(math.degrees(alpha) - 90)
                score = float(values[FIELDS - 1]) if len(values) == FIELDS else None
                box = box_rules.corners(corners)
                yield Sample(picture, azimuth, box, None, category.lower(), score=score, origin=origin)
