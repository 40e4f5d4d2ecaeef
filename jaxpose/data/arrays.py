"""Arrays of any usual type, depth and channels, as 8-bit RGB."""

import numpy as np
from PIL import Image

from jaxpose.records.errors import InputError

MAX_PIXELS = 260_000_000
# Cameras keep values of 10, 12 and 14 bits in 16-bit numbers, and do not say so.
_WHITES = (1, 255, 1023, 4095, 16383, 65535)


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) not in (2, 3) or 0 in shape or shape[2:] > (4,):
        hint = " Move the channels last." if len(shape) == 3 and shape[0] in (1, 3, 4) else ""
        raise InputError(
            f"An array of shape {shape} is no picture: expected (height, width) or (height, width, 3).{hint}"
        )
    if shape[0] * shape[1] > MAX_PIXELS:
        raise InputError(f"An array of shape {shape} is over the limit of {MAX_PIXELS // 10**6} megapixels.")


def to_rgb(array: np.ndarray) -> np.ndarray:
    """(height, width, 3) uint8, with transparency over white."""
    check_shape(array.shape)
    pixels = _to_bytes(array.reshape(*array.shape[:2], -1))
    if pixels.shape[2] in (2, 4):
        with_alpha = Image.fromarray(np.ascontiguousarray(pixels))
        page = Image.new("RGB", with_alpha.size, "white")
        page.paste(with_alpha, mask=with_alpha)
        return np.asarray(page)
    return np.repeat(pixels, 3, axis=2) if pixels.shape[2] == 1 else np.ascontiguousarray(pixels)


def _to_bytes(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    if not np.can_cast(array.dtype, np.float64):
        raise InputError(f"An array of {array.dtype} is no picture. Pass numbers.")
    whites = np.full(array.shape[2], _white(array), np.float32)
    if array.shape[2] in (2, 4):
        # Opacity may fill all 16 bits where the colours do not.
        whites[:-1] = _white(array[..., :-1])
    return np.clip(array.astype(np.float32) * (255 / whites) + 0.5, 0, 255).astype(np.uint8)


def _white(array: np.ndarray) -> int:
    """The least usual value of white that holds the picture."""
    low, high = float(array.min()), float(array.max())
    integers = array.dtype.kind in "iu"
    # Eight bits that were stretched to sixteen stay as dark as they were.
    if integers and low >= 0 and 256 < high <= 65535 and not ((array % 257).any() and (array % 256).any()):
        return 65535
    for white in _WHITES[1:] if integers else _WHITES:
        # Resampling overshoots a little on both sides, but only at edges.
        fits = high <= white or (high <= 1.5 * white and (white in (1, 65535) or np.mean(array > 1.05 * white) < 0.02))
        if fits and low >= -0.25 * high:
            return white
    raise InputError(
        f"A picture has values from {low:g} to {high:g}. Pass plain pixels, 0 to 1 or 0 to 255, without normalising."
    )
