"""`jaxpose export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from jaxpose.cli.shared import Backbone, ModelName, Overwrite, check_suffix, command, files_of
from jaxpose.runtime.outputs import check_outputs
from jaxpose.runtime.progress import note


@command
def export(
    model: ModelName,
    *,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    int8: Annotated[bool, Option("--int8", help="A much smaller file, at a small cost in accuracy.")] = False,
    backbone: Backbone = None,
    overwrite: Overwrite = False,
) -> bool:
    """Write a model as one ONNX file, which runs without JAX."""
    from jaxpose.inference.export import check
    from jaxpose.model import describe, file, load

    check_suffix(out, "--out", [".onnx"])
    check(describe(model)["method"])
    check_outputs([out], [file.locate(model), *files_of(backbone)], overwrite)
    load(model, backbone=backbone, dtype="float32").export(out, int8=int8)
    note(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB)")
    return True
