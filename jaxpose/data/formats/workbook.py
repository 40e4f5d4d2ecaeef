"""The sheets of an Excel or OpenDocument workbook, as the text that saving each as CSV would give."""

import csv
import io
from pathlib import Path
from typing import Any

from jaxpose.data import files
from jaxpose.records.errors import InputError

SUFFIXES = frozenset({".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"})
MAX_CELLS = 30_000_000


def sheets_as_csv(path: Path, max_rows: int) -> dict[str, str]:
    """The visible sheets, by name."""
    import python_calamine as calamine

    content, texts = io.BytesIO(files.read_bytes(path)), {}
    knows_merges = path.suffix.lower() != ".ods"
    try:
        book = calamine.CalamineWorkbook.from_filelike(content)
        for entry in book.sheets_metadata:
            if entry.visible == calamine.SheetVisibleEnum.Visible and entry.typ == calamine.SheetTypeEnum.WorkSheet:
                sheet = book.get_sheet_by_name(entry.name, load_merged_cells=knows_merges)
                last_row, last_column = sheet.end or (0, 0)
                if last_row > max_rows or (last_row + 1) * (last_column + 1) > MAX_CELLS:
                    raise InputError(f"{path} is over the limit of {max_rows:,} rows or {MAX_CELLS:,} cells. Split it.")
                rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                texts[entry.name] = _as_csv(rows, sheet.merged_cell_ranges if knows_merges else [])
    except calamine.CalamineError as error:
        raise InputError(f"{path}: cannot read this workbook ({error}). Save it again, or as CSV (UTF-8).") from error
    return texts


def _as_csv(rows: list[list[Any]], merged: list[tuple[tuple[int, int], tuple[int, int]]]) -> str:
    # A cell that is merged over several rows, such as an instance's name, holds for them all.
    for (top, column), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    text = io.StringIO()
    csv.writer(text).writerows(map(_text, row) for row in rows)
    return text.getvalue()


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        # Workbooks hold no integers, and instance 7 is not named 7.0.
        return repr(cell).removesuffix(".0")
    # An error, such as #DIV/0!, has its text as its value.
    return str(getattr(cell, "value", cell))
