import csv
import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from jaxpose.data.results import ResultTable, named_view
from jaxpose.records.errors import InputError
from jaxpose.records.predictions import Row
from jaxpose.records.samples import Sample, VideoFrame


def answer(sample):
    """What a model might say: two objects, or by the file's name none or an error."""
    name = getattr(sample.image, "name", "")
    if "empty" in name:
        return [Row(sample, 0, "no_object")]
    if "bad" in name:
        return [Row(sample, 0, "error", error='=bad.jpg is "torn",\nsorry')]
    density = np.full(360, 1 / 360)
    return [Row(sample, 0, box=(x, 2, 30, 40), azimuth=359.999, confidence=0.5, density=density) for x in (0, 1)]


def run(path, samples, *, resume=False, **options):
    with closing(ResultTable(path, **options)) as table:
        remaining = list(table.resume(samples)) if resume else samples
        for sample in remaining:
            table.write(answer(sample))
    return table, remaining


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return json.load(file) if path.suffix == ".json" else list(csv.DictReader(file))


def test_csv_and_json_hold_the_same_rows(tmp_path):
    samples = [Sample(tmp_path / name) for name in ("a.jpg", "empty.jpg", "bad.jpg")]
    for name in ("out.csv", "out.json"):
        assert run(tmp_path / name, samples)[0].failures == 1
    text, typed = read(tmp_path / "out.csv"), read(tmp_path / "out.json")
    assert list(text[0]) == list(typed[0])
    assert list(text[0])[:8] == ["image", "x1", "y1", "x2", "y2", "azimuth", "confidence", "status"]
    assert [row["status"] for row in text] == ["ok", "ok", "no_object", "error"]
    assert [row["azimuth"] for row in text] == ["0.0", "0.0", "", ""]
    assert [row["azimuth"] for row in typed] == [0, 0, None, None]
    assert text[3]["error"] == "'" + typed[3]["error"]


def test_rows_reach_the_file_at_once_and_not_before(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("earlier results")
    with closing(ResultTable(path)) as table:
        assert path.read_text() == "earlier results"
        table.write(answer(Sample(tmp_path / "a.jpg")))
        assert len(read(path)) == 2


@pytest.mark.parametrize("name", ["=1+1.jpg", "@x.jpg", "-x.jpg", "+x.jpg", " x.jpg", "a\rb.jpg", 'ü,"x".jpg'])
@pytest.mark.parametrize("table", ["out.csv", "elsewhere/deep/out.csv"])
def test_names_stay_text_and_resolve_from_the_table(tmp_path, monkeypatch, name, table):
    monkeypatch.chdir(tmp_path)
    run(Path(table), [Sample(Path(name))])
    cell = read(Path(table))[0]["image"]
    assert cell[0] not in "=@-+ "
    assert (Path(table).parent / cell).resolve() == tmp_path / name


@pytest.mark.parametrize("name", ["out.csv", "out.json"])
def test_resuming_from_anywhere_gives_the_whole_table(tmp_path, name):
    names = ("ä.jpg", "bad.jpg", "b.jpg", "b.jpg", "empty.jpg", "ä.jpg")
    samples = [Sample(tmp_path / image) for image in names]
    samples[4:4] = [Sample(VideoFrame(tmp_path / "v.mp4", index)) for index in range(2)]
    path = tmp_path / name
    run(path, samples)
    whole = path.read_bytes()
    line_ends = [at + step for at, byte in enumerate(whole) if byte == ord("\n") for step in (-1, 0, 1)]
    for cut in [*range(0, len(whole), len(whole) // 150), *line_ends]:
        path.write_bytes(whole[:cut])
        table, remaining = run(path, samples, resume=True)
        assert (path.read_bytes(), table.failures) == (whole, 1), cut
    assert remaining == samples[-1:]


def test_resume_refuses_a_table_of_another_run_and_leaves_it(tmp_path):
    path = tmp_path / "out.csv"
    samples = [Sample(tmp_path / name) for name in ("a.jpg", "b.jpg", "c.jpg")]
    run(path, samples)
    whole = path.read_bytes()
    for other, options in [(samples[::-1], {}), (samples[:1], {}), (samples, {"views": 8})]:
        with pytest.raises(InputError, match="other"):
            run(path, other, resume=True, **options)
        assert path.read_bytes() == whole
    path.write_text("image,azimuth\na.jpg,10\n")
    with pytest.raises(InputError, match="cannot be continued"):
        run(path, samples, resume=True)


def test_a_view_gets_the_mass_of_its_sector():
    density = np.zeros(360)
    density[[40, 80, 260]] = 0.5, 0.3, 0.2
    row = Row(Sample(Path("a.jpg")), 0, azimuth=40, density=density)
    assert named_view(row, 4) == ("front", 0.5)
    assert named_view(row, 8) == ("front-left", 0.5)
    row = Row(Sample(Path("a.jpg")), 0, azimuth=80, density=density)
    assert named_view(row, 4) == ("left", 0.3)
    assert named_view(row, 4, symmetry=2) == ("left", 0.5)
