"""`evaluate`: a model's answers against labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxpose.data.convention import Convention, recall
from jaxpose.detection import finder, owl
from jaxpose.evaluation.result import Detections, Evaluation
from jaxpose.model.fitted import Model
from jaxpose.model.fitting import labelled_samples
from jaxpose.records.errors import InputError
from jaxpose.records.predictions import Predictions, Row
from jaxpose.records.samples import Sample
from jaxpose.runtime import backbones
from jaxpose.runtime.progress import note, progress


def evaluate(
    model: Model,
    data: Any,
    azimuths: Any = None,
    *,
    elevations: Any = None,
    rolls: Any = None,
    boxes: Any = None,
    detect: bool = False,
    category: str | None = None,
    split: str | None = None,
    format: str | None = None,
    convention: Convention | None = None,
) -> Evaluation:
    """Measure a model's answers against labels. Difficult objects are left out.

    Args:
        model: From `fit` or `load`.
        data: As for `fit`, and so are `azimuths`, `elevations`, `rolls`, `boxes` and `format`.
        detect: Find the objects first, and count the misses.
        category: The class to score. By default it is the model's own, and `any` is scored on all.
        split: The part of the data to use. By default it is the test part.
        convention: Without one, data of the kind that the model was trained on are read as those were.

    Returns:
        An `Evaluation`.

    >>> evaluation = jaxpose.evaluate(model, [image], [60])
    >>> evaluation.count, evaluation.within(30)
    (1, 1.0)
    """
    samples = labelled_samples(
        data,
        azimuths,
        columns={"elevations": elevations, "rolls": rolls, "boxes": boxes},
        convention=convention or recall(model.info),
        backbone=(network := model.info.get("backbone")) and backbones.last_seen(network["checksum"]),
        default_split="test",
        split=split,
        category=category,
        default_category=model.category,
        format=format,
        mixed=model.predictor.any_category and not detect,
        background=detect,
    )
    labelled = [sample for sample in samples if sample.azimuth_deg is not None]
    kept = [sample for sample in labelled if not sample.difficult]
    if not kept:
        raise InputError("Nothing is left to evaluate: the data have no labelled object that is not marked difficult.")
    name = category or model.category or kept[0].category
    result = _on_detections(model, samples, name) if detect else _on_given_boxes(model, kept)
    if not (result.detections.objects if result.detections else result.count):
        raise InputError(f"None of the labelled objects could be read. The first: {result.failures[0]}")
    result = replace(result, difficult=len(labelled) - len(kept))
    for message in (*(f"Error: {failure}" for failure in result.failures), *result.notes):
        note(message, problem=True)
    return result


def _answer(model: Model, samples: Sequence[Sample]) -> tuple[list[Row], list[str]]:
    """The answers, and why there is none for the other samples."""
    rows: list[Row] = []
    with progress("Evaluating", len(samples)) as advance:
        # Each frame of a video stands alone, so that the figures are the model's and not the smoother's.
        for picture in model.stream(samples, detect=False, smooth=False):
            rows += picture
            advance(len(picture))
    return [row for row in rows if row.status == "ok"], [row.error for row in rows if row.status == "error"]


def _on_given_boxes(model: Model, samples: Sequence[Sample]) -> Evaluation:
    rows, errors = _answer(model, samples)
    labels = tuple(row.sample for row in rows)
    return Evaluation(
        Predictions(tuple(rows)),
        labels,
        model.predictor.symmetry,
        seen=model.seen(labels),
        failures=tuple(dict.fromkeys(errors)),
    )


def _on_detections(model: Model, samples: Sequence[Sample], category: str | None) -> Evaluation:
    if not category:
        raise InputError("This model has no category of its own. Say what to find with `category=NAME`.")
    pictures = list(finder.search(samples, category))
    wanted = [label for picture in pictures if not picture.error for label in picture.wanted]
    objects = [label for label in wanted if label.azimuth_deg is not None]
    matches = [match for picture in pictures for match in picture.matches]
    # A false detection is wrong whatever its angle, so it is given none.
    label_of = {found: label for found, label in matches if label and label.azimuth_deg is not None}
    rows, errors = _answer(model, list(label_of))
    answered = {row.sample for row in rows}
    counted = [found for found, label in matches if not label or found in answered]
    score, matched = np.array([found.score for found in counted], float), [found in answered for found in counted]
    return Evaluation(
        Predictions(tuple(rows)),
        tuple(label_of[row.sample] for row in rows),
        model.predictor.symmetry,
        Detections(score, np.array(matched, bool), score >= owl.THRESHOLD, len(objects), len(wanted) - len(objects)),
        seen=model.seen(objects),
        failures=tuple(dict.fromkeys([*(picture.error for picture in pictures if picture.error), *errors])),
    )
