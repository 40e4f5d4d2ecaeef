"""Answers as KITTI's object benchmark takes them: a text file a picture, and a line an object."""

import math
from collections.abc import Iterable
from pathlib import Path

from jaxpose.data import video
from jaxpose.data.results import file_of
from jaxpose.geometry import circle
from jaxpose.records.errors import InputError
from jaxpose.records.predictions import Row
from jaxpose.records.samples import Sample
from jaxpose.runtime.outputs import replacing

# The devkit's marks for what is not known: an angle, and the size and place in space.
_NO_ANGLE, _NO_SOLID = "-10", "-1 -1 -1 -1000 -1000 -1000"
_TYPES = {"person": "Pedestrian"}


class KittiFolder:
    """Takes the rows of each picture, as `ResultTable` does. `category` is for objects that name none."""

    resumed = 0

    def __init__(self, path: Path, samples: Iterable[Sample], category: str | None) -> None:
        self.path, self.failures, self.written = path, 0, False
        self._category = category
        self._pictures: dict[Path, Path] = {}
        self._lines: dict[Path, list[str]] = {}
        for sample in samples:
            file = file_of(sample)
            if file.suffix.lower() in video.SUFFIXES:
                raise InputError(f"KITTI's format has a file for each picture, and {file} is a video. Write a table.")
            if not (sample.category or category):
                raise InputError("KITTI's format names each object's type. Give it with `category=NAME`.")
            if (other := self._pictures.setdefault(self._target(sample), file)) != file:
                raise InputError(f"{other} and {file} would share {self._target(sample)}. Predict them separately.")

    @property
    def files(self) -> list[Path]:
        return list(self._pictures)

    def write(self, rows: list[Row]) -> None:
        failures = sum(row.status == "error" for row in rows)
        self.failures += failures
        # An empty file would say that the picture holds no object.
        if failures < len(rows):
            target = self._target(rows[0].sample)
            lines = self._lines.setdefault(target, [])
            lines += (self._line(row) for row in rows if row.status == "ok")
            with replacing(target) as draft:
                draft.write_text("".join(lines), "utf-8", newline="\n")
            self.written = True

    def close(self) -> None:
        """Each file is whole once it is written."""

    def _target(self, sample: Sample) -> Path:
        return self.path / f"{file_of(sample).stem}.txt"

    def _line(self, row: Row) -> str:
        name = "_".join((row.sample.category or self._category or "").lower().split())
        box = " ".join(f"{edge:.2f}" for edge in row.box)
        score = row.confidence if math.isnan(row.score) else row.score
        kind = _TYPES.get(name, name.capitalize())
        return f"{kind} -1 -1 {_angle(row.azimuth)} {box} {_NO_SOLID} {_angle(row.heading)} {score:.4f}\n"


def _angle(azimuth_deg: float) -> str:
    """KITTI's zero faces image right, and its radians lie between -pi and pi."""
    return _NO_ANGLE if math.isnan(azimuth_deg) else f"{math.radians(circle.difference(float(azimuth_deg), -90)):.4f}"
