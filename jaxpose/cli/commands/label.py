"""`jaxpose label`."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jaxpose.cli.shared import check_suffix, command
from jaxpose.records.errors import InputError
from jaxpose.runtime.outputs import check_outputs
from jaxpose.runtime.progress import note


@command
def label(
    photos: Annotated[list[Path], Argument(metavar="PHOTOS", help="Pictures, folders, or tables that list objects.")],
    *,
    out: Annotated[Path, Option(metavar="FILE.csv", help="The table of labels. One that exists is continued.")],
    category: Annotated[
        str | None, Option(metavar="NAME", help="The kind of object to find. Without it, a picture is one object.")
    ] = None,
    model: Annotated[str, Option("--model", metavar="MODEL", help="The model that makes the suggestions.")] = "any",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, show_default="a free one", help="The port.")] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the page's address.")] = False,
) -> bool:
    """Label photos on a local page, by confirming or correcting a model's suggestions."""
    check_suffix(out, "--out", (".csv", ".tsv"))
    # An existing table is added to, never replaced.
    check_outputs([out], overwrite=True)
    import threading
    import webbrowser

    from jaxpose.data import video
    from jaxpose.data.sources import read_sources
    from jaxpose.labelling import server
    from jaxpose.labelling.session import Session
    from jaxpose.labelling.suggesting import Suggester
    from jaxpose.labelling.table import LabelTable
    from jaxpose.model.fitted import load

    listed = read_sources(photos, category=category, mixed=True).listed
    samples = [s for s in listed if not (isinstance(s.image, Path) and s.image.suffix.lower() in video.SUFFIXES)]
    if not samples:
        raise InputError("These are videos, which need no labels: give them to jaxpose fit. Here, name photos.")
    if len(samples) < len(listed):
        note(f"Left out videos, which jaxpose fit takes as they are: {len(listed) - len(samples)}.")
    table = LabelTable(out, [path for path in photos if path.is_file()])
    with server.listen(port) as listener:
        suggester = Suggester(load(model), category)
        session = Session(samples, table, suggester.category)
        with server.serving(session, suggester, listener) as address, suppress(KeyboardInterrupt):
            print(address, flush=True)
            note(f"Each label is saved to {out} at once. Press Ctrl-C to stop; the same command goes on from there.")
            if not no_browser:
                # Some browsers do not return until they are closed.
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            while True:
                # Briefly, since Ctrl-C may reach another thread and leave this one asleep.
                time.sleep(0.5)
    if count := sum(item.is_labelled for item in session.items):
        note(f"Labels in {out}: {count}. Next: jaxpose fit {out} --out model.safetensors")
    return not session.failure
