"""The table: a row an object, with the columns image, azimuth, x1, y1, x2, y2, instance, category and difficult."""

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from jaxpose.data import box_rules, files, labels, video
from jaxpose.data.convention import Convention
from jaxpose.data.formats import spreadsheet
from jaxpose.data.formats.base import TEST_NAMES, Reading
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Box, ImageSource, Sample, VideoFrame

Cells = dict[str, str]

_CORNERS = ("x1", "y1", "x2", "y2")
# Other usual headings, with the layout they imply. An x and a y may be the corner or the centre.
_OTHER_BOXES = {
    ("xmin", "ymin", "xmax", "ymax"): "xyxy",
    ("left", "top", "right", "bottom"): "xyxy",
    **{
        (*start, *size): box_format
        for size in (("width", "height"), ("w", "h"))
        for box_format, starts in {
            "xywh": (("x1", "y1"), ("xmin", "ymin"), ("left", "top")),
            "cxcywh": (("cx", "cy"), ("xcenter", "ycenter")),
            None: (("x", "y"),),
        }.items()
        for start in starts
    },
}
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_FLAGS = dict.fromkeys(("true", "yes", "y", "x", "wahr", "vrai"), True)
_FLAGS |= dict.fromkeys(("false", "no", "n", "falsch", "faux", *_BLANKS), False)
_FORMULA_ESCAPE = re.compile(r"^'(?=[-=+@\s])")
# 1.234 or 1,234: a pixel and a bit, or over a thousand?
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]?([.,])[0-9]{3}")


def recognises(folder: Path) -> bool:
    return bool(_tables_in(folder))


def read(path: Path, reading: Reading) -> Iterator[Sample]:
    if path.is_dir():
        return _read_folder(path, reading)
    sheet = spreadsheet.read(path)
    box_columns, convention = _read_header(sheet, path, reading)
    rows = _choose_rows(sheet, path, reading, box_columns)
    thousands = _thousands_mark(rows, box_columns, sheet.delimiter)
    angles = _read_angles(rows, path, reading, convention, sheet.units) if reading.labelled else {}
    locator, samples = files.Locator(path.parent), []
    for origin, cells in rows.items():
        azimuth, spread = angles.get(origin, (None, 0.0))
        if reading.labelled and azimuth is None:
            continue
        with reading.guard(origin):
            image = _image(cells, locator, reading.labelled)
            # Frames of one track show one object, and must stay together in cross-validation.
            in_video = f"{cells['image']} {cells.get('track', '')}".strip() if isinstance(image, VideoFrame) else None
            samples.append(
                Sample(
                    image,
                    azimuth,
                    _box([cells[column] for column in box_columns], thousands),
                    instance=_name(cells.get("instance", "")) or in_video,
                    category=_name(cells.get("category", "")),
                    difficult=reading.labelled and _flag(cells.get("difficult", "")),
                    spread_deg=spread,
                    origin=origin,
                )
            )
    try:
        box_rules.check_convention(samples, convention, path)
    except InputError as error:
        reading.problems.append(str(error))
        # Each box would only repeat that complaint.
        return (replace(sample, box=None) for sample in samples)
    return (box_rules.convert(sample, convention) for sample in samples)


def _tables_in(folder: Path) -> list[Path]:
    return [path for path in files.with_suffix(folder, {".csv", ".tsv"}) if spreadsheet.has_header(path)]


def _read_folder(folder: Path, reading: Reading) -> Iterator[Sample]:
    tables = {path.stem.casefold(): path for path in _tables_in(folder)}
    if "train" in tables:
        split = reading.choose_split(folder, tables)
        # The copy shares the lists that it reports to.
        whole = replace(reading, split="all")
        parts = [split] if split else [name for name in tables if name in ("train", *TEST_NAMES)]
        return (sample for part in parts for sample in read(tables[part], whole))
    if len(tables) != 1:
        raise InputError(f"{folder} holds {len(tables)} tables ({', '.join(tables)}). Name the ones you want.")
    return read(tables.popitem()[1], reading)


def _read_header(sheet: spreadsheet.Sheet, path: Path, reading: Reading) -> tuple[tuple[str, ...], Convention]:
    """The columns that hold the box, and the convention once the header has had its say."""
    columns, convention = set(sheet.columns), reading.convention
    if reading.labelled and "azimuth" not in columns:
        raise InputError(f"{path} has no column named azimuth. It has: {', '.join(sheet.columns)}. Rename or add one.")
    if {"confidence", "status", *_CORNERS} <= columns:
        # Written by `predict`.
        convention = Convention(unit="degrees", box_format="xyxy", box_unit="pixels")
    box_columns = next((names for names in (_CORNERS, *_OTHER_BOXES) if columns.issuperset(names)), ())
    if not box_columns and not columns.isdisjoint(_CORNERS):
        missing = ", ".join(name for name in _CORNERS if name not in columns)
        raise InputError(f"{path} has only some of the columns of a box. Add {missing}.")
    for name in ("image", "azimuth", "instance", "category", "difficult", *box_columns):
        if sheet.columns.count(name) > 1:
            raise InputError(f"{path} has two columns named {name}. Rename or remove one.")
    if box_columns in _OTHER_BOXES:
        convention = replace(convention, box_format=_OTHER_BOXES[box_columns] or convention.box_format)
        if convention.box_format is None:
            raise InputError(
                f"{path}: its boxes have a width and a height, but are x and y the top left corner or the centre? "
                "Say --box-format xywh or --box-format cxcywh."
            )
    return box_columns, convention


def _choose_rows(sheet: spreadsheet.Sheet, path: Path, reading: Reading, box: tuple[str, ...]) -> dict[str, Cells]:
    """The rows to read, by the name that messages give them."""
    rows, width = {}, len(sheet.columns)
    last_heading = max(index for index, name in enumerate(sheet.columns) if name)
    swallowed_row = re.compile(rf"[\r\n][^\r\n]*\.[A-Za-z]\w{{2,3}} *({re.escape(sheet.delimiter)}|$)")
    for number, cells in sheet.rows.items():
        origin = f"{path}, row {number}"
        spills = any(cell.strip() for cell in cells[last_heading + 1 :])
        if spills and (sheet.delimiter == "," or len(cells) > width) and (reading.labelled or box):
            reading.problems.append(
                f"{origin} has more cells than the header. Put quotes around a decimal comma or a name that holds "
                f"{sheet.delimiter!r}, or give each column a heading."
            )
        elif any(swallowed_row.search(cell) for cell in cells if "\n" in cell or "\r" in cell):
            reading.problems.append(f"{origin} has a quote mark that swallows the rows after it. Remove or close it.")
        else:
            rows[origin] = dict(zip(sheet.columns, [cell.strip() for cell in cells] + [""] * width, strict=False))
    parts = sorted({cells["split"] for cells in rows.values() if cells.get("split")})
    if len(parts) > 1 and not reading.split and reading.default_split:
        reading.notes.append(f"{path}: reading every row. --split chooses by the split column.")
    if reading.split and (parts or reading.split not in path.stem) and (split := reading.choose_split(path, parts)):
        return {origin: cells for origin, cells in rows.items() if cells["split"] == split}
    return rows


def _read_angles(
    rows: dict[str, Cells], path: Path, reading: Reading, convention: Convention, units: dict[str, str]
) -> dict[str, tuple[float, float]]:
    """The azimuth and spread of each row that has one."""
    numbers, views = {}, {}
    for origin, cells in rows.items():
        text = cells["azimuth"]
        if math.isfinite(angle := labels.angle(text)):
            numbers[origin] = angle
        elif (azimuth := labels.view(text)) is not None:
            views[origin] = azimuth
        elif not text and cells.get("status") in ("no_object", "error"):
            reading.left_out["rows that predict gave no angle"] += 1
        else:
            fault = f"the azimuth {text[:40]!r} is not an angle" if text else "the azimuth is empty"
            reading.problems.append(f"{origin}: {fault}. Write a number of degrees, or remove the row.")
    if units["azimuth"] == "deg" or any(labels.says_degrees(rows[origin]["azimuth"]) for origin in numbers):
        convention = convention.in_unit("degrees")
    elif units["azimuth"] == "rad":
        convention = convention.in_unit("radians")
    with reading.guard(path):
        labels.check_unit(numbers.values(), convention, path)
    spread = labels.view_spread_deg(views.values())
    exact = {origin: (convention.azimuth_deg(angle), 0.0) for origin, angle in numbers.items()}
    return exact | {origin: (azimuth, spread) for origin, azimuth in views.items()}


def _thousands_mark(rows: dict[str, Cells], box_columns: tuple[str, ...], delimiter: str) -> str | None:
    """What groups thousands in the boxes, going by the table's decimal marks. None if nothing tells."""
    decimal_marks = {"."} if delimiter == "," else set()
    for cells in rows.values() if box_columns else ():
        for text in (cells.get(column, "") for column in ("azimuth", *box_columns)):
            if not _MAY_BE_THOUSANDS.fullmatch(text):
                decimal_marks.update(re.findall("[.,]", text)[-1:])
    return "".join({".", ","} - decimal_marks) if decimal_marks else None


def _box(texts: list[str], thousands: str | None) -> Box | None:
    if all(text.casefold() in _BLANKS for text in texts):
        return None
    if thousands is None and (unclear := next(filter(_MAY_BE_THOUSANDS.fullmatch, texts), None)):
        raise InputError(f"{unclear} could be a decimal or thousands. Save the boxes without thousands separators.")
    return box_rules.corners([labels.number(text.removesuffix("px"), thousands=thousands or "") for text in texts])


def _image(cells: Cells, locator: files.Locator, labelled: bool) -> ImageSource:
    if labelled and not cells["image"]:
        raise InputError("the image cell is empty. Name a picture, or remove the row.")
    path = locator.find(cells["image"])
    if labelled and re.search("[\udc80-\udcff]", cells["image"]) and not files.exists(path):
        raise InputError(f"the name {cells['image']!a} is not UTF-8. Save the table as CSV (UTF-8).")
    if path.suffix.lower() not in video.SUFFIXES or not (labelled or cells.get("frame")):
        return path
    frame = labels.number(cells.get("frame", ""))
    if not (frame >= 0 and frame.is_integer()):
        raise InputError(f"{path.name} is a video. Give the frame's number, from 0, in a column named frame.")
    return VideoFrame(path, int(frame))


def _name(text: str) -> str | None:
    return None if text.casefold() in _BLANKS else _FORMULA_ESCAPE.sub("", unicodedata.normalize("NFKC", text))


def _flag(text: str) -> bool:
    if (flag := _FLAGS.get(text.casefold())) is not None:
        return flag
    if (value := labels.number(text)) not in (0, 1):
        raise InputError(f"difficult is {text[:40]!r}. Write 1 or 0.")
    return value == 1
