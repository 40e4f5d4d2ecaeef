"""The commands and their options."""

import json
import tempfile
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from jaxpose.cli.shared import Reading, check_suffix, command, start_host
from jaxpose.console import note
from jaxpose.errors import InputError
from jaxpose.outputs import check_outputs

app = typer.Typer(
    help="Which way does an object face in a photograph?\n\n"
    "Azimuth 0 faces the camera, 90 image left, 180 away, and 270 image right. To start, run: jaxpose demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 120},
)

ModelName = Annotated[str, Argument(metavar="MODEL", help="A model file, or a ready model: car or face.")]
Data = Annotated[
    list[Path], Argument(metavar="DATA", help="CSV tables (image, azimuth), data set folders or turntable captures.")
]
Backbone = Annotated[
    str | None, Option(metavar="ID_OR_FOLDER", help="The pretrained network: a Hugging Face id or a local folder.")
]
Distributed = Annotated[bool, Option("--distributed", help="Run as one host of a Slurm, MPI or TPU pod job.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


@app.command()
@command
def demo(
    *,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the results.")] = Path("jaxpose-demo"),
    backbone: Backbone = None,
) -> bool:
    """Learn from rendered toy cars, and predict unseen ones."""
    from jaxpose.demo import run_demo

    run_demo(out, backbone=backbone)
    return True


@app.command()
@command
def fit(
    data: Data,
    *,
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write, such as cars.safetensors.")],
    method: Annotated[str, Option(metavar="NAME", help="vit, cnn, fisher, bow or generative.")] = "vit",
    backbone: Backbone = None,
    bins: Annotated[int | None, Option(metavar="N", help="Answer one of N bins, with one-vs-all SVMs.")] = None,
    preset: Annotated[str | None, Option(metavar="NAME", help="A named group of settings, such as paper.")] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting of the method. Can be repeated.")
    ] = None,
    detect: Annotated[bool, Option("--detect", help="Train on the detector's boxes, matched to the labels.")] = False,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**31 - 1, help="The seed of all random choices.")] = 0,
    distributed: Distributed = False,
    reading: Reading,
) -> bool:
    """Learn a category from labelled pictures."""
    from jaxpose import methods, model

    settings = _settings(assignments or [], backbone=backbone, bins=bins)
    # This also keeps a key such as "seed" from reaching `fit` as one of its own arguments.
    methods.configure(method, settings, preset)
    options = reading.options()
    check_outputs([out], [*data, *_backbone_files(settings.get("backbone"))])
    _check_replaceable(out)
    writes = start_host(distributed)
    fitted = model.fit(data, method=method, preset=preset, detect=detect, seed=seed, **options, **settings)
    if writes:
        fitted.save(out)
        note(f"Wrote {out}")
    return True


@app.command()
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
    reading: Reading,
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
    inputs = [Path(model), *sources, *found.files, *filter(None, [boxes]), *_backbone_files(backbone)]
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


@app.command()
@command
def evaluate(
    model: ModelName,
    data: Data,
    *,
    as_json: AsJson = False,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a page of plots and worst cases.")] = None,
    detect: Annotated[bool, Option("--detect", help="Find the objects first, and report AP, AVP and FVP.")] = False,
    backbone: Backbone = None,
    distributed: Distributed = False,
    reading: Reading,
) -> bool:
    """Measure a model's errors on labelled pictures."""
    check_suffix(report, "--report", (".html", ".htm"))
    check_outputs(filter(None, [report]), [Path(model), *data])
    from jaxpose.model import evaluation, load

    writes = start_host(distributed)
    loaded = load(model, backbone=backbone)
    result = evaluation.evaluate(loaded, data, detect=detect, **reading.options(loaded.info["convention"]))
    if writes:
        print(result.to_json() if as_json else result)
    if writes and report:
        from jaxpose.report.page import write_report

        names = ", ".join(path.absolute().name for path in data)
        write_report(result, report, title=f"{Path(model).name} on {names}")
        note(f"Wrote {report}")
    return not result.failures


@app.command()
@command
def inspect(
    data: Data,
    *,
    sheet: Annotated[
        Path | None, Option(metavar="FILE", help="Where the sheet of crops goes. Default: a new inspect.jpg.")
    ] = None,
    reading: Reading,
) -> bool:
    """Check labelled data, and draw a sheet of crops with arrows."""
    check_suffix(sheet, "--sheet", (".jpg", ".jpeg", ".png"))
    from jaxpose.data import inspection
    from jaxpose.data.results import file_of
    from jaxpose.report.sheet import save

    found = inspection.inspect(data, **reading.options())
    sheet = sheet or _new_sheet_path(data)
    check_outputs([sheet], [*data, *map(file_of, found.samples)])
    print(found)
    if found.samples:
        save(found.samples, sheet)
        note(f"Wrote {sheet}. Check that each arrow points the way its object faces.")
    return not found.problems


@app.command()
@command
def info(model: ModelName, *, as_json: AsJson = False) -> bool:
    """Show what a model is, how it was trained, and its terms of use."""
    from jaxpose.model import describe
    from jaxpose.report.text import facts

    description = describe(model)
    if as_json:
        print(json.dumps(description, indent=2))
    else:
        print("\n".join(f"{title}: {value}" for title, value in facts(description)))
    return True


def _settings(assignments: list[str], **flags: object) -> dict[str, Any]:
    settings = {key: str(value) for key, value in flags.items() if value is not None}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        key = key.strip().replace("-", "_")
        if not (key and equals):
            raise InputError(f"--set takes KEY=VALUE, such as --set mirror=off, not {assignment!r}.")
        if settings.setdefault(key, value) != value:
            raise InputError(f"{key} is given twice, as {settings[key]} and as {value}. Keep one.")
    return settings


def _backbone_files(backbone: str | None) -> list[Path]:
    return [Path(backbone), *Path(backbone).glob("*")] if backbone else []


def _check_replaceable(out: Path) -> None:
    """A model may replace only a model, which protects every picture and label file of the data."""
    from jaxpose.model import describe

    if out.is_file() and out.stat().st_size and out.suffix != ".safetensors":
        try:
            describe(out)
        except InputError:
            raise InputError(f"{out} exists and is not a model, so it stays. Give --out another name.") from None


def _new_sheet_path(data: list[Path]) -> Path:
    # Inside a folder of data, the sheet would be taken for one of its pictures.
    inside = any(Path.cwd().is_relative_to(path.resolve()) for path in data)
    folder = Path(tempfile.mkdtemp(prefix="jaxpose-")) if inside else Path()
    paths = (folder / (f"inspect-{number}.jpg" if number > 1 else "inspect.jpg") for number in count(1))
    return next(path for path in paths if not path.exists())
