"""Scenes with faces of a chosen size, made by pasting labelled faces on other pictures."""

from collections.abc import Sequence

import numpy as np

from jaxpose.data import crops, images
from jaxpose.geometry.boxes import iou
from jaxpose.records.samples import ImageSource, Sample

# From a tight passport photo to head and shoulders.
MARGINS = (0.25, 0.5, 0.8)
_TRIES = 20


def head_shot(face: Sample, margin: float) -> tuple[np.ndarray, np.ndarray]:
    """The face with this share of its size to each side, and its box in those pixels."""
    pixels, corners = images.load(face.image), np.reshape(face.box, (2, 2))
    reach = margin * (corners[1] - corners[0])
    (x1, y1), (x2, y2) = (corners + np.outer([-1, 1], reach)).clip(0).round().astype(int)
    return pixels[y1:y2, x1:x2], (corners - [(x1, y1)]).ravel()


def compose(
    background: ImageSource,
    faces: Sequence[Sample],
    side: float,
    size: tuple[int, int],
    *,
    seed: int,
    margin: float = 0.6,
) -> tuple[np.ndarray, np.ndarray]:
    """A picture, and the boxes of those of the faces that found room in it, each about `side` pixels across."""
    random = np.random.default_rng(seed)
    scene, taken, boxes = crops.resize(images.load(background), size), [], []
    for face in faces:
        pixels, box = head_shot(face, margin)
        zoom = side / np.sqrt(np.prod(box[2:] - box[:2]))
        shape = np.minimum(np.round(zoom * np.array(pixels.shape[1::-1])).astype(int), size)
        for start in random.integers(size - shape + 1, size=(_TRIES, 2)):
            x1, y1, x2, y2 = place = np.concatenate([start, start + shape])
            if not iou(place, np.reshape(taken, (-1, 4))).any():
                scene[y1:y2, x1:x2] = crops.resize(pixels, tuple(shape.tolist()))
                taken.append(place)
                boxes.append(box * np.tile(shape / pixels.shape[1::-1], 2) + np.tile(start, 2))
                break
    return scene, np.array(boxes)
