"""Find objects by name with OWL-ViT."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

from jaxpose.data.crops import Picture
from jaxpose.detection import patches, prompts, suppression
from jaxpose.detection.detector import Found, Tag
from jaxpose.nets import integers
from jaxpose.nets.owlvit import ImageTower
from jaxpose.nets.transformer import fast_dtype
from jaxpose.runtime import batching, devices, weights

WEIGHTS = "google/owlvit-base-patch32"
THRESHOLD = 0.1
# The most boxes that one window can give.
CANDIDATES = 95
# A box's logit gains its lead over the rival prompts, less this, and at most this.
RIVALRY = 0.5
# OWL-ViT gives low scores to an object that fills the picture, and the same to a close-up of a part. So a box of this
# share has its logit raised if it holds its own against the rivals, and otherwise lowered.
FILLING_SHARE, FILLING_BONUS, FILLING_PENALTY = 0.6, 0.7, 1.3
# A face, which has no rivals, already scores low in a head shot, where its share is this.
HEAD_SHOT_SHARE = 0.15
# Small boxes are wrong more often than their scores say. A logit gains this much for each factor of e in the box's
# share of the picture, between a box of about half a patch and one of about eight.
SIZE_GAIN, PLAIN_SHARE = 0.15, 0.007
# Who asks for tiles is after small objects, so every logit gains this instead.
TILES_BONUS = 0.3
# A box this near a tile's inner edge, as a share of the tile, may be only a part of its object.
_EDGE = 0.01
# Raise it when a change alters the detections, so that stored ones are not used.
_VERSION = 5


@functools.cache
def _tower(source: str) -> ImageTower:
    tower = ImageTower(weights.read(source), weights.config(source), dtype=fast_dtype())
    return integers.in_bytes(tower) if integers.are_fastest() else tower


def _search(tower: ImageTower, embeddings: jax.Array, inputs: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
    return jax.vmap(lambda pixels, cells: tower(pixels, embeddings, cells, CANDIDATES))(*inputs)


@functools.lru_cache(maxsize=8)
def network(texts: tuple[str, ...]) -> Callable[[PyTree], PyTree]:
    """From a batch of windows' pixels and cells, to their boxes and their logits for these prompts."""
    return devices.bind(_search, shared=(_tower(WEIGHTS), prompts.embeddings(WEIGHTS, texts)))


def select(
    boxes: np.ndarray,
    logits: np.ndarray,
    *,
    lead: float,
    threshold: float,
    small: bool = False,
    size_gain: float = SIZE_GAIN,
) -> Found:
    """Score, threshold and suppress duplicates. Boxes are shares of the picture. The first logit is the category's.

    With `small`, the user is after small objects, so size does not count.
    """
    boxes = boxes.clip(0, 1)
    area = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
    surplus = logits[:, 0] - logits[:, 1:].max(axis=1, initial=-np.inf) - lead
    logit = logits[:, 0] + np.where(np.isfinite(surplus), np.minimum(surplus - RIVALRY, RIVALRY), 0)
    filling_share = np.where(np.isfinite(surplus), FILLING_SHARE, HEAD_SHOT_SHARE)
    logit += np.where(area < filling_share, 0, np.where(surplus >= 0, FILLING_BONUS, -FILLING_PENALTY))
    logit += TILES_BONUS if small else size_gain * np.log((area / PLAIN_SHARE).clip(np.e**-2, np.e))
    found = np.column_stack([boxes, np.exp(-np.logaddexp(0, -logit))])
    found = found[(found[:, 4] >= threshold) & (area > 0)]
    return found[suppression.distinct(found)]


def in_picture(window: patches.Window, boxes: np.ndarray) -> np.ndarray:
    """Boxes on a window's canvas, as shares of the picture. Those that a tile cuts off become empty."""
    boxes = boxes / np.tile(window.extent, 2)[None]
    start, stop = window.box.reshape(2, 1, 2)
    cut = ((boxes[:, :2] < _EDGE) & (start > 0)) | ((boxes[:, 2:] > 1 - _EDGE) & (stop < 1))
    return np.where(cut.any(axis=1, keepdims=True), 0, np.tile(start, 2) + boxes * np.tile(stop - start, 2))


class Owl(NamedTuple):
    category: str
    threshold: float = THRESHOLD
    # Whether large pictures are also searched piece by piece.
    tiles: bool = False

    def scale_for(self, width: int, height: int) -> float:
        return patches.TILED_LENGTH / max(width, height)

    def recipe(self) -> tuple[object, ...]:
        """All that the detections depend on, beside the picture."""
        return WEIGHTS, weights.resolve(WEIGHTS), _VERSION, prompts.query(self.category), self.threshold, self.tiles

    def find(self, jobs: Iterable[tuple[Tag, Picture | None]]) -> Iterator[tuple[Tag, Found | None]]:
        query = prompts.query(self.category)
        windows_of = functools.partial(patches.windows, tiles=self.tiles, fine=query.small)
        cut = ((tag, seen, windows_of(seen.pixels) if seen else []) for tag, seen in jobs)
        search, sizes = network(query.texts), batching.batch_sizes(heavy=True)
        # A batch holds windows of one length.
        for _, run in itertools.groupby(cut, lambda job: job[2] and len(job[2][0].cells)):
            inputs = ((job, [(window.pixels, window.cells) for window in job[2]]) for job in run)
            for (tag, seen, windows), outputs in batching.in_batches(search, inputs, sizes):
                yield tag, self._found(seen, windows, outputs) if seen else None

    def _found(self, picture: Picture, windows: list[patches.Window], outputs: list[tuple[np.ndarray, ...]]) -> Found:
        boxes = np.vstack([in_picture(window, boxes) for window, (boxes, _) in zip(windows, outputs, strict=True)])
        logits = np.vstack([logits for _, logits in outputs])
        lead = prompts.query(self.category).lead
        found = select(boxes, logits, lead=lead, threshold=self.threshold, small=self.tiles)
        return found * np.array([[picture.width, picture.height, picture.width, picture.height, 1]])
