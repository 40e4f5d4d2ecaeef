"""What is saved in the notebooks. `make notebooks` runs them."""

import json
import re
from pathlib import Path

import pytest

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_saved_from_one_run_with_small_outputs_and_no_paths(path):
    text = path.read_text(encoding="utf-8")
    cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1)), (
        "Run `make refresh-notebooks`."
    )
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert all(output["output_type"] != "error" for output in outputs)
    assert len(text) < 250_000
    words = re.sub(r"[\w+/=]{200,}", "", json.dumps(outputs))
    assert not re.findall(r"(?<![\w<])/\w[\w.-]*/[\w./-]+|\b[A-Z]:\\\\", words.replace("\\n", " "))
