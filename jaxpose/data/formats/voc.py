"""PASCAL VOC's XML annotations, whose objects may be tagged with one of four views."""

from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree import ElementTree

from jaxpose.data import box_rules, files, images, labels
from jaxpose.data.formats.base import NO_PICTURE, Reading
from jaxpose.records.samples import Sample

# A class, a pose, corners that count from 1, and whether it is difficult.
Object = tuple[str, str, list[float], bool]


def recognises(folder: Path) -> bool:
    return bool(files.with_suffix(folder / "Annotations", {".xml"}))


def read(root: Path, reading: Reading) -> Iterator[Sample]:
    return read_layout(root, reading, ".xml", _parse)


def read_layout(
    root: Path, reading: Reading, suffix: str, parse: Callable[[Path], tuple[str, list[Object]]]
) -> Iterator[Sample]:
    """Read any year's folders. `parse` gives an annotation file's picture name and objects."""
    annotations = files.by_stem(files.with_suffix(root / "Annotations", {suffix}))
    folders = [root, root / "images", root / "PNGImages", root / "JPEGImages"]
    pictures = files.by_stem(path for folder in folders for path in files.with_suffix(folder, images.SUFFIXES))
    lists = root / "ImageSets" / "Main"
    for stem in reading.listed_split(root, lists if lists.is_dir() else lists.parent, annotations):
        with reading.guard(path := annotations[stem], "a VOC annotation"):
            named, objects = parse(path)
            if not (picture := pictures.get(stem) or pictures.get(Path(named).stem)):
                reading.left_out[NO_PICTURE] += 1
                continue
            if reading.background:
                yield Sample(picture, origin=str(path))
            for number, (category, pose, corners, difficult) in enumerate(objects, 1):
                yield Sample(
                    picture,
                    labels.view(pose),
                    box_rules.from_matlab(corners),
                    category=category,
                    difficult=difficult,
                    spread_deg=labels.QUARTER_SPREAD_DEG,
                    origin=f"{path}, object {number}",
                )


def _parse(path: Path) -> tuple[str, list[Object]]:
    annotation = ElementTree.parse(path).getroot()
    # Direct children only: an object's parts have names and boxes too.
    return _text(annotation, "filename"), [
        (
            _text(entry, "name"),
            _text(entry, "pose"),
            [labels.number(_text(entry, f"bndbox/{edge}")) for edge in ("xmin", "ymin", "xmax", "ymax")],
            _text(entry, "difficult").casefold() in ("1", "true"),
        )
        for entry in annotation.findall("object")
    ]


def _text(element: ElementTree.Element, path: str) -> str:
    return element.findtext(path, "").strip()
