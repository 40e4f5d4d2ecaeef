import dataclasses
import itertools

import cv2
import numpy as np
import pytest

import jaxpose
from jaxpose import InputError, Sample
from jaxpose.data import crops, synthetic
from jaxpose.detection import finder, owl, patches, prompts
from jaxpose.geometry.boxes import iou


def bright_spots(inputs):
    """Stands in for the network. It finds what is not black on the canvas, unless it is under half a patch wide."""
    boxes, logits = np.zeros((len(inputs[0]), 8, 4)), np.full((len(inputs[0]), 8, 2), -9.0)
    for index, (pixels, cells) in enumerate(zip(*map(np.asarray, inputs), strict=True)):
        squares = np.zeros((24 * 24, 32, 32), np.uint8)
        squares[cells] = pixels.max(axis=2).reshape(-1, 32, 32) > 40
        stats = cv2.connectedComponentsWithStats(squares.reshape(24, 24, 32, 32).swapaxes(1, 2).reshape(768, 768))[2]
        for spot, (x, y, width, height, _) in enumerate(stats[1:][stats[1:, 2] >= 16]):
            boxes[index, spot], logits[index, spot, 0] = np.array([x, y, x + width, y + height]) / 768, 1.0
    return boxes, logits


@pytest.fixture
def network(monkeypatch):
    monkeypatch.setattr(owl, "network", lambda texts: bright_spots)


@pytest.fixture
def model(tiny_model, network):
    return dataclasses.replace(
        tiny_model, card=dataclasses.replace(tiny_model.card, category="toy", trained_on_boxes=True)
    )


def street():
    picture = np.zeros((256, 512, 3), np.uint8)
    picture[20:148, 30:222], picture[100:196, 300:444] = (
        synthetic.render(7, 60.0),
        synthetic.render(8, 250.0, size=(144, 96)),
    )
    return picture


def test_pictures_without_boxes_are_searched_and_empty_ones_get_no_angle(model):
    result = model.predict([np.zeros((64, 64, 3), np.uint8), street()])
    assert [row.status for row in result.rows] == ["no_object", "ok", "ok"]
    assert result.image_index.tolist() == [1, 1]
    np.testing.assert_allclose(result.boxes, [(30, 20, 222, 148), (300, 100, 444, 196)], atol=2)
    np.testing.assert_allclose(result.azimuth, [60, 250], atol=10)
    assert model.predict(street(), primary=True).boxes[:, 0] == pytest.approx([30], abs=2)


def test_a_given_box_is_always_used_and_detection_can_be_refused(model, tiny_model):
    assert model.predict(street(), [(300, 100, 444, 196)], detect=True).boxes.tolist() == [[300, 100, 444, 196]]
    assert model.predict(street(), detect=False).boxes.tolist() == [[0, 0, 512, 256]]
    with pytest.raises(InputError, match="category=NAME"):
        tiny_model.predict(street(), detect=True)


def test_a_name_makes_any_model_find_those_objects(model, tiny_model):
    assert len(tiny_model.predict(street())) == 1
    assert len(tiny_model.predict(street(), category="toy")) == 2
    assert len(tiny_model.predict(street(), category="toy", detect=False)) == 1
    assert tiny_model.predict(street(), [(9, 9, 90, 90)], category="toy").boxes.tolist() == [[9, 9, 90, 90]]


def test_stream_takes_arrays_without_end(model):
    assert [len(rows) for rows in model.stream(street())] == [2]
    assert len(next(model.stream(itertools.repeat(street())))) == 2


def test_a_broken_picture_costs_only_itself_and_an_empty_one_is_searched(model, tmp_path):
    (broken := tmp_path / "broken.jpg").write_bytes(b"no picture")
    first, second = finder.search([Sample(broken, 0.0, (0, 0, 9, 9)), Sample(street())], "toy")
    assert "broken.jpg" in first.error and not first.matches
    assert not second.wanted and [label for _, label in second.matches] == [None, None]


def test_training_boxes_become_the_detectors(model):
    picture = street()
    labels = [Sample(picture, 60.0, (25, 25, 210, 150)), Sample(picture, 0.0, (450, 10, 500, 40))]
    for _ in ("searched", "cached"):
        (found,) = finder.detected_samples(labels, "toy")
        assert found.azimuth_deg == 60 and found.box == pytest.approx((30, 20, 222, 148), abs=2)


def test_duplicates_and_parts_are_suppressed():
    boxes = np.array([(0.1, 0.1, 0.4, 0.4), (0.12, 0.1, 0.42, 0.4), (0.2, 0.2, 0.3, 0.3), (0.5, 0.5, 0.7, 0.7)])
    logits = np.array([(1.0, -5), (0.5, -5), (0.5, -5), (-1, -1)])
    assert owl.select(boxes, logits, lead=0.0, threshold=0.1)[:, 0].tolist() == [0.1, 0.5]
    assert owl.select(boxes, logits, lead=1.0, threshold=0.1)[:, 0].tolist() == [0.1]


@pytest.mark.parametrize(("logits", "found"), [((-2.5, -4), 1), ((-0.5, -0.8), 0), ((-2.5,), 1)])
def test_a_box_that_fills_the_picture_must_beat_its_rivals_if_it_has_any(logits, found):
    assert len(owl.select(np.array([(0, 0, 1, 0.9)]), np.array([logits]), lead=1.0, threshold=0.1)) == found


def test_a_face_that_takes_a_third_of_a_head_shot_is_found_with_a_low_logit():
    head_shot, group = np.array([(0.2, 0.2, 0.8, 0.8)]), np.array([(0.2, 0.2, 0.4, 0.4)])
    assert [len(owl.select(box, np.array([[-2.7]]), lead=0, threshold=0.1)) for box in (head_shot, group)] == [1, 0]


def test_a_small_box_needs_a_higher_logit_unless_small_ones_are_sought():
    boxes, logits = np.array([(0, 0, 0.3, 0.3), (0.5, 0.5, 0.52, 0.52)]), np.full((2, 1), -2.0)
    assert [len(owl.select(boxes, logits, lead=0, threshold=0.1, small=small)) for small in (False, True)] == [1, 2]


def find(size, boxes, **options):
    pixels = np.zeros((*size[::-1], 3), np.uint8)
    for x1, y1, x2, y2 in boxes:
        pixels[y1:y2, x1:x2] = np.random.default_rng(0).integers(100, 256, (y2 - y1, x2 - x1, 3))
    ((_, found),) = owl.Owl("toy", **options).find([(None, crops.Picture(pixels, *size))])
    return np.array(sorted(found[:, :4].tolist()))


def test_tiles_find_small_objects_once_and_do_not_cut_up_large_ones(network):
    boxes = [(30, 1000, 54, 1024), (400, 200, 1500, 450), (700, 530, 724, 554), (1890, 5, 1914, 29)]
    np.testing.assert_allclose(find((1920, 1080), boxes), boxes[1:2], atol=3)
    np.testing.assert_allclose(find((1920, 1080), boxes, tiles=True), boxes, atol=3)


def test_a_wide_or_tall_frame_gets_tiles_unasked(network):
    boxes = np.array([(100, 200, 120, 220), (400, 50, 900, 180), (1200, 300, 1220, 320)])
    np.testing.assert_allclose(find((1242, 375), boxes), boxes, atol=3)
    turned = boxes[:, [1, 0, 3, 2]]
    np.testing.assert_allclose(find((375, 1242), turned), turned[[1, 0, 2]], atol=3)


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (320, 320), (500, 375), (1280, 720), (1900, 1900), (1900, 40)])
@pytest.mark.parametrize("tiles", [False, True])
def test_any_picture_makes_a_few_windows_of_one_length(size, tiles):
    windows = patches.windows(np.zeros((*size[::-1], 3), np.uint8), tiles=tiles)
    assert len(windows) <= (13 if tiles else 7)
    assert {len(set(window.cells)) for window in windows} in [{length} for length in patches.LENGTHS]
    assert all(
        window.pixels.shape == (32 * len(window.cells), 32, 3) and window.extent.max() <= 1 for window in windows
    )


@pytest.mark.parametrize(
    ("size", "length"), [((270, 270), 207), ((500, 375), 287), ((1280, 720), 287), ((900, 675), 391), ((900, 900), 391)]
)
def test_a_picture_gets_the_patches_that_its_size_and_shape_need(size, length):
    (window,) = patches.windows(np.zeros((*size[::-1], 3), np.uint8))
    assert len(window.cells) == length
    assert window.extent[0] / window.extent[1] == pytest.approx(size[0] / size[1], rel=0.07)


def test_the_shortcuts_leave_the_networks_best_box_as_it_was(pretrained):
    pretrained(owl.WEIGHTS)
    (window,) = patches.windows(synthetic.render(0, 60.0, size=(320, 240)))
    tower, embeddings = owl._tower(owl.WEIGHTS), prompts.embeddings(owl.WEIGHTS, prompts.query("car").texts)
    (boxes, logits), (few_boxes, few_logits) = (
        map(np.asarray, tower(window.pixels, embeddings, window.cells, count)) for count in (None, owl.CANDIDATES)
    )
    assert iou(boxes[logits[:, 0].argmax()], few_boxes[few_logits[:, 0].argmax()]) > 0.9
    assert few_logits[:, 0].max() == pytest.approx(logits[:, 0].max(), abs=0.7)


def test_head_shots_are_found(shared_data, pretrained):
    pretrained(owl.WEIGHTS)
    portraits = sorted((shared_data.parent / "cases/faces/portrait").glob("*.jpg"))
    assert jaxpose.load("face").predict(portraits).image_index.tolist() == list(range(12))


@pytest.mark.parametrize(
    ("name", "table", "other"),
    [("car", "pascal3d/car-val-easy.csv", "eth80/cow-test.csv"), ("face", "faces/afw-test.csv", "eth80/cup-test.csv")],
)
def test_ready_models_work_on_whole_photographs(name, table, other, shared_data, pretrained):
    from jaxpose.data.sources import read_labelled

    pretrained(owl.WEIGHTS)
    ready = jaxpose.load(name)
    assert jaxpose.evaluate(ready, read_labelled([shared_data / table])[:6], detect=True).within(30) >= 0.6
    assert len(ready.predict(read_labelled([shared_data / other])[0].image)) == 0


def test_a_search_for_faces_gives_a_large_picture_the_whole_canvas():
    def lengths(size, category, tiles=False):
        pixels = np.zeros((*size[::-1], 3), np.uint8)
        return {
            len(window.cells) for window in patches.windows(pixels, tiles=tiles, fine=prompts.query(category).small)
        }

    assert lengths((900, 675), "face") == lengths((600, 900), "face") == {576}
    assert lengths((900, 675), "car") == lengths((1920, 1080), "face", tiles=True) == {391}
    assert lengths((270, 270), "face") == {207}
