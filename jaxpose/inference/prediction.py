"""The stream from samples to rows: locate the objects, read their angles, and track them through videos."""

import itertools
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from jaxpose.data.convention import Convention
from jaxpose.data.sources import read_sources
from jaxpose.inference import tracking
from jaxpose.inference.extras import extras
from jaxpose.inference.locating import Locator
from jaxpose.inference.predictor import Predictor
from jaxpose.records.errors import InputError
from jaxpose.records.predictions import Predictions, Row
from jaxpose.records.samples import Sample


def predict(
    predictor: Predictor, images: Any, boxes: Any = None, *, convention: Convention | None = None, **options: Any
) -> Predictions:
    samples = read_sources(
        images,
        boxes,
        category=options.get("category"),
        default_category=predictor.category,
        convention=convention,
        mixed=predictor.any_category,
    )
    rows = tuple(row for picture in stream(predictor, samples, **options) for row in picture)
    failed = [row.error for row in rows if row.status == "error"]
    if failed and len(failed) == len(rows):
        raise InputError(failed[0])
    if failed:
        warnings.warn(f"{len(failed)} of {len(rows)} inputs failed and are NaN. First: {failed[0]}", stacklevel=3)
    return Predictions(rows)


def stream(
    predictor: Predictor,
    samples: Any,
    *,
    smooth: bool = True,
    camera: Any = None,
    views: int | None = None,
    **locating: Any,
) -> Iterator[list[Row]]:
    """The rows of each picture or video frame, lazily and in constant memory. It reads a few pictures ahead.

    A given box is always used. Otherwise `detect` says whether to find the objects, or to take the picture as one
    crop. By default, a model finds the objects that `category` names, and without a name, those of its own category
    if it was trained on boxes. `threshold` is the lowest score of a box, `tiles` also searches large pictures piece by
    piece, and `primary` keeps each picture's main object. In a video, the detector searches at least one frame in
    `detect_every`, and `smooth` smooths each track. `camera` adds the heading, and `views` (4 or 8) the view's name.
    """
    locator, finish = Locator(predictor, **locating), extras(camera, views, predictor.symmetry)

    def pictures() -> Iterator[list[Row]]:
        shots = locator.answer(locator.locate(_samples(samples)))
        for video, run in itertools.groupby(shots, lambda shot: shot.video):
            if video:
                yield from tracking.track(predictor, run, smooth=smooth)
            else:
                yield from (shot.rows for shot in run)

    return ([finish(row) for row in rows] for rows in pictures())


def _samples(sources: Any) -> Iterator[Sample]:
    """Whatever `predict` takes, read only as far as it is needed, since it may never end."""
    is_one = isinstance(sources, str) or hasattr(sources, "__array__") or not isinstance(sources, Iterable)
    for source in [sources] if is_one else sources:
        yield from [source] if isinstance(source, Sample) else read_sources(source)
