"""The table that `predict` writes, row by row, as CSV or JSON."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from jaxpose.data.labels import VIEW_NAMES
from jaxpose.geometry import circle
from jaxpose.records.errors import InputError
from jaxpose.records.predictions import Row
from jaxpose.records.samples import Sample, VideoFrame

Record = dict[str, Any]

_FIRST_COLUMNS = ("image", "x1", "y1", "x2", "y2", "azimuth", "confidence", "status")
# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", " ", "\t", "\r", "\n")
# File names that are not valid UTF-8 keep their bytes.
_ENCODING = ("utf-8", "surrogateescape")


def file_of(sample: Sample) -> Path:
    source = sample.image.path if isinstance(sample.image, VideoFrame) else sample.image
    if not isinstance(source, Path):
        raise InputError("A result table names files, and this picture is in memory. Save it first.")
    return source


def named_view(row: Row, views: int, symmetry: int = 1) -> tuple[str, float]:
    """Which of 4 or 8 views holds the answer, and the density's mass in that view."""
    index = int(circle.bin_index(np.float64(row.azimuth), views))
    distance = circle.distance(circle.GRID_DEG, index * 360 / views, symmetry=symmetry)
    mass = np.sum(row.density * np.clip(180 / views + 0.5 - distance, 0, 1))
    return VIEW_NAMES[index * len(VIEW_NAMES) // views], float(mass)


class ResultTable:
    """Goes to `path`, or to standard output. A file is left alone until the first rows come."""

    def __init__(self, path: Path | None, *, views: int | None = None, symmetry: int = 1) -> None:
        if path and path.suffix.lower() not in (".csv", ".json"):
            raise InputError(f"Cannot tell which format {path} should have. End its name with .csv or .json.")
        if views not in (None, 4, 8):
            raise InputError(f"There are names for 4 or 8 views, not {views}.")
        self.path, self.views, self.symmetry = path, views, symmetry
        named = ("view", "view_probability") if views else ()
        extra = ("score", "runner_up", "runner_up_mass", "frame", "track", "instance", "error")
        self.columns = (*_FIRST_COLUMNS, *named, *extra)
        self.failures = 0
        # How many pictures and videos an earlier run finished.
        self.resumed = 0
        self._is_json = path is not None and path.suffix.lower() == ".json"
        # Redirected output may land anywhere, so its paths must hold from anywhere.
        self._folder = path.parent.resolve() if path else Path.cwd() if sys.stdout.isatty() else None
        self._stream: BinaryIO | None = None
        self._kept_bytes = 0
        self._has_rows = False

    def resume(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        """Keep what an earlier run finished, and return the samples that remain.

        That run may have stopped inside its last picture or video, so that one is done again.
        """
        inputs = groupby(samples, key=self._image_cell)
        done = [(name, list(records)) for name, records in groupby(self._read(), key=lambda entry: entry[0]["image"])]
        for number, (name, records) in enumerate(done, 1):
            expected, run = next(inputs, ("nothing", iter(())))
            if name != expected:
                raise InputError(
                    f"{self.path} comes from other inputs: its picture {number} is {name}, where these have "
                    f"{expected}. Give the same sources in the same order, or leave out --resume to start again."
                )
            if number == len(done):
                return chain(run, chain.from_iterable(rest for _, rest in inputs))
            self.failures += sum(record["status"] == "error" for record, _ in records)
            self.resumed, self._kept_bytes, self._has_rows = number, records[-1][1], True
        return iter(samples)

    def write(self, rows: Iterable[Row]) -> None:
        stream = self._stream or self._open()
        for row in rows:
            record = self._record(row)
            if self._is_json:
                line = (",\n" if self._has_rows else "\n") + json.dumps(record, ensure_ascii=False, allow_nan=False)
            else:
                line = _csv_line(record.values())
            stream.write(line.encode(*_ENCODING))
            self._has_rows = True
            self.failures += row.status == "error"
        stream.flush()

    def close(self) -> None:
        if self._stream and self.path:
            with self._stream:
                self._stream.write(b"\n]\n" if self._is_json else b"")

    def _opening(self) -> bytes:
        return ("[" if self._is_json else _csv_line(self.columns)).encode(*_ENCODING)

    def _open(self) -> BinaryIO:
        if self.path is None:
            self._stream = sys.stdout.buffer
        else:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._stream = self.path.open("ab")
            self._stream.truncate(self._kept_bytes)
        if not self._kept_bytes:
            self._stream.write(self._opening())
        return self._stream

    def _image_cell(self, sample: Sample) -> str:
        """Relative for a picture in or below the table's folder, so that the two can move together. Else absolute."""
        file = file_of(sample)
        file = file.parent.resolve() / file.name
        name = (file.relative_to(self._folder) if self._folder and self._folder in file.parents else file).as_posix()
        return f"./{name}" if name.startswith(_FORMULA_STARTS) else name

    def _record(self, row: Row) -> Record:
        source = row.sample.image
        record: Record = dict.fromkeys(self.columns)
        record |= {edge: _number(value, 2) for edge, value in zip(("x1", "y1", "x2", "y2"), row.box, strict=True)}
        record |= {
            "image": self._image_cell(row.sample),
            "azimuth": _number(circle.wrap(round(float(row.azimuth), 2)), 2),
            "confidence": _number(row.confidence, 4),
            "status": row.status,
            "score": _number(row.score, 4),
            "runner_up": _number(circle.wrap(round(float(row.runner_up), 2)), 2),
            "runner_up_mass": _number(row.runner_up_mass, 4),
            "frame": source.index if isinstance(source, VideoFrame) else None,
            "track": row.track,
            "instance": self._text(row.sample.instance),
            "error": self._text(row.error),
        }
        if self.views and row.status == "ok":
            view, probability = named_view(row, self.views, self.symmetry)
            record |= {"view": view, "view_probability": _number(probability, 4)}
        return record

    def _text(self, text: str | None) -> str | None:
        return f"'{text}" if text and text.startswith(_FORMULA_STARTS) and not self._is_json else text or None

    def _read(self) -> list[tuple[Record, int]]:
        """The whole records of an earlier run, each with the offset of the byte after it."""
        if self.path is None:
            raise InputError("--resume continues a file. Name it with --out.")
        content, opening = self.path.read_bytes() if self.path.exists() else b"", self._opening()
        if opening.startswith(content):
            return []
        records = list((_json_records if self._is_json else _csv_records)(content))
        if content.startswith(opening) and all(record and tuple(record) == self.columns for record, _ in records[:-1]):
            return [(record, end) for record, end in records if tuple(record) == self.columns]
        raise InputError(
            f"{self.path} was edited, or written with other options, so it cannot be continued. "
            "Repeat the first run's options, or name another file."
        )


def _number(value: float, places: int) -> float | None:
    return round(float(value), places) if np.isfinite(value) else None


def _csv_line(cells: Iterable[Any]) -> str:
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
            yield dict(zip(header, cells, strict=True)) if len(cells) == len(header) else {}, lines.tell()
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
