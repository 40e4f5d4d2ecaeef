"""`jaxpose predict`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from jaxpose.cli.shared import Backbone, DataOptions, Distributed, ModelName, Overwrite, command, files_of, start_host
from jaxpose.records.errors import InputError
from jaxpose.runtime.outputs import check_outputs, check_replaceable
from jaxpose.runtime.progress import note


@command
def predict(
    model: ModelName,
    sources: Annotated[list[Path], Argument(metavar="SOURCE", help="Images, folders, videos or tables.")],
    *,
    out: Annotated[Path | None, Option(metavar="FILE", help="A .csv or .json file. Else CSV is printed.")] = None,
    out_format: Annotated[
        str, Option(metavar="table|kitti", help="With kitti, --out is a folder that gets a label file a picture.")
    ] = "table",
    draw: Annotated[Path | None, Option(metavar="DIR", help="A folder for pictures and videos with arrows.")] = None,
    detect: Annotated[
        bool | None,
        Option(help="Find the objects, or take each image as a crop. Default: find them if the model knows how."),
    ] = None,
    primary: Annotated[bool, Option("--primary", help="Keep only the main object of each picture.")] = False,
    views: Annotated[int | None, Option(metavar="4|8", help="Add a view name, such as front-left.")] = None,
    camera: Annotated[
        str | None,
        Option(metavar="FILE|fx,fy,cx,cy", help="Add the heading. Takes a KITTI or OpenCV file, or a folder."),
    ] = None,
    overwrite: Overwrite = False,
    resume: Annotated[bool, Option("--resume", help="Continue the file that a stopped run left at --out.")] = False,
    boxes: Annotated[
        Path | None,
        Option(metavar="FILE_OR_DIR", help="Your detector's boxes: COCO JSON, or YOLO or KITTI text files."),
    ] = None,
    threshold: Annotated[
        float | None, Option(metavar="SCORE", min=0, max=1, help="The lowest detection score to keep.")
    ] = None,
    detect_every: Annotated[
        int | None, Option(metavar="N", min=1, help="In video, search at least one frame in N.")
    ] = None,
    tiles: Annotated[
        bool, Option("--tiles", help="Also search large pictures piece by piece, for small objects. It is slower.")
    ] = False,
    smooth: Annotated[bool, Option(help="In video, smooth each object's angles.")] = True,
    backbone: Backbone = None,
    distributed: Distributed = False,
    reading: DataOptions,
) -> bool:
    """Say which way each object faces."""
    _check_combination(out, out_format, resume=resume, distributed=distributed)
    from jaxpose.cli.predicting import label_files, plan_drawings, recipe, write_results
    from jaxpose.data.kitti_results import KittiFolder
    from jaxpose.data.results import ResultTable
    from jaxpose.data.sources import read_sources
    from jaxpose.model import describe, file, load

    writes = start_host(distributed)
    model_file, info = file.locate(model), describe(model)
    found = read_sources(
        sources, boxes, default_category=info["category"], mixed=info["any_category"], **reading.options()
    )
    found, drawings = plan_drawings(found, sources, draw) if draw else (found, [])
    # Where the data name categories, the option picks rows. Elsewhere it names what to find.
    category = reading.category if detect or not any(sample.category for sample in found.listed) else None
    options: dict[str, Any] = {"category": category, "detect": detect, "primary": primary, "threshold": threshold}
    options |= {
        "detect_every": detect_every,
        "tiles": tiles,
        "smooth": smooth,
        "camera": camera,
        "views": views,
    }

    table: ResultTable | KittiFolder
    if out and out_format == "kitti":
        table = KittiFolder(out, found.listed, reading.category or info["category"])
        results = table.files
    else:
        made_by = recipe(model_file, found, options) if out else None
        table = ResultTable(out, made_by, views=bool(views), heading=camera is not None, overwrite=overwrite)
        results = [out] if out else []
    inputs = [model_file, *sources, *found.files, *label_files(sources), *files_of(boxes, camera, backbone)]
    # A resumed table is checked as it is read, and the drawings of its finished pictures are not touched.
    check_outputs([*results, *(path for _, path in drawings)], inputs, overwrite or resume)
    samples = table.resume(found) if resume and isinstance(table, ResultTable) else found
    drawings = drawings[table.resumed :]
    if resume and not overwrite:
        check_replaceable(path for _, path in drawings)

    stated = {name: value for name, value in options.items() if value is not None}
    pictures = load(model, backbone=backbone).stream(samples, **stated)
    if not writes:
        # Every host must work through the whole stream.
        return not sum(row.status == "error" for rows in pictures for row in rows)
    if out_format == "kitti" and camera is None:
        note("rotation_y needs --camera, so it is written as -10, KITTI's mark for unknown.", problem=True)
    write_results(pictures, table, drawings, None if table.resumed else found.count)
    return not table.failures


def _check_combination(out: Path | None, out_format: str, *, resume: bool, distributed: bool) -> None:
    if out_format not in ("table", "kitti"):
        raise InputError(f"--out-format is table or kitti, not {out_format}. A table's name ends in .csv or .json.")
    if out_format == "kitti" and (out is None or resume):
        raise InputError("--out-format kitti writes a whole folder. Name it with --out DIR, and leave out --resume.")
    if resume and distributed:
        raise InputError("--resume works on one host only. Leave out --distributed.")
