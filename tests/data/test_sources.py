import io
import json

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from jaxpose.data import images, inspection
from jaxpose.data.convention import Convention
from jaxpose.data.sources import label, read_sources
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Sample

PIXELS = np.zeros((50, 100, 3), np.uint8)
BOX = (10, 5, 40, 25)


@pytest.fixture
def photos(tmp_path):
    for name in ("000002.jpg", "10.PNG", "sub/b.png", ".hidden.png", "._10.PNG", ".git/c.png", "__MACOSX/d.png"):
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PIXELS).save(tmp_path / "photos" / name)
    (tmp_path / "photos/notes.txt").write_text("not a picture")
    return tmp_path / "photos"


def test_a_folder_is_walked_in_natural_order_without_hidden_files(photos):
    (photos / "sub/loop").symlink_to(photos)
    found = read_sources(str(photos))
    assert [sample.image.name for sample in found] == ["000002.jpg", "10.PNG", "b.png"]
    assert (found.count, found.files) == (3, [sample.image for sample in found])


@pytest.mark.parametrize(
    ("given", "count"),
    [
        (PIXELS, 1),
        (PIXELS[..., 0], 1),
        (Image.fromarray(PIXELS), 1),
        (np.stack([PIXELS] * 3), 3),
        (np.stack([PIXELS[..., 0]] * 5), 5),
        (jnp.asarray(np.stack([PIXELS] * 2)), 2),
        ([PIXELS, Image.fromarray(PIXELS), Sample(PIXELS)], 3),
        ([], 0),
    ],
)
def test_one_or_many_pictures_in_memory(given, count):
    assert read_sources(given).count == count


def test_pictures_as_bytes_and_file_objects(photos):
    content = (photos / "10.PNG").read_bytes()
    with (photos / "10.PNG").open("rb") as file:
        samples = label([content, bytearray(content), io.BytesIO(content), file], [0, 90, 180, 270])
    assert [images.size(sample.image) for sample in (*samples, *read_sources(content))] == [(100, 50)] * 5


def test_a_missing_picture_costs_a_row_but_a_wrong_call_is_refused(photos, tmp_path):
    assert read_sources([photos / "10.PNG", photos / "gone.jpg"]).count == 2
    (tmp_path / "empty").mkdir()
    for wrong in (photos / "gone.jpg", [photos, photos / "gone.csv"], tmp_path / "empty", None, [3], PIXELS.T):
        with pytest.raises(InputError):
            read_sources(wrong)


@pytest.mark.parametrize(
    ("pictures", "boxes", "expected"),
    [
        (1, BOX, [(BOX, None)]),
        (1, [BOX], [(BOX, None)]),
        (1, np.array([BOX, BOX]), [(BOX, None)] * 2),
        (1, [[BOX, BOX]], [(BOX, None)] * 2),
        (1, np.zeros((0, 4)), [(None, 0)]),
        (2, BOX, [(BOX, None)] * 2),
        (2, jnp.array([(*BOX, 0.5)] * 2), [(BOX, 0.5)] * 2),
        (4, [None, [], BOX, [BOX, BOX]], [(None, None), (None, 0), *[(BOX, None)] * 3]),
    ],
)
def test_boxes_as_arrays(pictures, boxes, expected):
    assert [(s.box, s.score) for s in read_sources([PIXELS] * pictures, boxes)] == expected


@pytest.mark.parametrize(
    ("boxes", "message"),
    [([BOX] * 3, "2 pictures but 3"), ([1, 2, 3], "shape"), ([0.1, 0.1, 0.5, 0.5], "normalised"), (7, "numbers")],
)
def test_boxes_that_fit_no_reading(boxes, message):
    with pytest.raises(InputError, match=message):
        read_sources([PIXELS] * 2, boxes)


def test_labels_from_arrays_are_checked():
    samples = label([PIXELS] * 2, jnp.array([100, -10]), instances=np.array([1, 2]), convention=Convention(zero=10))
    assert [(s.azimuth_deg, s.instance) for s in samples] == [(90, "1"), (340, "2")]
    for azimuths, message in [([1], "2 pictures but 1"), ([10, np.nan], "picture 1"), ([0.5, 3.1], "radians")]:
        with pytest.raises(InputError, match=message):
            label([PIXELS] * 2, azimuths)
    with pytest.raises(InputError, match=r"picture 1: the box .* outside"):
        label([PIXELS] * 2, [0, 90], boxes=[BOX, (200, 0, 300, 10)])


@settings(derandomize=True, deadline=None, max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 60), st.integers(0, 25), st.integers(2, 40), st.integers(2, 25))
def test_coco_and_yolo_give_the_same_boxes(photos, tmp_path, x, y, width, height):
    records = [{"image_id": name, "category_id": 3, "bbox": [x, y, width, height], "score": 0.9} for name in (2, "b")]
    (tmp_path / "coco.json").write_text(json.dumps(records))
    (tmp_path / "labels").mkdir(exist_ok=True)
    for name in ("000002", "b"):
        line = f"2 {(x + width / 2) / 100} {(y + height / 2) / 50} {width / 100} {height / 50} 0.9\r\n\r\n"
        (tmp_path / "labels" / f"{name}.txt").write_text(line)
    box = pytest.approx((x, y, x + width, y + height))
    for boxes in ("coco.json", "labels"):
        assert [(s.box, s.score) for s in read_sources(photos, tmp_path / boxes)] == [(box, 0.9), (None, 0), (box, 0.9)]


def test_a_detectors_classes_need_a_choice(photos, tmp_path):
    annotations = [{"image_id": 7, "category_id": n, "bbox": [n, 0, 9, 9]} for n in (1, 3)]
    categories = [{"id": 1, "name": "person"}, {"id": 3, "name": "car"}]
    whole = {"images": [{"id": 7, "file_name": "sub/b.png"}], "categories": categories, "annotations": annotations}
    (path := tmp_path / "coco.json").write_text(json.dumps(whole))
    with pytest.raises(InputError, match="mixes categories: car, person"):
        read_sources(photos, path)
    assert [s.box for s in read_sources(photos, path, default_category="car")] == [None, None, (3, 0, 12, 9)]
    (path := tmp_path / "b.txt").write_text("0 .5 .5 1 1\n2 .5 .5 .2 .2")
    assert [s.box for s in read_sources(photos / "sub", path, category="0")] == [(0, 0, 100, 50)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("b.txt", "0 50 25 10 10", "b.txt, line 1: expected class.*box_unit"),
        ("other.txt", "0 .5 .5 .1 .1", "names none of these pictures"),
        ("c.json", '[{"image_id": 2}]', "expected COCO results"),
        ("c.json", '[{"image_id": 2, "bbox": [0.1, 0.1, 0.5, 0.5]}]', "normalised"),
        ("c.json", '[{"image_id": 2', "not valid JSON"),
        ("10.txt", "0 .5 .5 .1 .1", "same boxes would go to"),
    ],
)
def test_a_detectors_faulty_file_is_named(photos, tmp_path, name, text, message):
    Image.fromarray(PIXELS).save(photos / "sub/10.png")
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_sources(photos, tmp_path / name)


def test_inspect_lists_every_problem_at_once(photos):
    (photos / "cut.jpg").write_bytes((photos / "000002.jpg").read_bytes()[:-60])
    rows = [
        "10.PNG,0",
        "10.PNG,90",
        "gone.png,0",
        "cut.jpg,0",
        "10.PNG,north",
        "10.PNG,0,5,5,5,9",
        "10.PNG,0,500,0,600,9",
    ]
    (photos / "t.csv").write_text("\n".join(["image,azimuth,x1,y1,x2,y2", *rows]))
    found = inspection.inspect(photos / "t.csv")
    assert sorted(problem.split("t.csv, ")[1][:5] for problem in found.problems) == [f"row {n}" for n in range(4, 9)]
    assert [sample.azimuth_deg for sample in found.samples] == [0, 90]
    for phrase in ("2  objects", "2 of 24 sectors", "between 90 and 0", "row 2, with another angle", "Problems: 5"):
        assert phrase in str(found)
