"""`evaluate`: a model's answers against labels."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxpose.data.convention import Convention
from jaxpose.detection import finder
from jaxpose.evaluation import precision
from jaxpose.evaluation.result import Detections, Evaluation
from jaxpose.model.fitted import Model
from jaxpose.model.fitting import labelled_samples
from jaxpose.records.errors import InputError
from jaxpose.records.predictions import Predictions, Row
from jaxpose.records.samples import Sample
from jaxpose.runtime.progress import note, progress

# An answer, and the labelled object that it is for. A false detection has none.
Pair = tuple[Row, Sample | None]


def evaluate(
    model: Model,
    data: Any,
    azimuths: Any = None,
    *,
    boxes: Any = None,
    detect: bool = False,
    category: str | None = None,
    split: str | None = None,
    format: str | None = None,
    convention: Convention | None = None,
) -> Evaluation:
    """Measure a model on tables or data set folders, or on images and their `azimuths`.

    Difficult objects are left out. With `detect`, the model finds the objects itself, and a miss counts against it.
    Without a `convention`, labels are read as the training labels were.
    """
    samples = labelled_samples(
        data,
        azimuths,
        boxes=boxes,
        convention=_convention(model, convention),
        default_split="test",
        split=split,
        category=category,
        default_category=model.category,
        format=format,
    )
    kept = [sample for sample in samples if not sample.difficult]
    if not kept:
        raise InputError("Nothing is left to evaluate: the data have no labelled object that is not marked difficult.")
    pairs, objects = _detect(model, samples) if detect else _answer(model, kept)
    failures = tuple(dict.fromkeys(row.error for row, _ in pairs if row.status == "error"))
    if not objects:
        raise InputError(f"None of the labelled objects could be read. The first: {failures[0]}")
    found = [(row, label) for row, label in pairs if row.status == "ok"]
    score, matched = np.array([row.score for row, _ in found]), np.array([bool(label) for _, label in found], bool)
    result = Evaluation(
        Predictions(tuple(row for row, label in found if label)),
        tuple(label for _, label in found if label),
        symmetry=model.predictor.symmetry,
        detections=Detections(score, matched, score >= finder.THRESHOLD, len(objects)) if detect else None,
        difficult=len(samples) - len(kept),
        seen=model.seen(objects),
        failures=failures,
    )
    for message in (*(f"Error: {failure}" for failure in failures), *result.notes):
        note(message, problem=True)
    return result


def _convention(model: Model, stated: Convention | None) -> Convention:
    remembered = {name: value for name, value in model.info["convention"].items() if value}
    convention = stated or Convention(**remembered)
    inherited = [name for name, value in remembered.items() if getattr(convention, name) == value]
    if inherited:
        options = " ".join(f"--{name.replace('_', '-')} {remembered[name]}" for name in inherited)
        note(f"Labels that have no convention of their own are read as in training: {options}")
    return convention


def _run(model: Model, samples: Sequence[Sample], **options: Any) -> list[list[Row]]:
    """Each frame of a video stands alone, so that the figures are the model's and not the smoother's."""
    pictures = []
    with progress("Evaluating", len(samples)) as advance:
        for rows in model.stream(samples, smooth=False, **options):
            pictures.append(rows)
            advance(len({row.sample for row in rows}))
    return pictures


def _answer(model: Model, samples: Sequence[Sample]) -> tuple[list[Pair], list[Sample]]:
    """The answers for the given boxes, and the labelled objects that could be read."""
    rows = [row for picture in _run(model, samples, detect=False) for row in picture]
    return [(row, row.sample) for row in rows], [row.sample for row in rows if row.status == "ok"]


def _detect(model: Model, samples: Sequence[Sample]) -> tuple[list[Pair], list[Sample]]:
    """The detections in every picture, also those with difficult objects only, and the objects to be found."""
    groups = finder.labels_by_picture(samples)
    unboxed = [dataclasses.replace(labels[0], box=None, score=None) for labels in groups]
    pictures = _run(model, unboxed, detect=True, threshold=finder.LOWEST_THRESHOLD, detect_every=1)
    pairs: list[Pair] = []
    objects: list[Sample] = []
    for rows, labels in zip(pictures, groups, strict=True):
        if rows[0].status == "error":
            pairs.append((rows[0], None))
            continue
        wanted = [label for label in labels if not label.difficult]
        found = sorted((row for row in rows if row.status == "ok"), key=lambda row: -row.score)
        taken = precision.match([row.box for row in found], np.array([label.box for label in wanted]))
        pairs += [(row, wanted[index] if index >= 0 else None) for row, index in zip(found, taken, strict=True)]
        objects += wanted
    return pairs, objects
