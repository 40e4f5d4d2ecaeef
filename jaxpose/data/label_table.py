"""Writing labels as a table that reads back the same, whatever convention they first came in."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxpose.data.formats.table import OWN_CONVENTION
from jaxpose.data.formats.table_boxes import CORNERS
from jaxpose.data.results import csv_line, file_of, path_cell, text_cell
from jaxpose.records.samples import Sample, VideoFrame
from jaxpose.runtime.outputs import replacing

_ALWAYS = ("image", "azimuth", "instance", "convention")


def write(samples: Sequence[Sample], path: Path) -> None:
    """A column that no sample fills is left out."""
    folder = path.parent.resolve()
    records = [record(sample, folder) for sample in samples]
    columns = [name for name in records[0] if name in _ALWAYS or any(row[name] is not None for row in records)]
    lines = [columns, *([row[name] for name in columns] for row in records)]
    with replacing(path) as draft:
        draft.write_bytes("".join(map(csv_line, lines)).encode(errors="surrogateescape"))


def record(sample: Sample, folder: Path) -> dict[str, Any]:
    """A sample's cells by column, for a table in this resolved folder. An empty cell is None."""
    return {
        "image": path_cell(file_of(sample), folder),
        "frame": sample.image.index if isinstance(sample.image, VideoFrame) else None,
        "azimuth": _number(sample.azimuth_deg),
        "elevation": _number(sample.elevation_deg),
        "roll": _number(sample.roll_deg),
        **dict(zip(CORNERS, map(_number, sample.box or [None] * 4), strict=True)),
        "instance": text_cell(sample.instance),
        "category": text_cell(sample.category),
        "track": sample.track,
        "spread": _number(sample.spread_deg or None),
        "convention": OWN_CONVENTION,
    }


def _number(value: float | None) -> str | None:
    # Adding zero turns -0.0 into 0.0.
    return None if value is None else f"{round(float(value), 2) + 0.0:.10g}"
