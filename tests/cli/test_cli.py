import csv
import dataclasses
import io
import json
import math
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

from jaxpose import metrics
from jaxpose.cli import app
from jaxpose.data import synthetic, video
from jaxpose.report.drawings import Drawings
from jaxpose.runtime.outputs import claimed

ANGLES = range(0, 360, 30)


def jaxpose(command, status=0):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def drawn():
    return sorted(path.name for path in Path("drawn").iterdir())


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, tiny_model):
    """A working folder with a model, and a table of one toy car that it has not seen."""
    monkeypatch.chdir(tmp_path)
    tiny_model.save("model.safetensors")
    Path("cars").mkdir()
    for angle in ANGLES:
        Image.fromarray(synthetic.render(6, angle)).save(f"cars/{angle}.png")
    Path("cars.csv").write_text("image,azimuth\n" + "".join(f"cars/{angle}.png,{angle}\n" for angle in ANGLES))


@pytest.fixture
def quick(tiny_backbone):
    """The settings of the shared model, whose programs are already compiled."""
    return f"--backbone {tiny_backbone} --set copies=0 --set dtype=float32"


def test_predict_prints_only_a_table_and_evaluate_agrees():
    rows = rows_of(jaxpose("predict model.safetensors cars.csv --views 4").stdout)
    assert [row["image"] for row in rows] == [str(Path(f"cars/{angle}.png").resolve()) for angle in ANGLES]
    assert [rows[index]["view"] for index in (0, 3, 9)] == ["front", "left", "right"]
    errors = metrics.errors([float(row["azimuth"]) for row in rows], ANGLES)
    figures = json.loads(jaxpose("evaluate model.safetensors cars.csv --json --report new/report.html").stdout)
    assert figures["mean_error"] == pytest.approx(errors.mean(), abs=0.01)
    assert figures["median_error"] < 10
    assert "Worst cases" in Path("new/report.html").read_text(encoding="utf-8")


def test_an_unreadable_picture_costs_its_own_row_and_the_table_feeds_fit(quick):
    Path("cars/30.png").write_bytes(Path("cars/30.png").read_bytes()[:200])
    Path("cars/60.png").rename("cars/=60.png")
    result = jaxpose("predict model.safetensors cars --out far/away/found.csv", 1)
    assert result.stdout == "" and "30.png" in result.stderr
    rows = rows_of(Path("far/away/found.csv").read_text())
    assert [(row["status"], row["azimuth"]) for row in rows if row["error"]] == [("error", "")]
    jaxpose(f"fit far/away/found.csv --out again.safetensors {quick}")
    assert json.loads(jaxpose("info again.safetensors --json").stdout)["samples"] == len(ANGLES) - 1


def test_evaluate_counts_what_it_could_not_read():
    # Damage inside the pixels shows only when they are decoded.
    whole = Path("cars/30.png").read_bytes()
    Path("cars/30.png").write_bytes(whole[:200] + b"\xff" * 500 + whole[700:])
    figures = json.loads(jaxpose("evaluate model.safetensors cars.csv --json", 1).stdout)
    assert (figures["count"], figures["failed"]) == (len(ANGLES) - 1, 1)


def test_a_model_remembers_its_convention(quick):
    Path("own.csv").write_text("image,azimuth\n" + "".join(f"cars/{angle}.png,{70 - angle}\n" for angle in ANGLES))
    jaxpose(f"fit own.csv --zero 70 --sense counterclockwise --out own.safetensors {quick}")
    remembered = jaxpose("evaluate own.safetensors own.csv --json")
    assert "--zero 70" in remembered.stderr
    assert json.loads(remembered.stdout)["mean_error"] < 10
    assert jaxpose("evaluate own.safetensors cars.csv --json --zero 0 --sense clockwise").stdout == remembered.stdout


def test_resume_finishes_the_table_and_the_drawings():
    Path("more").mkdir()
    shutil.copy("cars/90.png", "more/0.png")
    command = "predict model.safetensors cars/0.png cars/30.png more cars/0.png --out found.csv --draw drawn"
    jaxpose(command)
    whole = rows_of(Path("found.csv").read_text())
    assert drawn() == ["0-2.pose.jpg", "0-3.pose.jpg", "0.pose.jpg", "30.pose.jpg"]
    shutil.rmtree("drawn")
    Path("found.csv").write_bytes(Path("found.csv").read_bytes()[:-20])
    jaxpose(f"{command} --resume")
    assert [row["image"] for row in rows_of(Path("found.csv").read_text())] == [row["image"] for row in whole]
    assert drawn() == ["0-2.pose.jpg", "0-3.pose.jpg"]


def test_a_rerun_replaces_only_its_own_unchanged_output(monkeypatch):
    command = "predict {0}/model.safetensors {0}/cars/0.png --out {0}/found.csv --draw {0}/drawn"
    jaxpose(command.format("."))
    with monkeypatch.context() as patch:
        patch.chdir("cars")
        jaxpose(command.format(".."))
    for path in map(Path, ("found.csv", "drawn/0.pose.jpg")):
        path.write_bytes(path.read_bytes() + b"\n")
        before = snapshot()
        assert path.name in jaxpose(command.format("."), 2).stderr
        assert snapshot() == before
        jaxpose(command.format(".") + " --overwrite")
    with claimed(Path("found.csv")):
        assert "Another run" in jaxpose(command.format("."), 2).stderr
    Path("cars/0.png").write_text("torn")
    before = snapshot()
    assert "Every input failed" in jaxpose(command.format("."), 1).stderr
    assert snapshot() == before


def test_resume_refuses_another_model_or_other_options(tiny_model):
    dataclasses.replace(tiny_model, calibration=jax.tree.map(lambda x: x / 2, tiny_model.calibration)).save("other")
    Path("boxes.csv").write_text("image,x1,y1,x2,y2\ncars/0.png,5,5,90,90\n")
    jaxpose("predict model.safetensors cars/0.png --out found.csv --views 4")
    before = snapshot()
    for arguments, cause in {
        "other cars/0.png --views 4": "the model",
        "model.safetensors cars/0.png --views 8": "--views",
        "model.safetensors cars/0.png --views 4 --no-smooth": "--smooth",
        "model.safetensors boxes.csv --views 4": "the given boxes",
        "model.safetensors cars/30.png --views 4": "other inputs",
    }.items():
        assert cause in jaxpose(f"predict {arguments} --out found.csv --resume", 2).stderr
    assert snapshot() == before


def test_a_camera_gives_headings_and_kitti_files():
    Path("own.csv").write_text("image,category\ncars/90.png,car\n")
    Path("calib").mkdir()
    Path("calib/90.txt").write_text("P2: 90 0 6 0 0 90 64 0 0 0 1 0\n")
    (row,) = rows_of(jaxpose("predict model.safetensors own.csv --camera 90,90,6,64").stdout)
    assert float(row["heading"]) == pytest.approx(float(row["azimuth"]) + 45, abs=0.011)
    command = "predict model.safetensors own.csv --category car --camera calib --out-format kitti --out"
    for _ in range(2):
        jaxpose(f"{command} results")
    kind, *numbers = Path("results/90.txt").read_text().split()
    assert (kind, len(numbers)) == ("Car", 15)
    assert math.degrees(float(numbers[13])) % 360 == pytest.approx(float(row["heading"]) + 90, abs=0.02)
    assert "is an input" in jaxpose(f"{command} calib --overwrite", 2).stderr


def test_a_category_names_what_to_find(monkeypatch, tiny_model):
    asked = []
    monkeypatch.setattr(type(tiny_model), "stream", lambda self, samples, **options: asked.append(options) or [])
    jaxpose("predict model.safetensors cars --category dog --no-smooth --tiles")
    assert asked == [{"category": "dog", "primary": False, "smooth": False, "tiles": True}]


def test_drawings_inside_the_source_folder_do_not_become_inputs():
    for _ in range(2):
        assert len(rows_of(jaxpose("predict model.safetensors . --draw drawn").stdout)) == len(drawn()) == len(ANGLES)


def test_video_gets_frames_tracks_and_an_annotated_copy_that_ctrl_c_leaves_whole(monkeypatch):
    with video.Writer(Path("turn.mp4"), 12) as writer:
        for frame in range(6):
            writer.write(synthetic.render(6, 80 + 4 * frame))
    jaxpose("predict model.safetensors turn.mp4 --out found.json --draw drawn")
    rows = json.loads(Path("found.json").read_text())
    assert [row["frame"] for row in rows] == list(range(6))
    assert len({row["track"] for row in rows} - {None}) == 1
    assert drawn() == ["turn.pose.mp4"]
    assert len(list(video.frames(Path("drawn/turn.pose.mp4")))) == 6
    assert video.describe(Path("drawn/turn.pose.mp4")).fps == 12

    def interrupt(self, rows, write=Drawings.write):
        write(self, rows)
        raise KeyboardInterrupt

    before = snapshot()
    monkeypatch.setattr(Drawings, "write", interrupt)
    jaxpose("predict model.safetensors turn.mp4 --draw drawn", 130)
    assert snapshot() == before


def test_boxes_from_another_detector():
    Path("yolo").mkdir()
    Path("yolo/90.txt").write_text("0 0.5 0.5 1 1 0.8\n0 0.25 0.25 0.125 0.25 0.9\n")
    command = "predict model.safetensors cars/90.png cars/0.png --boxes yolo"
    rows = rows_of(jaxpose(command).stdout)
    assert [(row["x2"], row["score"], row["status"]) for row in rows] == [
        ("192.0", "0.8", "ok"),
        ("60.0", "0.9", "ok"),
        ("", "", "no_object"),
    ]
    assert [row["x2"] for row in rows_of(jaxpose(f"{command} --primary").stdout)] == ["192.0", ""]


def test_only_the_leading_host_writes(monkeypatch, quick):
    for name in ("fit", "predict", "evaluate"):
        monkeypatch.setattr(f"jaxpose.cli.commands.{name}.start_host", lambda distributed: not distributed)
    before = snapshot()
    for command in (
        f"fit cars.csv --out new.safetensors {quick}",
        "predict model.safetensors cars --out found.csv --draw drawn",
        "evaluate model.safetensors cars.csv --report report.html",
    ):
        assert jaxpose(f"{command} --distributed").stdout == ""
    assert snapshot() == before


def test_inspect_never_replaces_a_file_or_adds_to_the_data(monkeypatch, tmp_path):
    Path("inspect.jpg").write_text("mine")
    assert str(len(ANGLES)) in jaxpose("inspect cars.csv").stdout
    assert Path("inspect.jpg").read_text() == "mine"
    assert Path("inspect-2.jpg").exists()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.chdir("cars")
    before = snapshot()
    jaxpose("inspect . --turn clockwise --pace even")
    assert snapshot() == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit cars.csv --out cars.csv", "is an input"),
        ("fit cars.csv --out cars/0.png", "so it stays"),
        ("fit cars.csv --out cars", "is a folder"),
        ("fit cars.csv --out m --set seed=1", "no setting 'seed'"),
        ("fit cars.csv --out m --set mirror", "KEY=VALUE"),
        ("fit cars.csv --out m --bins 8 --set bins=4", "twice"),
        ("fit cars.csv --out m --sense left", "--sense left"),
        ("fit missing.csv --out m", "missing.csv"),
        ("predict model.safetensors cars.csv --out cars.csv", "is an input"),
        ("predict model.safetensors cars --out model.safetensors", ".csv or .json"),
        ("predict model.safetensors cars --out cars.csv --resume", "cannot be continued"),
        ("predict model.safetensors cars --resume", "--out"),
        ("predict model.safetensors cars --views 5", "4 or 8"),
        ("predict model.safetensors cars --out x.csv --draw x.csv", "Two outputs"),
        ("predict model.safetensors cars --draw cars.csv", "not a folder"),
        ("predict model.safetensors cars --out new.csv --detect", "--category NAME"),
        ("predict model.safetensors cars --out cars.csv", "--overwrite"),
        ("predict model.safetensors cars.csv --out cars.csv --overwrite", "is an input"),
        ("predict model.safetensors cars --out new.csv --camera 1,2,3", "fx,fy,cx,cy"),
        ("predict model.safetensors cars --out-format kitti", "--out DIR"),
        ("predict model.safetensors cars --out new --out-format kitti", "--category NAME"),
        ("predict cars.csv cars", "not a jaxpose model"),
        ("evaluate model.safetensors cars.csv --report cars.csv", ".html"),
        ("inspect cars.csv --sheet cars/0.png --overwrite", "is an input"),
        ("info nothing", "no model file"),
        ("demo --out cars.csv", "not a folder"),
    ],
)
def test_a_wrong_call_gets_one_message_and_writes_nothing(command, message):
    before = snapshot()
    result = jaxpose(command, 2)
    assert message in result.stderr
    assert result.stdout == ""
    assert snapshot() == before


def run_python(*arguments, **options):
    command = [sys.executable, "-X", "importtime", "-m", "jaxpose", *arguments]
    environment = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    result = subprocess.run(command, stderr=subprocess.PIPE, text=True, env=environment, check=False, **options)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines() if line.startswith("import time")}
    return result, imported


def test_version_and_help():
    assert re.fullmatch(r"jaxpose \d+\.\d+\S*\n", jaxpose("--version").stdout)
    for name, command in typer.main.get_command(app).commands.items():
        text = jaxpose(f"{name} --help").stdout
        assert f"Examples:\n    jaxpose {name}" in text
        assert not re.search(r"<\w|[{}]", text)
        for example in re.findall(f"(?m)^    jaxpose {name}(.*)", text):
            command.make_context(name, example.split())


def test_help_imports_nothing_heavy():
    result, imported = run_python("predict", "--help", stdout=subprocess.PIPE)
    assert "--resume" in result.stdout and "typer" in imported
    assert not imported & {"jax", "numpy", "cv2", "PIL"}


def test_predict_stays_light_keeps_its_programs_and_leaves_a_closed_pipe_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    result, imported = run_python("predict", "model.safetensors", "cars/0.png", stdout=writer)
    os.close(writer)
    assert result.returncode == 141
    assert "Error" not in result.stderr
    # JAX itself imports scipy.linalg, to call a kept trace.
    heavy = {"matplotlib", "jinja2", "h5py", *(f"scipy.{part}" for part in ("special", "optimize", "sparse", "io"))}
    assert "jax" in imported and not imported & heavy
    assert any(Path(os.environ["XDG_CACHE_HOME"], "jaxpose/compiled").glob("*-cache"))
