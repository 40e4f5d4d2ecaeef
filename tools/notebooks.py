"""Make freshly run notebooks small and the same on every machine. `make refresh-notebooks` runs this."""

import base64
import io
import re
import sys
import tempfile

import nbformat
from PIL import Image

MAX_WIDTH = 900
SCRATCH_FOLDER = re.escape(tempfile.gettempdir()) + r"[/\\]\w+[/\\]"
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def shrink(encoded: str, width: int = MAX_WIDTH) -> str:
    """A picture in base 64, as a PNG with a palette."""
    picture, saved = Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB"), io.BytesIO()
    picture.thumbnail((width, 2 * width))
    picture.quantize(128, Image.Quantize.FASTOCTREE).save(saved, "PNG", optimize=True)
    return base64.b64encode(saved.getvalue()).decode()


def tidy(notebook: nbformat.NotebookNode) -> None:
    notebook.metadata = METADATA
    for cell in notebook.cells:
        cell.metadata = {}
        if cell.cell_type != "code":
            continue
        # Warnings and progress bars name this machine's paths.
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        for printed in (output for output in cell.outputs if "text" in output):
            printed.text = re.sub(SCRATCH_FOLDER, "", printed.text)
        for data in (output.data for output in cell.outputs if "data" in output):
            if "image/png" in data:
                data["image/png"] = shrink(data["image/png"])
            if "text/html" in data:
                data["text/html"] = re.sub(r'(?<=png;base64,)[^"]+', lambda png: shrink(png[0], 400), data["text/html"])


if __name__ == "__main__":
    for path in sys.argv[1:]:
        tidy(notebook := nbformat.read(path, as_version=4))
        nbformat.write(notebook, path)
