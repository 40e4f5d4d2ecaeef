"""What the commands have in common: the options for reading data, exit statuses, and clusters."""

import functools
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from jaxpose.records.errors import InputError
from jaxpose.report.console import show_progress
from jaxpose.runtime.outputs import claimed

SOME_INPUTS_FAILED, BAD_INPUT, BROKEN_PIPE = 1, 2, 141

ModelName = Annotated[str, Argument(metavar="MODEL", help="A model file, or a ready model: any, car or face.")]
Data = Annotated[
    list[Path], Argument(metavar="DATA", help="CSV tables (image, azimuth), data set folders or turntable captures.")
]
Backbone = Annotated[
    str | None, Option(metavar="ID_OR_FOLDER", help="The pretrained network: a Hugging Face id or a local folder.")
]
Distributed = Annotated[bool, Option("--distributed", help="Run as one host of a Slurm, MPI or TPU pod job.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace existing files, even those that jaxpose did not write or you changed.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]

_WAYS = "clockwise or counterclockwise, seen from above"
# The names of all commands' options. Any other keyword is a setting.
_flags: set[str] = set()


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """The options of every command that reads data. Those after `format` are fields of `Convention`."""

    category: Annotated[str | None, _option("NAME", "The kind of object to find, or to pick from mixed data.")] = None
    split: Annotated[str | None, _option("NAME", "The part of a published data set.")] = None
    format: Annotated[str | None, _option("NAME", "The data's format, where it is not recognised.")] = None
    zero: Annotated[float | None, _option("ANGLE", "The data's angle for an object that faces the camera.")] = None
    sense: Annotated[str | None, _option("WAY", f"How the object turns as the data's angle grows: {_WAYS}.")] = None
    unit: Annotated[str | None, _option("UNIT", "The unit of angles: degrees or radians.")] = None
    box_format: Annotated[str | None, _option("ORDER", "What a box's numbers mean: xyxy, xywh or cxcywh.")] = None
    box_unit: Annotated[str | None, _option("UNIT", "The unit of boxes: pixels or fractions.")] = None
    start: Annotated[float | None, _option("DEGREES", "A capture's azimuth in its first frame.")] = None
    turn: Annotated[str | None, _option("WAY", f"How a capture's object turns: {_WAYS}. Optional for videos.")] = None
    pace: Annotated[str | None, _option("PACE", "measured (the default), or even for exactly one even turn.")] = None
    vid_stride: Annotated[int | None, _option("N", "With --boxes: your detector saw every Nth frame of a video.")] = (
        None
    )

    def options(self, info: dict[str, Any] | None = None) -> dict[str, Any]:
        """Keywords for the readers. What is stated here replaces what a model's `info` remembers."""
        from jaxpose.data.convention import Convention, recall

        stated = {name: value for name, value in asdict(self).items() if value is not None}
        chosen = {name: stated.pop(name, None) for name in ("category", "split", "format")}
        return chosen | {"convention": recall(info, **stated) if info else Convention(**stated) if stated else None}


def word(message: str) -> str:
    """Rewrite the Python keywords that a library's message names in backticks as the command line's options."""

    def option(match: re.Match[str]) -> str:
        name, value = match["name"], match["value"].strip("\"'")
        if name not in _flags:
            return f"--set {name}={value}"
        flag = name.strip("_").replace("_", "-")
        return {"True": f"--{flag}", "False": f"--no-{flag}"}.get(value, f"--{flag} {value}")

    return re.sub(r"`(?:Convention\()?(?P<name>[a-z_]+)=(?P<value>[^`]*?)\)?`", option, message)


def command(function: Callable[..., bool]) -> Callable[..., None]:
    """Turn a function that says whether all its inputs worked into a command with an exit status.

    A parameter named `reading` stands for all the options of `DataOptions`. One named `out` is kept from other runs.
    """
    own = dict(inspect.signature(function).parameters)
    shared = inspect.signature(DataOptions).parameters if own.pop("reading", None) else {}

    @functools.wraps(function)
    def run(**values: Any) -> None:
        if shared:
            values["reading"] = DataOptions(**{name: values.pop(name) for name in shared})
        try:
            # The hosts of a cluster all name the same output.
            with show_progress(word), claimed(None if values.get("distributed") else values.get("out")):
                all_worked = function(**values)
            sys.stdout.flush()
        except BrokenPipeError:
            # The reader has left, as `head` does. Python would complain when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(BROKEN_PIPE) from None
        except (InputError, OSError) as error:
            print(f"Error: {word(str(error))}", file=sys.stderr)
            raise typer.Exit(BAD_INPUT) from None
        raise typer.Exit(0 if all_worked else SOME_INPUTS_FAILED)

    parameters = own | dict(shared)
    _flags.update(parameters)
    run.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return run


def start_host(distributed: bool) -> bool:
    """Join the cluster if asked, and say whether this host writes the results."""
    if not distributed:
        return True
    from jaxpose.runtime import devices

    # The library that links the hosts prints to standard output, which is for results alone.
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    devices.join_cluster()
    return devices.is_leader()


def files_of(*places: str | Path | None) -> list[Path]:
    """The files that options name, by themselves or by their folder."""
    paths = [Path(os.path.expanduser(place)) for place in places if place]  # noqa: PTH111, which never raises
    return [file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])]


def check_suffix(path: Path | None, option: str, suffixes: Iterable[str]) -> None:
    if path and path.suffix.lower() not in suffixes:
        raise InputError(f"The file for {option} must end in {' or '.join(suffixes)}, and {path} does not.")
