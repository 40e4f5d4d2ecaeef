"""Video frames in constant memory, and a writer for annotated video."""

import functools
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxpose.data import files
from jaxpose.records.errors import InputError
from jaxpose.records.samples import VideoFrame

if TYPE_CHECKING:
    import cv2

SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv", ".3gp"})

_CODECS = {".mp4": "mp4v", ".m4v": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG", ".webm": "VP80"}
# Prediction and drawing each walk through a video, one some way behind the other.
_MAX_CURSORS = 3


class Header(NamedTuple):
    size: tuple[int, int]
    fps: float


def describe(path: Path) -> Header:
    """The upright (width, height) and the frame rate."""
    return _describe(path, _version(path))


@functools.lru_cache(maxsize=4)
def _describe(path: Path, version: object) -> Header:
    import cv2

    capture = _capture(path)
    width, height = capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
    return Header((int(width), int(height)), capture.get(cv2.CAP_PROP_FPS))


def frames(path: Path) -> Iterator[VideoFrame]:
    """Name every frame, lazily. A damaged video raises once its good frames are out."""
    import cv2

    capture = _capture(path)
    # The header's count is an estimate in many containers, so only decoding finds the end.
    count, end_s = 0, 0.0
    while capture.grab():
        yield VideoFrame(path, count)
        count, end_s = count + 1, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
    # A varying frame rate explains too few frames, and a clip trimmed without re-encoding has packets it never shows.
    promised = 0.9 * capture.get(cv2.CAP_PROP_FRAME_COUNT) - 2
    if not count or (max(count, end_s * capture.get(cv2.CAP_PROP_FPS)) < promised and _count_packets(path) < promised):
        raise _broken(VideoFrame(path, count))


def _broken(frame: VideoFrame) -> InputError:
    return InputError(f"{frame.path}: the video ends before frame {frame.index}. If it is damaged, copy it again.")


def _count_packets(path: Path) -> int:
    import cv2

    capture = _capture(path)
    capture.set(cv2.CAP_PROP_FORMAT, -1)
    return sum(1 for _ in iter(capture.grab, False))


def _version(path: Path) -> object:
    """Changes when the file is written again."""
    return (path.absolute(), (status := path.stat()).st_mtime_ns, status.st_size) if os.access(path, os.R_OK) else None


def _capture(path: Path) -> "cv2.VideoCapture":
    # FFmpeg and OpenCV would print their own complaints beside our message.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    import cv2

    if not files.exists(path):
        raise InputError(f"{path}: no such file. Check the path.")
    # Older releases keep this function at the top level.
    set_log_level = getattr(cv2.utils, "logging", cv2).setLogLevel
    level = set_log_level(0)
    # FFmpeg takes a relative name with a colon for a protocol.
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    set_log_level(level)
    if not capture.isOpened():
        raise InputError(f"{path}: cannot read this video. Copy it again, or convert it to H.264 MP4.")
    # Phones store upright video sideways, with a flag that some OpenCV releases ignore by default.
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    return capture


class _Cursor:
    """An open video that only moves forward, since seeking is inexact when the frame rate varies."""

    def __init__(self, path: Path, version: object) -> None:
        self.capture = _capture(path)
        self.version = version
        self.index = -1
        self.pixels: np.ndarray = np.empty(0, np.uint8)

    def advance(self, frame: VideoFrame) -> None:
        import cv2

        if self.index == frame.index:
            return
        found = all(self.capture.grab() for _ in range(frame.index - self.index))
        decoded, pixels = self.capture.retrieve()
        if not (found and decoded):
            raise _broken(frame)
        self.index, self.pixels = frame.index, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
        self.pixels.flags.writeable = False


_cursors: list[_Cursor] = []
_cursors_lock = threading.Lock()


def read(frame: VideoFrame) -> np.ndarray:
    """One frame, upright and RGB. Reading in order decodes each frame once; going back starts the video again."""
    version = _version(frame.path)
    with _cursors_lock:
        behind = [cursor for cursor in _cursors if cursor.version == version and cursor.index <= frame.index]
        if behind:
            cursor = max(behind, key=lambda cursor: cursor.index)
            _cursors.remove(cursor)
        else:
            cursor = _Cursor(frame.path, version)
        cursor.advance(frame)
        _cursors.append(cursor)
        del _cursors[:-_MAX_CURSORS]
        return cursor.pixels


class Writer:
    """Writes RGB frames to a video whose suffix chooses the codec. Close it, or use it in a `with` block."""

    def __init__(self, path: Path, fps: float) -> None:
        if path.suffix.lower() not in _CODECS:
            raise InputError(f"{path}: cannot write this kind of video. Use one of {', '.join(_CODECS)}.")
        self._path = path
        self._fps = round(fps, 2) if 0.01 <= fps <= 600 else 30.0
        self._writer: cv2.VideoWriter | None = None

    def write(self, pixels: np.ndarray) -> None:
        import cv2

        if self._writer is None:
            codec = cv2.VideoWriter.fourcc(*_CODECS[self._path.suffix.lower()])
            size = pixels.shape[1], pixels.shape[0]
            self._writer = cv2.VideoWriter(str(self._path.absolute()), cv2.CAP_FFMPEG, codec, self._fps, size)
        if not self._writer.isOpened():
            raise InputError(f"{self._path}: cannot write a video here. Check that the folder exists and is writable.")
        self._writer.write(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
