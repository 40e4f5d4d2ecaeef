"""A table's boxes: which columns hold them, under the headings that labelling tools write, and their numbers."""

import difflib
import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxpose.data import box_rules, files, labels
from jaxpose.data.convention import spell
from jaxpose.data.formats.spreadsheet import Rows, Sheet
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Box

CORNERS = ("x1", "y1", "x2", "y2")

_EDGES = [
    CORNERS,
    *(
        tuple(names.split())
        for names in (
            "xmin ymin xmax ymax",
            "minx miny maxx maxy",
            "left top right bottom",
            "xleft ytop xright ybottom",
            "x0 y0 x1 y1",
            "xtl ytl xbr ybr",
            "tlx tly brx bry",
            "topleftx toplefty bottomrightx bottomrighty",
            "xstart ystart xend yend",
            "startx starty endx endy",
        )
    ),
]
_SIZES = [("width", "height"), ("w", "h")]
_CENTRES = [("cx", "cy"), ("xc", "yc"), ("xcenter", "ycenter"), ("xcentre", "ycentre"), ("centerx", "centery")]
# Headings with the layout that they imply, the surest first. An x and a y may be the corner or the centre.
_LAYOUTS: dict[tuple[str, ...], str | None] = {
    **dict.fromkeys(_EDGES, "xyxy"),
    **{(*edges[:2], *size): "xywh" for edges, size in product(_EDGES, _SIZES)},
    **{(*centre, *size): "cxcywh" for centre, size in product(_CENTRES, _SIZES)},
    **{("x", "y", *size): None for size in _SIZES},
    CORNERS: None,
}
_PREFIXES = ("", "bbox", "box", "bb", "bndbox", "boundingbox", "roi", "rect", "crop", "face")
_NAMES_A_BOX = re.compile("box|^rect|^roi")
# 1.234 or 1,234: a pixel and a bit, or over a thousand?
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]?([.,])[0-9]{3}")
_ORDERS: tuple[Callable[..., Box], ...] = (
    lambda x1, y1, x2, y2: (x1, y1, x2, y2),
    lambda x1, x2, y1, y2: (x1, y1, x2, y2),
    lambda x, y, width, height: (x, y, x + width, y + height),
)
_ROWS_TO_PROBE = 20


class Layout(NamedTuple):
    # Four, or one whose cells hold four numbers, or none.
    columns: tuple[str, ...] = ()
    box_format: str | None = None
    # Whether the headings leave the format open, so that the user must state it.
    is_open: bool = False


def find(sheet: Sheet, path: Path, used: Sequence[str]) -> Layout:
    """The box's columns. Columns that seem to be a box but are not understood are refused, never passed over."""
    # Beside a focal length, cx and cy are a camera's.
    present = set(sheet.columns) - ({"fx", "fy", "cx", "cy"} if "fx" in sheet.columns else set())
    has_points = {"x3", "y3", *CORNERS} <= present
    present -= set(CORNERS) if has_points else set()
    candidates = [(tuple(prefix + name for name in names), names) for names in _LAYOUTS for prefix in _PREFIXES]
    for columns, names in candidates:
        if present.issuperset(columns):
            if names not in _EDGES:
                # A width and a height are the picture's, if the far corner is there but misspelt.
                _refuse_part_of(path, present, used, [pair for pair in candidates if pair[1] in _EDGES])
            return Layout(columns, _LAYOUTS[names], names != CORNERS and _LAYOUTS[names] is None)
    if has_points:
        raise InputError(f"{path}: x1 to y3 seem to be a polygon's corners. Give its box as xmin, ymin, xmax, ymax.")
    _refuse_part_of(path, present, used, candidates)
    spare = [name for name in sheet.columns if name in present and name not in used]
    probes = [dict(zip(sheet.columns, cells, strict=False)) for cells in islice(sheet.rows.values(), _ROWS_TO_PROBE)]
    for name in filter(_NAMES_A_BOX.search, spare):
        if any(np.isfinite([*map(labels.number, _split(row.get(name, "")))]).sum() >= 4 for row in probes):
            return Layout((name,), None, is_open=True)
    if suspects := next(_suspects(spare, probes, path.parent), None):
        raise InputError(
            f"{path}: the columns {', '.join(suspects)} look like a box, under headings that are not known. "
            "Head a box's corners x1, y1, x2, y2. If they are no box, remove them."
        )
    return Layout()


def ask_for_format(path: Path, layout: Layout) -> InputError:
    sizes = f"{spell('box_format', 'xywh')} or {spell('box_format', 'cxcywh')}"
    if len(layout.columns) == 1:
        question = f"what are the four numbers of {layout.columns[0]}? Say {spell('box_format', 'xyxy')}, {sizes}."
    else:
        question = (
            f"its boxes have a width and a height, but are x and y the top left corner or the centre? Say {sizes}."
        )
    return InputError(f"{path}: {question}")


def thousands_mark(rows: Rows, layout: Layout, delimiter: str) -> str | None:
    """What groups thousands in the boxes, going by the table's decimal marks. None if nothing tells."""
    decimal_marks = {"."} if delimiter == "," or len(layout.columns) < 4 else set()
    for cells in rows.values() if len(layout.columns) == 4 else ():
        for text in (cells.get(column, "") for column in ("azimuth", *layout.columns)):
            if not _MAY_BE_THOUSANDS.fullmatch(text):
                decimal_marks.update(re.findall("[.,]", text)[-1:])
    return "".join({".", ","} - decimal_marks) if decimal_marks else None


def box(cells: dict[str, str], layout: Layout, thousands: str | None) -> Box | None:
    """A row's four numbers, as they are written."""
    texts = [cells[column] for column in layout.columns]
    if all(text.casefold() in labels.BLANKS for text in texts):
        return None
    if len(texts) == 1 and len(texts := _split(texts[0])) != 4:
        raise InputError(f"{layout.columns[0]} holds {len(texts)} numbers. Give each box a row, and four numbers.")
    if thousands is None and (unclear := next(filter(_MAY_BE_THOUSANDS.fullmatch, texts), None)):
        raise InputError(f"{unclear} could be a decimal or thousands. Save the boxes without thousands separators.")
    return box_rules.corners([labels.number(text.removesuffix("px"), thousands=thousands or "") for text in texts])


def _split(text: str) -> list[str]:
    return re.findall(r"[^\s,;()\[\]]+", text)


def _refuse_part_of(
    path: Path, present: set[str], used: Sequence[str], candidates: list[tuple[tuple[str, ...], tuple[str, ...]]]
) -> None:
    columns, names = max(candidates, key=lambda pair: (_share(pair[0], present), pair[1] in _EDGES))
    found = [name for name in columns if name in present]
    # Alone, such words as x, left and width mean many things.
    is_sure = names in _EDGES and "left" not in names and len(found) > (names != CORNERS)
    only_sizes_next = len(found) == 2 and any(present.issuperset(size) for size in _SIZES) and found == [*columns[:2]]
    if len(found) == 3 or (is_sure and not only_sizes_next):
        missing = [name for name in columns if name not in present]
        spare = sorted(present - {*columns, *used})
        guesses = [f" Is {near} meant to be {name}?" for name in missing for near in _nearest(name, spare)]
        raise InputError(
            f"{path} has only some of the columns of a box: {', '.join(found)}. Add {', '.join(missing)}."
            + ("".join(guesses) or (f" Its other columns are: {', '.join(spare)}." if spare else ""))
        )


def _share(columns: tuple[str, ...], present: set[str]) -> int:
    """How many of a layout's columns are there. A width and a height alone are most likely the picture's."""
    found = present.intersection(columns)
    return 0 if any(found == set(size) for size in _SIZES) else len(found)


def _nearest(name: str, spare: list[str]) -> list[str]:
    return difflib.get_close_matches(name, spare, n=1)


def _suspects(spare: list[str], probes: list[dict[str, str]], folder: Path) -> Iterator[list[str]]:
    """Four columns in a row that hold a box, to go by their headings, or by numbers that fit the pictures."""
    locator = files.Locator(folder)
    size_of = functools.cache(lambda name: box_rules.picture_size(locator.find(name)))
    for start in range(len(spare) - 3):
        names = spare[start : start + 4]
        rows = [(row.get("image", ""), [labels.number(row.get(name, "")) for name in names]) for row in probes]
        if not (rows := [(image, row) for image, row in rows if all(map(math.isfinite, row))]):
            continue
        names_axes = "x" in names[0] and "y" in names[1] + names[2]
        has_size = re.search("^w|w$|wid", names[2]) and re.search("^h|h$|hei", names[3])
        is_box = all(map(_NAMES_A_BOX.search, names)) or bool(names_axes and has_size)
        # With nothing in the headings to go by, only corners that fit several pictures count.
        for as_box in _ORDERS if names_axes else _ORDERS[: len(rows) >= 4]:
            is_box = is_box or all(_fits(as_box(*row), size_of(image)) for image, row in rows)
        if is_box:
            yield names


def _fits(box: Box, size: tuple[float, float]) -> bool:
    width, height = (1, 1) if max(box) <= 1 else size
    x1, y1, x2, y2 = box[0] / width, box[1] / height, box[2] / width, box[3] / height
    return min(x1, y1) > -0.1 and max(x2, y2) < 1.1 and min(x2 - x1, y2 - y1) > 0.02
