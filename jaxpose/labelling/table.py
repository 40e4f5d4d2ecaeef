"""The table that the page writes to. It may be a person's own, so a decision touches only the cells that it changes."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from jaxpose.data import files, label_table
from jaxpose.data.formats import spreadsheet, table, table_boxes
from jaxpose.data.formats.base import Reading
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Sample
from jaxpose.runtime.outputs import replacing

SUFFIXES = (".csv", ".tsv")
STATUS = "label_status"
ACCEPTED, CORRECTED, SKIPPED = "accepted", "corrected", "skipped"

_ANGLES = ("azimuth", "elevation", "roll")
# What only a decision on the page may fill, by the reader's names for columns.
_NOT_CARRIED = {"", "image", "frame", *_ANGLES, "yaw", "pitch", "spread", "convention", "labelstatus"}
_NOT_BOXES = (*_NOT_CARRIED, "instance", "category", "difficult", "split", "track", "confidence", "score")
_PROBLEMS_SHOWN = 5


@dataclass(eq=False)
class Row:
    """An object as the table has it, or will."""

    sample: Sample
    status: str = ""
    # Once it is written: its index among the file's records, and the sample that its cells hold.
    place: int | None = None
    written: Sample | None = None


class _Text:
    """Every record of a file, titles and comments included, and what is needed to write it back alike."""

    def __init__(self, path: Path) -> None:
        self.sheet = spreadsheet.read(path)
        content = files.read_bytes(path)
        self.encoding = "utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8"
        self.ending = "\r\n" if content.partition(b"\n")[0].endswith(b"\r") else "\n"
        lines = io.StringIO(files.read_text(path), newline="")
        self.records = list(csv.reader(lines, delimiter=self.sheet.delimiter, skipinitialspace=True))
        columns = self.sheet.columns
        self.header = next(
            place
            for place, cells in enumerate(self.records)
            if len(cells) == len(columns) and _key(cells[columns.index("image")]).startswith("image")
        )
        self.layout = table_boxes.find(self.sheet, path, _NOT_BOXES)
        self.is_results = {"confidence", "status", "runnerup"} <= set(columns)


class LabelTable:
    """`sources` may name tables. A new row takes its other cells, such as a split or a note, from its row there."""

    def __init__(self, path: Path, sources: Iterable[Path] = ()) -> None:
        self.path, self.rows = path, list[Row]()
        self._records, self._header, self._columns = [["image", "azimuth"]], 0, ["image", "azimuth"]
        self._delimiter, self._ending, self._encoding = ",\t"[path.suffix.lower() == ".tsv"], "\n", "utf-8"
        self._box_columns = dict(zip(table_boxes.CORNERS, table_boxes.CORNERS, strict=True))
        self._carried: dict[str, dict[str, tuple[str, str]]] = {}
        self._stamp = self._stamp_now()
        for source in sources:
            if source.suffix.lower() in SUFFIXES:
                self._carry(source, _Text(source))
        if self._stamp and files.read_text(path).strip():
            self._open(_Text(path))

    def _stamp_now(self) -> tuple[int, int] | None:
        return ((status := self.path.stat()).st_mtime_ns, status.st_size) if self.path.exists() else None

    def _carry(self, path: Path, text: _Text) -> None:
        left = {*_NOT_CARRIED, *table_boxes.CORNERS, *text.layout.columns}
        for number, cells in {} if text.is_results else text.sheet.rows.items():
            named = zip(text.sheet.columns, text.records[text.header], cells, strict=False)
            self._carried[f"{path}, row {number}"] = {key: (name, cell) for key, name, cell in named if key not in left}

    def _open(self, text: _Text) -> None:
        path, sheet, layout = self.path, text.sheet, text.layout
        if text.is_results:
            fault = "holds a model's answers, which are no labels"
        elif layout.columns and layout.box_format != "xyxy" and layout.columns != table_boxes.CORNERS:
            fault = "does not give its boxes as two corners, as the page would write them"
        elif any(sheet.units.get(name) == "rad" for name in _ANGLES):
            fault = "has angles in radians, and the page writes degrees"
        else:
            fault = ""
        if fault:
            raise InputError(f"{path} {fault}. Name it as the photos, and choose another table with `out=FILE.csv`.")
        reading = Reading(labelled=False, mixed=True)
        samples = {sample.origin: sample for sample in table.read(path, reading)}
        if "azimuth" in sheet.columns and not reading.problems:
            reading = Reading(mixed=True, background=True)
            samples |= {sample.origin: sample for sample in table.read(path, reading)}
        if reading.problems:
            shown = reading.problems[:_PROBLEMS_SHOWN]
            raise InputError("\n".join([f"{path} cannot be added to until `fit` can read it as it is.", *shown]))
        for number, cells in sheet.rows.items():
            sample = samples[f"{path}, row {number}"]
            status = dict(zip(sheet.columns, cells, strict=False)).get(_key(STATUS), "").strip().casefold()
            # An angle that was typed in, or deleted, by hand counts for more than the word beside it.
            is_true = status in ((SKIPPED,) if sample.azimuth_deg is None else (ACCEPTED, CORRECTED))
            self.rows.append(Row(sample, status if is_true else "", number - 1, sample))
        self._carry(path, text)
        self._records, self._header, self._columns = text.records, text.header, sheet.columns
        self._delimiter, self._ending, self._encoding = sheet.delimiter, text.ending, text.encoding
        self._box_columns |= dict(zip(table_boxes.CORNERS, layout.columns, strict=False))

    def save(self, rows: Sequence[Row]) -> None:
        """Write these rows, whole or not at all."""
        if self._stamp_now() not in (self._stamp, None):
            raise InputError(
                f"Another program has changed {self.path}, so nothing more is written to it. Stop jaxpose label and "
                "run it again to go on."
            )
        records, columns, places = list(self._records), list(self._columns), []
        header = records[self._header] = list(records[self._header])
        for row in rows:
            places.append(place := len(records) if row.place is None else row.place)
            cells = [] if row.place is None else list(records[place])
            for key, (name, cell) in self._changes(row).items():
                # The status column tells `fit` that a row with no angle is unfinished, and no mistake.
                if (cell or name == STATUS) and key not in columns:
                    # Cells beyond the header have no heading, and must not come to lie under a new one.
                    for names, new in ((columns, key), (header, name)):
                        names += [""] * (max(map(len, self._records)) - len(names)) + [new]
                if key in columns:
                    cells += [""] * (len(columns) - len(cells))
                    if key != "convention" or not cells[columns.index(key)].strip():
                        cells[columns.index(key)] = cell
            records[place : place + 1] = [cells]
        self._write(records)
        self._records, self._columns, self._stamp = records, columns, self._stamp_now()
        for row, place in zip(rows, places, strict=True):
            row.place, row.written = place, row.sample

    def _changes(self, row: Row) -> dict[str, tuple[str, str]]:
        """The heading and the new text of each cell, by the reader's name for its column."""
        folder = self.path.parent.resolve()
        old, new = (label_table.record(sample, folder) if sample else {} for sample in (row.written, row.sample))
        changed = {name: cell for name, cell in new.items() if cell != old.get(name)}
        changed |= {"convention": new["convention"], STATUS: row.status}
        cells = {
            self._box_columns.get(name, _key(name)): (name, "" if cell is None else str(cell))
            for name, cell in changed.items()
        }
        carried = {} if row.written else self._carried.get(row.sample.origin, {})
        return cells | {key: pair for key, pair in carried.items() if pair[1].strip()}

    def _write(self, records: list[list[str]]) -> None:
        width, lines = len(records[self._header]), []
        for place, cells in enumerate(records):
            is_data = place > self._header and cells and not (len(cells) == 1 and cells[0].startswith("# "))
            # The writer quotes a cell that holds a character of its line ending, and both kinds must be quoted.
            csv.writer(line := io.StringIO(), delimiter=self._delimiter).writerow(
                cells + [""] * (width - len(cells)) if is_data else cells
            )
            lines.append(line.getvalue().removesuffix("\r\n") + self._ending)
        with replacing(self.path, replaceable=False) as draft:
            draft.write_bytes("".join(lines).encode(self._encoding, "surrogateescape"))


def _key(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())
