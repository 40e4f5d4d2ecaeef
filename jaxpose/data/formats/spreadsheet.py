"""The cells of a table as people save it: any usual delimiter, a title above the header, empty rows."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from jaxpose.data import files, images, labels, video
from jaxpose.data.formats import workbook
from jaxpose.records.errors import InputError

MAX_ROWS = 1_000_000
SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".json"}) | workbook.SUFFIXES

_DELIMITERS = ",;\t|"
_HEADER_SEARCH_ROWS = 100
_UNIT = re.compile(r"(deg(?:rees?)?|rad(?:ians?)?|px|pixels?)$")
_KNOWN = {"image", "azimuth", "x1", "y1", "x2", "y2", "instance", "category", "difficult"}


# Cells by column, by the name that messages give the row.
Rows = dict[str, dict[str, str]]


class Sheet(NamedTuple):
    # Lower case, without spaces, punctuation or unit.
    columns: list[str]
    # The unit that a heading names, such as "deg" in "Azimuth (deg)", by column.
    units: dict[str, str]
    # By the row's number in a spreadsheet.
    rows: dict[int, list[str]]
    delimiter: str


def read(path: Path) -> Sheet:
    text = _text(path)
    if max(text.count("\n"), text.count("\r")) > MAX_ROWS + _HEADER_SEARCH_ROWS:
        raise InputError(f"{path} is over the limit of {MAX_ROWS:,} rows. Split it.")
    if path.suffix.lower() == ".json":
        text = _records_as_csv(text, path)
    delimiter, header_row, header = _find_header(text, path)
    rows = dict(islice(enumerate(_rows(text, delimiter, path), 1), header_row, None))
    headings = [_heading(cell) for cell in header]
    columns = [name for name, _ in headings]
    return Sheet(
        columns,
        dict(headings),
        {number: cells for number, cells in rows.items() if not _is_filler(cells, columns, path.parent)},
        delimiter,
    )


def has_header(path: Path) -> bool:
    try:
        return _has_header(_text(path), path)
    except InputError:
        # Reading it will say what is wrong, which helps more than "no labels".
        return path.suffix.lower() not in workbook.SUFFIXES


def _text(path: Path) -> str:
    if path.suffix.lower() not in workbook.SUFFIXES:
        return files.read_text(path)
    sheets = {name: text for name, text in workbook.sheets_as_csv(path, MAX_ROWS).items() if _has_header(text, path)}
    if len(sheets) > 1:
        raise InputError(
            f"{path} has labels on {len(sheets)} sheets ({', '.join(sheets)}). Save each as a file of its own, or "
            "join them in one sheet with a column named split."
        )
    if not sheets:
        raise InputError(f"{path}: no sheet has a header with a column named image. Add one such as image, azimuth.")
    return sheets.popitem()[1]


def _has_header(text: str, path: Path) -> bool:
    try:
        _find_header(text, path)
    except InputError:
        return False
    return True


def parse_json(text: str, path: Path) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). Write it again.") from error


def _records_as_csv(text: str, path: Path) -> str:
    records = parse_json(text, path)
    if not isinstance(records, list) or not all(isinstance(record, dict) and "image" in record for record in records):
        raise InputError(
            f'{path}: expected a list of records with an "image". Give a detector\'s JSON as `boxes=FILE`.'
        )
    output = io.StringIO()
    writer = csv.DictWriter(output, list({key: None for record in records for key in record}))
    writer.writeheader()
    writer.writerows(records)
    return output.getvalue()


def _rows(text: str, delimiter: str, path: Path) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        yield from reader
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Look above it for a stray quote mark.") from error


def _heading(cell: str) -> tuple[str, str]:
    name = re.sub(r"[\W_]+", "", cell.casefold().replace("°", "deg"))
    unit = _UNIT.search(name)
    return (name[: unit.start()], unit[0][:3]) if unit else (name, "")


def _find_header(text: str, path: Path) -> tuple[str, int, list[str]]:
    """The delimiter and row that show the most known columns. A title or a decimal comma misleads `csv.Sniffer`."""
    opening = text[: csv.field_size_limit()]
    best, found = 0, None
    for delimiter in _DELIMITERS:
        for number, cells in enumerate(islice(_rows(opening, delimiter, path), _HEADER_SEARCH_ROWS), 1):
            names = {_heading(cell)[0] for cell in cells}
            if "image" in names and (score := len(names & _KNOWN) + (len(cells) > 1)) > best:
                best, found = score, (delimiter, number, cells)
    if found is None or "\0" in "".join(found[2]):
        raise InputError(
            f"{path}: found no header with a column named image. Save a table as CSV (UTF-8), with a header such as "
            f"image,azimuth. This file starts {opening[:40]!a}."
        )
    return found


def _is_filler(cells: list[str], columns: list[str], folder: Path) -> bool:
    """An empty row, a comment, or the header again where two tables were joined."""
    filled = [cell for cell in cells if cell.strip(" \t\xa0\x1a")]
    row = dict(zip(columns, map(str.strip, cells), strict=False))
    image = row.get("image", "")
    if not filled or (len(image) < 10 and [_heading(cell)[0] for cell in cells] == columns):
        return True
    if not filled[0].startswith("#"):
        return False
    # Names start with # too, as in "#2 red" and "#N/A". So a row that reads as data is data.
    if image.startswith("# "):
        return not files.exists(folder / image)
    names_picture = Path(image).suffix.lower() in images.SUFFIXES | video.SUFFIXES
    return not names_picture and math.isnan(labels.angle(row.get("azimuth", "")))
