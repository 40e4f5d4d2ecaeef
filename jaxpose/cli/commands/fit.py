"""`jaxpose fit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from jaxpose.cli.shared import Backbone, Data, DataOptions, Distributed, Overwrite, command, files_of, start_host
from jaxpose.records.errors import InputError
from jaxpose.runtime.outputs import check_outputs
from jaxpose.runtime.progress import note


@command
def fit(
    data: Data,
    *,
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write, such as cars.safetensors.")],
    from_: Annotated[
        str, Option("--from", metavar="MODEL|none", show_default="any, for vit", help="The model to start from.")
    ] = "auto",
    method: Annotated[str, Option(metavar="NAME", help="vit, cnn, fisher, bow or generative.")] = "vit",
    backbone: Backbone = None,
    bins: Annotated[int | None, Option(metavar="N", help="Answer one of N bins, with one-vs-all SVMs.")] = None,
    preset: Annotated[str | None, Option(metavar="NAME", help="Named settings: fast, accurate or paper.")] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting of the method. Can be repeated.")
    ] = None,
    detect: Annotated[bool, Option("--detect", help="Train on the detector's boxes, matched to the labels.")] = False,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**31 - 1, help="The seed of all random choices.")] = 0,
    overwrite: Overwrite = False,
    distributed: Distributed = False,
    reading: DataOptions,
) -> bool:
    """Learn a category from labelled pictures."""
    from jaxpose import methods
    from jaxpose.model import fitting

    settings = _settings(assignments or [], backbone=backbone, bins=bins)
    # This also keeps a key such as "seed" from reaching `fit` as one of its own arguments.
    methods.configure(method, settings, preset)
    options = reading.options()
    check_outputs([out], [*data, Path(from_), *files_of(settings.get("backbone"))], overwrite)
    writes = start_host(distributed)
    fitted = fitting.fit(
        data, from_=from_, method=method, preset=preset, detect=detect, seed=seed, **options, **settings
    )
    if writes:
        fitted.save(out)
        note(f"Wrote {out}")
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
