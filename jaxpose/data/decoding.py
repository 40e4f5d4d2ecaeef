"""One pass through a video with PyAV: upright frames, their times, and whether the file is whole."""

from collections.abc import Generator
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxpose.data import files
from jaxpose.records.errors import InputError

if TYPE_CHECKING:
    import av
    from av.container import InputContainer

# FFmpeg tells a format by its content. These hold their own frames, where a playlist would open other files or URLs.
_FORMATS = "mov,matroska,avi,asf,flv,mpeg,mpegts,mpegvideo,m4v,h264,hevc,mjpeg,ogg,gif"
_TRANSPORT_PACKET_BYTES = (188, 192, 204)
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"


class Clock:
    """Seconds from the first frame. Where a timestamp is missing or goes back, as at a join, one period passes."""

    def __init__(self, fps: Fraction) -> None:
        self._period = 1 / fps
        self._now: Fraction | float | None = None
        self._stamp: Fraction | float | None = None

    def tell(self, stamp: Fraction | float | None) -> float:
        step = 0 if stamp is None or self._stamp is None else stamp - self._stamp
        self._now = Fraction(0) if self._now is None else self._now + (step if step > 0 else self._period)
        self._stamp = stamp
        return float(self._now)


class Decoder:
    """An open video at one frame, at first 0. It only moves forward, since seeking is inexact in many files."""

    def __init__(self, path: Path) -> None:
        from av.video.reformatter import VideoReformatter

        container, stream = _open(path)
        rate = stream.guessed_rate or stream.average_rate or Fraction(25)
        self.fps = float(rate)
        self._clock, self._converter = Clock(rate), VideoReformatter()
        self._frames = _decode(path, container, stream)
        self._damage = ""
        self._pixels: np.ndarray | None = None
        self._tick = stream.time_base
        self.index, self.time_s = -1, 0.0
        self.advance(0)
        self._stored_size = self._frame.width, self._frame.height
        self._transposed, self._flip_x, self._flip_y = _orientation(self._frame)
        self.size = self._stored_size[::-1] if self._transposed else self._stored_size
        self.pixel_aspect = Fraction(stream.sample_aspect_ratio or 1) ** (-1 if self._transposed else 1)

    def advance(self, index: int) -> bool:
        """Move to a frame. Past the end, a whole video gives False and a damaged one raises."""
        while self.index < index:
            try:
                self._frame: av.VideoFrame = next(self._frames)
            except StopIteration as end:
                self._damage = self._damage or end.value
                if self._damage:
                    raise InputError(self._damage) from None
                return False
            stamp = self._frame.best_effort_timestamp
            self.time_s = self._clock.tell(None if stamp is None else stamp * self._tick)
            self.index, self._pixels = self.index + 1, None
        return True

    def pixels(self) -> np.ndarray:
        import cv2

        if self._pixels is None:
            # A recorded call changes its size on the way, and boxes need one size.
            pixels: np.ndarray = self._converter.reformat(self._frame, *self._stored_size, "rgb24").to_ndarray()
            pixels = cv2.transpose(pixels) if self._transposed else pixels
            if self._flip_x or self._flip_y:
                pixels = cv2.flip(pixels, -1 if self._flip_x and self._flip_y else int(self._flip_x))
            self._pixels = np.ascontiguousarray(pixels)
            self._pixels.flags.writeable = False
        return self._pixels


def _open(path: Path) -> tuple["InputContainer", Any]:
    import av

    if not files.exists(path):
        raise InputError(f"{path}: no such file. Check the path.")
    options = {"format_whitelist": _FORMATS, "protocol_whitelist": "file", "flv_full_metadata": "1"}
    try:
        # Without the protocol, FFmpeg would take a name with a colon for a URL.
        container = av.open(f"file:{path}", container_options=options, metadata_errors="replace")
    except av.FFmpegError as error:
        reason = f" ({error.strerror})" if isinstance(error, OSError) else ""
        raise InputError(
            f"{path}: cannot read this video{reason}. Copy it again, or convert it to H.264 MP4."
        ) from None
    stream: Any = container.streams.best("video")
    if stream is None or stream.codec_context is None:
        container.close()
        raise InputError(f"{path}: found no picture to read in this video. Copy it again, or convert it to H.264 MP4.")
    stream.thread_type = "AUTO"
    return container, stream


def _orientation(frame: "av.VideoFrame") -> tuple[bool, bool, bool]:
    """Whether the display matrix transposes the picture, and then whether it flips x and y."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False, False, False
    # It takes the point (x, y) to (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)


def _decode(path: Path, container: "InputContainer", stream: Any) -> Generator["av.VideoFrame", None, str]:
    """Yield every frame that a player would show. Return what is wrong with the file, if anything."""
    from av import FFmpegError

    shown, cut = 0, False
    # A recording may begin between key frames, so flaws count only after the first sound frame.
    started, first_flaw = False, 0
    with container:
        try:
            for packet in container.demux():
                cut = packet.is_corrupt if packet.size else cut
                # An empty packet ends the decoding, so only the last, which has no time, may reach the decoder.
                if packet.stream.index != stream.index or (not packet.size and packet.dts is not None):
                    continue
                try:
                    decoded = stream.decode(packet)
                except FFmpegError:
                    decoded, first_flaw = [], first_flaw or (shown if started else 0)
                for frame in decoded:
                    if started and frame.is_corrupt:
                        first_flaw = first_flaw or shown
                    started, shown = started or not frame.is_corrupt, shown + 1
                    yield frame
                # Going on would make PyAV flush streams that began late, which it does not know.
                if not packet.size:
                    break
        except FFmpegError:
            cut = True
        cut = cut or _promised_bytes(path, container, stream) > path.stat().st_size
    if first_flaw:
        return f"{path}: the video is damaged or breaks off near frame {first_flaw}. Copy it again."
    return f"{path}: the video breaks off before frame {shown}. Copy it again." if cut or not shown else ""


def _promised_bytes(path: Path, container: "InputContainer", stream: Any) -> int:
    """How long the file should be, or 0 if it does not say. FFmpeg takes an early end for the real one.

    A stated duration is no guide: the sound may outlast the picture, and a trimmed clip has frames that it never shows.
    """
    with path.open("rb") as file:
        head = file.read(256)
    match container.format.name.split(",")[0]:
        case "mov":
            return max((entry.pos + entry.size for entry in stream.index_entries[-1:]), default=0)
        case "avi":
            return 0 if head[4:8] == b"\xff" * 4 else int.from_bytes(head[4:8], "little")
        case "flv":
            return int(size) if (size := container.metadata.get("filesize", "")).isdecimal() else 0
        case "matroska" if rest := head.partition(_MATROSKA_SEGMENT)[2]:
            # The number's leading zeros give its width. All ones mean a live recording, of unknown length.
            width = 9 - rest[0].bit_length()
            ones = 2 ** (7 * width) - 1
            length = int.from_bytes(rest[:width]) & ones
            return 0 if length == ones else len(head) - len(rest) + width + length
        case "mpegts":
            return min(-(-path.stat().st_size // size) * size for size in _TRANSPORT_PACKET_BYTES)
    return 0
