import csv
import io
import math
import unicodedata

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from jaxpose.data.convention import Convention
from jaxpose.data.formats import spreadsheet
from jaxpose.data.results import ResultTable
from jaxpose.data.sources import read_labelled, read_sources
from jaxpose.records.errors import InputError
from jaxpose.records.predictions import Row
from jaxpose.records.samples import Sample

seeded = settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])

CLEAN = """image,azimuth,x1,y1,x2,y2,instance,difficult
img/a.png,12.5,10,20.5,1200,90,one,0
img/café.png,315,5,6,70,80,Zoë,1
"""
EXPECTED = [("a.png", 12.5, (10, 20.5, 1200, 90), "one", False), ("café.png", 315, (5, 6, 70, 80), "Zoë", True)]
EUROPEAN = CLEAN.replace(",", ";").replace(".5", ",5")


@pytest.fixture
def write(tmp_path):
    (tmp_path / "img").mkdir()
    for name in ("img/a.png", "img/café.png", "=b.png"):
        Image.new("L", (2000, 100)).save(tmp_path / name)

    def write(text, name="labels.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


def facts(samples):
    return [(s.image.name, s.azimuth_deg, s.box, s.instance, s.difficult) for s in samples]


def table(header, *rows):
    return "\n".join([f"image,{header}", *(f"img/a.png,{row}" for row in rows)])


VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "quoted decimal commas": CLEAN.replace("12.5", '"12,5"').replace("20.5", '"20,5"'),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "header case and spaces": CLEAN.replace("image,azimuth,x1", " Image , AZIMUTH (°),X 1"),
    "title": "Cars, by image; May\nsep=;\n\n" + EUROPEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,,,\n"),
    "comments and a second header": CLEAN.replace("0\nimg", "0\n# more, later\n" + CLEAN.split()[0] + "\nimg"),
    "backslashes": CLEAN.replace("img/", ".\\img\\"),
    "letter case of a path": CLEAN.replace("img/a.png", "IMG/A.PNG"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "degree sign": CLEAN.replace("315", "315 °"),
    "negative angle": CLEAN.replace("315", "\u221245"),
    "more than a turn": CLEAN.replace("315", "675"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "thousands": CLEAN.replace("1200", '"1,200"'),
    "European thousands": EUROPEAN.replace("1200", "1.200"),
    "spaced thousands": EUROPEAN.replace("1200", "1\xa0200,0"),
    "an index and a spare column": "".join(f"{n or ''},{line},\n" for n, line in enumerate(CLEAN.splitlines())),
    "words for flags": CLEAN.replace(",0\n", ",FALSE\n").replace(",1\n", ",yes\n"),
    "a short row": CLEAN.replace("one,0", "one"),
    "xmin and ymin": CLEAN.replace("x1,y1,x2,y2", "xmin,ymin,xmax,ymax"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_table_as_people_save_it_reads_like_a_clean_one(write, name):
    assert facts(read_labelled(write(VARIANTS[name]))) == EXPECTED


def test_a_degree_sign_saved_by_excel_on_windows(write):
    assert read_labelled(write(table("azimuth", "45°").encode("cp1252")))[0].azimuth_deg == 45


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table("azimuth", "0.5", "3.14", "-1.57"), "look like radians.*unit="),
        (table("azimuth,x1,y1,x2,y2", "0,0.1,0.2,0.5,0.9"), "look normalised.*box_unit="),
        (table("azimuth,x1,y1,x2,y2", "0,500,50,80,30", "9,700,10,90,40"), "width and a height.*box_format="),
        (table("azimuth,x,y,w,h", "0,500,50,80,30"), "corner or the centre.*box_format="),
        (table("azimuth,x1,y1,x2,y2", "0,5,5,5,50"), "row 2: the box 5, 5, 5, 50 is empty"),
        (table("azimuth,x1,y1,x2,y2", "0,5,100,50,150"), "row 2: .* outside the 2000 x 100 picture"),
        (table("azimuth,x1,y1,x2,y2", "0,5,,50,50"), "row 2: the box is not four numbers"),
        (table("azimuth,x1,y1", "0,5,5"), "Add x2, y2"),
        (table("azimuth", "10", "12,5"), "row 3 has more cells"),
        (table("azimuth,note", '10,"big', "20,"), "row 2 has a quote mark"),
        (table("azimuth", "10", ""), "row 3: the azimuth is empty"),
        (table("azimuth", "nan"), "row 2: the azimuth 'nan' is not an angle"),
        (table("azimuth", "1e999"), "row 2: the azimuth '1e999' is not an angle"),
        (table("azimuth,difficult", "1,maybe"), "row 2: difficult is 'maybe'"),
        (table("azimuth,Azimuth", "1,2"), "two columns named azimuth"),
        (table("yaw", "10"), "no column named azimuth. It has: image, yaw"),
        (table("azimuth,category", "10,car", "20,bus"), "mixes categories: bus, car.*category="),
        (table("azimuth"), "found no labelled object"),
        ("image;azimuth;x1;y1;x2;y2\nimg/a.png;0;5;5;1.200;50", "row 2: 1.200 could be a decimal or thousands"),
        ("title\n\nimage,azimuth\nimg/gone.png,1", "row 4: .*gone.png: no such file"),
        (CLEAN.encode("cp1252"), r"row 3: .*CSV \(UTF-8\)"),
        (CLEAN.encode("utf-16"), r"CSV \(UTF-8\)"),
        ("", "found no header"),
    ],
)
def test_a_fault_or_an_ambiguity_is_named(write, text, message):
    with pytest.raises(InputError, match=f"labels.csv.*{message}"):
        read_labelled(write(text))


@pytest.mark.parametrize(
    ("header", "cells", "convention", "azimuths"),
    [
        ("azimuth", ["0.5", "3.5"], Convention(unit="degrees"), [0.5, 3.5]),
        ("azimuth", ["0.5°", "3.5°"], None, [0.5, 3.5]),
        ("azimuth", [math.pi, -math.pi / 2], Convention(unit="radians"), [180, 270]),
        ("azimuth_rad", [math.pi, -math.pi / 2], None, [180, 270]),
        ("azimuth", [90, 100], Convention(zero=90, sense="counterclockwise"), [0, 350]),
        ("azimuth (deg)", [90, 100], Convention(zero=math.pi / 2, unit="radians"), [0, 10]),
        ("azimuth", ["Front", "rear left"], None, [0, 135]),
    ],
)
def test_a_stated_zero_sense_and_unit(write, header, cells, convention, azimuths):
    samples = read_labelled(write(table(header, *cells)), convention=convention)
    assert [sample.azimuth_deg for sample in samples] == pytest.approx(azimuths)


def test_a_remembered_unit_does_not_garble_another_table(write):
    for convention in (Convention(unit="radians"), Convention(box_unit="fractions")):
        with pytest.raises(InputError, match="cannot be"):
            read_labelled(write(CLEAN), convention=convention)


@pytest.mark.parametrize(
    ("header", "cells", "convention"),
    [
        ("x1,y1,x2,y2", "500,50,100,30", Convention(box_format="xywh")),
        ("x1,y1,x2,y2", "0.25,0.5,0.3,0.8", Convention(box_unit="fractions")),
        ("x,y,w,h", "0.275,0.65,0.05,0.3", Convention(box_format="cxcywh", box_unit="fractions")),
        ("left,top,width,height", "500,50,100,30", None),
        ("x_center,y_center,width,height", "550,65,100,30", None),
    ],
)
def test_a_stated_box_layout(write, header, cells, convention):
    (sample,) = read_labelled(write(table(f"azimuth,{header}", f"0,{cells}")), convention=convention)
    assert sample.box == pytest.approx((500, 50, 600, 80))


def test_sizes_that_pass_for_corners_are_caught_by_where_they_end(write):
    sizes = [f"0,{100 + 20 * n},20,{900 + 20 * n},{55 + n}" for n in range(15)]
    with pytest.raises(InputError, match="width and a height"):
        read_labelled(write(table("azimuth,x1,y1,x2,y2", *sizes)))
    centred = [f"0,{100 + n},{n},{1900 - n},{100 - n}" for n in range(15)]
    assert len(read_labelled(write(table("azimuth,x1,y1,x2,y2", *centred)))) == 15


def test_a_box_partly_outside_and_a_row_without_one(write):
    samples = read_labelled(write(table("azimuth,x1,y1,x2,y2", "0,-20,-5,50,150", "0,,,,")))
    assert [sample.box for sample in samples] == [(-20, -5, 50, 150), None]


def test_categories_and_splits(write):
    path = write(table("azimuth,category,split", "10,Car,train", "20,car,test", "30,bus,test"))
    assert [s.azimuth_deg for s in read_labelled(path, category="CAR", split="all")] == [10, 20]
    assert [s.azimuth_deg for s in read_labelled(path, default_category="car", split="test")] == [20]
    with pytest.raises(InputError, match=r"no category named cow. It has: bus, car"):
        read_labelled(path, category="cow", split="all")
    assert len(read_labelled(write(CLEAN), category="cow")) == 2
    with pytest.raises(InputError, match="no split named test"):
        read_labelled(write(CLEAN), split="test")


def test_a_folder_of_tables_has_splits(write):
    write(table("azimuth", 10), "train.csv")
    folder = write(table("azimuth", 20), "test.csv").parent
    assert [s.azimuth_deg for s in read_labelled(folder)] == [10]
    assert [s.azimuth_deg for s in read_labelled(folder, default_split="test")] == [20]


def test_for_predict_a_bad_row_keeps_its_place(write):
    rows = ["0,5,5,50,50", "x,5,5,oops,50", ",50,50,5,5"]
    samples = list(read_sources(write(table("azimuth,x1,y1,x2,y2", *rows) + "\ngone.png,,,,,")))
    assert [sample.image.name for sample in samples] == ["a.png"] * 3 + ["gone.png"]
    np.testing.assert_array_equal([s.box for s in samples[:3]], [[5, 5, 50, 50], [5, 5, np.nan, 50], [50, 50, 5, 5]])


@pytest.mark.parametrize("name", ["out.csv", "elsewhere/out.csv", "out.json"])
def test_predicts_own_table_feeds_back_whatever_the_convention(write, tmp_path, name):
    first, second = Sample(tmp_path / "=b.png", instance="=1"), Sample(tmp_path / "img/café.png")
    output = ResultTable(tmp_path / name)
    output.write([Row(first, 0, box=(1, 2, 30, 40), azimuth=1.5), Row(second, 1, box=(1, 2, 30, 40), azimuth=2.5)])
    output.write([Row(second, 2, "no_object"), Row(Sample(tmp_path / "gone.png"), 3, "error", "no such file")])
    output.close()
    samples = read_labelled(tmp_path / name, convention=Convention(zero=90, box_format="xywh"))
    assert facts(samples) == [
        ("=b.png", 1.5, (1, 2, 30, 40), "=1", False),
        ("café.png", 2.5, (1, 2, 30, 40), None, False),
    ]


def test_too_many_rows_are_refused(write):
    with pytest.raises(InputError, match="over the limit of 1,000,000 rows"):
        read_labelled(write("image,azimuth\n" + "a,1\n" * (spreadsheet.MAX_ROWS + 1000)))


@seeded
@given(
    rows=st.lists(
        st.tuples(st.integers(-72000, 72000), st.text('ab ,;"é\t', min_size=1).map(lambda text: f"z{text}z")),
        min_size=1,
    ),
    delimiter=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    order=st.permutations(range(3)),
)
def test_any_dialect_round_trips(write, rows, delimiter, mark, ending, quoting, order):
    lines = [("image", "azimuth", "instance"), *(("img/a.png", str(n / 100).replace(".", mark), s) for n, s in rows)]
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator=ending, quoting=quoting)
    writer.writerows([line[index] for index in order] for line in lines)
    samples = read_labelled(write(text.getvalue()), convention=Convention(unit="degrees"))
    assert [(s.azimuth_deg, s.instance) for s in samples] == [(n / 100 % 360, name) for n, name in rows]


@seeded
@given(st.integers(0, len(CLEAN)), st.integers(0, 9), st.text(',;"\n\r\0.-e9/\\°~') | st.just("x" * 5000))
def test_a_damaged_table_gives_sound_samples_or_a_clear_error(write, place, length, damage):
    path = write(CLEAN[:place] + damage + CLEAN[place + length :])
    for read in (read_sources, read_labelled):
        try:
            samples = list(read(path))
        except InputError as error:
            assert "labels.csv" in str(error)
        else:
            assert read is read_sources or all(0 <= s.azimuth_deg < 360 and s.image.is_file() for s in samples)
