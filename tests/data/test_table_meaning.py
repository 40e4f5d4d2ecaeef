"""Tables that are well formed, and could still be taken to mean something else. They show a toy car's 16 views."""

import csv
import dataclasses
import math
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from jaxpose import rotations
from jaxpose.cli import app
from jaxpose.data import inspection, synthetic, video
from jaxpose.data.convention import Convention, recall
from jaxpose.data.sources import label, read_labelled, read_sources
from jaxpose.records.errors import InputError
from jaxpose.records.samples import VideoFrame

ANGLES = [round(22.5 * view) for view in range(16)]
IMAGES = [f"ring/{view:02}.png" for view in range(16)]
ELEVATIONS = [5 * view - 10 for view in range(16)]
BOX = (10, 8, 90, 60)
CORNERS = dict(zip(("x1", "y1", "x2", "y2"), BOX, strict=True))


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ring")
    for name, angle in zip(IMAGES, ANGLES, strict=True):
        Image.fromarray(synthetic.render(0, angle, size=(96, 64))).save(folder / Path(name).name)
    return folder


@pytest.fixture(autouse=True)
def project(ring, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ring").symlink_to(ring)


def rows(**columns):
    """A column is one value, or a list that is repeated."""
    columns = {**columns, **{k: v for k, v in {"image": IMAGES, "azimuth": ANGLES}.items() if k not in columns}}
    columns = {
        name: cells if isinstance(cells, list) else [cells] for name, cells in columns.items() if cells is not None
    }
    return [list(columns), *([cells[view % len(cells)] for cells in columns.values()] for view in range(16))]


def table(name="labels.csv", /, **columns):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows(rows(**columns))
    return name


def workbook(sheets, merged=""):
    def cell(value):
        return f'<c t="inlineStr"><is><t>{value}</t></is></c>' if isinstance(value, str) else f"<c><v>{value}</v></c>"

    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    with zipfile.ZipFile("labels.xlsx", "w") as book:
        entries = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="{kind}"><sheets>{entries}</sheets></workbook>')
        link = "<Relationships>{}</Relationships>".format
        book.writestr(
            "_rels/.rels", link(f'<Relationship Id="b" Type="{kind}/officeDocument" Target="xl/workbook.xml"/>')
        )
        links = (
            f'<Relationship Id="{name}" Type="{kind}/worksheet" Target="worksheets/{name}.xml"/>' for name in sheets
        )
        book.writestr("xl/_rels/workbook.xml.rels", link("".join(links)))
        for name, lines in sheets.items():
            data = "".join(f"<row>{''.join(map(cell, line))}</row>" for line in lines)
            book.writestr(f"xl/worksheets/{name}.xml", f"<worksheet><sheetData>{data}</sheetData>{merged}</worksheet>")
    return "labels.xlsx"


def values(samples, name="azimuth_deg"):
    return [getattr(sample, name) for sample in samples]


def film(name):
    with video.Writer(name, 8) as writer:
        for image in IMAGES:
            writer.write(np.asarray(Image.open(image)))
    return name


def test_a_row_that_starts_with_a_hash_is_data_if_it_reads_as_data():
    path = Path(table(instance=["blue", "#2 red", "#N/A", "# 4"]))
    path.write_text(f"# by image, in May\n{path.read_text()}# checked, see notes.txt\n")
    samples = read_labelled(path)
    assert values(samples) == ANGLES
    assert values(samples, "instance")[:4] == ["blue", "#2 red", None, "# 4"]
    path.write_text("image,azimuth\n# ring/00.png,0\nring/01.png,22\n# then a.png\n")
    assert values(read_labelled(path)) == [22]


@pytest.mark.parametrize(("confidence", "status"), [("high", "reviewed"), (0.9, "ok"), (3, "OK")])
def test_a_users_table_is_not_taken_for_results(confidence, status):
    path = table(azimuth=[(90 - angle) % 360 for angle in ANGLES], **CORNERS, confidence=confidence, status=status)
    assert values(read_labelled(path, convention=Convention(zero=90, sense="counterclockwise"))) == ANGLES


@pytest.mark.parametrize("more", [{}, {"elevation": ELEVATIONS, "roll": 1.5, "rotation_confidence": 0.5, "heading": 7}])
def test_old_and_new_results_keep_their_own_convention(more):
    status = ["OK"] * 15 + ["No_Object"]
    path = table(
        image=IMAGES, **CORNERS, azimuth=[*ANGLES[:15], ""], confidence=0.9, status=status, runner_up=3, **more
    )
    samples = read_labelled(path, convention=Convention(zero=1, unit="radians", box_format="xywh"))
    assert (values(samples), set(values(samples, "box"))) == (ANGLES[:15], {BOX})
    assert values(samples, "elevation_deg") == (ELEVATIONS[:15] if more else [None] * 15)


@pytest.mark.parametrize(
    ("headings", "cells", "box_format"),
    [
        ("xtl ytl xbr ybr", BOX, None),
        ("x0 y0 x1 y1", BOX, None),
        ("Roi.X1 Roi.Y1 Roi.X2 Roi.Y2", BOX, None),
        ("width height min_x min_y max_x max_y", (96, 64, *BOX), None),
        ("width height bb_left bb_top bb_width bb_height", (96, 64, 10, 8, 80, 52), None),
        ("bbox_x bbox_y bbox_w bbox_h", (10, 8, 80, 52), "xywh"),
        ("bbox", ["[10, 8, 80, 52]"], "xywh"),
    ],
)
def test_boxes_under_other_tools_headings(headings, cells, box_format):
    path = table(**dict(zip(headings.split(), cells, strict=True)))
    assert set(values(read_labelled(path, convention=Convention(box_format=box_format)), "box")) == {BOX}
    if box_format:
        with pytest.raises(InputError, match="box_format"):
            read_labelled(path)


@pytest.mark.parametrize(
    ("headings", "message"),
    [
        ("xmin ymin xmax ymx", "Is ymx meant to be ymax"),
        ("xmin ymin xmax ymx width height", "ymx"),
        ("xmin ymin xmx ymx", "xmx"),
        ("left top rigth bottom", "rigth"),
        ("x y w hieght", "hieght"),
        ("x y breite hoehe", "x, y, breite, hoehe look like a box"),
        ("xa ya xb yb", "xa, ya, xb, yb look like a box"),
        ("links oben rechts unten", "links, oben, rechts, unten look like a box"),
        ("x1 y1 x2 y2 x3 y3", "polygon"),
    ],
)
def test_columns_that_look_like_a_box_are_never_passed_over(headings, message):
    path = table(**dict(zip(headings.split(), (10, 8, 70, 50, 96, 64), strict=False)))
    for read in (read_labelled, read_sources):
        with pytest.raises(InputError, match=message):
            read(path)


@pytest.mark.parametrize(
    "columns",
    [
        {"width": 96, "height": 64},
        {"x": 3.5, "y": -1, "z": 40},
        {"fx": 500, "fy": 500, "cx": 48, "cy": 32, "width": 96, "height": 64},
        {"box": "shelf 3", "left": "yes"},
        {"day": [1, 2], "month": 5, "year": 2020, "price": [9000, 12000]},
        {"iso": 100, "aperture": 8, "shutter": 250, "focal": 50},
    ],
)
def test_other_columns_are_no_box(columns):
    assert set(values(read_labelled(table(**columns)), "box")) == {None}


@pytest.mark.parametrize("classes", [list(range(8)), list(range(1, 17)), [0, 2, 4, 6], [-1, 0, 1], [0, 1]])
def test_class_numbers_are_not_taken_for_degrees(classes):
    with pytest.raises(InputError, match=r"like the numbers of classes\. What do they mean"):
        read_labelled(table(azimuth=classes))
    with pytest.raises(InputError, match="classes"):
        label(IMAGES[: len(classes)], classes)
    assert values(read_labelled("labels.csv", convention=Convention(unit="degrees")))[1] == classes[1]


@pytest.mark.parametrize(
    ("angles", "mark"),
    [
        *((ANGLES, mark) for mark in (-999, 999, 9999, -1, -99, 65535, 1e30)),
        ([math.radians(angle - 180) for angle in ANGLES], -10),
        ([math.radians(angle) for angle in ANGLES], -999),
    ],
)
def test_a_mark_for_an_unknown_angle_is_named(angles, mark):
    convention = Convention(unit=None if angles is ANGLES else "radians")
    with pytest.raises(InputError, match=r"^labels.csv, row 17: the azimuth \S+ stands apart[^\n]*$"):
        read_labelled(table(azimuth=[*angles[:15], mark]), convention=convention)


@pytest.mark.parametrize("angles", [list(range(0, 1600, 100)), [-1, 1, -30, 170], [-99, 3, 150, -120], [0, 15, 30]])
def test_angles_that_only_resemble_marks_or_classes(angles):
    assert values(read_labelled(table(azimuth=angles)))[: len(angles)] == [angle % 360 for angle in angles]


@pytest.mark.parametrize("heading", ["split", "Subset"])
def test_test_rows_never_train(heading):
    path = table(**{heading: ["train", "Train", "TRAIN ", "Test"]})
    train, test = [angle for view, angle in enumerate(ANGLES) if view % 4 < 3], ANGLES[3::4]
    assert values(read_labelled(path)) == values(read_labelled(path, split="train")) == train
    assert values(read_labelled(path, default_split="test")) == values(read_labelled(path, split="TEST")) == test
    assert values(read_labelled(path, split="all")) == values(inspection.inspect(path).samples) == ANGLES


def test_validation_rows_and_rows_of_no_split():
    path = table(split=["train", "", "val", "test"])
    assert values(read_labelled(path)) == sorted(ANGLES[0::4] + ANGLES[1::4])
    assert values(read_labelled(path, default_split="test")) == ANGLES[3::4]
    assert values(read_labelled(table(split=["train", "val"]), default_split="test")) == ANGLES[1::2]
    with pytest.raises(InputError, match='split="all"'):
        read_labelled(table(split="test"))


def test_letter_case_does_not_part_an_instance_or_a_category():
    paths = [table("a.csv", instance=["Red van", "red  VAN"], category=["Car", "car"]), table(instance="RED VAN")]
    assert {(sample.instance, sample.category) for sample in read_labelled(paths)} == {
        ("Red van", "Car"),
        ("Red van", None),
    }


def test_mixed_categories_can_be_read_together():
    assert values(read_labelled(table(category=["car", "bus"]), mixed=True), "category") == ["car", "bus"] * 8
    assert values(read_labelled("labels.csv", mixed=True, category="bus")) == ANGLES[1::2]


def test_a_table_gives_a_detector_its_other_pictures_and_its_objects_with_no_angle():
    path = table(azimuth=[90, "", 45, 45], category=["car", "car", "bus", "bus"], **CORNERS)
    samples = read_labelled(path, default_category="car", background=True)
    assert [(s.azimuth_deg, s.box) for s in samples] == [(90, BOX), (None, BOX)] * 4 + [(None, None)] * 8
    assert sorted(map(str, values(samples, "image"))) == IMAGES


def test_a_workbook_reads_like_its_table():
    labels = [["Cars"], *rows(instance=[7, ""], elevation=1.234e1, **CORNERS)]
    merged = '<mergeCells><mergeCell ref="A3:A4"/></mergeCells>'
    samples = read_labelled(workbook({"notes": [["none"]], "labels": labels}, merged))
    assert (values(samples), values(samples, "instance")[:4]) == (ANGLES, ["7", "7", "7", None])
    assert {(sample.box, sample.elevation_deg) for sample in read_labelled(".")} == {(BOX, 12.34)}
    assert read_sources("labels.xlsx").count == 16
    with pytest.raises(InputError, match=r"2 sheets \(a, b\)"):
        read_labelled(workbook({"a": rows(), "b": rows()}))
    Path("labels.xlsx").write_bytes(Path("labels.xlsx").read_bytes()[:200])
    with pytest.raises(InputError, match="cannot read this workbook"):
        read_labelled("labels.xlsx")


def test_a_training_table_that_is_a_workbook_or_unreadable_never_gives_way_to_the_test_table():
    table("test.csv", azimuth=90)
    book = Path(workbook({"labels": rows()})).rename("train.xlsx")
    assert values(read_labelled(".")) == ANGLES
    book.unlink()
    Path("train.csv").write_text("image,azimuth", "utf-16")
    with pytest.raises(InputError, match=r"train\.csv is in UTF-16"):
        read_labelled(".")


def test_elevation_and_roll_in_any_rows_and_either_unit():
    samples = read_labelled(
        table(elevation=[20, "", "NA", -90], roll=[-5, 350, "", 180]), convention=Convention(zero=9)
    )
    assert [(s.elevation_deg, s.roll_deg) for s in samples[:4]] == [(20, -5), (None, -10), (None, None), (-90, -180)]
    radians = {"elevation": [0.5, 1.571], "roll": -0.25}
    for path, unit in (
        (table("a.csv", azimuth=[0.1, 3], **radians), "radians"),
        (table(**{f"{name} (rad)": cells for name, cells in radians.items()}), None),
    ):
        first, second, *_ = read_labelled(path, convention=Convention(unit=unit))
        assert (first.elevation_deg, second.elevation_deg, first.roll_deg) == pytest.approx((28.648, 90, -14.324), 1e-4)


@pytest.mark.parametrize(
    "columns",
    [
        {"elevation": [312, 1250, 87, 455]},
        {"elevation": 350},
        {"elevation": [1.2, 1.65]},
        {"azimuth": [f"{angle}°" for angle in ANGLES], "elevation": 1.5},
        {"elevation": ["12 m", "30 m"]},
        {"elevation": ["low", "high"]},
        {"elevation": [1, 2, 3]},
        {"Elevation (m)": ELEVATIONS},
        {"elevation_px": ELEVATIONS},
        {"latitude": 51.5, "elevation": ELEVATIONS},
        {"pitch": 10, "roll": [-20, 20]},
    ],
)
def test_a_column_that_is_not_our_angle_is_left_out_and_named(columns, caplog):
    samples = read_labelled(table(**columns))
    assert values(samples) == ANGLES
    assert {*values(samples, "elevation_deg"), *values(samples, "roll_deg")} == {None}
    assert "is not learned" in caplog.text


def test_a_heading_in_degrees_settles_a_doubt():
    assert values(read_labelled(table(**{"elevation (deg)": [1.2, 1.65]})), "elevation_deg") == [1.2, 1.65] * 8


@pytest.mark.parametrize(("name", "stray"), [("elevation", 155), ("elevation", -999), ("roll", 999), ("roll", "?")])
def test_a_stray_elevation_or_roll_is_named(name, stray):
    with pytest.raises(InputError, match=f"row 17: the {name} .*leave the cell empty"):
        read_labelled(table(**{name: [*ELEVATIONS[:15], stray]}))


def test_head_poses_are_converted_once_they_are_named():
    path = table(azimuth=None, yaw=[60, -30], pitch=[10, -20], roll=[25, 0])
    with pytest.raises(InputError, match='format="head-pose"'):
        read_labelled(path)
    first, second, *_ = read_labelled(path, format="head-pose")
    matrix = rotations.from_angles(first.azimuth_deg, first.elevation_deg, first.roll_deg)
    assert rotations.to_head_pose(matrix) == pytest.approx((60, 10, 25))
    assert (second.azimuth_deg, second.elevation_deg, second.roll_deg) == pytest.approx((330, 20, 0))


def test_three_angles_from_arrays():
    samples = label(IMAGES[:3], [0, 90, 180], elevations=[10, None, np.nan], rolls=np.array([190, 0, np.nan]))
    assert [(s.elevation_deg, s.roll_deg) for s in samples] == [(10, -170), (None, 0), (None, None)]
    (sample,) = label(IMAGES[:1], [1], elevations=[math.pi / 4], convention=Convention(unit="radians"))
    assert sample.elevation_deg == pytest.approx(45)
    with pytest.raises(InputError, match="picture 1: the elevation of 120"):
        label(IMAGES[:2], [0, 90], elevations=[0, 120])


@pytest.mark.parametrize(("cells", "tracks"), [([7, "", "3.0", -1], [7, None, 3, None]), (["b", "a", "B"], [0, 1, 0])])
def test_a_tables_tracks_are_kept(cells, tracks):
    assert values(read_sources(table(track=cells)), "track")[: len(tracks)] == tracks


def remembering(kinds, **fields):
    return {"convention": dataclasses.asdict(Convention(**fields)), "data_kinds": kinds}


def test_a_remembered_zero_holds_only_for_data_of_the_same_kind():
    shifted = [angle + 90 for angle in ANGLES]
    path = table(azimuth=shifted)
    info = remembering(read_labelled(path, convention=Convention(zero=90)).kinds, zero=90)
    assert values(read_labelled(path, convention=recall(info))) == ANGLES
    assert values(read_labelled(path, convention=recall(info, zero=0)))[0] == 90
    assert values(label(IMAGES, ANGLES, convention=recall(info))) == ANGLES
    for angle in (0, 90):
        Path(f"views/{angle}").mkdir(parents=True)
        Path(f"views/{angle}/a.png").symlink_to(Path(IMAGES[0]).absolute())
    assert values(read_labelled("views", convention=recall(info))) == [0, 90]
    # A model that does not record its kinds of data.
    assert values(label(IMAGES, shifted, convention=recall(remembering(None, zero=90)))) == ANGLES


def test_a_remembered_unit_does_not_outvote_the_numbers():
    info = remembering(None, unit="radians", zero=1.0, box_unit="fractions", box_format="cxcywh")
    samples = read_labelled(table(**CORNERS), convention=recall(info))
    assert (values(samples), samples[0].box) == (ANGLES, BOX)
    with pytest.raises(InputError, match="look like radians"):
        read_labelled(table(azimuth=[0.5, 3.1]), convention=recall(remembering(None, unit="degrees")))


def test_a_remembered_box_format_holds_only_where_it_fits():
    sizes = table("sizes.csv", x=10, y=8, w=80, h=52)
    info = remembering(read_labelled(sizes, convention=Convention(box_format="xywh")).kinds, box_format="xywh")
    for path in (sizes, table(**CORNERS)):
        assert read_labelled(path, convention=recall(info))[0].box == BOX
    with pytest.raises(InputError, match="fit as two corners"):
        read_labelled(table(x1=30, y1=20, x2=90, y2=60), convention=recall(remembering(None, box_format="xywh")))


def test_a_remembered_turn_labels_a_video_but_never_a_plain_folder():
    info = remembering(["turntable"], turn="clockwise", start=90)
    with pytest.raises(InputError, match="found no labels"):
        read_labelled("ring", convention=recall(info))
    for data, convention in (("ring", recall(info, turn="clockwise")), (film("turn.mp4"), recall(info))):
        assert values(read_labelled(data, convention=convention))[0] == 90
    with pytest.raises(InputError, match="say which way"):
        read_labelled("turn.mp4", convention=recall(remembering(["3dobject"], turn="clockwise")))


def run(command, status=0):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_inspect_writes_the_labels_that_fit_would_use():
    columns = {
        "elevation": ELEVATIONS,
        "instance": "=a",
        "split": ["train"] * 3 + ["test"],
        "difficult": [1] + [0] * 15,
    }
    table(azimuth=["front", "left", *ANGLES[2:]], x=10, y=8, w=80, h=52, **columns)
    printed = run("inspect labels.csv --zero 90 --box-format xywh --out sub/used.csv")
    assert "11  with elevation, from -5 to 60 degrees" in printed
    assert "--split all" in printed

    def facts(path, **fields):
        samples = [sample for sample in read_labelled(path, convention=Convention(**fields)) if not sample.difficult]
        return [(s.image.resolve(), s.azimuth_deg, s.spread_deg, s.elevation_deg, s.box, s.instance) for s in samples]

    expected = facts("labels.csv", zero=90, box_format="xywh")
    assert facts("sub/used.csv") == facts("sub/used.csv", zero=90, box_format="xywh") == expected


def test_inspect_writes_a_videos_frames_and_replaces_nothing_of_the_users():
    film("turn.mp4")
    kept = Path(table()).read_text()
    assert "--overwrite" in run("inspect turn.mp4 --turn clockwise --out labels.csv", status=2)
    run(f"inspect {table('bad.csv', azimuth=[0, 1, 2])} --out labels.csv --overwrite", status=1)
    assert Path("labels.csv").read_text() == kept
    run("inspect turn.mp4 --turn clockwise --pace even --out labels.csv --overwrite")
    samples, expected = read_labelled("labels.csv"), read_labelled("turn.mp4", convention=Convention(turn="clockwise"))
    assert values(samples, "image") == [VideoFrame(Path("turn.mp4"), index) for index in range(16)]
    assert values(samples) == pytest.approx(values(expected), abs=0.01)
