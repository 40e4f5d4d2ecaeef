"""`jaxpose evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from jaxpose.cli.shared import (
    AsJson,
    Backbone,
    Data,
    DataOptions,
    Distributed,
    ModelName,
    Overwrite,
    check_suffix,
    command,
    start_host,
)
from jaxpose.runtime.outputs import check_outputs
from jaxpose.runtime.progress import note


@command
def evaluate(
    model: ModelName,
    data: Data,
    *,
    as_json: AsJson = False,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a page of plots and worst cases.")] = None,
    detect: Annotated[bool, Option("--detect", help="Find the objects first, and count the misses.")] = False,
    overwrite: Overwrite = False,
    backbone: Backbone = None,
    distributed: Distributed = False,
    reading: DataOptions,
) -> bool:
    """Measure a model's errors on labelled pictures."""
    check_suffix(report, "--report", (".html", ".htm"))
    check_outputs(filter(None, [report]), [Path(model), *data], overwrite)
    from jaxpose.model import evaluating, load

    writes = start_host(distributed)
    loaded = load(model, backbone=backbone)
    result = evaluating.evaluate(loaded, data, detect=detect, **reading.options(loaded.info))
    if writes:
        print(result.to_json() if as_json else result)
    if writes and report:
        from jaxpose.report.page import write_report

        names = ", ".join(path.absolute().name for path in data)
        write_report(result, report, title=f"{Path(model).name} on {names}")
        note(f"Wrote {report}")
    return not result.failures
