"""The table: a row an object, with its picture, its angles, and perhaps its box, instance, category and split."""

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from jaxpose.data import box_rules, files, labels, video
from jaxpose.data.convention import BOX_FIELDS, Convention
from jaxpose.data.formats import spreadsheet, table_angles, table_boxes, workbook
from jaxpose.data.formats.base import TEST_NAMES, Reading
from jaxpose.data.formats.spreadsheet import Rows, Sheet
from jaxpose.records.errors import InputError
from jaxpose.records.samples import ImageSource, Sample, VideoFrame

# In a column named convention, it marks a table whose angles and boxes are already ours.
OWN_CONVENTION = "jaxpose"

_COLUMNS = ("image", "frame", "azimuth", "elevation", "roll", "instance", "category", "difficult", "split", "track")
_OTHER_USED = ("trackid", "yaw", "pitch", "spread", "confidence", "score")
_OURS = Convention(unit="degrees", box_format="xyxy", box_unit="pixels")
_RESULT_START = ["image", *table_boxes.CORNERS, "azimuth", "confidence", "status"]
_STATUSES = {"ok", "no_object", "error", ""}
_TRAINING_NAMES = ("train", "training", "trainval")
_FLAGS = dict.fromkeys(("true", "yes", "y", "x", "wahr", "vrai"), True)
_FLAGS |= dict.fromkeys(("false", "no", "n", "falsch", "faux", *labels.BLANKS), False)
_FORMULA_ESCAPE = re.compile(r"^'(?=[-=+@\s])")


def recognises(folder: Path) -> bool:
    return bool(_tables_in(folder))


def read(path: Path, reading: Reading) -> Iterator[Sample]:
    if path.is_dir():
        return _read_folder(path, reading)
    sheet = spreadsheet.read(path)
    layout = table_boxes.find(sheet, path, (*_COLUMNS, *_OTHER_USED))
    for name in (*_COLUMNS, *layout.columns):
        if sheet.columns.count(name) > 1:
            raise InputError(f"{path} has two columns named {name}. Rename or remove one.")
    rows = _sound_rows(sheet, path, reading, is_strict=reading.labelled or bool(layout.columns))
    reading = _without_convention_if_ours(sheet, rows, path, reading)
    rows = _of_split(sheet, rows, path, reading)
    angles = table_angles.read(sheet, rows, path, reading) if reading.labelled else {}
    thousands = table_boxes.thousands_mark(rows, layout, sheet.delimiter)
    locator, samples, tracks = files.Locator(path.parent), [], _tracks(rows)
    for origin, cells in rows.items():
        if reading.labelled and origin not in angles:
            continue
        azimuth, spread, elevation, roll = angles.get(origin, table_angles.Angles())
        with reading.guard(origin):
            image, track = _image(cells, locator, reading.labelled), _track_name(cells)
            # Frames of one track show one object, and must stay together in cross-validation.
            in_video = f"{cells['image']} {track}".strip() if isinstance(image, VideoFrame) else None
            samples.append(
                Sample(
                    image,
                    azimuth,
                    table_boxes.box(cells, layout, thousands),
                    instance=_name(cells, "instance", reading) or in_video,
                    category=_name(cells, "category", reading),
                    difficult=reading.labelled and _flag(cells.get("difficult", "")),
                    spread_deg=_spread(cells) or spread,
                    origin=origin,
                    elevation_deg=elevation,
                    roll_deg=roll,
                    track=tracks.get(track),
                )
            )
    return iter(_with_corners(samples, layout, path, reading))


def _tables_in(folder: Path) -> list[Path]:
    # While a workbook is open, Excel keeps a lock file beside it.
    paths = [path for path in files.with_suffix(folder, {".csv", ".tsv", *workbook.SUFFIXES}) if path.name[:2] != "~$"]
    tables = [path for path in paths if spreadsheet.has_header(path)]
    texts = [path for path in tables if path.suffix.lower() not in workbook.SUFFIXES]
    # A workbook beside text tables is most likely what they were saved from, unless it is a part that they lack.
    lacking = {"train", *TEST_NAMES} - {path.stem.casefold() for path in texts}
    return [path for path in tables if not texts or path in texts or path.stem.casefold() in lacking]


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


def _sound_rows(sheet: Sheet, path: Path, reading: Reading, *, is_strict: bool) -> Rows:
    rows, width = {}, len(sheet.columns)
    last_heading = max(index for index, name in enumerate(sheet.columns) if name)
    swallowed_row = re.compile(rf"[\r\n][^\r\n]*\.[A-Za-z]\w{{2,3}} *({re.escape(sheet.delimiter)}|$)")
    for number, cells in sheet.rows.items():
        origin = f"{path}, row {number}"
        spills = any(cell.strip() for cell in cells[last_heading + 1 :])
        if spills and (sheet.delimiter == "," or len(cells) > width) and is_strict:
            reading.problems.append(
                f"{origin} has more cells than the header. Put quotes around a decimal comma or a name that holds "
                f"{sheet.delimiter!r}, or give each column a heading."
            )
        elif any(swallowed_row.search(cell) for cell in cells if "\n" in cell or "\r" in cell):
            reading.problems.append(f"{origin} has a quote mark that swallows the rows after it. Remove or close it.")
        else:
            rows[origin] = dict(zip(sheet.columns, [cell.strip() for cell in cells] + [""] * width, strict=False))
    if hashed := sum(cells[0].startswith("#") for cells in sheet.rows.values()):
        reading.notes.append(f"{path}: rows that start with # but hold data, and so are read: {hashed}.")
    return rows


def _without_convention_if_ours(sheet: Sheet, rows: Rows, path: Path, reading: Reading) -> Reading:
    """What jaxpose wrote is in its own convention, whatever the user's other data are in."""
    columns, given = set(sheet.columns), reading.convention
    is_stated = given.zero or given.sense == "counterclockwise" or given.unit == "radians"
    is_stated = is_stated or given.box_format not in (None, "xyxy") or given.box_unit == "fractions"
    is_marked = OWN_CONVENTION in {cells.get("convention", "").casefold() for cells in rows.values()}
    if is_marked or {"confidence", "status", "runnerup"} <= columns:
        if is_stated:
            reading.notes.append(f"{path} was written by jaxpose, so the stated convention does not apply to it.")
        return replace(reading, convention=_OURS)
    # Results with columns deleted look like a user's own table, so the user has the last word.
    is_like_results = sheet.columns[: len(_RESULT_START)] == _RESULT_START and all(
        cells["status"].casefold() in _STATUSES and 0 <= labels.number(cells["confidence"] or "0") <= 1
        for cells in rows.values()
    )
    return replace(reading, convention=_OURS) if is_like_results and not is_stated else reading


def _of_split(sheet: Sheet, rows: Rows, path: Path, reading: Reading) -> Rows:
    """Unless the user names a part, training leaves the test rows out, and testing takes them alone."""
    column = "split" if "split" in sheet.columns else next((n for n in sheet.columns if _holds_splits(n, rows)), None)
    part_of = {origin: cells[column].casefold() if column else "" for origin, cells in rows.items()}
    parts = sorted(set(part_of.values()) - {""})
    held_out = [name for name in parts if name.startswith(TEST_NAMES)]
    if reading.split:
        is_this_file = not parts and reading.split.casefold() in path.stem.casefold()
        chosen = None if is_this_file else reading.choose_split(path, parts)
        return {origin: cells for origin, cells in rows.items() if chosen in (None, part_of[origin])}
    if not held_out or not reading.default_split:
        if len(parts) > 1 and reading.default_split:
            reading.notes.append(f"{path}: reading every row, as no split is named test. Choose one with `split=NAME`.")
        return rows
    if reading.default_split == "train":
        unwanted = set(held_out)
    else:
        unwanted = {"", *parts} - set([name for name in held_out if name.startswith("test")] or held_out)
    kept = {origin: cells for origin, cells in rows.items() if part_of[origin] not in unwanted}
    if names := " or ".join(sorted({part or "empty" for part in part_of.values() if part in unwanted})):
        reading.left_out[f'rows of {path} whose {column} is {names} (`split="all"` reads them)'] += len(rows) - len(
            kept
        )
    return kept


def _holds_splits(column: str, rows: Rows) -> bool:
    values = set()
    for cells in rows.values():
        values.add(value := cells[column].casefold())
        if value not in ("", *_TRAINING_NAMES, *TEST_NAMES):
            return False
    return not values.isdisjoint(_TRAINING_NAMES) and not values.isdisjoint(TEST_NAMES)


def _with_corners(samples: list[Sample], layout: table_boxes.Layout, path: Path, reading: Reading) -> list[Sample]:
    if not any(sample.box for sample in samples):
        return samples
    kind = f"table with {', '.join(layout.columns)}"
    names = ("box_unit",) if layout.box_format else BOX_FIELDS
    convention = reading.convention_for(path, kind, names, fits=box_rules.could_be(samples, reading.remembered(names)))
    is_remembered = convention.box_format != reading.convention.box_format
    convention = replace(convention, box_format=layout.box_format or convention.box_format)
    try:
        if layout.is_open and convention.box_format is None:
            raise table_boxes.ask_for_format(path, layout)
        box_rules.check_convention(samples, convention, path, assumed=is_remembered and not layout.is_open)
    except InputError as error:
        reading.problems.append(str(error))
        # Each box would only repeat that complaint.
        return [replace(sample, box=None) for sample in samples]
    return [box_rules.convert(sample, convention) for sample in samples]


def _image(cells: dict[str, str], locator: files.Locator, labelled: bool) -> ImageSource:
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


def _name(cells: dict[str, str], column: str, reading: Reading) -> str | None:
    """Names that differ only in letter case or spaces are one name, spelt as it first was."""
    if (text := cells.get(column, "")).casefold() in labels.BLANKS:
        return None
    name = _FORMULA_ESCAPE.sub("", unicodedata.normalize("NFKC", text))
    return reading.spellings.setdefault(" ".join([column, *name.casefold().split()]), name)


def _track_name(cells: dict[str, str]) -> str:
    name = cells.get("track", cells.get("trackid", "")).casefold()
    return "" if name in labels.BLANKS else name.removesuffix(".0")


def _tracks(rows: Rows) -> dict[str, int]:
    """The user's own numbers, of which a negative one means no track. Tracks that have names are counted from 0."""
    numbers = {name: labels.number(name) for name in map(_track_name, rows.values()) if name}
    if all(number.is_integer() for number in numbers.values()):
        return {name: int(number) for name, number in numbers.items() if number >= 0}
    return {name: number for number, name in enumerate(numbers)}


def _spread(cells: dict[str, str]) -> float:
    """Only in jaxpose's own tables: elsewhere the word may mean anything."""
    spread = labels.number(cells.get("spread", "")) if cells.get("convention") == OWN_CONVENTION else math.nan
    return spread if 0 < spread <= 180 else 0.0


def _flag(text: str) -> bool:
    if (flag := _FLAGS.get(text.casefold())) is not None:
        return flag
    if (value := labels.number(text)) not in (0, 1):
        raise InputError(f"difficult is {text[:40]!r}. Write 1 or 0.")
    return value == 1
