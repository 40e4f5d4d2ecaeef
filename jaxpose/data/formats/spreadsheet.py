"""The cells of a table as people save it: any usual delimiter, a title above the header, empty rows."""

import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from jaxpose.data import files
from jaxpose.records.errors import InputError

MAX_ROWS = 1_000_000
SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".json"})

_DELIMITERS = ",;\t|"
_HEADER_SEARCH_ROWS = 100
_UNIT = re.compile(r"(deg(?:rees?)?|rad(?:ians?)?|px|pixels?)$")
_KNOWN = {"image", "azimuth", "x1", "y1", "x2", "y2", "instance", "category", "difficult"}


class Sheet(NamedTuple):
    # Lower case, without spaces, punctuation or unit.
    columns: list[str]
    # The unit that a heading names, such as "deg" in "Azimuth (deg)", by column.
    units: dict[str, str]
    # By the row's number in a spreadsheet.
    rows: dict[int, list[str]]
    delimiter: str


def read(path: Path) -> Sheet:
    text = files.read_text(path)
    if max(text.count("\n"), text.count("\r")) > MAX_ROWS + _HEADER_SEARCH_ROWS:
        raise InputError(f"{path} is over the limit of {MAX_ROWS:,} rows. Split it.")
    if path.suffix.lower() == ".json":
        text = _records_as_csv(text, path)
    delimiter, header_row, header = _find_header(text, path)
    rows = dict(islice(enumerate(_rows(text, delimiter, path), 1), header_row, None))
    headings = [_heading(cell) for cell in header]
    return Sheet(
        [name for name, _ in headings],
        dict(headings),
        {number: cells for number, cells in rows.items() if not _is_filler(cells, header)},
        delimiter,
    )


def has_header(path: Path) -> bool:
    try:
        _find_header(files.read_text(path), path)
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
        raise InputError(f'{path}: expected a list of records with an "image". A detector\'s JSON goes after --boxes.')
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


def _is_filler(cells: list[str], header: list[str]) -> bool:
    """An empty row, a comment, or the header again where two tables were joined."""
    filled = [cell for cell in cells if cell.strip(" \t\xa0\x1a")]
    if not filled or (filled[0].startswith("#") and not re.search(r"\.[A-Za-z]\w{2,3}$", filled[0].strip())):
        return True
    return [cell.lstrip("\ufeff") for cell in cells] == header
