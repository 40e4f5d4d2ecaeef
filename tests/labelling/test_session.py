import errno
import os

import pytest

from jaxpose import InputError, Sample
from jaxpose.data.convention import Convention
from jaxpose.data.sources import read_labelled
from jaxpose.labelling import assistant
from jaxpose.labelling.session import OutOfDateError, gather
from jaxpose.labelling.state import describe
from jaxpose.runtime.outputs import check_outputs


def confirm(session, azimuth, status="corrected", **tilts):
    session.decide(session.shown[0].id, status, azimuth_deg=azimuth, **tilts)


def skip(session):
    session.decide(session.shown[0].id, "skipped")


def shown(session):
    return session.shown[0].sample.image.name, session.shown[0].sample.box


def test_fit_reads_the_table_with_its_skipped_and_unfinished_rows(desk):
    desk.add("a.jpg", "b.jpg", "c.jpg")
    session, _ = desk.start(category="car")
    assert not desk.out.exists()
    confirm(session, 3, "accepted")
    skip(session)
    confirm(session, 2, elevation_deg=20, roll_deg=-4)

    assert desk.rows("image", "azimuth", "elevation", "x1", "category", "label_status") == [
        ("photos/a.jpg", "3", "", "10", "car", "accepted"),
        ("photos/a.jpg", "", "", "100", "car", "skipped"),
        ("photos/b.jpg", "2", "20", "10", "car", "corrected"),
        ("photos/b.jpg", "", "", "100", "car", ""),
    ]
    # A convention that is stated for the user's other data does not turn these labels.
    labels = read_labelled(desk.out, convention=Convention(zero=90))
    assert [(s.azimuth_deg, s.elevation_deg, s.roll_deg, s.box) for s in labels] == [
        (3, None, None, (10, 20, 90, 100)),
        (2, 20, -4, (10, 20, 90, 100)),
    ]
    with pytest.raises(InputError, match="stays"):
        check_outputs([desk.out])


def test_a_second_run_goes_on_with_a_corrected_box_and_all_that_is_left(desk):
    desk.add("a.jpg", "b.jpg")
    session, _ = desk.start(category="car")
    session.set_box(session.shown[0].id, (0, 100, 30, 128), is_new=False)
    confirm(session, 200)

    session, _ = desk.start(category="car")
    assert shown(session) == ("a.jpg", (100, 20, 180, 100))
    state = describe(session)
    assert (state["labelled"], state["left"], state["coverage"].index(1)) == (1, 3, 7)
    assert state["errors"]["corrected"] == {"count": 1, "median": 160}
    confirm(session, 90)
    assert desk.rows("azimuth", "x1") == [("200", "0"), ("90", "100")]


def test_a_users_table_keeps_its_title_rows_columns_and_style(desk):
    desk.add("a.jpg", "b.jpg", "c.jpg")
    lines = [
        "Parts, March",
        "Image;Azimuth (deg);xmin;ymin;xmax;ymax;My note",
        'photos/a.jpg;12,5;;;;;"one; ""two"""',
        "# checked so far",
        "photos\\B.JPG;;1,5;2;60;70;Größe",
        "gone.jpg;-90;;;;;=1+1",
    ]
    desk.out.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    session, _ = desk.start()
    assert describe(session)["errors"]["given"]["count"] == 2
    confirm(session, 45)
    session.set_box(session.shown[0].id, (5, 6, 70, 80), is_new=False)
    skip(session)
    assert desk.out.read_bytes().decode().split("\r\n") == [
        "\ufeffParts, March",
        f"{lines[1]};convention;label_status",
        f"{lines[2]};;",
        lines[3],
        "photos\\B.JPG;45;1,5;2;60;70;Größe;jaxpose;corrected",
        f"{lines[5]};;",
        "photos/c.jpg;;5;6;70;80;;jaxpose;skipped",
        "",
    ]


def test_a_box_alone_leaves_a_users_table_fit_to_read(desk):
    desk.add("a.jpg", "b.jpg")
    desk.out.write_text("image,azimuth\nphotos/a.jpg,30\n")
    session, _ = desk.start()
    session.set_box(session.shown[0].id, (5, 6, 70, 80), is_new=False)
    assert desk.rows("azimuth", "x1") == [("30", ""), ("", "5")]
    assert [sample.azimuth_deg for sample in read_labelled(desk.out)] == [30]


def test_angles_that_come_with_the_photos_are_no_labels(desk):
    desk.add("a.jpg")
    samples = [Sample(desk.photos / "a.jpg", 90.0, (left, 0, left + 50, 50), spread_deg=45) for left in (0, 60)]
    assert [item.sample.azimuth_deg for item in gather(samples, [], None) if item.waits] == [None, None]


def test_a_list_of_pictures_is_filled_in_where_it_stands(desk):
    desk.add("a.jpg", "b.jpg")
    desk.out.write_text("image,split\nphotos/b.jpg,train\nphotos/a.jpg,test\n")
    session, _ = desk.start(desk.out, "car")
    confirm(session, 30)
    assert desk.rows("image", "split", "azimuth", "x1") == [
        ("photos/b.jpg", "train", "", ""),
        ("photos/a.jpg", "test", "30", "10"),
        ("photos/a.jpg", "test", "", "100"),
    ]


def test_another_table_lends_its_boxes_and_columns_but_not_its_angles(desk):
    desk.add("a.jpg")
    source = desk.photos / "objects.csv"
    source.write_text("image,azimuth,left,top,width,height,Shelf no.\na.jpg,77,1,2,50,60,7\na.jpg,88,90,2,50,60,8\n")
    session, _ = desk.start(source)
    confirm(session, 10)
    expected = [("photos/a.jpg", "10", "51", "7"), ("photos/a.jpg", "", "140", "8")]
    assert desk.rows("image", "azimuth", "x2", "Shelf no.") == expected
    assert describe(desk.start(source)[0])["left"] == 1


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("shopping list\nmilk\n", "no header"),
        ("image,azimuth,confidence,status,runner_up\nphotos/a.jpg,10,0.5,ok,190\n", "a model's answers"),
        ("image,left,top,width,height\nphotos/a.jpg,1,2,30,40\n", "two corners"),
        ("image,azimuth (rad)\nphotos/a.jpg,1.5\n", "radians"),
        ("image,azimuth\nphotos/a.jpg,1.5\nphotos/a.jpg,2.5\n", "radians"),
        ("image,azimuth\nphotos/a.jpg,about ten\n", "row 2"),
    ],
)
def test_a_table_that_labels_would_spoil_is_refused_and_left_alone(desk, content, complaint):
    desk.add("a.jpg")
    desk.out.write_text(content)
    with pytest.raises(InputError, match=complaint):
        desk.open()
    assert desk.out.read_text() == content


def test_undo_takes_labels_back_in_turn_and_skipped_objects_can_return(desk):
    desk.add("a.jpg", "b.jpg", "c.jpg")
    session, settle = desk.start()
    confirm(session, 10, elevation_deg=5, roll_deg=0)
    skip(session)
    session.undo()
    assert shown(session)[0] == "b.jpg"
    session.undo()
    session.undo()
    assert desk.rows("azimuth", "elevation", "label_status") == [("", "", "")] * 2
    assert describe(session)["shown"][0]["undone"] == {"azimuth": 10, "elevation": 5, "roll": 0}
    for _ in range(3):
        skip(session)

    session, settle = desk.start()
    assert not session.shown
    session.revisit()
    settle()
    confirm(session, 20)
    assert desk.rows("azimuth", "label_status") == [("20", "corrected"), ("", "skipped"), ("", "skipped")]


def test_a_failed_save_changes_nothing_and_can_be_repeated(desk, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    desk.add("a.jpg", "b.jpg")
    session, _ = desk.start()
    confirm(session, 10)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", full)
        confirm(session, 20)
    assert (desk.rows("azimuth"), describe(session)["labelled"]) == ([("10",)], 1)
    confirm(session, 30)
    assert desk.rows("azimuth") == [("10",), ("30",)]


def test_edits_by_another_program_and_stale_requests_are_never_written_over(desk):
    desk.add("a.jpg", "b.jpg")
    session, _ = desk.start()
    first = session.shown[0].id
    confirm(session, 10)
    with pytest.raises(OutOfDateError):
        session.decide(first, "accepted", azimuth_deg=99)
    desk.out.write_text(desk.out.read_text().replace(",10,", ",125,"))
    with pytest.raises(InputError, match="Another program"):
        confirm(session, 20)
    assert desk.rows("azimuth") == [("125",)]


def test_odd_names_stay_text_and_are_found_again(desk):
    desk.out = desk.photos / "labels.csv"
    names = ["=cmd().jpg", 'a,"b".jpg', os.fsdecode(b"caf\xe9.jpg"), "# 1.jpg"]
    desk.add(*names, "line\nbreak.jpg")
    session, _ = desk.start()
    assert "line break" in describe(session)["problems"][0]
    for azimuth in range(0, 240, 60):
        confirm(session, azimuth)
    assert ("./=cmd().jpg",) in desk.rows("image")
    assert {sample.image.name for sample in read_labelled(desk.out)} == set(names)
    assert describe(desk.start()[0])["left"] == 0


def test_pictures_without_the_object_come_last_and_damaged_ones_are_named(desk):
    desk.add("empty.jpg", "z.jpg")
    (desk.photos / "damaged.jpg").write_text("no picture")
    session, settle = desk.start(category="car")
    assert "damaged.jpg" in describe(session)["problems"][0]
    for _ in range(2):
        assert shown(session)[0] == "z.jpg"
        skip(session)
        settle()
    assert shown(session) == ("empty.jpg", None)
    assert session.shown[0].unfound


def test_only_a_window_of_many_photos_is_read_ahead(desk, monkeypatch):
    monkeypatch.setattr(assistant, "MAX_WAITING", 3)
    desk.add(*(f"{number}.jpg" for number in range(8)))
    session, settle = desk.start()
    assert sum(item.stored is not None for item in session.items) == 3
    for _ in range(8):
        confirm(session, 0)
        settle()
    assert len(set(desk.rows("image"))) == 8
