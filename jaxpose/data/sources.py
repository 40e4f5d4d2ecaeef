"""From whatever a user names to samples."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jaxpose.data.convention import Convention
from jaxpose.data.samples import Sample


def read_labelled(
    paths: Any,
    *,
    split: str | None = None,
    default_split: str = "train",
    category: str | None = None,
    format: str | None = None,
    convention: Convention | None = None,
) -> list[Sample]:
    samples = []
    for path in map(Path, [paths] if isinstance(paths, str | Path) else paths):
        with path.open(encoding="utf-8-sig", newline="") as file:
            for line, row in enumerate(csv.DictReader(file), 2):
                box: Any = tuple(float(row[key]) for key in ("x1", "y1", "x2", "y2")) if row.get("x1") else None
                azimuth = (convention or Convention()).azimuth_deg(float(row["azimuth"]))
                names = row.get("instance"), row.get("category")
                difficult = row.get("difficult") == "1"
                image = path.parent / row["image"]
                samples.append(Sample(image, azimuth, box, *names, difficult, origin=f"{path}, row {line}"))
    return samples


def read_sources(sources: Any, boxes: Any = None, **options: Any) -> Iterable[Sample]:
    many = isinstance(sources, list | tuple)
    for index, source in enumerate(sources if many else [sources]):
        source = Path(source) if isinstance(source, str) else source
        if isinstance(source, Sample):
            yield source
        elif isinstance(source, Path) and source.suffix == ".csv":
            yield from read_labelled(source)
        else:
            yield Sample(source, box=None if boxes is None else tuple(boxes[index] if many else boxes))
