"""One file a command."""

import re
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from jaxpose.cli.commands import demo, evaluate, export, fit, info, inspect, label, predict

# The commands in the order of the help, each with its examples.
COMMANDS = {
    demo.demo: ["demo"],
    predict.predict: [
        "predict any dog.jpg",
        "predict any photos --category dog --out dogs.csv --draw drawn",
        "predict car street.mp4 --camera 720,720,640,360 --out cars.csv",
        "predict car image_2 --camera calib --out results --out-format kitti",
    ],
    fit.fit: [
        "fit labels.csv --out chairs.safetensors --category chair",
        "fit turn.mp4 --out mug.safetensors",
    ],
    evaluate.evaluate: ["evaluate chairs.safetensors test.csv --report report.html"],
    label.label: ["label photos --category chair --out labels.csv", "label objects.csv --out objects.csv"],
    inspect.inspect: ["inspect labels.csv", "inspect labels.csv --zero 90 --sense counterclockwise"],
    export.export: ["export any --out any.onnx", "export chairs.safetensors --out chairs.onnx --int8"],
    info.info: ["info car"],
}


class _PlainCommand(TyperCommand):
    def get_help(self, ctx: Any) -> str:
        """Typer puts each argument's name in braces, and its Python type after it."""
        text = re.sub(r"\{([A-Z]+)\}", r"\1", super().get_help(ctx))
        return re.sub(r"(?<=[A-Z]) <[\w\[\]]+>", lambda match: " " * len(match[0]), text)


def _examples(lines: list[str]) -> str:
    # The first character keeps the lines from being joined.
    return "\b\nExamples:\n" + "\n".join(f"  jaxpose {line}" for line in lines)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"jaxpose {version('jaxpose')}")
        raise typer.Exit


app = typer.Typer(
    help="Which way does an object face in a photograph?\n\n"
    "Azimuth 0 faces the camera, 90 image left, 180 away, and 270 image right. The ready models are any, car and face.",
    epilog=_examples([examples[0] for examples in list(COMMANDS.values())[:4]]),
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 120},
)


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """The options that come before a command."""


for command, examples in COMMANDS.items():
    app.command(cls=_PlainCommand, epilog=_examples(examples))(command)
