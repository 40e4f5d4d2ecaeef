"""Captures of toy cars. Most tests look through plain gradients, which know no azimuth, in place of the network."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import jaxpose
from experiments import pottery
from experiments.captures import replayed, shaken, uneven
from jaxpose import Convention, InputError, circle
from jaxpose.cli import app
from jaxpose.data import synthetic, video
from jaxpose.data.convention import recall
from jaxpose.data.sources import read_labelled
from jaxpose.detection import subject
from jaxpose.geometry.boxes import iou
from jaxpose.geometry.framing import Framing
from jaxpose.model import captures
from jaxpose.model.labels import labelled_samples
from jaxpose.training.pacing import looking

SIZE = (144, 96)
CLOCKWISE, EVEN = Convention(turn="clockwise"), Convention(turn="clockwise", pace="even")
STEADY = np.arange(0, 360, 7.5)
# Fast, a pause, then slow.
UNEVEN = np.concatenate([np.arange(0, 160, 10), [160] * 10, np.arange(160, 360, 5)])
open_real_eye = captures.open_eye


def gradients(crops):
    def cells(crop):
        layers = cv2.GaussianBlur(crop.astype(np.float32), (0, 0), 1)
        edges = [np.abs(cv2.Sobel(layers, -1, *axis)) for axis in ((1, 0), (0, 1))]
        return cv2.resize(cv2.GaussianBlur(np.dstack([layers, *edges]), (0, 0), 2), (12, 8), None, 0, 0, cv2.INTER_AREA)

    grids = np.stack([cells(crop) for crop in np.asarray(crops)])
    return looking.Look(grids, grids, np.full((len(grids), 360), 1 / 360))


@pytest.fixture(autouse=True)
def plain_eye(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(captures, "open_eye", lambda backbone: looking.Eye(lambda *_: Framing(96, 64, 0.05), gradients))


@pytest.fixture
def real_eye(monkeypatch, pretrained):
    pretrained("facebook/dinov2-small")
    monkeypatch.setattr(captures, "open_eye", open_real_eye)


def views(angles, car=0):
    return [synthetic.render(car, angle, size=SIZE) for angle in angles]


def film(frames, name="turn.mp4", times=None, fps=10):
    with video.Writer(name, fps) as writer:
        for index, frame in enumerate(frames):
            writer.write(frame, None if times is None else times[index])
    return name


def shoot(frames, names):
    Path("stills").mkdir(exist_ok=True)
    for frame, name in zip(frames, names, strict=True):
        Image.fromarray(frame).save(f"stills/{name}.png")
    return "stills"


def errors(samples, truth):
    return circle.distance(np.array([sample.azimuth_deg for sample in samples]), np.array(truth, float))


@pytest.mark.parametrize("sign", [1, -1])
def test_an_exact_turntable_keeps_exact_labels_and_shows_its_direction(sign):
    truth = 90 + sign * STEADY
    assert errors(labelled_samples(film(views(truth)), convention=Convention(start=90)), truth).max() < 1e-6


@pytest.mark.parametrize(
    "truth",
    [
        UNEVEN,
        np.arange(0, 420, 7.5),
        np.arange(0, 361, 7.5),
        np.concatenate([np.arange(0, 150, 5), np.arange(150, 100, -5), np.arange(100, 360, 5)]),
    ],
    ids=["pause", "overrun", "first view twice", "steps back"],
)
def test_angles_come_from_the_pictures(truth):
    samples = labelled_samples(film(views(truth)))
    assert samples[0].azimuth_deg == 0
    assert np.median(errors(samples, truth)) < 6
    assert errors(samples, truth)[-1] < 4


@pytest.mark.parametrize(("name", "limit"), [("printed mug", 6), ("mug on a plate", 4), ("plain mug", 10)])
def test_a_nearly_round_thing_is_measured_by_its_points(name, limit):
    truth = uneven(64, 0, 380)
    path = film(shaken((pottery.render(name, angle) for angle in truth), 0))
    assert np.median(errors(labelled_samples(path, convention=CLOCKWISE), truth)) < limit


def test_a_fine_print_that_flickers_is_refused(real_eye):
    path = film(shaken((pottery.render("bottle", angle) for angle in uneven(80, 204, 380)), 204), fps=25)
    with pytest.raises(InputError, match="patterned mat"):
        labelled_samples(path, convention=CLOCKWISE)


def test_a_mug_whose_back_shows_no_turning_keeps_its_even_labels():
    path = film(pottery.render("plain mug", angle) for angle in STEADY)
    assert errors(labelled_samples(path, convention=CLOCKWISE), STEADY).max() < 1e-6


def test_a_round_thing_whose_points_cannot_be_followed_is_refused(monkeypatch, real_eye):
    monkeypatch.setattr(looking.circling, "follow", lambda pictures: np.zeros((len(pictures), 0)))
    with pytest.raises(InputError, match=r"change too little.*patterned mat"):
        labelled_samples(film(pottery.render("plain mug", angle) for angle in uneven(36, 0)), convention=CLOCKWISE)


@pytest.mark.parametrize("steps", [16, 18], ids=["one turn", "overrun"])
def test_equal_steps_with_uneven_rests_get_exact_labels(steps):
    truth = np.repeat(22.5 * np.arange(steps), np.random.default_rng(0).integers(1, 6, steps))
    assert errors(labelled_samples(film(views(truth)), convention=CLOCKWISE), truth).max() < 1e-6


def test_a_real_cup_is_paced(real_eye, shared_data, tmp_path):
    ring = [sample for sample in read_labelled(shared_data / "eth80/cup3d-train.csv") if sample.elevation_deg == 0]
    ((path, truth),) = replayed(ring, tmp_path, 40, 1, (256, 256)).items()
    assert np.median(errors(labelled_samples(path), truth)) < 2


def test_a_varying_frame_rate_is_read_by_its_timestamps():
    truth = np.concatenate([np.arange(0, 120, 10), np.arange(120, 360, 5)])
    path = film(views(truth), times=truth / 50)
    for convention in (None, EVEN):
        assert errors(labelled_samples(path, convention=convention), truth).max() < 0.1


def test_a_covered_frame_shifts_nothing():
    frames = views(STEADY)
    frames[20] = np.random.default_rng(0).integers(0, 255, frames[0].shape, np.uint8)
    assert errors(labelled_samples(film(frames)), STEADY).max() < 1e-6


def test_a_stated_turn_that_the_pictures_contradict_is_refused_and_a_remembered_one_gives_way():
    path = film(views(-STEADY))
    with pytest.raises(InputError, match=r"turn the other way.*counterclockwise"):
        jaxpose.fit(path, convention=CLOCKWISE)
    remembered = recall({"convention": {"turn": "clockwise"}, "data_kinds": ["turntable"]})
    assert errors(labelled_samples(path, convention=remembered), -STEADY).max() < 1e-6


@pytest.mark.parametrize(
    ("frames", "reason"),
    [
        (lambda: views(STEADY[:20]), "does not come back|half a turn"),
        (lambda: views([30]) * 20, "all the same|do not follow"),
        (lambda: views(np.random.default_rng(0).permutation(STEADY)), "do not follow"),
        (lambda: views(STEADY) + views(STEADY, car=1), "another object at turn.mp4, frame 48"),
    ],
    ids=["short", "still", "shuffled", "two objects"],
)
def test_angles_that_cannot_be_trusted_are_refused(frames, reason):
    with pytest.raises(InputError, match=reason):
        labelled_samples(film(frames()), convention=CLOCKWISE)


def test_loose_photos_get_no_labels():
    random = np.random.default_rng(0)
    folder = shoot([views([random.uniform(0, 360)], car)[0] for car in range(16)], range(16))
    with pytest.raises(InputError, match="found no labels"):
        labelled_samples(folder)
    with pytest.raises(InputError, match="do not follow"):
        labelled_samples(folder, convention=CLOCKWISE)


@pytest.mark.parametrize("is_missing", [True, False], ids=["missing views", "deleted retakes"])
def test_the_pictures_tell_what_a_gap_in_the_counter_means(is_missing):
    numbers = np.delete(np.arange(36), [7, 8, 9, 20])
    truth = 10.0 * numbers if is_missing else np.arange(32) * 360 / 32
    folder = shoot(views(truth), [f"IMG_{100 + number:04}" for number in numbers])
    assert errors(labelled_samples(folder, convention=CLOCKWISE), truth).max() < 1e-6


@pytest.mark.parametrize("after", [0, 1])
def test_a_counter_may_roll_over(after):
    names = [f"IMG_{number:04}" for number in (*range(9997, 10000), *range(after, after + 5))]
    samples = read_labelled(shoot(views([0]) * 8, names), convention=EVEN)
    assert [(sample.image.stem, sample.azimuth_deg) for sample in samples] == [(n, 45 * i) for i, n in enumerate(names)]


@pytest.mark.parametrize(
    ("names", "instances"),
    [
        ([f"{name}__{view}" for name in "ab" for view in range(6)], 2),
        ([f"obj{name}__{view}" for name in (1, 2) for view in range(6)], 2),
        ([f"12.{minute}" + f"{second:02}" for minute in (10, 11) for second in range(0, 60, 10)], 1),
        ([f"2024-05-01 12.{minute}.{second:02}" for minute in (10, 11) for second in range(0, 60, 10)], 1),
    ],
)
def test_names_tell_the_objects_in_one_folder_apart(names, instances):
    samples = read_labelled(shoot(views([0]) * 12, names), convention=EVEN)
    assert len({sample.instance for sample in samples}) == instances
    assert [sample.azimuth_deg for sample in samples] == [30 * instances * view % 360 for view in range(12)]


def test_an_even_pace_needs_no_network_and_is_named_when_there_is_none(monkeypatch):
    def offline(*_, **__):
        raise InputError("There is no connection.")

    monkeypatch.setattr(captures, "open_eye", open_real_eye)
    monkeypatch.setattr(captures, "load", offline)
    path = film(views(STEADY[::6]))
    assert errors(labelled_samples(path, convention=EVEN, category="car"), STEADY[::6]).max() < 1e-6
    with pytest.raises(InputError, match=r'no connection.*pace="even"'):
        labelled_samples(path, convention=CLOCKWISE)


def test_a_walk_round_is_cropped_to_its_object_and_inspect_writes_what_fit_uses(monkeypatch):
    corners = [(60 + round(40 * np.sin(index / 9)), 50 + index // 3) for index in range(len(UNEVEN))]
    frames = [np.zeros((200, 320, 3), np.uint8) for _ in corners]
    for frame, (x, y), view in zip(frames, corners, views(UNEVEN), strict=True):
        frame[y : y + SIZE[1], x : x + SIZE[0]] = view

    class Bright:
        """Finds the lit part of a frame, and a surer but small thing in a corner."""

        def __init__(self, category):
            self.recipe = lambda: category

        def find(self, jobs):
            for tag, picture in jobs:
                x, y, width, height = cv2.boundingRect((picture.pixels.max(axis=2) > 60).astype(np.uint8))
                yield tag, np.array([[280, 0, 320, 30, 0.9], [x, y, x + width, y + height, 0.5]])

    monkeypatch.setattr(subject.owl, "Owl", Bright)
    result = CliRunner().invoke(app, f"inspect {film(frames)} --category car --out labels.csv --sheet s.png".split())
    assert result.exit_code == 0 and "turns clockwise" in result.output
    used, written = labelled_samples("turn.mp4", category="car"), read_labelled("labels.csv")
    assert errors(written, [sample.azimuth_deg for sample in used]).max() < 0.01
    assert np.median(errors(written, UNEVEN)) < 6
    overlaps = iou([sample.box for sample in written], [(x, y, x + SIZE[0], y + SIZE[1]) for x, y in corners])
    assert np.diag(overlaps).min() > 0.9
    CliRunner().invoke(app, ["inspect", "labels.csv", "--sheet", "plain.png"])
    assert Image.open("s.png").height > Image.open("plain.png").height


def test_a_capture_that_starts_elsewhere_is_pointed_out():
    paths = [film(views(start + STEADY[::2]), f"{name}.mp4") for name, start in zip("abcd", (0, 0, 0, 60), strict=True)]
    (remark,) = (remark for remark in jaxpose.inspect(paths).remarks if "seems to start" in remark)
    assert remark.startswith("d.mp4 seems to start about 60 degrees")


def test_evaluate_measures_a_capture_too(tiny_model):
    labels = jaxpose.evaluate(tiny_model, film(views(UNEVEN))).labels
    assert errors(labels, [sample.azimuth_deg for sample in jaxpose.inspect("turn.mp4").samples]).max() == 0
    assert np.median(errors(labels, UNEVEN)) < 6


def test_the_network_measures_turns_that_stop_short(real_eye):
    truth = np.concatenate([np.arange(0, 120, 12), np.arange(120, 290, 7)])
    samples = labelled_samples([film(views(truth)), film(views(90 - truth, car=1), "other.mp4")])
    assert np.median(errors(samples, [*truth, *-truth])) < 6
