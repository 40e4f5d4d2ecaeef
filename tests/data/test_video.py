import struct

import numpy as np
import pytest

from jaxpose.data import images, video
from jaxpose.data.convention import Convention
from jaxpose.data.sources import read_labelled, read_sources
from jaxpose.records.errors import InputError
from jaxpose.records.samples import VideoFrame


def record(path, count=24):
    """The red level of a frame's left half tells its number."""
    with video.Writer(path, 12) as writer:
        for index in range(count):
            frame = np.zeros((48, 64, 3), np.uint8)
            frame[:, :32, 0] = 10 * index
            writer.write(frame)
    return path


def number(frame):
    return round(images.load(frame)[8:40, 8:24, 0].mean() / 10)


@pytest.mark.parametrize("name", ["a.mp4", "b.AVI", "c.webm", "vidéo 1:2.mov"])
def test_what_is_written_reads_back_in_any_order(tmp_path, name):
    path = record(tmp_path / name)
    found = read_sources(path)
    assert (found.count, found.files) == (None, [path])
    assert [number(sample.image) for sample in found] == list(range(24))
    assert [number(VideoFrame(path, index)) for index in (20, 3, 3, 11, 0)] == [20, 3, 3, 11, 0]
    assert video.describe(path) == ((64, 48), 12)


def test_two_readers_in_order_open_the_video_once_each(tmp_path, monkeypatch):
    path, opened, capture = record(tmp_path / "a.mp4"), [], video._capture
    monkeypatch.setattr(video, "_capture", lambda path: opened.append(path) or capture(path))
    for index in range(8, 24):
        assert [number(VideoFrame(path, index)), number(VideoFrame(path, index - 8))] == [index, index - 8]
    assert len(opened) == 2


def test_a_phones_rotation_flag_is_applied(tmp_path):
    content = bytearray((path := record(tmp_path / "a.mp4")).read_bytes())
    matrix = content.index(b"tkhd") + 44
    content[matrix : matrix + 20] = struct.pack(">5i", 0, 1 << 16, 0, -1 << 16, 0)
    path.write_bytes(content)
    pixels = images.load(VideoFrame(path, 20))
    assert pixels.shape[1::-1] == images.size(VideoFrame(path, 20)) == (48, 64)
    assert pixels[:30, :, 0].min() > 150 > 50 > pixels[34:, :, 0].max()


@pytest.mark.parametrize("name", ["a.mp4", "a.avi"])
def test_a_truncated_video_ends_in_one_unreadable_frame(tmp_path, name):
    content = (path := record(tmp_path / name)).read_bytes()
    path.write_bytes(content[: len(content) * 2 // 3])
    *good, last = read_sources(path)
    assert all(images.load(sample.image).shape == (48, 64, 3) for sample in good)
    with pytest.raises(InputError, match=name):
        images.load(last.image)
    with pytest.raises(InputError, match=name):
        read_labelled(path, convention=Convention(turn="clockwise"))


def test_a_turntable_video_becomes_labelled_frames(tmp_path, monkeypatch):
    record(tmp_path / "mug.mp4")
    record(tmp_path / "cup.mp4", 8)
    with pytest.raises(InputError, match="--turn"):
        read_labelled(tmp_path / "mug.mp4")
    monkeypatch.setattr("jaxpose.data.formats.turntable.MAX_VIEWS_PER_VIDEO", 12)
    samples = read_labelled(tmp_path, convention=Convention(start=90, turn="counterclockwise"))
    expected = [(n, (90 - 45 * n) % 360) for n in range(8)] + [(n, (90 - 15 * n) % 360) for n in range(0, 24, 2)]
    assert [(number(sample.image), sample.azimuth_deg) for sample in samples] == expected
    assert len({sample.instance for sample in samples}) == 2


def test_a_table_and_a_detector_can_name_frames(tmp_path):
    path = record(tmp_path / "a.mp4", 3)
    (tmp_path / "t.csv").write_text("image,azimuth,frame,track\na.mp4,10,0,0\na.mp4,20,2,0\na.mp4,30,2,1")
    samples = read_labelled(tmp_path / "t.csv")
    assert [number(sample.image) for sample in samples] == [0, 2, 2]
    assert samples[0].instance == samples[1].instance != samples[2].instance
    (tmp_path / "a_2.txt").write_text("0 .5 .5 1 1")
    assert [sample.box for sample in read_sources(path, tmp_path / "a_2.txt")] == [None, (0, 0, 64, 48), None]


def test_a_video_that_cannot_be_written_says_so(tmp_path):
    with pytest.raises(InputError, match="cannot write"):
        record(tmp_path / "missing/a.mp4")
