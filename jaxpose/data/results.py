"""The table that `predict` writes, row by row, as CSV or JSON."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np

from jaxpose.geometry import circle
from jaxpose.records.errors import InputError
from jaxpose.records.predictions import Row
from jaxpose.records.samples import Sample, VideoFrame
from jaxpose.runtime import receipts
from jaxpose.runtime.growing import GrowingFile
from jaxpose.runtime.outputs import check_replaceable

Record = dict[str, Any]

_FIRST_COLUMNS = ("image", "x1", "y1", "x2", "y2", "azimuth", "confidence", "status")
_VIEW_COLUMNS = ("view", "view_probability")
_MORE_COLUMNS = ("score", "runner_up", "runner_up_mass", "frame", "track", "instance", "error")
_ROTATION_COLUMNS = ("elevation", "roll", "rotation_confidence")
# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", " ", "\t", "\r", "\n")
# File names that are not valid UTF-8 keep their bytes.
_ENCODING = ("utf-8", "surrogateescape")


def file_of(sample: Sample) -> Path:
    source = sample.image.path if isinstance(sample.image, VideoFrame) else sample.image
    if not isinstance(source, Path):
        raise InputError("A result table names files, and this picture is in memory. Save it first.")
    return source


def path_cell(file: Path, folder: Path | None) -> str:
    """Relative for a file in or below a table's resolved folder, so that the two can move together. Else absolute."""
    file = file.parent.resolve() / file.name
    name = (file.relative_to(folder) if folder and folder in file.parents else file).as_posix()
    return f"./{name}" if name.startswith(_FORMULA_STARTS) else name


def text_cell(text: str | None) -> str | None:
    return f"'{text}" if text and text.startswith(_FORMULA_STARTS) else text


class ResultTable:
    """Goes to `path`, or to standard output. A file is left alone until some input has worked.

    `recipe` names all that decides the answers, such as the model. Only a run with the same one may resume.
    """

    def __init__(
        self,
        path: Path | None,
        recipe: dict[str, str] | None = None,
        *,
        views: bool = False,
        heading: bool = False,
        overwrite: bool = False,
    ) -> None:
        if path and path.suffix.lower() not in (".csv", ".json"):
            raise InputError(f"Cannot tell which format {path} should have. End its name with .csv or .json.")
        self.path, self._recipe, self._overwrite = path, recipe or {}, overwrite
        self.columns = _FIRST_COLUMNS + _VIEW_COLUMNS * views + _MORE_COLUMNS + _ROTATION_COLUMNS
        self.columns += ("heading",) * heading
        self.failures = 0
        # How many pictures and videos an earlier run finished.
        self.resumed = 0
        self.written = False
        self._is_json = path is not None and path.suffix.lower() == ".json"
        # Redirected output may land anywhere, so its paths must hold from anywhere.
        self._folder = path.parent.resolve() if path else Path.cwd() if sys.stdout.isatty() else None
        self._file: GrowingFile | None = None
        self._waiting: list[str] = []
        self._kept_bytes = 0
        self._has_rows = False
        # The picture that is done again, once for each of its rows that the file keeps.
        self._kept_rows: list[str] = []

    def resume(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        """Keep what an earlier run finished, and return the samples that remain.

        That run may have stopped inside its last picture or video, so that one is done again.
        """
        if self.path is None:
            raise InputError("Only a file can be continued. Name it with `out=FILE`.")
        inputs = groupby(samples, key=self._image_cell)
        entries = self._read(self.path)
        done = [(name, list(records)) for name, records in groupby(entries, key=lambda entry: entry[0]["image"])]
        for number, (name, records) in enumerate(done, 1):
            expected, run = next(inputs, ("nothing", iter(())))
            if name != expected:
                raise InputError(
                    f"{self.path} comes from other inputs: its picture {number} is {name}, where these have "
                    f"{expected}. Give the same sources in the same order, or leave out `resume=True` to start again."
                )
            if number < len(done):
                self.resumed = number
                self._keep(records)
                continue
            # Someone may have corrected these rows too.
            if not receipts.is_unchanged(self.path):
                self._kept_rows = [name] * len(records)
                self._keep(records)
            return chain(run, chain.from_iterable(rest for _, rest in inputs))
        return iter(samples)

    def write(self, rows: list[Row]) -> None:
        for row in rows:
            record = self._record(row)
            if self._kept_rows and self._kept_rows.pop() == record["image"]:
                continue
            self._kept_rows = []
            if self._is_json:
                line = (",\n" if self._has_rows else "\n") + json.dumps(record, ensure_ascii=False, allow_nan=False)
            else:
                line = csv_line(record.values())
            self._waiting.append(line)
            self._has_rows = True
            self.failures += row.status == "error"
        if self.written or any(row.status != "error" for row in rows) or not self._would_replace():
            self._flush()

    def close(self) -> None:
        if self._file:
            with closing(self._file):
                self._file.write(b"\n]\n" if self._is_json else b"")

    def _keep(self, records: list[tuple[Record, int]]) -> None:
        self.failures += sum(record["status"] == "error" for record, _ in records)
        self._kept_bytes, self._has_rows = records[-1][1], True

    def _would_replace(self) -> bool:
        return bool(self.path and not self._kept_bytes and self.path.is_file() and self.path.stat().st_size)

    def _opening(self) -> bytes:
        return ("[" if self._is_json else csv_line(self.columns)).encode(*_ENCODING)

    def _flush(self) -> None:
        data = (b"" if self.written or self._kept_bytes else self._opening()) + "".join(self._waiting).encode(
            *_ENCODING
        )
        if self.path is None:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        else:
            # The first answer may have been long in coming, so the file is checked again.
            if not self._file and self._would_replace() and not self._overwrite:
                check_replaceable([self.path])
            self._file = self._file or GrowingFile(self.path, self._recipe, self._kept_bytes)
            self._file.write(data)
        self._waiting, self.written = [], True

    def _image_cell(self, sample: Sample) -> str:
        return path_cell(file_of(sample), self._folder)

    def _record(self, row: Row) -> Record:
        source = row.sample.image
        record = {
            "image": self._image_cell(row.sample),
            **{edge: _number(value, 2) for edge, value in zip(("x1", "y1", "x2", "y2"), row.box, strict=True)},
            "azimuth": _angle(row.azimuth),
            "confidence": _number(row.confidence, 4),
            "status": row.status,
            "view": row.view,
            "view_probability": _number(row.view_probability, 4),
            "score": _number(row.score, 4),
            "runner_up": _angle(row.runner_up),
            "runner_up_mass": _number(row.runner_up_mass, 4),
            "frame": source.index if isinstance(source, VideoFrame) else None,
            "track": row.track,
            "instance": self._text(row.sample.instance),
            "error": self._text(row.error),
            "elevation": _number(row.elevation, 2),
            "roll": _angle(row.roll, lowest_deg=-180),
            "rotation_confidence": _number(row.rotation_confidence, 4),
            "heading": _angle(row.heading),
        }
        return {column: record[column] for column in self.columns}

    def _text(self, text: str | None) -> str | None:
        return (text if self._is_json else text_cell(text)) or None

    def _read(self, path: Path) -> list[tuple[Record, int]]:
        """The whole records of an earlier run, each with the offset of the byte after it."""
        content, opening = path.read_bytes() if path.is_file() else b"", self._opening()
        if opening.startswith(content):
            self._overwrite = True
            return []
        recipe = receipts.read(path).recipe
        if recipe and (changed := [name for name, value in self._recipe.items() if recipe.get(name) != value]):
            raise InputError(
                f"{path} cannot be continued, as its run differs from this one in: {', '.join(changed)}. "
                "Repeat that run's command, or leave out `resume=True` to start again."
            )
        records = list((_json_records if self._is_json else _csv_records)(content))
        whole = [(record, end) for record, end in records if tuple(record) == self.columns]
        if not content.startswith(opening + b"\n" * self._is_json) or whole[: len(records) - 1] != records[:-1]:
            raise InputError(
                f"{path} was rearranged, or has other columns, so it cannot be continued. "
                "Repeat the first run's options, or name another file."
            )
        if recipe is None and not self._overwrite:
            raise InputError(
                f"{path} cannot be continued, as there is no record of its model and options. "
                "If you know that they are the same, add `overwrite=True`."
            )
        # A run that stopped inside its first row left nothing to lose.
        self._overwrite |= not whole
        return whole


def _number(value: float, places: int) -> float | None:
    # Adding zero turns -0.0 into 0.0.
    return round(float(value), places) + 0.0 if np.isfinite(value) else None


def _angle(value_deg: float, lowest_deg: float = 0) -> float | None:
    """Rounding must not push an angle out of its range."""
    return _number(circle.wrap(round(float(value_deg), 2) - lowest_deg) + lowest_deg, 2)


def csv_line(cells: Iterable[Any]) -> str:
    line = io.StringIO()
    # The writer quotes a cell that holds a character of its line ending, and both kinds must be quoted.
    csv.writer(line, lineterminator="\r\n").writerow(cells)
    return line.getvalue().removesuffix("\r\n") + "\n"


def _csv_records(content: bytes) -> Iterator[tuple[Record, int]]:
    """A record that is torn or has the wrong length comes out empty."""
    lines = io.BytesIO(content)
    reader = csv.reader(line.decode(*_ENCODING) for line in lines)
    try:
        header = next(reader)
        for cells in reader:
            is_whole = len(cells) == len(header) and content[lines.tell() - 1] == ord("\n")
            yield dict(zip(header, cells, strict=True)) if is_whole else {}, lines.tell()
    except csv.Error:
        yield {}, lines.tell()


def _json_records(content: bytes) -> Iterator[tuple[Record, int]]:
    start = 0
    for line in content.split(b"\n"):
        text = line.removesuffix(b",")
        if text not in (b"[", b"]", b""):
            try:
                record = json.loads(text.decode(*_ENCODING))
            except ValueError:
                record = {}
            yield record if isinstance(record, dict) else {}, start + len(text)
        start += len(line) + 1
