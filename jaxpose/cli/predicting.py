"""Where `predict`'s answers go as they come: the table, the drawings and the screen."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from itertools import groupby
from pathlib import Path

from jaxpose.console import note, progress
from jaxpose.data import video
from jaxpose.data.results import ResultTable
from jaxpose.predictions import Row


def write_results(
    pictures: Iterable[list[Row]], table: ResultTable, drawing_paths: Sequence[tuple[Path, Path]], files: Sequence[Path]
) -> None:
    statuses: Counter[str] = Counter()
    with ExitStack() as stack:
        stack.enter_context(closing(table))
        drawings = advance = None
        if drawing_paths:
            from jaxpose.report.drawings import Drawings

            drawings = stack.enter_context(closing(Drawings(drawing_paths)))
        # Rows on the screen show the progress themselves, and a bar would garble them.
        if table.path or not sys.stdout.isatty():
            has_video = any(file.suffix.lower() in video.SUFFIXES for file in files)
            total = None if has_video else sum(1 for _ in groupby(files)) - table.resumed
            advance = stack.enter_context(progress("Predicting", total))
        for rows in pictures:
            # The drawing comes first, so that a resumed run never skips a picture that lacks one.
            if drawings:
                drawings.write(rows)
            table.write(rows)
            statuses.update(row.status for row in rows)
            for message in dict.fromkeys(row.error for row in rows if row.error):
                note(f"Error: {message}")
            if advance:
                advance(1)
    counts = {
        "objects": statuses["ok"],
        "pictures with no object": statuses["no_object"],
        "errors": table.failures,
        "files done before": table.resumed,
    }
    summary = ", ".join(f"{what}: {number}" for what, number in counts.items() if number)
    if table.path:
        note(f"Wrote {table.path} ({summary})")
    if drawing_paths:
        note(f"Drew into {drawing_paths[0][1].parent}")
