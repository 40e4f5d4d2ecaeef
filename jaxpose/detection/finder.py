"""Find the labelled objects: detections, each with the label that it takes."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax

from jaxpose.data import crops, images
from jaxpose.data.fingerprints import fingerprints
from jaxpose.detection import owl
from jaxpose.detection.detector import Found
from jaxpose.evaluation import precision
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Sample
from jaxpose.runtime import batching, caches
from jaxpose.runtime.progress import note, progress

# Average precision needs the whole curve, far below the scores that a user wants to see.
LOWEST_THRESHOLD = 0.01

# A detection, and the labelled object that it takes, if any.
Match = tuple[Sample, Sample | None]


class Searched(NamedTuple):
    """One picture."""

    # The objects that should be found: those with a box that are not difficult.
    wanted: list[Sample]
    # Best first. By default, `predict` reports those whose score is at least `owl.THRESHOLD`.
    matches: list[Match]
    # Why the picture could not be searched.
    error: str = ""


def _cached(samples: Sequence[Sample], detector: owl.Owl) -> list[Found | InputError]:
    """Every detection in each sample's picture. Evaluations ask for the same pictures again and again."""
    recipe = detector.recipe()
    keys = [(recipe, int(fingerprint)) for fingerprint in fingerprints(samples)]
    # Hosts must all search the same pictures, whatever their caches hold.
    stored = {key: caches.load("detections", key) for key in keys} if jax.process_count() == 1 else {}
    results: dict[object, Found | InputError] = {key: found for key, found in stored.items() if found is not None}
    missing = {key: Sample(sample.image) for key, sample in zip(keys, samples, strict=True) if key not in results}

    def decode(job: tuple[object, crops.Job]) -> tuple[object, crops.Picture | None]:
        key, (_, open_picture) = job
        try:
            return key, open_picture()
        except InputError as error:
            results[key] = error
            return key, None

    if missing:
        opened = crops.pictures(missing.values(), lambda _, width, height: detector.scale_for(width, height))
        with progress("Detecting", len(missing)) as advance:
            for key, found in detector.find(batching.in_threads(decode, zip(missing, opened, strict=True))):
                if found is not None:
                    caches.store("detections", key, found)
                    results[key] = found
                advance(1)
    return [results[key] for key in keys]


def labels_by_picture(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Labels, grouped by picture wherever they stand. One with neither box nor angle says that there is no object."""
    groups: dict[object, list[Sample]] = {}
    for sample in samples:
        if sample.box is None and sample.azimuth_deg is not None:
            raise InputError(
                f"{sample.origin or 'A sample'} has no box to match detections to. "
                "Add boxes, or leave out `detect=True`."
            )
        groups.setdefault(images.identity(sample.image), []).append(sample)
    return list(groups.values())


def search(samples: Sequence[Sample], category: str) -> Iterator[Searched]:
    """Every detection in each of the samples' pictures, down to the lowest threshold."""
    groups = labels_by_picture(samples)
    results = _cached([labels[0] for labels in groups], owl.Owl(category, LOWEST_THRESHOLD))
    for labels, found in zip(groups, results, strict=True):
        wanted = [label for label in labels if label.box and not label.difficult]
        if isinstance(found, InputError):
            yield Searched(wanted, [], str(found))
            continue
        detected = [Sample(labels[0].image, box=tuple(box), score=score) for *box, score in found.tolist()]
        taken = precision.match(found[:, :4], [label.box or () for label in wanted])
        yield Searched(wanted, list(zip(detected, (wanted[at] if at >= 0 else None for at in taken), strict=True)))


def matches(samples: Sequence[Sample], category: str) -> list[Match]:
    """The matches of all pictures, each of which must be readable."""
    pictures = list(search(samples, category))
    if error := next((picture.error for picture in pictures if picture.error), None):
        raise InputError(error)
    return [match for picture in pictures for match in picture.matches]


def detected_samples(samples: Sequence[Sample], category: str) -> list[Sample]:
    """The labelled samples with the detector's boxes, so that training sees what prediction will (Ghodrati et al.)."""
    found = [dataclasses.replace(label, box=detected.box) for detected, label in matches(samples, category) if label]
    note(f"The detector found {len(found)} of {sum(not sample.difficult for sample in samples)} labelled objects.")
    return found
