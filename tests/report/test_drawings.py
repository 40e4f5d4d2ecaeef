from dataclasses import replace

import numpy as np
import pytest

from jaxpose.data import video
from jaxpose.records.predictions import Row
from jaxpose.records.samples import Sample, VideoFrame
from jaxpose.report import marks, overlay, sheet
from jaxpose.report.drawings import Drawings, drawing_paths


def row_of(image, box, **fields):
    return Row(Sample(image), 0, box=box, **{"azimuth": 90.0, "confidence": 0.9} | fields)


def where(pixels, colour):
    """The (x, y) of each pixel of a colour."""
    return np.argwhere((pixels == colour).all(axis=-1))[:, ::-1]


def drawn(*angles):
    pixels = np.zeros((300, 300, 3), np.uint8)
    marks.draw_pose(pixels, (0, 0, 300, 300), *angles)
    return pixels


def assert_points(direction, expected):
    np.testing.assert_allclose(direction / np.linalg.norm(direction), expected, atol=0.08)


@pytest.mark.parametrize(("azimuth", "tip"), [(0, (0, 1)), (90, (-1, 0)), (180, (0, -1)), (270, (1, 0))])
def test_the_arrow_points_the_way_the_object_faces(azimuth, tip):
    there, back = (where(drawn(angle), marks.ANSWER).mean(axis=0) for angle in (azimuth, azimuth + 180))
    assert_points(there - back, tip)


@pytest.mark.parametrize(
    ("angles", "colour", "tip"),
    [
        ((90, 0, 0), marks.ANSWER, (-1, 0)),
        ((0, 50, 0), marks.ANSWER, (0, 1)),
        ((180, 50, 0), marks.ANSWER, (0, -1)),
        ((270, 0, 90), marks.ANSWER, (0, -1)),
        ((0, 0, 0), marks.OWN_LEFT, (1, 0)),
        ((180, 0, 0), marks.OWN_LEFT, (-1, 0)),
        ((0, 0, 0), marks.UP, (0, -1)),
        ((0, 0, 90), marks.UP, (-1, 0)),
    ],
)
def test_the_axes_follow_the_conventions(angles, colour, tip):
    assert_points(where(drawn(*angles), colour).mean(axis=0) - 150, tip)


def test_axes_need_an_elevation_and_are_level_without_a_roll():
    np.testing.assert_array_equal(drawn(30, 20, np.nan), drawn(30, 20, 0))
    np.testing.assert_array_equal(drawn(30, np.nan, 40), drawn(30))
    assert not len(where(drawn(30), marks.UP))


def test_toward_and_away_look_different():
    dark = np.array(marks.ANSWER) // 2
    assert len(where(drawn(150, 0, 0), dark)) > 100 > len(where(drawn(30, 0, 0), dark))


@pytest.mark.parametrize(("height", "width"), [(1, 1), (24, 32), (2, 900), (2160, 3840)])
@pytest.mark.parametrize("elevation", [np.nan, 10])
def test_marks_are_in_proportion_at_any_size(height, width, elevation):
    pixels = np.zeros((height, width, 3), np.uint8)
    picture = overlay.annotate(pixels, [row_of(pixels, (-1, -1, 1e308, 1e308), elevation=elevation)])
    assert max(picture.shape) >= 320
    assert (picture == marks.ANSWER).all(axis=-1).mean() > 0.01
    assert not pixels.any()


def test_in_a_crowd_labels_are_small_attached_and_apart(monkeypatch):
    placed, place = [], overlay._place
    monkeypatch.setattr(overlay, "_place", lambda *given: placed.append((given[1], place(*given))) or placed[-1][1])
    corners = np.random.default_rng(0).uniform((0, 150), (1180, 250), (40, 2))
    pixels = np.zeros((375, 1242, 3), np.uint8)
    overlay.annotate(pixels, [row_of(pixels, (x, y, x + 50, y + 35), track=n) for n, (x, y) in enumerate(corners)])
    cover = np.zeros(pixels.shape[:2], int)
    for box, (_, spot) in (pair for pair in placed if pair[1]):
        assert (spot[:2] <= box[2:] + 1).all() and (spot[2:] >= box[:2] - 1).all()
        assert spot[3] - spot[1] <= 15 and spot[2] - spot[0] <= 63
        left, top, right, bottom = spot.astype(int)
        cover[top:bottom, left:right] += 1
    assert cover.max() == 1 and sum(bool(found) for _, found in placed) >= 25


@pytest.mark.parametrize("elevation", [np.nan, 10])
def test_doubt_fades_every_mark_and_a_track_keeps_its_colour(elevation):
    pixels = np.zeros((400, 400, 3), np.uint8)
    row = row_of(pixels, (150, 150, 250, 190), elevation=elevation, track=1)
    sure, doubtful = (overlay.annotate(pixels, [replace(row, confidence=value)]) for value in (0.9, 0.1))
    assert sure.max() == 255 and 60 < doubtful.max() < 190
    assert len(where(sure, overlay.TRACK_COLOURS[1])) > 500 and not len(where(sure, marks.ANSWER))


def test_a_label_names_the_view():
    assert overlay.caption(row_of(None, (0, 0, 1, 1), azimuth=359.7, view="front", track=3)) == "#3  front  0°  90%"


def test_a_crop_is_the_part_of_the_box_in_the_picture():
    pixels = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
    np.testing.assert_array_equal(overlay.crop(pixels, (-5, 10, 20, 1e308)), pixels[10:, :20])
    assert overlay.crop(pixels, None, (120, 120)).shape == (80, 120, 3)


def test_a_close_up_has_axes_only_if_the_label_has_them_too():
    pixels = np.zeros((100, 100, 3), np.uint8)
    row, label = row_of(pixels, (0, 0, 100, 100), elevation=0, roll=0), Sample(pixels, 270, elevation_deg=0)
    both, flat = overlay.close_up(pixels, row, label), overlay.close_up(pixels, row, 270)
    assert_points(where(both, marks.TRUTH).mean(axis=0) - 160, (1, 0))
    assert len(where(both, marks.UP)) and not len(where(flat, marks.UP))


def test_the_sheet_sorts_crops_by_angle_and_points_their_way():
    pixels = np.zeros((50, 100, 3), np.uint8)
    pixels[:, :50], pixels[:, 50:] = (255, 0, 0), (0, 0, 255)
    page = np.asarray(sheet.draw([Sample(pixels, 270, (50, -9, 120, 50)), Sample(pixels, 90, (0, 0, 50, 50))]))
    red, blue = (where(page, colour)[:, 1].mean() for colour in ((255, 0, 0), (0, 0, 255)))
    upper, lower = (where(half, marks.ANSWER)[:, 0].mean() for half in np.split(page, [int(red + blue) // 2 + 20]))
    assert red < blue and upper < lower - 20


def test_the_sheet_shows_the_sign_of_a_roll():
    pixels = np.zeros((50, 50, 3), np.uint8)
    pages = (np.asarray(sheet.draw([Sample(pixels, 0, elevation_deg=0, roll_deg=roll)])) for roll in (45, -45))
    counterclockwise, clockwise = (where(page, marks.UP)[:, 0].mean() for page in pages)
    assert counterclockwise < clockwise - 20


def test_drawings_of_one_name_get_different_files(tmp_path):
    files = [tmp_path / name for name in ("a/x.jpg", "a/x.jpg", "x-2.png", "b/X.png", "x.mov", "a/x.jpg")]
    names = [path.name for _, path in drawing_paths(tmp_path, files)]
    assert names == ["x.pose.jpg", "x-2.pose.jpg", "X-3.pose.jpg", "x.pose.mp4", "x-4.pose.jpg"]


@pytest.fixture
def clip(tmp_path):
    """A video of varying rate, its rows, and its whole drawing."""
    with video.Writer(path := tmp_path / "a.mp4", 10) as writer:
        for time_s in (0, 0.1, 0.2, 0.7, 0.8):
            writer.write(np.zeros((48, 64, 3), np.uint8), time_s)
    rows, planned = [row_of(VideoFrame(path, n), (9, 9, 40, 40)) for n in range(5)], drawing_paths(tmp_path, [path])
    with Drawings(planned) as drawings:
        for row in rows:
            drawings.write([row])
    return rows, planned, planned[0][1]


def test_a_drawn_video_keeps_its_timing(clip):
    assert video.times(clip[2]) == pytest.approx([0, 0.1, 0.2, 0.7, 0.8])


def test_neither_an_interruption_nor_a_broken_video_replaces_a_whole_drawing(clip, tmp_path):
    rows, planned, drawing = clip
    whole = drawing.read_bytes()
    with pytest.raises(KeyboardInterrupt), Drawings(planned) as drawings:
        drawings.write(rows[:1])
        raise KeyboardInterrupt
    with Drawings(planned) as drawings:
        drawings.write(rows[:1])
        drawings.write([replace(rows[1], status="error")])
    assert drawing.read_bytes() == whole
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.mp4", "a.pose.mp4"]
