"""Any picture, from a file, its bytes, Pillow, an array or a video, as upright 8-bit RGB. Safe to call from threads."""

import io
import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from jaxpose.data import arrays, video
from jaxpose.data.arrays import MAX_PIXELS
from jaxpose.records.errors import InputError
from jaxpose.records.samples import ImageSource, VideoFrame

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp"}
    | {".heic", ".heif", ".hif", ".avif", ".gif", ".ppm", ".pgm"}
)

# Pillow imports all its other plugins on reaching the sixth, so the usual formats come first.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)
# How a whole JPEG and a whole PNG end.
_END_MARKERS = (b"\xff\xd9", b"IEND\xaeB`\x82")
_PNG_METADATA = (b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp")
_SLOW_TO_DECODE = ("HEIF", "AVIF", "WEBP")
# A caller's Pillow image decodes on first use, which two threads must not do at once.
_caller_lock = threading.Lock()
_limit_lock = threading.Lock()


class _FileContent(bytes):
    name = ""


def from_memory(given: Any) -> bytes:
    """A picture file's content as a source, from bytes or from a file object, which is read now and from its start."""
    if not hasattr(given, "read"):
        return bytes(given)
    with suppress(AttributeError, OSError, ValueError):
        given.seek(0)
    if isinstance(given, io.TextIOBase) or getattr(given, "closed", False):
        raise InputError('A file object must be open, and in binary mode: open(path, "rb").')
    content = _FileContent(given.read())
    content.name = str(given.name) if isinstance(getattr(given, "name", None), str | Path) else ""
    return content


def name(source: ImageSource) -> str:
    """What to call a picture in messages and tables. A video's frames share its name."""
    if isinstance(source, VideoFrame):
        return str(source.path)
    if isinstance(source, Image.Image):
        return str(getattr(source, "filename", "") or "<image>")
    if isinstance(source, bytes):
        return getattr(source, "name", "") or "<bytes>"
    return str(source) if isinstance(source, Path) else "<array>"


def identity(source: ImageSource) -> Hashable:
    """Equal for two mentions of one picture."""
    return source if isinstance(source, Path | VideoFrame) else id(source)


def load(source: ImageSource) -> np.ndarray:
    """The pixels as a viewer shows them: (height, width, 3) uint8, transparency over white. Do not write to them."""
    return load_reduced(source, lambda width, height: 1.0)[0]


def load_reduced(source: ImageSource, scale_for: Callable[[int, int], float]) -> tuple[np.ndarray, tuple[int, int]]:
    """The pixels, and the picture's full (width, height).

    A JPEG file is decoded at the smallest of 1/8, 1/4, 1/2 and 1 that is at least `scale_for(width, height)`.
    """
    if isinstance(source, Path | bytes):
        with _open(source) as (picture, file):
            full_size = _upright_size(picture)
            shrink = int(min(1 / max(scale_for(*full_size), 1e-3), 8))
            # A HEIC would answer with its thumbnail, which may predate an edit.
            if shrink > 1 and picture.format != "HEIF":
                picture.draft(None, (max(picture.width // shrink, 1), max(picture.height // shrink, 1)))
            return _decode(picture, file), full_size
    if isinstance(source, Image.Image):
        with _borrowed(source):
            pixels = _decode(source)
    else:
        pixels = video.read(source) if isinstance(source, VideoFrame) else arrays.to_rgb(np.asarray(source))
    return pixels, (pixels.shape[1], pixels.shape[0])


def size(source: ImageSource) -> tuple[int, int]:
    """The upright (width, height), from the header alone."""
    if isinstance(source, Path | bytes):
        with _open(source) as (picture, _):
            return _upright_size(picture)
    if isinstance(source, Image.Image):
        with _borrowed(source):
            return _upright_size(source)
    if isinstance(source, VideoFrame):
        return video.describe(source.path).size
    arrays.check_shape(source.shape)
    return source.shape[1], source.shape[0]


def verify(source: ImageSource) -> tuple[int, int]:
    """The upright size. Raises for a file that is cut short, decoding it only if its last bytes leave a doubt."""
    if isinstance(source, VideoFrame):
        return size(source)
    if not isinstance(source, Path | bytes):
        return load_reduced(source, lambda width, height: 1.0)[1]
    with _open(source) as (picture, file):
        full_size = _upright_size(picture)
        if not _tail(file, 8).endswith(_END_MARKERS) and picture.format not in _SLOW_TO_DECODE:
            picture.draft(None, (1, 1))
            _decode(picture)
        return full_size


@contextmanager
def _explained(source: ImageSource) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{name(source)}: no such file. Check the path.") from None
    except Image.DecompressionBombError:
        raise InputError(
            f"{name(source)}: the picture is over the limit of {MAX_PIXELS // 10**6} megapixels. Scale it down."
        ) from None
    # Pillow's decoders raise many unrelated types on damaged files.
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
        raise InputError(f"{name(source)}: cannot read this picture ({reason}). Replace or remove it.") from error


@contextmanager
def _borrowed(picture: Image.Image) -> Iterator[None]:
    with _caller_lock, _explained(picture):
        if picture.format == "PNG":
            # Its EXIF may follow its pixels.
            picture.load()
        yield


@contextmanager
def _our_limit() -> Iterator[None]:
    """Pillow's size limit is lower than a phone's photos. It is the whole process's, so it is raised only briefly."""
    with _limit_lock:
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


def _pillows_limit() -> int:
    with _limit_lock:
        return Image.MAX_IMAGE_PIXELS or MAX_PIXELS


@contextmanager
def _open(source: Path | bytes) -> Iterator[tuple[Image.Image, IO[bytes]]]:
    with _explained(source), source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        picture = _identify(file)
        if picture.width * picture.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        # Pillow finds what follows a PNG's pixels only by decoding them, which is too slow to do for every size.
        tail = _tail(file, 2**17) if picture.format == "PNG" else b""
        if any(marker in tail for marker in _PNG_METADATA):
            picture.load()
        yield picture, file


def _tail(file: IO[bytes], length: int) -> bytes:
    file.seek(max(file.seek(0, os.SEEK_END) - length, 0))
    return file.read()


def _identify(file: IO[bytes]) -> Image.Image:
    if not file.read(1):
        raise ValueError("the file is empty")
    with suppress(UnidentifiedImageError), _our_limit():
        return Image.open(file, formats=_FORMATS)
    import pillow_heif

    file.seek(0)
    if not pillow_heif.is_supported(file):
        raise ValueError("it is damaged, or not JPEG, PNG, WebP, TIFF, BMP, HEIC, AVIF or GIF")
    return pillow_heif.HeifImageFile(file)


def _orientation(picture: Image.Image) -> int:
    # Pillow turns a TIFF upright by itself. PNG's own `getexif` would decode the pixels.
    return 1 if picture.format == "TIFF" else Image.Image.getexif(picture).get(ExifTags.Base.Orientation, 1)


def _upright_size(picture: Image.Image) -> tuple[int, int]:
    return (picture.height, picture.width) if _orientation(picture) in _SIDEWAYS else picture.size


def _decode(picture: Image.Image, file: IO[bytes] | None = None) -> np.ndarray:
    orientation = _orientation(picture)
    # The TIFF decoder applies Pillow's size limit again.
    is_large_tiff = picture.format == "TIFF" and picture.width * picture.height > _pillows_limit()
    with _our_limit() if is_large_tiff else nullcontext():
        picture.load()
    if file and picture.format in ("PNG", "TIFF", "PPM") and picture.mode in ("RGB", "RGBA"):
        picture = _with_low_bits(picture, file)
    if orientation in _TO_UPRIGHT:
        picture = picture.transpose(_TO_UPRIGHT[orientation])
    # `convert` would clip the deep grey modes to white.
    if not picture.mode.startswith(("I", "F")):
        mode = "RGBA" if picture.has_transparency_data else "RGB"
        picture = picture if picture.mode == mode else picture.convert(mode)
    return arrays.to_rgb(np.asarray(picture))


def _with_low_bits(picture: Image.Image, file: IO[bytes]) -> Image.Image:
    """Pillow keeps only the high byte of 16-bit colour, which is nearly black if the values have 10 to 14 bits."""
    # A thumbnail clears nearly every picture at no cost.
    if np.asarray(picture.resize((16, 16), Image.Resampling.NEAREST))[..., :3].max() > 64:
        return picture
    import cv2

    file.seek(0)
    deep = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if deep is None or deep.dtype != np.uint16 or deep.ndim != 3:
        return picture
    return Image.fromarray(arrays.to_rgb(deep[..., [2, 1, 0, 3][: deep.shape[2]]]))
