"""`jaxpose inspect`."""

import tempfile
from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Option

from jaxpose.cli.shared import Data, DataOptions, Overwrite, check_suffix, command, word
from jaxpose.runtime.outputs import check_outputs
from jaxpose.runtime.progress import note


@command
def inspect(
    data: Data,
    *,
    sheet: Annotated[
        Path | None, Option(metavar="FILE", help="Where the sheet of crops goes. Default: a new inspect.jpg.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write the labels as fit would use them, as a table.")
    ] = None,
    overwrite: Overwrite = False,
    reading: DataOptions,
) -> bool:
    """Check labelled data, and draw a sheet of crops with arrows."""
    check_suffix(sheet, "--sheet", (".jpg", ".jpeg", ".png"))
    check_suffix(out, "--out", (".csv",))
    outputs = [sheet := sheet or _new_sheet_path(data), *filter(None, [out])]
    check_outputs(outputs, data, overwrite)
    from jaxpose.data import label_table
    from jaxpose.data.results import file_of
    from jaxpose.model import labels
    from jaxpose.report.sheet import save

    found = labels.inspect(data, training_only=out is not None, **reading.options())
    check_outputs(outputs, map(file_of, found.samples), overwrite)
    print(word(str(found)))
    if found.samples:
        save(found.samples, sheet, found.captures)
        note(f"Wrote {sheet}. Check that each arrow points the way its object faces.")
    if out and (found.problems or not found.samples):
        note(f"{out} is not written, since fit would refuse these data.", problem=True)
    elif out:
        label_table.write(found.samples, out)
        note(f"Wrote {out}")
    return not found.problems


def _new_sheet_path(data: list[Path]) -> Path:
    # Inside a folder of data, the sheet would be taken for one of its pictures.
    inside = any(Path.cwd().is_relative_to(path.resolve()) for path in data)
    folder = Path(tempfile.mkdtemp(prefix="jaxpose-")) if inside else Path()
    paths = (folder / (f"inspect-{number}.jpg" if number > 1 else "inspect.jpg") for number in count(1))
    return next(path for path in paths if not path.exists())
