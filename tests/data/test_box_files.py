"""The boxes of the user's own detector, for toy cars."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from jaxpose.cli import app
from jaxpose.data import box_classes, box_rules, synthetic, video
from jaxpose.data.convention import Convention
from jaxpose.data.sources import read_sources
from jaxpose.records.errors import InputError

BOX, YOLO, COCO = (40, 20, 80, 40), "0.6 0.6 0.4 0.4", [40, 20, 40, 20]
KITTI = "0.00 0 -1.67 40 20 80 40 1.41 1.58 4.36 3.18 2.27 34.38 -1.58"
PERSON = "0.1 0.5 0.1 0.8"


@pytest.fixture(scope="module")
def pixels():
    return synthetic.render(0, 45, size=(100, 50))


@pytest.fixture(scope="module")
def clip(pixels, tmp_path_factory):
    with video.Writer(path := tmp_path_factory.mktemp("video") / "clip.mp4", 6) as writer:
        for _ in range(9):
            writer.write(pixels)
    return path


@pytest.fixture(autouse=True)
def photos(pixels, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("photos", "labels"):
        Path(folder).mkdir()
    for number in (1, 2, 3):
        Image.fromarray(pixels).save(f"photos/img_{number}.png")


def texts(**files):
    for name, text in files.items():
        Path(f"labels/{name}.txt").write_text(text)
    return "labels"


def coco(*records, **whole):
    records = [{"image_id": "img_1", "category_id": 3, "bbox": COCO, **record} for record in records]
    Path("boxes.json").write_text(json.dumps({"annotations": records, **whole} if whole else records))
    return "boxes.json"


def read(boxes, sources="photos", default_category="car", **options):
    return list(read_sources(sources, boxes, default_category=default_category, **options))


def found(*arguments, **options):
    """Each box, and None for each picture with no object."""
    samples = read(*arguments, **options)
    assert all(sample.box or sample.score == 0 for sample in samples)
    return [sample.box and tuple(round(edge) for edge in sample.box) for sample in samples]


def test_cocos_numbers():
    assert (len(box_classes.COCO_INDICES), max(box_classes.COCO_IDS)) == (80, 90)
    assert [box_classes.COCO_INDICES[n] for n in (2, 16, 41, 56, 79)] == ["car", "dog", "cup", "chair", "toothbrush"]
    assert [box_classes.COCO_IDS[n] for n in (3, 18, 47, 62, 72)] == ["car", "dog", "cup", "chair", "tv"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"img_1": f"0 {PERSON}", "classes": "person\nbicycle\ncar"}, [None] * 3),
        ({"img_1": f"0 {PERSON}", "classes": "person"}, [None] * 3),
        ({"img_1": f"1 {PERSON}\n0 {YOLO}", "classes": "Car\nperson"}, [BOX, None, None]),
        ({"img_1": f"0 {PERSON}", "img_2": f"0 {PERSON}\n2 {YOLO}"}, [None, BOX, None]),
        ({"img_1": f"16 {PERSON}"}, [None] * 3),
        ({"img_1": f"car {YOLO}\nperson {PERSON}"}, [BOX, None, None]),
        ({"img_1": f"Pedestrian {KITTI}", "img_3": f"Car {KITTI} 0.9\nDontCare {KITTI}"}, [None, None, BOX]),
        ({"img_1": f"Cyclist {KITTI}"}, [None] * 3),
        ({"IMG_01": f"2 {YOLO}"}, [BOX, None, None]),
        ({"img_1": ""}, [None] * 3),
        ({}, [None] * 3),
    ],
)
def test_only_the_models_class_is_taken(files, expected):
    assert found(texts(**files)) == expected


def test_class_names_in_a_data_sets_yaml_win_over_cocos():
    Path("data.yaml").write_text("names: [car, sign, person]")
    assert found(texts(img_1=f"0 {YOLO}\n2 {PERSON}")) == [BOX, None, None]


def test_a_class_that_may_or_may_not_be_the_models_is_asked_for():
    with pytest.raises(InputError, match=r"class numbers \(0\) but no names.*category=2"):
        read(texts(img_1=f"0 {YOLO}"))
    assert found("labels", category=0) == found("labels", default_category="face") == [BOX, None, None]
    assert found("labels", category="2") == [None] * 3
    with pytest.raises(InputError, match=r"no class named car\. It has: vehicle"):
        read(texts(classes="vehicle"))
    assert found("labels", category="Vehicle") == found("labels", category="0") == [BOX, None, None]


def test_a_model_of_any_object_takes_every_class_or_the_named_one():
    boxes = texts(img_1=f"0 {PERSON}\n16 {YOLO}")
    assert len(read(boxes, default_category=None, mixed=True)) == 4
    assert found(boxes, default_category=None, mixed=True, category="dog") == [BOX, None, None]
    assert len(read(None, default_category=None, category="dog")) == 3
    with pytest.raises(InputError, match="mixes categories: 0, 16"):
        read(boxes, default_category=None)


def test_json_has_cocos_ids_unless_it_names_its_classes():
    assert found(coco({}, {"image_id": "img_2", "category_id": 1})) == [BOX, None, None]
    assert found(coco({"category_id": 18})) == found(coco({"category_name": "dog"})) == found(coco()) == [None] * 3
    assert found(coco({"category_id": None, "label": "person"})) == [None] * 3
    with pytest.raises(InputError, match="no names"):
        read(coco({}, {"category_id": 0}))


@pytest.mark.parametrize(
    ("ends", "expected"),
    [
        (["0.9", "1"], [(0.9, None), (1, None)]),
        (["1", "2"], [(None, 1), (None, 2)]),
        (["1", ""], [(None, 1), (None, None)]),
        (["0.9 1", "0.8"], [(0.9, 1), (0.8, None)]),
        (["1.000", "1.000"], [(1, None), (1, None)]),
    ],
)
def test_a_track_id_is_not_a_score(ends, expected):
    samples = read(texts(img_1="\n".join(f"2 {YOLO} {end}" for end in ends)))
    assert [(sample.score, sample.track) for sample in samples[:2]] == expected


@pytest.mark.parametrize(
    "points",
    [
        "0.1 0.1 0.9 0.1 0.5 0.9",
        "0.1 0.1 0.9 0.1 0.5 1",
        "0.2 0.2 0.4 0.2 0.4 0.4 0.2 0.4",
        f"{YOLO}{' 0.5 0.5 1' * 4}",
    ],
)
def test_a_polygon_is_not_a_box(points):
    with pytest.raises(InputError, match=r"img_1.txt, line 1: its \d+ numbers are a polygon"):
        read(texts(img_1=f"2 {points}"))


def test_a_stated_box_format_holds_for_files_too():
    xyxy = Convention(box_format="xyxy")
    assert found(coco({"bbox": BOX}), convention=xyxy)[0] == BOX
    with pytest.raises(InputError, match="fit as two corners"):
        read("boxes.json")
    fractions = Convention(box_format="cxcywh", box_unit="fractions")
    assert found(coco({"bbox": [0.6, 0.6, 0.4, 0.4]}), convention=fractions)[0] == BOX
    assert found(texts(img_1="2 40 20 80 40"), convention=Convention(box_format="xyxy", box_unit="pixels"))[0] == BOX


def test_numbers_that_count_another_way_never_shift_boxes():
    with pytest.raises(InputError, match="count from 0 and the pictures' from 1"):
        read(texts(**{f"img_{number}": f"2 {YOLO}" for number in (0, 1, 2)}))
    with pytest.raises(InputError, match="image_id 0"):
        read(coco(*({"image_id": number} for number in (0, 1, 2))))
    Path("photos/img_3.png").rename("photos/img_10.png")
    with pytest.raises(InputError, match="image_id 3"):
        read(coco(*({"image_id": number} for number in (1, 2, 3))))
    pictures = [{"id": number, "file_name": f"img_{name}.png"} for number, name in enumerate((1, 2, 10))]
    assert found(coco({"image_id": "1", "track_id": 4}, images=pictures)) == [None, BOX, None]
    assert read("boxes.json")[1].track == 4


def test_boxes_for_more_pictures_than_were_given():
    assert found(coco(*({"image_id": number} for number in (1, 2, 3))), "photos/img_2.png") == [BOX]
    assert found(coco(*({"image_id": number} for number in (2, 139, 285)))) == [None, BOX, None]


@pytest.mark.parametrize(
    ("numbers", "stride", "frames", "with_box"),
    [
        ([1, 2, 9], None, range(9), [0, 1, 8]),
        ([0, 1, 8], None, range(9), [0, 1, 8]),
        ([1, 2, 3], 1, range(9), [0, 1, 2]),
        ([1, 3], 3, [2, 5, 8], [2, 8]),
        ([0, 1], 3, [0, 3, 6], [0, 3]),
    ],
)
def test_a_videos_files_go_to_the_frames_that_the_detector_saw(clip, numbers, stride, frames, with_box):
    boxes = texts(**{f"clip_{number}": f"2 {YOLO}" for number in numbers})
    samples = read(boxes, clip, convention=Convention(vid_stride=stride))
    assert [sample.image.index for sample in samples] == list(frames)
    assert [sample.image.index for sample in samples if sample.box] == with_box


@pytest.mark.parametrize("stride", [None, 3])
def test_a_stride_that_is_not_stated_or_cannot_be(clip, stride):
    with pytest.raises(InputError, match="vid_stride=N"):
        read(texts(**{f"clip_{n}": f"2 {YOLO}" for n in range(1, 5)}), clip, convention=Convention(vid_stride=stride))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(*BOX, 0.9, 2), (0, 0, 9, 40, 0.8, 0)], [(BOX, 0.9, None)]),
        ([(*BOX, 5, 0.9, 2), (0, 0, 9, 40, 6, 0.8, 0)], [(BOX, 0.9, 5)]),
        ([(*BOX, 1), (*BOX, 2)], [(BOX, None, 1), (BOX, None, 2)]),
        ([(*BOX, 0.9, 16)], [(None, 0, None)]),
        (np.zeros((0, 6)), [(None, 0, None)]),
    ],
)
def test_arrays_as_ultralytics_gives_them(pixels, rows, expected):
    assert [(s.box, s.score, s.track) for s in read(np.array(rows), pixels)] == expected


@pytest.mark.parametrize("extra", [(2, 0.9), (0.9, 2, 5), (1, 0.9, 2, 0)])
def test_arrays_in_another_order_are_refused(pixels, extra):
    with pytest.raises(InputError, match="track id, a score and a class"):
        read([(*BOX, *extra)], pixels)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("box", [(0, 0, 1e308, 1e308), (-1e308, -1e308, 1e308, 1e308), (0, 0, 50, 1e7)])
def test_a_huge_box_costs_only_its_row(pixels, box):
    huge, *others = read([box, *[BOX] * 12], pixels)
    assert {sample.box for sample in others} == {BOX}
    with pytest.raises(InputError, match="far beyond the 100 x 50 picture"):
        box_rules.check(huge.box, (100, 50))


def test_the_command_line_answers_for_the_models_class_alone(tiny_model):
    tiny_model.save("model.safetensors")
    records = [
        {},
        {"image_id": "img_2", "category_id": 1},
        {"image_id": "img_3", "bbox": [0, 0, 1e308, 9]},
    ]
    command = f"predict model.safetensors photos --boxes {coco(*records)} --category car"
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    rows = [(row["status"], row["x1"]) for row in csv.DictReader(result.stdout.splitlines())]
    assert rows == [("ok", "40.0"), ("no_object", ""), ("error", "")]
