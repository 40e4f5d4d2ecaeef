"""Where `predict`'s answers go as they come: the table, the drawings and the screen."""

import hashlib
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jaxpose.cli.shared import files_of, word
from jaxpose.data.kitti_results import KittiFolder
from jaxpose.data.results import ResultTable, file_of
from jaxpose.data.sources import Sources
from jaxpose.records.predictions import Row
from jaxpose.report.drawings import Drawings, drawing_paths, is_drawing
from jaxpose.runtime import receipts
from jaxpose.runtime.progress import note, progress


def plan_drawings(found: Sources, sources: Sequence[Path], folder: Path) -> tuple[Sources, list[tuple[Path, Path]]]:
    """The inputs and where each is drawn. An earlier run's drawings inside a source folder are no inputs."""
    if any(folder.resolve().is_relative_to(source.resolve()) for source in sources):
        found = Sources([sample for sample in found.listed if not is_drawing(file_of(sample), folder)] or found.listed)
    return found, drawing_paths(folder, [file_of(sample) for sample in found.listed])


def recipe(model: Path, found: Sources, options: dict[str, Any]) -> dict[str, str]:
    """All that decides the answers, under the names that a message would use. Files count by their contents."""
    boxes = [(sample.box, sample.score, sample.track) for sample in found.listed if sample.box or sample.score]
    calibrations = [receipts.digest(file) for file in files_of(options["camera"]) if file.is_file()]
    facts = {f"--{name.replace('_', '-')}": value for name, value in options.items()}
    facts |= {"the model": receipts.digest(model), "the given boxes": boxes, "jaxpose's version": version("jaxpose")}
    facts["--camera"] = calibrations or options["camera"]
    return {name: hashlib.sha256(ascii(value).encode()).hexdigest()[:12] for name, value in facts.items()}


def label_files(sources: Sequence[Path]) -> list[Path]:
    """The labels of KITTI folders, which have the very names of the results."""
    return [file for source in sources for part in ("", "training") for file in files_of(source / part / "label_2")]


def write_results(
    pictures: Iterable[list[Row]],
    table: ResultTable | KittiFolder,
    planned: Sequence[tuple[Path, Path]],
    samples: int | None,
) -> None:
    statuses: Counter[str] = Counter()
    # Rows on the screen show the progress themselves, and a bar would garble them.
    on_screen = table.path is None and sys.stdout.isatty()
    bar = nullcontext(lambda steps: None) if on_screen else progress("Predicting", samples)
    with closing(table), Drawings(planned) as drawings, bar as advance:
        for picture in pictures:
            rows = [replace(row, error=word(row.error)) if row.error else row for row in picture]
            # The drawing comes first, so that a resumed run never skips a picture that lacks one.
            if planned:
                drawings.write(rows)
            table.write(rows)
            statuses.update(row.status for row in rows)
            for message in dict.fromkeys(row.error for row in rows if row.error):
                note(f"Error: {message}")
            advance(len({row.sample for row in rows}))
    counts = {
        "objects": statuses["ok"],
        "pictures with no object": statuses["no_object"],
        "errors": table.failures,
        "files done before": table.resumed,
    }
    summary = ", ".join(f"{what}: {number}" for what, number in counts.items() if number)
    if table.path:
        note(
            f"Wrote {table.path} ({summary})" if table.written else f"Every input failed, so {table.path} is as it was."
        )
    if planned and statuses.keys() - {"error"}:
        note(f"Drew into {planned[0][1].parent}")
