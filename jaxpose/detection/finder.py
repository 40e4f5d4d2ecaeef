"""Find the labelled objects: detections, each with the label that it takes."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np

from jaxpose.data import crops, images
from jaxpose.data.fingerprints import fingerprints
from jaxpose.detection import owl, prompts
from jaxpose.evaluation import precision
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Sample
from jaxpose.runtime import batching, caches
from jaxpose.runtime.progress import note, progress

# Average precision needs the whole curve, far below the scores that a user wants to see.
LOWEST_THRESHOLD = 0.01


def _cached(samples: Sequence[Sample], category: str) -> list[np.ndarray]:
    """Every detection in each sample's picture. Experiments ask for the same pictures again and again."""
    keys = [(owl.WEIGHTS, prompts.query(category), int(fingerprint)) for fingerprint in fingerprints(samples)]
    # Hosts must all search the same pictures, whatever their caches hold.
    results = {key: caches.load("detections", key) if jax.process_count() == 1 else None for key in keys}
    missing = {key: Sample(sample.image) for key, sample in zip(keys, samples, strict=True) if results[key] is None}
    if missing:
        opened = crops.pictures(missing.values(), lambda _, width, height: owl.scale_for(width, height))
        pictures = batching.in_threads(lambda job: job[1](), opened)
        with progress("Detecting", len(missing)) as advance:
            for key, found in owl.Owl(category, LOWEST_THRESHOLD).find(zip(missing, pictures, strict=True)):
                caches.store("detections", key, found)
                results[key] = found
                advance(1)
    return [results[key] for key in keys]


def labels_by_picture(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Labelled boxes, grouped by picture wherever they stand in the table."""
    groups: dict[object, list[Sample]] = {}
    for sample in samples:
        if sample.box is None:
            raise InputError(
                f"{sample.origin or 'A sample'} has no box to match. Add boxes, or leave out `detect=True`."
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
