"""The stream from samples to rows: decode, detect, crop, score, and smooth videos."""

import dataclasses
import itertools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from jaxpose.data import box_rules, crops
from jaxpose.data.sources import read_sources
from jaxpose.detection import frames, owl
from jaxpose.inference import answers
from jaxpose.inference.predictor import Predictor, fields
from jaxpose.records.errors import InputError
from jaxpose.records.predictions import Predictions, Row
from jaxpose.records.samples import Sample, VideoFrame
from jaxpose.runtime import batching


@dataclass(frozen=True)
class Finding:
    """How a run treats pictures that come without a box."""

    # The name to detect, or None to take each picture as one crop.
    category: str | None = None
    threshold: float = owl.THRESHOLD
    primary: bool = False
    # In a video, the detector looks at one frame in this many.
    every: int = 1


def _needs_detector(sample: Sample, finding: Finding) -> bool:
    # A score without a box means that the user's own detector found nothing.
    return finding.category is not None and sample.box is None and sample.score is None


def _video_of(rows: list[Row]) -> object:
    return image.path if isinstance(image := rows[0].sample.image, VideoFrame) else None


def _given_rows(index: int, group: Sequence[Sample], picture: crops.Picture) -> list[Row]:
    def row(sample: Sample) -> Row:
        if sample.box is None and sample.score is not None:
            return Row(sample, index, "no_object")
        try:
            box = sample.box or picture.whole
            box_rules.check(box, (picture.width, picture.height))
        except InputError as error:
            return Row(sample, index, "error", str(error))
        return Row(sample, index, box=box, score=np.nan if sample.score is None else sample.score)

    return [row(sample) for sample in group]


def _primary(rows: list[Row]) -> list[Row]:
    """The main object: large, and surely an object."""

    def prominence(row: Row) -> float:
        x1, y1, x2, y2 = row.box
        return float(np.sqrt((x2 - x1) * (y2 - y1)) * np.nan_to_num(row.score, nan=1.0))

    objects = [row for row in rows if row.status == "ok"]
    main = max(objects, key=prominence, default=None)
    return [row for row in rows if row.status != "ok" or row is main]


def _located(
    predictor: Predictor, samples: Iterable[Sample], finding: Finding
) -> Iterator[tuple[list[Row], list[PyTree]]]:
    """For each picture, its rows without angles, and the inputs of those that have a box."""

    def scale(group: Sequence[Sample], width: int, height: int) -> float:
        if _needs_detector(group[0], finding):
            return owl.scale_for(width, height)
        return crops.scale_for_crops(predictor.framing, group, width, height)

    def cut(rows: list[Row], picture: crops.Picture | None) -> tuple[list[Row], list[PyTree]]:
        rows = _primary(rows) if finding.primary else rows
        if picture is None:
            return rows, []
        return rows, [predictor.prepare(picture, row.box) for row in rows if row.status == "ok"]

    def decode(job: tuple[int, crops.Job]) -> tuple[list[Row], Any]:
        index, (group, open_picture) = job
        try:
            picture = open_picture()
        except InputError as error:
            return [Row(sample, index, "error", str(error)) for sample in group], []
        if _needs_detector(group[0], finding):
            return [Row(group[0], index, "no_object")], picture
        return cut(_given_rows(index, group, picture), picture)

    decoded = batching.in_threads(decode, enumerate(crops.pictures(samples, scale)))
    for waiting, run in itertools.groupby(decoded, key=lambda item: isinstance(item[1], crops.Picture)):
        if not waiting:
            yield from run
            continue
        assert finding.category is not None
        jobs = ((rows[0], _video_of(rows), picture) for rows, picture in run)
        for row, picture, found in frames.find(owl.Owl(finding.category, finding.threshold), jobs, finding.every):
            rows = [dataclasses.replace(row, status="ok", box=tuple(box), score=p) for *box, p in found.tolist()]
            yield cut(rows or [row], picture)


def predict(predictor: Predictor, images: Any, boxes: Any = None, **options: Any) -> Predictions:
    samples = read_sources(images, boxes, category=options.get("category"), default_category=predictor.category)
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
    category: str | None = None,
    detect: bool | None = None,
    primary: bool = False,
    threshold: float | None = None,
    detect_every: int = frames.EVERY,
    smooth: bool = True,
) -> Iterator[list[Row]]:
    """The rows of each picture or video frame, lazily and in constant memory.

    A given box is always used. Otherwise `detect` says whether to find the objects, or to take the picture as
    one crop. By default, a model finds the objects that `category` names, and without a name, those of its own
    category if it was trained on boxes. `primary` keeps each
    picture's main object. In a video, the detector looks at one frame in `detect_every`, and `smooth` links and
    smooths the objects' tracks.
    """
    if detect and not (category or predictor.category):
        raise InputError("This model has no category of its own. Say what to find with `category=NAME`.")
    if threshold is not None and not 0 < threshold < 1:
        raise InputError(f"The detector's threshold must lie between 0 and 1, not {threshold}.")
    if detect_every < 1:
        raise InputError(f"The detector looks at one frame in 1 or more, not in {detect_every}.")
    detects = bool(category) or predictor.detects if detect is None else detect
    name = category or predictor.category if detects else None
    finding = Finding(name, threshold or owl.THRESHOLD, primary, detect_every)
    return _stream(predictor, _samples(samples), finding, smooth=smooth)


def _samples(sources: Any) -> Iterator[Sample]:
    """Whatever `predict` takes, read only as far as it is needed, since it may never end."""
    is_one = isinstance(sources, str) or hasattr(sources, "__array__") or not isinstance(sources, Iterable)
    for source in [sources] if is_one else sources:
        yield from [source] if isinstance(source, Sample) else read_sources(source)


def _stream(predictor: Predictor, samples: Iterable[Sample], finding: Finding, *, smooth: bool) -> Iterator[list[Row]]:
    def answered() -> Iterator[list[Row]]:
        for rows, outputs in predictor.answer(_located(predictor, samples, finding)):
            results = iter(outputs)
            yield [dataclasses.replace(row, **next(results)) if row.status == "ok" else row for row in rows]

    def decide(density: np.ndarray) -> dict[str, Any]:
        answer = answers.from_density(predictor.method, predictor.calibration, density.astype(np.float32))
        return {name: value for name, value in fields(jax.device_get(answer)).items() if name != "density"}

    for video, pictures in itertools.groupby(answered(), key=_video_of):
        if video is None or not smooth:
            yield from pictures
        else:
            from jaxpose.inference import tracking

            yield from tracking.track(pictures, decide=decide)
