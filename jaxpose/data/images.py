"""Any picture, from a file, Pillow, an array or a video, as upright 8-bit RGB. Safe to call from threads."""

import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from jaxpose.data import video
from jaxpose.records.errors import InputError
from jaxpose.records.samples import ImageSource, VideoFrame

MAX_PIXELS = 260_000_000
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
_SLOW_TO_DECODE = ("HEIF", "AVIF", "WEBP")
# A caller's Pillow image decodes on first use, which two threads must not do at once.
_caller_lock = threading.Lock()
_limit_lock = threading.Lock()


def name(source: ImageSource) -> str:
    """What to call a picture in messages and tables. A video's frames share its name."""
    if isinstance(source, VideoFrame):
        return str(source.path)
    if isinstance(source, Image.Image):
        return str(getattr(source, "filename", "") or "<image>")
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
    if isinstance(source, Path):
        with _open(source) as picture:
            full_size = _upright_size(picture)
            shrink = int(min(1 / max(scale_for(*full_size), 1e-3), 8))
            # A HEIC would answer with its thumbnail, which may predate an edit.
            if shrink > 1 and picture.format != "HEIF":
                picture.draft(None, (max(picture.width // shrink, 1), max(picture.height // shrink, 1)))
            return _decode(picture), full_size
    if isinstance(source, Image.Image):
        with _caller_lock, _explained(source):
            pixels = _decode(source)
    else:
        pixels = video.read(source) if isinstance(source, VideoFrame) else _from_array(np.asarray(source))
    return pixels, (pixels.shape[1], pixels.shape[0])


def size(source: ImageSource) -> tuple[int, int]:
    """The upright (width, height), from the header alone."""
    if isinstance(source, Path):
        with _open(source) as picture:
            return _upright_size(picture)
    if isinstance(source, Image.Image):
        with _caller_lock, _explained(source):
            return _upright_size(source)
    if isinstance(source, VideoFrame):
        return video.describe(source.path).size
    _check_shape(source.shape)
    return source.shape[1], source.shape[0]


def verify(source: ImageSource) -> tuple[int, int]:
    """The upright size. Raises for a file that is cut short, decoding it only if its last bytes leave a doubt."""
    if isinstance(source, VideoFrame):
        return size(source)
    if not isinstance(source, Path):
        return load_reduced(source, lambda width, height: 1.0)[1]
    with _open(source) as picture, source.open("rb") as file:
        full_size = _upright_size(picture)
        file.seek(-min(8, source.stat().st_size), os.SEEK_END)
        if not file.read().endswith(_END_MARKERS) and picture.format not in _SLOW_TO_DECODE:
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
def _open(path: Path) -> Iterator[Image.Image]:
    with _explained(path), path.open("rb") as file:
        picture = _identify(file)
        if picture.width * picture.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield picture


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


def _decode(picture: Image.Image) -> np.ndarray:
    orientation = _orientation(picture)
    # The TIFF decoder applies Pillow's size limit again.
    is_large_tiff = picture.format == "TIFF" and picture.width * picture.height > _pillows_limit()
    with _our_limit() if is_large_tiff else nullcontext():
        picture.load()
    if orientation in _TO_UPRIGHT:
        picture = picture.transpose(_TO_UPRIGHT[orientation])
    # `convert` would clip the deep grey modes to white.
    if not picture.mode.startswith(("I", "F")):
        mode = "RGBA" if picture.has_transparency_data else "RGB"
        picture = picture if picture.mode == mode else picture.convert(mode)
    return _from_array(np.asarray(picture))


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) not in (2, 3) or 0 in shape or shape[2:] > (4,):
        hint = " Move the channels last." if len(shape) == 3 and shape[0] in (1, 3, 4) else ""
        raise InputError(
            f"An array of shape {shape} is no picture: expected (height, width) or (height, width, 3).{hint}"
        )
    if shape[0] * shape[1] > MAX_PIXELS:
        raise InputError(f"An array of shape {shape} is over the limit of {MAX_PIXELS // 10**6} megapixels.")


def _from_array(array: np.ndarray) -> np.ndarray:
    _check_shape(array.shape)
    pixels = _to_bytes(array).reshape(*array.shape[:2], -1)
    if pixels.shape[2] in (2, 4):
        with_alpha = Image.fromarray(np.ascontiguousarray(pixels))
        page = Image.new("RGB", with_alpha.size, "white")
        page.paste(with_alpha, mask=with_alpha)
        return np.asarray(page)
    return np.repeat(pixels, 3, axis=2) if pixels.shape[2] == 1 else np.ascontiguousarray(pixels)


def _to_bytes(array: np.ndarray) -> np.ndarray:
    """White is the least of 1 (not for integers), 255 and 65535 that holds the values."""
    if array.dtype == np.uint8:
        return array
    if not np.can_cast(array.dtype, np.float64):
        raise InputError(f"An array of {array.dtype} is no picture. Pass numbers.")
    low, high = float(array.min()), float(array.max())
    # Resampling overshoots a little on both sides.
    for white in (255, 65535) if array.dtype.kind in "iu" else (1, 255, 65535):
        if high <= 1.5 * white and low >= -0.25 * high:
            return np.clip(array.astype(np.float32) * np.float32(255 / white) + 0.5, 0, 255).astype(np.uint8)
    raise InputError(
        f"A picture has values from {low:g} to {high:g}. Pass plain pixels, 0 to 1 or 0 to 255, without normalising."
    )
