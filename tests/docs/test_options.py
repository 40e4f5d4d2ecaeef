"""Options in the manual that the other tests reach only from Python."""

import csv

import pytest
from PIL import Image
from typer.testing import CliRunner

from jaxpose.cli.commands import app
from jaxpose.data import synthetic, video
from jaxpose.model import describe


@pytest.fixture(autouse=True)
def cars(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cars").mkdir()
    for index in range(8):
        Image.fromarray(synthetic.render(0, 45 * index)).save(f"cars/{index}.png")


def run(line, *more):
    result = CliRunner().invoke(app, [*line.split(), *map(str, more)])
    assert result.exit_code == 0, result.output


def column(path, name):
    with path.open() as file:
        return [row[name] for row in csv.DictReader(file)]


def test_units_are_converted(tmp_path):
    (tmp_path / "raw.csv").write_text("image,azimuth,x1,y1,x2,y2\ncars/2.png,1.5708,0,0,0.5,1\n")
    run("inspect raw.csv --unit radians --box-unit fractions --out labels.csv")
    found = [float(column(tmp_path / "labels.csv", name)[0]) for name in ("azimuth", "x2")]
    assert found == pytest.approx([90, 96], abs=0.01)


def test_a_capture_starts_where_it_is_said_to(tmp_path):
    run("inspect cars --format turntable --start 10 --turn clockwise --pace even --out labels.csv")
    assert [float(angle) for angle in column(tmp_path / "labels.csv", "azimuth")] == list(range(10, 360, 45))


def test_a_seeded_fit_from_nothing_then_answers_for_a_detectors_boxes(tmp_path, tiny_backbone):
    settings = "--set copies=0 --set mirror=off --set patches=16"
    run(f"fit cars --turn clockwise --pace even --from none --seed 3 {settings} --out m --backbone", tiny_backbone)
    assert describe("m")["seed"] == 3 and not describe("m")["started_from"]
    with video.Writer(tmp_path / "turn.mp4", 10) as writer:
        for frame in range(4):
            writer.write(synthetic.render(0, frame))
    (tmp_path / "boxes").mkdir()
    for number in (1, 2):
        (tmp_path / f"boxes/turn_{number}.txt").write_text("2 0.5 0.5 0.9 0.9 0.8\n2 0.2 0.2 0.3 0.3 0.2\n")
    run("predict m turn.mp4 --boxes boxes --vid-stride 2 --threshold 0.5 --no-detect --detect-every 3 --out rows.csv")
    assert column(tmp_path / "rows.csv", "frame") == ["1", "3"]
