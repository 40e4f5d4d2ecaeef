"""Video frames in constant memory, with their times, and a writer for video that browsers play.

PyAV is imported only once a video is opened.
"""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxpose.data.decoding import Clock, Decoder
from jaxpose.records.errors import InputError
from jaxpose.records.samples import VideoFrame
from jaxpose.runtime.outputs import replacing

if TYPE_CHECKING:
    import av

SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".wmv", ".flv", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"}
)

# Without B-frames, each frame lasts exactly until the next, however the rate varies.
_H264 = "libx264", {"preset": "veryfast", "crf": "19", "bf": "0"}
_VP9 = "libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "crf": "20", "b": "0"}
_WRITTEN = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".avi": "avi", ".webm": "webm"}
# Listing, prediction and drawing each walk through a video, one some way behind the other.
_MAX_DECODERS = 4

_decoders: list[tuple[object, Decoder]] = []
_decoders_lock = threading.Lock()


class Header(NamedTuple):
    size: tuple[int, int]
    fps: float
    # A pixel's width over its height, which is not 1 in some camcorders' video.
    pixel_aspect: Fraction = Fraction(1)


def describe(path: Path) -> Header:
    """The upright (width, height), the frame rate and the shape of a pixel."""
    return _describe(path, _version(path))


@functools.lru_cache(maxsize=4)
def _describe(path: Path, version: object) -> Header:
    decoder = Decoder(path)
    return Header(decoder.size, decoder.fps, decoder.pixel_aspect)


def frames(path: Path) -> Iterator[VideoFrame]:
    """Name every frame with its time, lazily. A damaged video raises once its frames are out."""
    for index in count():
        with _decoder_near(VideoFrame(path, index)) as decoder:
            if not decoder.advance(index):
                return
            frame = VideoFrame(path, index, decoder.time_s)
        yield frame


def times(path: Path, limit: int | None = None) -> list[float]:
    """When each frame, or each of the first `limit`, is shown. It decodes them, and stops where a video breaks off."""
    found = []
    with suppress(InputError):
        for frame in islice(frames(path), limit):
            found.append(frame.time_s or 0.0)
    return found


def time_of(frame: VideoFrame) -> float:
    """Seconds from the first frame. It costs nothing just before or after the frame is read."""
    if frame.time_s is not None:
        return frame.time_s
    with _decoder_at(frame) as decoder:
        return decoder.time_s


def read(frame: VideoFrame) -> np.ndarray:
    """One frame, upright and RGB. Reading in order decodes each frame once; going back starts the video again."""
    with _decoder_at(frame) as decoder:
        return decoder.pixels()


def _version(path: Path) -> object:
    """Changes when the file is written again."""
    return (path.absolute(), (status := path.stat()).st_mtime_ns, status.st_size) if os.access(path, os.R_OK) else None


@contextmanager
def _decoder_near(frame: VideoFrame) -> Iterator[Decoder]:
    """The open decoder that is nearest behind the frame, or a new one."""
    version = _version(frame.path)
    with _decoders_lock:
        behind = [entry for entry in _decoders if entry[0] == version and entry[1].index <= frame.index]
        entry = max(behind, key=lambda entry: entry[1].index) if behind else (version, Decoder(frame.path))
        _decoders[:] = [other for other in _decoders if other is not entry][1 - _MAX_DECODERS :]
        try:
            yield entry[1]
        except InputError:
            _decoders.append(entry)
            raise
        # One that was interrupted in any other way has lost its place.
        _decoders.append(entry)


@contextmanager
def _decoder_at(frame: VideoFrame) -> Iterator[Decoder]:
    with _decoder_near(frame) as decoder:
        if not decoder.advance(frame.index):
            raise InputError(f"{frame.path} has no frame {frame.index}. Its frames are 0 to {decoder.index}.")
        yield decoder


class Writer:
    """Writes RGB frames as H.264, or as VP9 to a `.webm`. Close it, or use it in a `with` block.

    The file appears only once it is whole: a block that is left by an exception leaves `path` as it was.
    A full disk raises `OSError`.
    """

    def __init__(self, path: str | Path, fps: float, *, pixel_aspect: Fraction = Fraction(1)) -> None:
        self._path = Path(path)
        if self._path.suffix.lower() not in _WRITTEN:
            raise InputError(f"{path}: cannot write this kind of video. Use one of {', '.join(_WRITTEN)}.")
        self._rate = Fraction(fps if 0.01 <= fps <= 1000 else 30).limit_denominator(1001)
        self._pixel_aspect = pixel_aspect
        self._clock = Clock(self._rate)
        self._last_tick = -1
        self._stream: av.VideoStream | None = None
        self._open = ExitStack()

    def write(self, pixels: np.ndarray, time_s: float | None = None) -> None:
        """Add a frame, shown at `time_s` or else one period after the last. An odd side gains a row or a column."""
        import av

        if pixels.shape[0] % 2 or pixels.shape[1] % 2:
            # Browsers want colour at half the resolution, which needs even sides.
            pixels = np.pad(pixels, ((0, pixels.shape[0] % 2), (0, pixels.shape[1] % 2), (0, 0)), mode="edge")
        if self._stream is None:
            self._stream = self._open.enter_context(self._encoding(pixels.shape[1], pixels.shape[0]))
        stream = self._stream
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24").reformat(
            stream.width, stream.height, "yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG"
        )
        frame.time_base = tick = stream.codec_context.time_base
        frame.pts = self._last_tick = max(round(self._clock.tell(time_s) / tick), self._last_tick + 1)
        self._encode(stream, frame)

    def _encode(self, stream: Any, frame: "av.VideoFrame | None") -> None:
        with self._explained():
            for packet in stream.encode(frame):
                # Only the last frame's duration counts, as nothing follows to end it.
                packet.duration = max(1, round(1 / (self._rate * packet.time_base)))
                stream.container.mux(packet)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        import av

        try:
            yield
        except av.FFmpegError as error:
            raise OSError(error.errno, error.strerror, str(self._path)) from error

    @contextmanager
    def _encoding(self, width: int, height: int) -> Iterator["av.VideoStream"]:
        import av

        kind = _WRITTEN[self._path.suffix.lower()]
        codec, options = _VP9 if kind == "webm" else _H264
        with replacing(self._path) as draft, self._explained():
            # With the index first, a browser plays the video while it loads.
            flags = {"movflags": "faststart"} if kind in ("mp4", "mov") else {}
            container = av.open(f"file:{draft}", "w", kind, container_options=flags)
            try:
                stream: Any = container.add_stream(codec, self._rate, dict(options), width=width, height=height)
                encoder = stream.codec_context
                encoder.pix_fmt, encoder.sample_aspect_ratio = "yuv420p", self._pixel_aspect
                # BT.709 in limited range. Without the tags, each player guesses its own colours.
                encoder.colorspace = encoder.color_primaries = encoder.color_trc = encoder.color_range = 1
                # AVI has no timestamps, and stores a frame for each tick.
                encoder.time_base = stream.time_base = 1 / self._rate if kind == "avi" else Fraction(1, 90000)
                encoder.thread_type = "AUTO"
                yield stream
                self._encode(stream, None)
                container.close()
            finally:
                with suppress(av.FFmpegError):
                    container.close()

    def close(self) -> None:
        self._open.close()

    def discard(self) -> None:
        """Close without touching `path`."""
        self.__exit__(InterruptedError, InterruptedError(), None)

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, *exception: Any) -> None:
        self._open.__exit__(*exception)
