"""One file a command."""

import typer

from jaxpose.cli.commands import demo, evaluate, fit, info, inspect, predict

app = typer.Typer(
    help="Which way does an object face in a photograph?\n\n"
    "Azimuth 0 faces the camera, 90 image left, 180 away, and 270 image right. To start, run: jaxpose demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 120},
)

for command in (demo.demo, fit.fit, predict.predict, evaluate.evaluate, inspect.inspect, info.info):
    app.command()(command)
