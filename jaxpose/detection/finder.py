"""Find objects by name with OWL-ViT."""

import contextlib
import dataclasses
import functools
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import jax
import numpy as np
import platformdirs
from jaxtyping import Array, Float

from jaxpose.data import crops, images
from jaxpose.data.fingerprints import fingerprints
from jaxpose.detection import prompts
from jaxpose.evaluation import precision
from jaxpose.geometry.boxes import iou
from jaxpose.nets.owlvit import ImageTower
from jaxpose.nets.transformer import fast_dtype
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Box, Sample, VideoFrame
from jaxpose.runtime import batching, devices, weights
from jaxpose.runtime.outputs import replacing
from jaxpose.runtime.progress import note, progress

Tag = TypeVar("Tag")
# x1, y1, x2, y2 and the score, best first.
Found = Float[np.ndarray, "objects 5"]

DETECTOR = "google/owlvit-base-patch32"
THRESHOLD = 0.1
# Average precision needs the whole curve, far below the scores that a user wants to see.
LOWEST_THRESHOLD = 0.01
EVERY = 3
# A box is a duplicate if it overlaps a better one this much, or has this share of its area inside it.
MAX_OVERLAP, MAX_INSIDE = 0.4, 0.9
# OWL-ViT gives low scores to an object that fills the picture, and the same to a close-up of a part. So a box of this
# share must beat the rival prompts, and then has its logit raised.
FILLING_SHARE, FILLING_BONUS = 0.6, 1.0
# The smallest object that the detector finds still has pixels enough at this length of the picture.
DECODED_LENGTH = 1900


def scale_for(width: int, height: int) -> float:
    return DECODED_LENGTH / max(width, height)


@functools.cache
def _tower(source: str) -> ImageTower:
    return ImageTower(weights.read(source, size="600 MB"), weights.config(source), dtype=fast_dtype())


def _search(tower: ImageTower, embeddings: Array, pixels: Array) -> tuple[Array, Array]:
    return jax.vmap(lambda picture: tower(picture, embeddings))(pixels)


def select(boxes: np.ndarray, logits: np.ndarray, *, lead: float, threshold: float) -> Found:
    """Threshold, then suppress duplicates. Boxes are shares of the picture. The first logit is the category's."""
    boxes = boxes.clip(0, 1)
    area = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
    whole = logits[:, 0] - logits[:, 1:].max(axis=1) >= lead
    bonus = np.where(area < FILLING_SHARE, 0.0, np.where(whole, FILLING_BONUS, -np.inf))
    score = np.exp(-np.logaddexp(0, -(logits[:, 0] + bonus)))
    order = np.argsort(-score, kind="stable")
    order = order[(score[order] >= threshold) & (area[order] > 0)]
    boxes, area = boxes[order], area[order]
    overlap = iou(boxes, boxes)
    inside = overlap / (1 + overlap) * (area[:, None] + area[None]) / area[:, None]
    duplicate = (overlap > MAX_OVERLAP) | (inside > MAX_INSIDE)
    kept: list[int] = []
    for index in range(len(order)):
        if not duplicate[index, kept].any():
            kept.append(index)
    return np.column_stack([boxes, score[order]])[kept]


def between(before: Found, after: Found, share: float) -> Found:
    """The boxes in a frame that the detector skipped: the nearer frame's, moved toward their partners in the other."""
    if share > 0.5:
        before, after, share = after, before, 1 - share
    if not len(before) or not len(after):
        return before
    overlap = iou(before[:, :4], after[:, :4])
    partners = np.where(overlap.max(axis=1, keepdims=True) > 0.2, after[overlap.argmax(axis=1)], before)
    return before + share * (partners - before)


def find(
    jobs: Iterable[tuple[Tag, Sample, crops.Picture]], category: str, threshold: float, *, every: int = 1
) -> Iterator[tuple[Tag, crops.Picture, list[tuple[Box, float]]]]:
    """The boxes and scores in each picture, in order. Of a video, only one frame in `every` is searched."""
    tower, query = _tower(DETECTOR), prompts.query(category)
    search = functools.partial(
        devices.spread(_search), *devices.replicate((tower, prompts.embeddings(DETECTOR, query.texts)))
    )

    def video_of(sample: Sample) -> Path | None:
        return sample.image.path if isinstance(sample.image, VideoFrame) else None

    def inputs() -> Iterator[tuple[tuple[Tag, crops.Picture], list[np.ndarray]]]:
        upcoming, skipped, previous = iter(jobs), 0, None
        job = next(upcoming, None)
        while job:
            (tag, sample, picture), job = job, next(upcoming, None)
            # A video's first and last frames are searched, so that every skipped frame lies between two that were.
            inner = video_of(sample) is not None and previous == video_of(sample) == (job and video_of(job[1]))
            skipped = (skipped + 1) % every if inner else 0
            previous = video_of(sample)
            yield (tag, picture), [] if skipped else [crops.resize(picture.pixels, (tower.size, tower.size))]

    waiting: list[tuple[Tag, crops.Picture]] = []
    before = np.empty((0, 5))
    for job, outputs in batching.in_batches(search, inputs(), batching.batch_sizes(heavy=True)):
        waiting.append(job)
        if not outputs:
            continue
        after = select(*outputs[0], lead=query.lead, threshold=threshold)
        for step, (tag, picture) in enumerate(waiting, 1):
            found = between(before, after, step / len(waiting)) * (*picture.whole[2:], *picture.whole[2:], 1)
            yield tag, picture, [((x1, y1, x2, y2), score) for x1, y1, x2, y2, score in found.tolist()]
        waiting, before = [], after


def _cached(samples: Sequence[Sample], category: str) -> list[Found]:
    """Every detection in each sample's picture. Experiments ask for the same pictures again and again."""
    recipe = repr(
        (DETECTOR, prompts.query(category), LOWEST_THRESHOLD, MAX_OVERLAP, MAX_INSIDE, FILLING_SHARE, FILLING_BONUS)
    )
    folder = platformdirs.user_cache_path("jaxpose") / "detections" / hashlib.sha256(recipe.encode()).hexdigest()[:16]
    paths = [folder / f"{fingerprint:016x}.npy" for fingerprint in fingerprints(samples)]
    # Hosts must all search the same pictures, whatever their caches hold.
    results = {path: np.load(path) for path in paths if path.is_file() and jax.process_count() == 1}
    missing = {path: Sample(sample.image) for path, sample in zip(paths, samples, strict=True) if path not in results}
    if missing:
        opened = crops.pictures(missing.values(), lambda _, width, height: scale_for(width, height))
        pictures = batching.in_threads(lambda job: job[1](), opened)
        with progress("Detecting", len(missing)) as advance:
            for path, _, found in find(
                zip(missing, missing.values(), pictures, strict=True), category, LOWEST_THRESHOLD
            ):
                results[path] = np.array([(*box, score) for box, score in found]).reshape(-1, 5)
                with contextlib.suppress(OSError), replacing(path) as temporary:
                    np.save(temporary, results[path])
                advance(1)
    return [results[path] for path in paths]


def labels_by_picture(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Labelled boxes, grouped by picture wherever they stand in the table."""
    groups: dict[object, list[Sample]] = {}
    for sample in samples:
        if sample.box is None:
            raise InputError(
                f"{sample.origin or 'A sample'} has no box to match detections to. Add boxes, or leave out --detect."
            )
        groups.setdefault(images.identity(sample.image), []).append(sample)
    return list(groups.values())


def matches(samples: Sequence[Sample], category: str) -> list[tuple[Sample, Sample | None]]:
    """Every detection in the samples' pictures, with the label that it takes, if any. Difficult ones take no part."""
    groups = labels_by_picture(samples)
    pairs: list[tuple[Sample, Sample | None]] = []
    for labels, found in zip(groups, _cached([labels[0] for labels in groups], category), strict=True):
        wanted = [label for label in labels if not label.difficult]
        taken = precision.match(found[:, :4], np.array([label.box for label in wanted]))
        for (x1, y1, x2, y2, score), index in zip(found.tolist(), taken, strict=True):
            pairs.append(
                (Sample(labels[0].image, box=(x1, y1, x2, y2), score=score), wanted[index] if index >= 0 else None)
            )
    return pairs


def detected_samples(samples: Sequence[Sample], category: str) -> list[Sample]:
    """The labelled samples with the detector's boxes, so that training sees what prediction will (Ghodrati et al.)."""
    found = [dataclasses.replace(label, box=detected.box) for detected, label in matches(samples, category) if label]
    note(f"The detector found {len(found)} of {sum(not sample.difficult for sample in samples)} labelled objects.")
    return found
