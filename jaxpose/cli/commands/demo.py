"""`jaxpose demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from jaxpose.cli.shared import Backbone, Overwrite, command


@command
def demo(
    *,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the results.")] = Path("jaxpose-demo"),
    overwrite: Overwrite = False,
    backbone: Backbone = None,
) -> bool:
    """Learn from rendered toy cars, and predict unseen ones."""
    from jaxpose.cli.demo import run_demo

    run_demo(out, backbone=backbone, overwrite=overwrite)
    return True
