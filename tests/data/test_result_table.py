import csv
import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from jaxpose.data.results import ResultTable
from jaxpose.records.errors import InputError
from jaxpose.records.predictions import Row
from jaxpose.records.samples import Sample, VideoFrame
from jaxpose.runtime.outputs import check_outputs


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
    assert list(text[0])[-4:] == ["error", "elevation", "roll", "rotation_confidence"]
    assert {row["roll"] for row in text} == {""}
    assert [row["status"] for row in text] == ["ok", "ok", "no_object", "error"]
    assert [row["azimuth"] for row in text] == ["0.0", "0.0", "", ""]
    assert [row["azimuth"] for row in typed] == [0, 0, None, None]
    assert text[3]["error"] == "'" + typed[3]["error"]


def test_rows_reach_the_file_at_once_and_not_before(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("earlier results")
    with closing(ResultTable(path, overwrite=True)) as table:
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
    check_outputs([path])


def test_resume_refuses_a_table_of_another_run_and_leaves_it(tmp_path):
    path = tmp_path / "out.csv"
    samples = [Sample(tmp_path / name) for name in ("a.jpg", "b.jpg", "c.jpg")]
    run(path, samples)
    whole = path.read_bytes()
    for other, options in [(samples[::-1], {}), (samples[:1], {}), (samples, {"views": True})]:
        with pytest.raises(InputError, match="other"):
            run(path, other, resume=True, **options)
        assert path.read_bytes() == whole
    path.write_text("image,azimuth\na.jpg,10\n")
    with pytest.raises(InputError, match="cannot be continued"):
        run(path, samples, resume=True)


def test_rounding_keeps_the_new_angles_in_range(tmp_path):
    row = Row(Sample(tmp_path / "a.jpg"), 0, elevation=-0.001, roll=179.999, rotation_confidence=0.25, heading=359.999)
    with closing(ResultTable(tmp_path / "out.csv", heading=True)) as table:
        table.write([row])
    assert list(read(table.path)[0].values())[-4:] == ["0.0", "-180.0", "0.25", "0.0"]


def test_a_table_stays_when_every_input_fails(tmp_path):
    path, good, bad = tmp_path / "out.csv", Sample(tmp_path / "a.jpg"), Sample(tmp_path / "bad.jpg")
    run(path, [bad])
    assert [row["status"] for row in read(path)] == ["error"]
    run(path, [bad, good])
    before = path.read_bytes()
    assert [row["status"] for row in read(path)] == ["error", "ok", "ok"]
    assert not run(path, [bad, bad], overwrite=True)[0].written
    assert path.read_bytes() == before


def test_corrections_outlive_a_resumed_run_and_stay_protected(tmp_path):
    path, samples = tmp_path / "out.csv", [Sample(tmp_path / name) for name in ("a.jpg", "b.jpg", "c.jpg")]
    run(path, samples[:2], recipe={"model": "a"})
    corrected = path.read_text().replace(",0.0,0.5,", ",77,0.5,")
    # Many editors save a new file in place of the old one.
    path.unlink()
    path.write_text(corrected)
    run(path, samples, resume=True, recipe={"model": "a"})
    assert [row["azimuth"] for row in read(path)] == ["77"] * 4 + ["0.0"] * 2
    with pytest.raises(InputError, match="overwrite"):
        check_outputs([path])


def test_resume_needs_the_same_recipe(tmp_path):
    path, copy, samples = tmp_path / "out.csv", tmp_path / "copy.csv", [Sample(tmp_path / "a.jpg")]
    run(path, samples, recipe={"model": "a", "size": "1"})
    with pytest.raises(InputError, match=r"in: model\."):
        run(path, samples, resume=True, recipe={"model": "b", "size": "1"})
    copy.write_bytes(path.read_bytes())
    with pytest.raises(InputError, match="no record"):
        run(copy, samples, resume=True)
    run(copy, samples, resume=True, overwrite=True)
    assert copy.read_bytes() == path.read_bytes()


@pytest.mark.parametrize("text", ['[{"image_id": 1}]', '[\n{"image_id": 1}\n]'])
def test_resume_leaves_a_foreign_list_alone(tmp_path, text):
    path = tmp_path / "boxes.json"
    path.write_text(text)
    with pytest.raises(InputError, match="cannot be continued"):
        run(path, [Sample(tmp_path / "a.jpg")], resume=True)
    assert path.read_text() == text


def test_an_open_table_is_jaxposes_own_and_takes_no_second_writer(tmp_path):
    path, sample = tmp_path / "out.csv", Sample(tmp_path / "a.jpg")
    with closing(ResultTable(path)) as table:
        table.write(answer(sample))
        # This is the state that a kill leaves.
        check_outputs([path])
        with pytest.raises(InputError, match="Another run"):
            run(path, [Sample(tmp_path / "b.jpg")])
    assert [row["image"] for row in read(path)] == ["a.jpg"] * 2
