import struct
import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pytest

from jaxpose.data import images, video
from jaxpose.data.convention import Convention
from jaxpose.data.sources import read_labelled, read_sources
from jaxpose.records.errors import InputError
from jaxpose.records.samples import VideoFrame


def picture(index):
    """The red level of a frame's left half tells its number."""
    frame = np.zeros((48, 64, 3), np.uint8)
    frame[:, :32, 0] = 10 * index
    return frame


def record(path, count=24):
    with video.Writer(path, 12) as writer:
        for index in range(count):
            writer.write(picture(index))
    return path


def film(path, codec="libx264", *, sound_s=0, matrix=None, options=None):
    """24 frames at 12 a second as other programs write them, with B-frames, and noise to give each frame bytes."""
    noise = np.random.default_rng(0).integers(0, 256, (24, 48, 16, 3), np.uint8)
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, 12, width=64, height=48, bit_rate=400_000)
        if matrix:
            a, b, c, d = (value << 16 for value in matrix)
            stream.set_display_matrix([a, b, 0, c, d, 0, 0, 0, 1 << 30])
        if sound_s:
            sound = container.add_stream("libopus" if path.suffix in (".mkv", ".webm") else "aac", 48000)
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 48000 * sound_s), np.int16), "s16", "mono")
            silence.sample_rate, silence.pts = 48000, 0
            container.mux(sound.encode(silence) + sound.encode())
        for index in range(24):
            pixels = picture(index)
            pixels[:, 48:] = noise[index]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    return path


def number(frame):
    return round(images.load(frame)[8:40, 8:24, 0].mean() / 10)


@pytest.mark.parametrize("name", ["a.mp4", "b.AVI", "c.webm", "d.mkv", "vidéo 1:2.mov"])
def test_what_is_written_reads_back_in_any_order(tmp_path, name):
    path = record(tmp_path / name)
    found = read_sources(path)
    assert (found.count, found.files) == (None, [path])
    assert [number(sample.image) for sample in found] == list(range(24))
    assert [number(VideoFrame(path, index)) for index in (20, 3, 3, 11, 0)] == [20, 3, 3, 11, 0]
    assert video.describe(path) == ((64, 48), 12, 1)


def test_two_readers_in_order_open_the_video_once_each(tmp_path, monkeypatch):
    path, opened, decoder = record(tmp_path / "a.mp4"), [], video.Decoder
    monkeypatch.setattr(video, "Decoder", lambda path: opened.append(path) or decoder(path))
    for index in range(8, 24):
        assert [number(VideoFrame(path, index)), number(VideoFrame(path, index - 8))] == [index, index - 8]
    assert len(opened) == 2


def test_frames_that_are_read_as_they_are_listed_are_decoded_once(tmp_path, monkeypatch):
    path, opened, decoder = record(tmp_path / "a.mp4"), [], video.Decoder
    monkeypatch.setattr(video, "Decoder", lambda path: opened.append(path) or decoder(path))
    assert [number(frame) for frame in video.frames(path)] == list(range(24))
    with pytest.raises(InputError, match=r"no frame 24\. Its frames are 0 to 23"):
        number(VideoFrame(path, 24))
    assert len(opened) == 1


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((-1, 0, 0, -1), lambda pixels: np.rot90(pixels, 2)),
        ((0, 1, -1, 0), lambda pixels: np.rot90(pixels, -1)),
        ((0, -1, 1, 0), np.rot90),
        ((0, 1, 1, 0), lambda pixels: pixels.swapaxes(0, 1)),
        ((0, -1, -1, 0), lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1)),
    ],
)
def test_the_display_matrix_turns_and_mirrors(tmp_path, matrix, shown):
    expected = shown(images.load(VideoFrame(film(tmp_path / "plain.mp4"), 20)))
    frame = VideoFrame(film(tmp_path / "a.mp4", matrix=matrix), 20)
    np.testing.assert_array_equal(images.load(frame), expected)
    assert images.size(frame) == expected.shape[1::-1]


KINDS = [
    ("a.mp4", "libx264"),
    ("a.mkv", "libx264"),
    ("a.webm", "libvpx"),
    ("a.avi", "mpeg4"),
    ("a.flv", "libx264"),
    ("a.ts", "libx264"),
    ("a.m2ts", "libx264"),
    ("a.mts", "libx264"),
]


@pytest.mark.parametrize(("name", "codec"), KINDS)
def test_sound_may_outlast_the_picture(tmp_path, name, codec):
    found = [sample.image for sample in read_sources(film(tmp_path / name, codec, sound_s=5))]
    assert [number(frame) for frame in found] == list(range(24))
    np.testing.assert_allclose(np.diff([frame.time_s for frame in found[1:]]), 1 / 12, atol=2e-3)
    assert found[0].time_s == 0


@pytest.mark.parametrize(("name", "codec"), KINDS)
@pytest.mark.parametrize("share", [0.5, 0.7])
def test_a_truncated_video_ends_in_one_unreadable_frame(tmp_path, name, codec, share):
    content = (path := film(tmp_path / name, codec, options={"movflags": "faststart"})).read_bytes()
    path.write_bytes(content[: int(len(content) * share) | 1])
    *good, last = read_sources(path)
    assert 0 < len(good) == len(video.times(path)) < 24
    assert all(images.load(sample.image).shape == (48, 64, 3) for sample in good)
    with pytest.raises(InputError, match=f"{name}.*breaks off"):
        images.load(last.image)
    with pytest.raises(InputError, match=name):
        read_labelled(path, convention=Convention(turn="clockwise"))


@pytest.mark.parametrize(("name", "extra"), [("a.ts", 188), ("a.mp4", 0), ("a.mkv", 0), ("a.flv", 0), ("a.avi", -8)])
def test_a_video_that_is_cut_at_a_boundary_is_noticed(tmp_path, name, extra):
    with av.open(path := film(tmp_path / name, options={"movflags": "faststart"})) as container:
        start = [packet.pos for packet in container.demux()][12]
    path.write_bytes(path.read_bytes()[: start + extra])
    with pytest.raises(InputError, match="breaks off"):
        list(video.frames(path))


def test_size_and_streams_may_change_on_the_way(tmp_path):
    with av.open(tmp_path / "b.ts", "w") as container:
        stream = container.add_stream("libx264", 12, width=128, height=96)
        container.mux(
            stream.encode(av.VideoFrame.from_ndarray(picture(20).repeat(2, 0).repeat(2, 1))) + stream.encode()
        )
    parts = [film(tmp_path / "a.ts")] * 4 + [film(tmp_path / "c.ts", sound_s=1), tmp_path / "b.ts"]
    (path := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert [number(frame) for frame in video.frames(path)] == [*range(24)] * 5 + [20]
    assert images.load(VideoFrame(path, 120)).shape == (48, 64, 3)


def test_a_live_recording_states_no_length_and_is_whole(tmp_path):
    assert len(list(video.frames(film(tmp_path / "a.webm", "libvpx", options={"live": "1"})))) == 24


def test_a_trimmed_clip_is_whole(tmp_path):
    content = bytearray((path := film(tmp_path / "a.mp4")).read_bytes())
    length = content.index(b"elst") + 12
    content[length : length + 4] = struct.pack(">I", struct.unpack(">I", content[length : length + 4])[0] // 2)
    path.write_bytes(content)
    assert [number(frame) for frame in video.frames(path)] == list(range(12))


def test_time_goes_on_across_a_join(tmp_path):
    (path := tmp_path / "joined.ts").write_bytes(2 * film(tmp_path / "a.ts").read_bytes())
    np.testing.assert_allclose([frame.time_s for frame in video.frames(path)], np.arange(48) / 12)


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile a.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\na.ts\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_no_other_file(tmp_path, playlist):
    film(tmp_path / "a.ts")
    (tmp_path / "list.mp4").write_text(playlist)
    with pytest.raises(InputError, match="cannot read this video"):
        list(video.frames(tmp_path / "list.mp4"))


def test_a_written_video_keeps_its_times_colours_and_shape(tmp_path):
    times, colour = [0, 0.04, 0.08, 0.5, 0.54, 2], (200, 40, 90)
    with video.Writer(path := tmp_path / "a.mp4", 25, pixel_aspect=Fraction(4, 3)) as writer:
        for time_s in times:
            writer.write(np.full((47, 63, 3), colour, np.uint8), 10 + time_s)
    np.testing.assert_allclose(video.times(path), times, atol=1e-4)
    assert video.times(path, 2) == [0, 0.04] and video.time_of(VideoFrame(path, 3)) == 0.5
    np.testing.assert_allclose(images.load(VideoFrame(path, 5)), np.full((48, 64, 3), colour), atol=3)
    assert video.describe(path).pixel_aspect == Fraction(4, 3)
    with av.open(path) as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, stream.pix_fmt, container.duration) == ("h264", "yuv420p", 2_040_000)


def test_still_pictures_do_not_import_pyav():
    script = "import sys, jaxpose.data.images; sys.exit('av' in sys.modules or 'pillow_heif' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_turntable_video_becomes_labelled_frames(tmp_path, monkeypatch):
    record(tmp_path / "mug.mp4")
    record(tmp_path / "cup.mp4", 8)
    with pytest.raises(InputError, match="turn"):
        read_labelled(tmp_path / "mug.mp4")
    monkeypatch.setattr("jaxpose.data.captures.MAX_VIEWS_PER_VIDEO", 12)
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


def test_an_interrupted_writer_leaves_the_old_file(tmp_path):
    before = record(path := tmp_path / "a.mp4").read_bytes()
    with pytest.raises(KeyboardInterrupt), video.Writer(path, 12) as writer:
        for _ in range(100):
            writer.write(picture(1))
        raise KeyboardInterrupt
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


@pytest.mark.parametrize(("count", "share"), [(3, 0.01), (3, 0.5), (3, 0.999), (200, 0.3), (200, 0.9999)])
def test_a_full_disk_is_an_error_and_leaves_the_old_file(tmp_path, count, share):
    resource = pytest.importorskip("resource")
    noise = np.random.default_rng(0).integers(0, 256, (count, 48, 64, 3), np.uint8)

    def write():
        with video.Writer(path, 12) as writer:
            for pixels in noise:
                writer.write(pixels)

    path, limits = tmp_path / "a.mp4", resource.getrlimit(resource.RLIMIT_FSIZE)
    write()
    before = path.read_bytes()
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * len(before)), limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*a\.mp4"):
            write()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])
