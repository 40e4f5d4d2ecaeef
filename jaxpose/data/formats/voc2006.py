"""PASCAL VOC 2006's text annotations."""

import re
from collections.abc import Iterator
from pathlib import Path

from jaxpose.data import files
from jaxpose.data.formats import voc
from jaxpose.data.formats.base import Reading
from jaxpose.records.samples import Sample

_PICTURE = re.compile(r'Image filename\s*:\s*"(.*)"')
_OBJECT = re.compile(r'"PAS([a-z]+)(\w*?)(?:Trunc)?(Difficult)?"[^:]*:(.*)')


def recognises(folder: Path) -> bool:
    first = files.with_suffix(folder / "Annotations", {".txt"})[:3]
    return any(_PICTURE.search(files.read_text(path)) for path in first)


def read(root: Path, reading: Reading) -> Iterator[Sample]:
    return voc.read_layout(root, reading, ".txt", _parse)


def _parse(path: Path) -> tuple[str, list[voc.Object]]:
    text = files.read_text(path)
    if not (picture := _PICTURE.search(text)):
        raise ValueError("no line names the picture")
    objects = []
    for line in re.findall(r"^\s*Bounding box for object.*", text, re.MULTILINE):
        if not (match := _OBJECT.search(line)):
            raise ValueError(f"cannot read: {line.strip()}")
        corners = [float(number) for number in re.findall(r"-?[0-9.]+", match[4])]
        objects.append((match[1], match[2], corners, bool(match[3])))
    return picture[1], objects
