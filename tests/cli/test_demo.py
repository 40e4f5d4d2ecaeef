import functools
import json
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

import jaxpose
from jaxpose.cli import app, demo


def run(command, status=0):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(autouse=True)
def own_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def test_the_demo_learns_three_angles_and_its_next_step_works(tiny_backbone, monkeypatch):
    monkeypatch.setattr(demo, "fit", functools.partial(jaxpose.fit, copies=0, dtype="float32"))
    result = run(f"demo --backbone {tiny_backbone}")
    figures = json.loads(run(result.stderr.split("  jaxpose ")[-1] + " --json").stdout)
    assert (figures["count"], figures["seen_in_training"]) == (52, 0)
    assert "synthetic" in result.stdout and f"{figures['rotation_median_error']:.1f}°" in result.stdout
    # Guessing gives 90 for the azimuth, and the best constant gives 15 for the elevation and for the roll.
    assert figures["median_error"] < 18 and figures["rotation_median_error"] < 25
    assert figures["elevation_mean_error"] < 11 and figures["roll_mean_error"] < 11
    assert Image.open("jaxpose-demo/toy-cars.png").width > 1000


def test_a_rerun_replaces_only_the_demos_own_files(tiny_model, monkeypatch):
    monkeypatch.setattr(demo, "fit", lambda samples: tiny_model)
    monkeypatch.setattr(demo, "_figure", lambda result: demo.Figure())
    run("demo")
    run("demo")
    for name in ("toy-cars.png", "toy-cars.safetensors", "toy-cars/train.csv", "toy-cars/test/007.png"):
        file = Path("jaxpose-demo", name)
        written = file.read_bytes()
        file.write_text("mine")
        assert "--overwrite" in run("demo", 2).stderr
        assert file.read_text() == "mine"
        file.write_bytes(written)
    file.write_text("mine")
    run("demo --overwrite")
    assert file.read_bytes() == written


def test_a_report_does_not_replace_a_users_page(tiny_model):
    tiny_model.save("model.safetensors")
    demo._save(Path("cars.csv"), demo.synthetic.tumbled([7], 1))
    Path("page.html").write_text("mine")
    command = "evaluate model.safetensors cars.csv --report page.html"
    assert "--overwrite" in run(command, 2).stderr and Path("page.html").read_text() == "mine"
    run(f"{command} --overwrite")
    assert "Worst cases" in Path("page.html").read_text(encoding="utf-8")
