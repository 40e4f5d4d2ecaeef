"""From samples to boxes and their crops: decode each picture once, and search those that come without a box."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import PyTree

from jaxpose.data import box_rules, crops, video
from jaxpose.detection import following, looks, owl
from jaxpose.detection.detector import Found
from jaxpose.inference.linking import Sight
from jaxpose.inference.predictor import Predictor
from jaxpose.records.errors import InputError
from jaxpose.records.predictions import Row
from jaxpose.records.samples import Sample, VideoFrame
from jaxpose.runtime import shares


class Shot(NamedTuple):
    """One picture's rows. A frame of a video also has a time, and a sight if it could be read."""

    rows: list[Row]
    time_s: float | None = None
    sight: Sight | None = None

    @property
    def video(self) -> Path | None:
        return image.path if isinstance(image := self.rows[0].sample.image, VideoFrame) else None


# A shot without angles, and the inputs of its rows that have a box.
Job = tuple[Shot, list[PyTree]]


@dataclass(frozen=True)
class Locator:
    """The options of `predict` that say where the objects are."""

    predictor: Predictor
    category: str | None = None
    detect: bool | None = None
    primary: bool = False
    threshold: float | None = None
    tiles: bool = False
    detect_every: int = following.EVERY

    def __post_init__(self) -> None:
        if self.detect and not (self.category or self.predictor.category):
            raise InputError("This model has no category of its own. Say what to find with `category=NAME`.")
        if self.threshold is not None and not 0 < self.threshold < 1:
            raise InputError(f"`threshold` is a score between 0 and 1, and cannot be {self.threshold}.")
        if self.detect_every < 1:
            raise InputError(f"`detect_every` counts frames from 1, and cannot be {self.detect_every}.")

    @property
    def detector(self) -> owl.Owl:
        name = str(self.category or self.predictor.category)
        if name.isdecimal():
            raise InputError(f"The detector needs a name, not the class number {name}. Give one as `category=NAME`.")
        return owl.Owl(name, self.threshold or owl.THRESHOLD, self.tiles)

    def searches(self, sample: Sample) -> bool:
        detects = bool(self.category) or self.predictor.detects if self.detect is None else self.detect
        # A score without a box means that the user's own detector found nothing.
        return detects and bool(self.category or self.predictor.category) and sample.box is sample.score is None

    def scale(self, group: Sequence[Sample], width: int, height: int) -> float:
        if self.searches(group[0]):
            return self.detector.scale_for(width, height)
        return crops.scale_for_crops(self.predictor.framing, group, width, height)

    def given(self, shot: Shot, picture: crops.Picture) -> Job:
        """With the boxes that the samples have. One without a box is the whole picture."""

        def boxed(row: Row) -> Row:
            box, score = row.sample.box or picture.whole, np.nan if row.sample.score is None else row.sample.score
            try:
                box_rules.check(box, (picture.width, picture.height))
            except InputError as error:
                return dataclasses.replace(row, status="error", error=str(error))
            return dataclasses.replace(row, status="ok", box=box, score=score, track=row.sample.track)

        def counts(sample: Sample) -> bool:
            return sample.score is None or (sample.box is not None and not sample.score < (self.threshold or -np.inf))

        return self._cut(shot, [boxed(row) for row in shot.rows if counts(row.sample)], picture)

    def detected(self, shot: Shot, picture: crops.Picture, found: Found) -> Job:
        rows = [dataclasses.replace(shot.rows[0], status="ok", box=tuple(box), score=p) for *box, p in found.tolist()]
        return self._cut(shot, rows, picture)

    def _cut(self, shot: Shot, rows: list[Row], picture: crops.Picture) -> Job:
        rows = (_primary(rows) if self.primary else rows) or shot.rows[:1]
        boxes, sight = [row.box for row in rows if row.status == "ok"], None
        if shot.time_s is not None:
            sight = Sight(looks.Scene.of(picture), [looks.colours(picture, box) for box in boxes])
        return Shot(rows, shot.time_s, sight), [self.predictor.crop(picture, box) for box in boxes]

    def locate(self, samples: Iterable[Sample]) -> Iterator[Job]:
        """Each picture's job, in order. Threads decode, and the detector takes pictures in batches."""

        def decode(job: tuple[Shot, crops.Job]) -> tuple[Shot, Any]:
            """A finished job, or a shot with the picture that must be searched."""
            shot, (group, open_picture) = job
            try:
                picture = open_picture()
            except InputError as error:
                return Shot([dataclasses.replace(row, status="error", error=str(error)) for row in shot.rows]), []
            return (shot, picture) if self.searches(group[0]) else self.given(shot, picture)

        jobs = enumerate(crops.pictures(samples, self.scale))
        shots = ((blank(job[0], index, _time_of(job[0][0])), job) for index, job in jobs)
        decoded = shares.in_shares(decode, shots, held=lambda shot: shot[1][0])
        for (is_done, path), run in itertools.groupby(decoded, lambda job: (isinstance(job[1], list), job[0].video)):
            if is_done:
                yield from run
            else:
                yield from self._search(run, is_video=path is not None)

    def _search(self, pictures: Iterable[tuple[Shot, crops.Picture]], *, is_video: bool) -> Iterator[Job]:
        if is_video and self.detect_every > 1:
            yield from itertools.starmap(self.detected, following.through(self.detector, pictures, self.detect_every))
        else:
            for (shot, picture), found in self.detector.find((job, job[1]) for job in pictures):
                assert found is not None
                yield self.detected(shot, picture, found)

    def answer(self, jobs: Iterable[Job], *, live: bool = False) -> Iterator[Shot]:
        """The shots, with each frame's own angles."""
        for shot, outputs in self.predictor.answer(jobs, live=live):
            results = iter(outputs)
            rows = [dataclasses.replace(row, **next(results)) if row.status == "ok" else row for row in shot.rows]
            yield shot._replace(rows=rows)


def blank(group: Sequence[Sample], index: int, time_s: float | None) -> Shot:
    """A picture in which nothing has been found yet."""
    return Shot([Row(sample, index, "no_object") for sample in group], time_s)


def _time_of(sample: Sample) -> float | None:
    # Decoding reports a frame that is not there.
    with contextlib.suppress(InputError):
        if isinstance(sample.image, VideoFrame):
            return video.time_of(sample.image)
    return None


def _primary(rows: list[Row]) -> list[Row]:
    """The main object: large, and surely an object."""

    def prominence(row: Row) -> float:
        x1, y1, x2, y2 = row.box
        return float(np.sqrt((x2 - x1) * (y2 - y1)) * np.nan_to_num(row.score, nan=1.0))

    objects = [row for row in rows if row.status == "ok"]
    main = max(objects, key=prominence, default=None)
    return [row for row in rows if row.status != "ok" or row is main]
