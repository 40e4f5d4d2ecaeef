"""`jaxpose predict`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from jaxpose.cli.shared import Backbone, DataOptions, Distributed, ModelName, backbone_files, command, start_host
from jaxpose.records.errors import InputError
from jaxpose.runtime.outputs import check_outputs


@command
def predict(
    model: ModelName,
    sources: Annotated[list[Path], Argument(metavar="SOURCE", help="Images, folders, videos or tables.")],
    *,
    out: Annotated[Path | None, Option(metavar="FILE", help="A .csv or .json file. Else CSV is printed.")] = None,
    draw: Annotated[Path | None, Option(metavar="DIR", help="A folder for pictures and videos with arrows.")] = None,
    detect: Annotated[
        bool | None,
        Option(help="Find the objects, or take each image as a crop. Default: find them if the model knows how."),
    ] = None,
    primary: Annotated[bool, Option("--primary", help="Keep only the main object of each picture.")] = False,
    views: Annotated[int | None, Option(metavar="4|8", help="Add a view name, such as front-left.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the file that a stopped run left at --out.")] = False,
    boxes: Annotated[
        Path | None, Option(metavar="FILE_OR_DIR", help="Your detector's boxes: COCO result JSON or YOLO text files.")
    ] = None,
    threshold: Annotated[
        float | None, Option(metavar="SCORE", min=0, max=1, help="The lowest detection score to keep.")
    ] = None,
    detect_every: Annotated[
        int | None, Option(metavar="N", min=1, help="In video, run the detector on every Nth frame.")
    ] = None,
    backbone: Backbone = None,
    distributed: Distributed = False,
    reading: DataOptions,
) -> bool:
    """Say which way each object faces."""
    from jaxpose.cli.predicting import plan_drawings, write_results
    from jaxpose.data.results import ResultTable
    from jaxpose.data.sources import read_sources
    from jaxpose.model import describe, load

    if resume and distributed:
        raise InputError("--resume works on one host only. Leave out --distributed.")
    writes = start_host(distributed)
    info = describe(model)
    table = ResultTable(out, views=views, symmetry=info["settings"]["symmetry"])
    found = read_sources(sources, boxes, default_category=info["category"], **reading.options())
    found, drawings = plan_drawings(found, sources, draw) if draw else (found, [])
    inputs = [Path(model), *sources, *found.files, *filter(None, [boxes]), *backbone_files(backbone)]
    check_outputs([*filter(None, [out]), *(path for _, path in drawings)], inputs)
    samples = table.resume(found) if resume else found
    pacing: dict[str, Any] = {} if detect_every is None else {"detect_every": detect_every}
    pictures = load(model, backbone=backbone).stream(
        samples, detect=detect, primary=primary, threshold=threshold, **pacing
    )
    if not writes:
        # Every host must work through the whole stream.
        return not sum(row.status == "error" for rows in pictures for row in rows)
    write_results(pictures, table, drawings[table.resumed :], None if table.resumed else found.count)
    return not table.failures
