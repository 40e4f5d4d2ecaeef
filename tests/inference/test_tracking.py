import functools
import pickle

import cv2
import numpy as np
import pytest

from jaxpose import InputError, Sample, circle
from jaxpose.data import crops, synthetic, video
from jaxpose.detection import following, owl
from jaxpose.geometry.boxes import iou
from jaxpose.inference import linking, tracking
from jaxpose.records.samples import VideoFrame

SIZE = (96, 64)
toy = functools.cache(
    lambda car, azimuth: cv2.resize(synthetic.render(car, azimuth), SIZE, interpolation=cv2.INTER_AREA)
)

# For each frame: the toy, its azimuth and its left edge, from back to front.
SCENES = {
    "cross": [[(1, 90, 330 - 10 * n), (2, 270, 50 + 10 * n)] for n in range(28)],
    "twins cross": [[(1, 90, 330 - 10 * n), (1, 270, 50 + 10 * n)] for n in range(28)],
    "pass a parked one": [[(1, 90, 190), (2, 270, 55 + 10 * n)] for n in range(28)],
    "pass behind a parked one": [[(2, 270, 55 + 10 * n), (1, 270, 190)] for n in range(28)],
    "meet and turn back": [[(1, 90, 215 + 10 * abs(n - 13)), (2, 270, 170 - 10 * abs(n - 13))] for n in range(26)],
    "fast": [[(2, 270, 10 + 35 * n)] for n in range(10)],
    "stop and jump": [[(2, 270, x)] for x in (10, 40, 70, 70, 70, 70, 130, 140, 150)],
    "cut": [[(1, 45, 150)]] * 8 + [[(2, 300, 190)]] * 8,
}


def paint(objects):
    frame = np.zeros((128, 480, 3), np.uint8)
    for car, azimuth, x in objects:
        frame[32:96, x : x + SIZE[0]] = toy(car, azimuth)
    return frame


def box(placed):
    return placed[2], 32, placed[2] + SIZE[0], 96


@pytest.fixture
def searches(monkeypatch):
    """Stands in for the detector, and counts its calls. Things that touch get one box, which is the hard case."""
    calls = []

    def find(_, jobs):
        for tag, picture in jobs:
            calls.append(tag)
            stats = cv2.connectedComponentsWithStats((picture.pixels.max(axis=2) > 24).astype(np.uint8))[2][1:]
            found = [(x, y, x + width, y + height, 0.5) for x, y, width, height, area in stats if area > 500]
            yield tag, np.array(found, float).reshape(-1, 5)

    monkeypatch.setattr(owl.Owl, "find", find)
    return calls


@pytest.fixture
def film(tmp_path):
    def film(frames):
        with video.Writer(tmp_path / "clip.mp4", 25) as writer:
            for frame in frames:
                writer.write(frame)
        return tmp_path / "clip.mp4"

    return film


@pytest.fixture(params=["file", "live"])
def watch(request, tiny_model, film):
    def watch(frames, **options):
        if request.param == "file":
            return [[row for row in rows if row.status == "ok"] for rows in tiny_model.stream(film(frames), **options)]
        tracker = tracking.Tracker(tiny_model.predictor, **options)
        return [tracker.update(frame).objects for frame in frames]

    return watch


@pytest.mark.parametrize("scene", SCENES)
def test_each_object_keeps_one_number_and_every_box_is_on_an_object(scene, watch, searches):
    numbers = set()
    for objects, rows in zip(SCENES[scene], watch(list(map(paint, SCENES[scene])), category="toy"), strict=True):
        boxes = [box(placed) for placed in objects]
        assert rows and iou([row.box for row in rows], boxes).max(axis=1).min() > 0.85
        if len(boxes) == 1 or abs(boxes[0][0] - boxes[1][0]) > SIZE[0] + 4:
            assert len(rows) == len(objects)
            for row, overlaps in zip(rows, iou([row.box for row in rows], boxes), strict=True):
                car, azimuth, _ = objects[overlaps.argmax()]
                assert overlaps.max() > 0.85 and circle.distance(row.azimuth, azimuth) < 20
                numbers.add((car, azimuth, row.track))
    things = {placed[:2] for objects in SCENES[scene] for placed in objects}
    assert len(numbers) == len({number for *_, number in numbers}) == len(things)


def test_pixels_are_followed_between_searches_and_a_vanished_object_gets_no_box(watch, searches):
    scene = [[(2, 270, 10 + 9 * n)] for n in range(14)] + [[]] * 2
    assert [len(rows) for rows in watch(list(map(paint, scene)), category="toy")] == [1] * 14 + [0] * 2
    assert len(searches) == 4


def test_in_a_file_an_object_is_followed_back_to_where_it_appeared(tiny_model, film, searches):
    scene = [[(1, 90, 300), *[(2, 270, 9 * n)] * (n >= 2)] for n in range(8)]
    result = tiny_model.predict(film(map(paint, scene)), category="toy")
    assert np.bincount(result.image_index).tolist() == [1, 1] + [2] * 6
    assert set(result.track) == {0, 1} and len(searches) == 2


@pytest.mark.parametrize(
    ("first", "extra", "kept"),
    [
        (False, (120, 20, 180, 50, 0.2), False),
        (False, (120, 20, 180, 50, 0.6), True),
        (False, (180, 20, 240, 50, 0.2), True),
        (True, (120, 20, 180, 50, 0.2), True),
    ],
)
def test_a_weak_box_on_a_known_object_starts_no_track_unless_it_was_there_before(first, extra, kept, monkeypatch):
    known = (100, 32, 196, 96, 0.8)
    results = iter([[known, extra] if first else [known], [known, extra]])
    monkeypatch.setattr(owl.Owl, "find", lambda _, jobs: [(None, np.array(next(results), float))])
    state, picture = following.Following(), crops.Picture(paint([(1, 90, 100)]), 480, 128)
    for _ in range(2):
        state = following.step(owl.Owl("toy"), state, picture, every=1)
    assert len(state.found) == 1 + kept


def test_a_cut_ends_a_track_even_if_the_object_stays(tiny_model):
    ramp = np.broadcast_to(np.linspace(0, 1, 480)[None, :, None], (128, 480, 3))
    shots = [(ramp * (200, 60, 0)).astype(np.uint8), ((1 - ramp) * (0, 90, 250)).astype(np.uint8)]
    dimmed = shots[0] // 2
    tracker, numbers = tracking.Tracker(tiny_model.predictor), []
    for frame in (shots[0], dimmed, shots[1]):
        frame[32:96, :96] = toy(1, 90)
        numbers += tracker.update(frame, [(0, 32, 96, 96)]).track.tolist()
    assert numbers == [0, 0, 1]


@pytest.mark.parametrize(("gap", "number"), [(linking.MAX_GAP_FRAMES, 0), (linking.MAX_GAP_FRAMES + 1, 1)])
def test_a_track_survives_a_short_gap_only(gap, number, tiny_model):
    tracker, frame = tracking.Tracker(tiny_model.predictor), paint([(1, 90, 0)])
    results = [tracker.update(frame, boxes) for boxes in ([(0, 32, 96, 96)], *[[]] * gap, [(0, 32, 96, 96)])]
    assert [result.track.tolist() for result in results] == [[0], *[[]] * gap, [number]]


def test_a_users_numbers_are_kept(tiny_model, film):
    objects = [(1, 90, 300), (2, 270, 10)]
    tracker, frame, boxes = tracking.Tracker(tiny_model.predictor), paint(objects), list(map(box, objects))
    assert tracker.update(frame, boxes, ids=[7, 3]).track.tolist() == [7, 3]
    assert tracker.update(frame, boxes[::-1], ids=np.array([3.0, -1])).track.tolist() == [3, 8]
    assert len(tracker.update(frame, [], ids=[])) == 0
    path = film([frame] * 2)
    samples = [Sample(VideoFrame(path, n), box=boxes[n], track=41) for n in range(2)]
    assert tiny_model.predict(samples).track.tolist() == [41, 41]


def test_the_state_is_explicit_and_does_not_grow(tiny_model):
    tracker, frame, sizes = tracking.Tracker(tiny_model.predictor), paint([(1, 90, 0)]), []
    for number in range(60):
        before = tracker.state
        result = tracker.update(frame, [(0, 32, 96, 96)], ids=[number])
        sizes.append(len(pickle.dumps(tracker.state)))
    assert sizes[-1] < 1.05 * sizes[30]
    again = tracker.step(before, frame, [(0, 32, 96, 96)], ids=[59])[1]
    assert again.azimuth == result.azimuth and again.image_index == 59


def test_a_tables_frames_are_smoothed_by_their_real_times(tiny_model, film):
    path = film([toy(1, 90)] * 30 + [toy(1, 270)] * 10)
    samples = [Sample(VideoFrame(path, index)) for index in (0, 36, 1, 37, 2)]
    assert circle.distance(tiny_model.predict(samples).azimuth, np.array([90, 270, 90, 270, 90])).max() < 20


def test_without_smoothing_a_frame_keeps_its_own_answer_and_its_number(watch):
    rows = [row for (row,) in watch([toy(1, 270 if n == 4 else 90) for n in range(7)], smooth=False, views=4)]
    assert {row.track for row in rows} == {0} and rows[4].view != rows[3].view
    rows = [row for (row,) in watch([toy(1, 270 if n == 4 else 90) for n in range(7)], views=4)]
    assert len({row.view for row in rows}) == 1


def test_a_threshold_also_drops_the_users_own_boxes(tiny_model):
    frame, boxes = paint([(1, 90, 0)]), [(0, 32, 96, 96, 0.9), (200, 32, 296, 96, 0.01)]
    assert [len(tiny_model.predict(frame, boxes, threshold=low)) for low in (None, 0.5, 0.95)] == [2, 1, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"frame": np.zeros((2, 9, 9, 3), np.uint8)}, "one frame at a time"),
        ({"ids": [1]}, "2 boxes but 1 ids"),
        ({"ids": [1, 1]}, "same id"),
        ({"ids": ["a", "b"]}, "whole numbers"),
        ({"time_s": np.nan}, "time_s"),
    ],
)
def test_a_wrong_call_is_explained_and_leaves_the_state(arguments, message, tiny_model):
    tracker = tracking.Tracker(tiny_model.predictor)
    with pytest.raises(InputError, match=message):
        tracker.update(**{"frame": paint([]), "boxes": [(0, 0, 9, 9), (2, 2, 8, 8)], **arguments})
    assert tracker.state.frames == 0
