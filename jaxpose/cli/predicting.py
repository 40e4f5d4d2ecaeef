"""Where `predict`'s answers go as they come: the table, the drawings and the screen."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing, nullcontext
from pathlib import Path

from jaxpose.data.results import ResultTable, file_of
from jaxpose.data.sources import Sources
from jaxpose.records.predictions import Row
from jaxpose.report.drawings import Drawings, drawing_paths, is_drawing
from jaxpose.runtime.progress import note, progress


def plan_drawings(found: Sources, sources: Sequence[Path], folder: Path) -> tuple[Sources, list[tuple[Path, Path]]]:
    """The inputs and where each is drawn. An earlier run's drawings inside a source folder are no inputs."""
    if any(folder.resolve().is_relative_to(source.resolve()) for source in sources):
        found = Sources([sample for sample in found.listed if not is_drawing(file_of(sample), folder)] or found.listed)
    return found, drawing_paths(folder, [file_of(sample) for sample in found.listed])


def write_results(
    pictures: Iterable[list[Row]], table: ResultTable, planned: Sequence[tuple[Path, Path]], samples: int | None
) -> None:
    statuses: Counter[str] = Counter()
    # Rows on the screen show the progress themselves, and a bar would garble them.
    on_screen = table.path is None and sys.stdout.isatty()
    bar = nullcontext(lambda steps: None) if on_screen else progress("Predicting", samples)
    with closing(table), closing(Drawings(planned)) as drawings, bar as advance:
        for rows in pictures:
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
        note(f"Wrote {table.path} ({summary})")
    if planned:
        note(f"Drew into {planned[0][1].parent}")
