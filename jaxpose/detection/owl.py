"""Find objects by name with OWL-ViT."""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import jax
import numpy as np

from jaxpose.data import crops
from jaxpose.detection import prompts, suppression
from jaxpose.detection.detector import Found, Tag
from jaxpose.nets.owlvit import ImageTower
from jaxpose.nets.transformer import fast_dtype
from jaxpose.runtime import batching, devices, weights

WEIGHTS = "google/owlvit-base-patch32"
THRESHOLD = 0.1
# OWL-ViT gives low scores to an object that fills the picture, and the same to a close-up of a part. So a box of this
# share must beat the rival prompts, and then has its logit raised.
FILLING_SHARE, FILLING_BONUS = 0.6, 1.0
# The smallest object that the detector finds still has pixels enough at this length of the picture.
DECODED_LENGTH = 1900


@functools.cache
def _tower(source: str) -> ImageTower:
    return ImageTower(weights.read(source), weights.config(source), dtype=fast_dtype())


def _search(tower: ImageTower, embeddings: jax.Array, pixels: jax.Array) -> tuple[jax.Array, jax.Array]:
    return jax.vmap(lambda picture: tower(picture, embeddings))(pixels)


def select(boxes: np.ndarray, logits: np.ndarray, *, lead: float, threshold: float) -> Found:
    """Threshold, then suppress duplicates. Boxes are shares of the picture. The first logit is the category's."""
    boxes = boxes.clip(0, 1)
    area = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
    whole = logits[:, 0] - logits[:, 1:].max(axis=1) >= lead
    bonus = np.where(area < FILLING_SHARE, 0.0, np.where(whole, FILLING_BONUS, -np.inf))
    score = np.exp(-np.logaddexp(0, -(logits[:, 0] + bonus)))
    found = np.column_stack([boxes, score])[(score >= threshold) & (area > 0)]
    return found[suppression.distinct(found)]


class Owl(NamedTuple):
    category: str
    threshold: float = THRESHOLD
    tiles: bool = False

    def scale_for(self, width: int, height: int) -> float:
        return DECODED_LENGTH / max(width, height)

    def recipe(self) -> tuple[object, ...]:
        """All that the detections depend on, beside the picture."""
        return WEIGHTS, prompts.query(self.category), self.threshold, FILLING_SHARE, FILLING_BONUS

    def find(self, jobs: Iterable[tuple[Tag, crops.Picture | None]]) -> Iterator[tuple[Tag, Found | None]]:
        tower, query = _tower(WEIGHTS), prompts.query(self.category)
        placed = devices.replicate((tower, prompts.embeddings(WEIGHTS, query.texts)))
        search, size = functools.partial(devices.spread(_search), *placed), (tower.size, tower.size)
        inputs = (((tag, seen), [crops.resize(seen.pixels, size)] if seen else []) for tag, seen in jobs)
        for (tag, seen), outputs in batching.in_batches(search, inputs, batching.batch_sizes(heavy=True)):
            scale = seen and (*seen.whole[2:], *seen.whole[2:], 1)
            yield tag, scale and select(*outputs[0], lead=query.lead, threshold=self.threshold) * scale
