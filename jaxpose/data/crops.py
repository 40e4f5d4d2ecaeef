"""From a picture and a box to the pixels that a method sees."""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

import cv2
import numpy as np

from jaxpose.data import images
from jaxpose.geometry.framing import Framing
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Box, Sample, VideoFrame

# Outside the picture is flat grey, which tells the network that the object is cut off.
OUTSIDE = (124, 116, 104)
# A JPEG is decoded at reduced scale only while each crop still shrinks this much, so that its pixels hardly change.
OVERSAMPLING = 2.0


@dataclass(frozen=True)
class Picture:
    """Decoded pixels, perhaps at reduced scale. Boxes always refer to the full size."""

    pixels: np.ndarray
    width: int
    height: int

    @property
    def whole(self) -> Box:
        return (0.0, 0.0, float(self.width), float(self.height))


# The samples of one picture, and the call that decodes it, which any thread may make.
Job = tuple[list[Sample], Callable[[], Picture]]


# Gives the framing of a box of this width and height.
Framer = Callable[[float, float], Framing]


def _by_picture(samples: Iterable[Sample]) -> Iterator[list[Sample]]:
    def picture_of(sample: Sample) -> Hashable:
        # A sample without a box is a whole picture, and stands alone.
        return object() if sample.box is None else (images.identity(sample.image), sample.entry)

    return (list(group) for _, group in itertools.groupby(samples, picture_of))


def scale_for_crops(framer: Framer, group: Sequence[Sample], width: int, height: int) -> float:
    """The smallest scale of a picture that serves its smallest box."""
    boxes = np.nan_to_num(
        np.array([sample.box or (0, 0, width, height) for sample in group], float), posinf=0, neginf=0
    )
    sides = (boxes[:, 2:] - boxes[:, :2]).clip(1.0, 1e9)
    return OVERSAMPLING * float(np.max(np.array([framer(*side).inner(*side) for side in sides]) / sides))


def pictures(samples: Iterable[Sample], scale: Callable[[Sequence[Sample], int, int], float]) -> Iterator[Job]:
    """Group neighbouring samples of one picture, so that it is decoded once, at `scale(group, width, height)`."""

    def decode(group: list[Sample]) -> Picture:
        pixels, size = images.load_reduced(group[0].image, functools.partial(scale, group))
        return Picture(pixels, *size)

    for group in _by_picture(samples):
        opener: Callable[[], Picture] = functools.partial(decode, group)
        if isinstance(group[0].image, VideoFrame):
            # A video decodes quickly only in order, so its frames are not left to the threads.
            frame: Future[Picture] = Future()
            try:
                frame.set_result(opener())
            except InputError as error:
                frame.set_exception(error)
            opener = frame.result
        yield group, opener


def resize(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    shrinks = size[0] <= pixels.shape[1] and size[1] <= pixels.shape[0]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def cut(picture: Picture, box: Box, framer: Framer) -> np.ndarray:
    """The box and its margin as a crop."""
    corners = np.array(box, float).reshape(2, 2)
    sides = corners[1] - corners[0]
    framing = framer(*sides)
    size = np.array(framing.inner(*sides))
    limit = np.array(picture.pixels.shape[1::-1])
    corners += np.outer([-1, 1], framing.context * sides)
    start, stop = corners * limit / (picture.width, picture.height)
    # Only the part inside the picture is resized, so a box far outside it costs nothing.
    first = np.clip(np.round(start), 0, limit - 1).astype(int)
    last = np.clip(np.round(stop), first + 1, limit).astype(int)
    before = np.clip(np.round(-start / (stop - start) * size), 0, size - 1).astype(int)
    after = np.clip(np.round((stop - limit) / (stop - start) * size), 0, size - 1 - before).astype(int)
    inside = resize(picture.pixels[first[1] : last[1], first[0] : last[0]], tuple((size - before - after).tolist()))
    bar = (framing[:2] - size) // 2
    return _bordered(inside, before + bar, after + bar)


def _bordered(inside: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    return cv2.copyMakeBorder(inside, before[1], after[1], before[0], after[0], cv2.BORDER_CONSTANT, value=OUTSIDE)


def quarter_turned(crop: np.ndarray, box: Box, framing: Framing, quarters: int) -> np.ndarray:
    """From a box's crop, the one that it has once the picture is turned counterclockwise by some quarters."""
    sides = np.subtract(box[2:], box[:2], dtype=float)
    old, new = framing.inner(*sides), framing.inner(*(sides[::-1] if quarters % 2 else sides))
    (left, top), bar = ((np.array(framing[:2]) - size) // 2 for size in (old, new))
    inside = np.rot90(crop[top : top + old[1], left : left + old[0]], quarters)
    return _bordered(resize(np.ascontiguousarray(inside), new), bar, bar)
