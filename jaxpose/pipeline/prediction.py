"""The stream from samples to rows: decode, detect, crop, score, and smooth videos."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from jaxpose import devices
from jaxpose.data import boxes as data_boxes
from jaxpose.data.samples import Sample, VideoFrame
from jaxpose.errors import InputError
from jaxpose.methods.base import Method, Params
from jaxpose.pipeline import answers, batching, crops, detection
from jaxpose.pipeline.answers import Answer, Calibration
from jaxpose.predictions import Row


@dataclass(frozen=True)
class Finding:
    """How a run treats pictures that come without a box."""

    # The name to detect, or None to take each picture as one crop.
    category: str | None = None
    threshold: float = detection.THRESHOLD
    primary: bool = False
    # In a video, the detector looks at one frame in this many.
    every: int = 1


def _answer_batch(method: Method, params: Params, calibration: Calibration, inputs: PyTree) -> Answer:
    return jax.vmap(lambda one: answers.from_evidence(method, calibration, method.read(params, one)))(inputs)


def _fields(answer: Answer) -> dict[str, Any]:
    return {name: value if name == "density" else float(value) for name, value in answer._asdict().items()}


def _needs_detector(sample: Sample, finding: Finding) -> bool:
    # A score without a box means that the user's own detector found nothing.
    return finding.category is not None and sample.box is None and sample.score is None


def _given_rows(index: int, group: Sequence[Sample], picture: crops.Picture) -> list[Row]:
    def row(sample: Sample) -> Row:
        if sample.box is None and sample.score is not None:
            return Row(sample, index, "no_object")
        try:
            box = sample.box or picture.whole
            data_boxes.check(box, (picture.width, picture.height))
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


def _located(method: Method, samples: Iterable[Sample], finding: Finding) -> Iterator[tuple[list[Row], list[PyTree]]]:
    """For each picture, its rows without angles, and the inputs of those that have a box."""

    def scale(group: Sequence[Sample], width: int, height: int) -> float:
        if _needs_detector(group[0], finding):
            return detection.scale_for(width, height)
        return crops.scale_for_crops(method, group, width, height)

    def cut(rows: list[Row], picture: crops.Picture | None) -> tuple[list[Row], list[PyTree]]:
        rows = _primary(rows) if finding.primary else rows
        if picture is None:
            return rows, []
        return rows, [method.prepare(crops.cut(picture, row.box, method)) for row in rows if row.status == "ok"]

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
        jobs = ((rows[0], rows[0].sample, picture) for rows, picture in run)
        for row, picture, found in detection.find(jobs, finding.category, finding.threshold, every=finding.every):
            rows = [dataclasses.replace(row, status="ok", box=box, score=score) for box, score in found]
            yield cut(rows or [row], picture)


def stream(
    method: Method,
    params: Params,
    calibration: Calibration,
    samples: Iterable[Sample],
    finding: Finding,
    *,
    smooth: bool,
) -> Iterator[list[Row]]:
    """The rows of each picture or frame, in input order."""
    score = functools.partial(devices.spread(_answer_batch, 1), method, *devices.replicate((params, calibration)))

    def answered() -> Iterator[list[Row]]:
        sizes = batching.batch_sizes(heavy=method.heavy)
        for rows, outputs in batching.in_batches(score, _located(method, samples, finding), sizes):
            results = iter(outputs)
            yield [dataclasses.replace(row, **_fields(next(results))) if row.status == "ok" else row for row in rows]

    def video_of(rows: list[Row]) -> Any:
        image = rows[0].sample.image
        return image.path if smooth and isinstance(image, VideoFrame) else None

    def decide(density: np.ndarray) -> dict[str, Any]:
        fields = _fields(jax.device_get(answers.from_density(method, calibration, density.astype(np.float32))))
        return {name: value for name, value in fields.items() if name != "density"}

    for video, pictures in itertools.groupby(answered(), key=video_of):
        if video is None:
            yield from pictures
        else:
            from jaxpose.pipeline import tracking

            yield from tracking.track(pictures, decide=decide)
