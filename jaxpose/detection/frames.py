"""Boxes for the frames of a video that the detector skips."""

from collections.abc import Iterable, Iterator

import numpy as np

from jaxpose.data.crops import Picture
from jaxpose.detection.detector import Detector, Found, Tag
from jaxpose.geometry.boxes import iou

EVERY = 3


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
    detector: Detector, jobs: Iterable[tuple[Tag, object, Picture]], every: int
) -> Iterator[tuple[Tag, Picture, Found]]:
    """Each job names its video, or None. Of a video, only one frame in `every` is searched."""

    def inputs() -> Iterator[tuple[tuple[Tag, Picture], Picture | None]]:
        upcoming, skipped, previous = iter(jobs), 0, None
        job = next(upcoming, None)
        while job:
            (tag, video, picture), job = job, next(upcoming, None)
            # A video's first and last frames are searched, so that every skipped frame lies between two that were.
            skipped = (skipped + 1) % every if video is not None and previous == video == (job and job[1]) else 0
            previous = video
            yield (tag, picture), None if skipped else picture

    waiting, before = [], np.empty((0, 5))
    for job, after in detector.find(inputs()):
        waiting.append(job)
        if after is not None:
            yield from ((*job, between(before, after, step / len(waiting))) for step, job in enumerate(waiting, 1))
            waiting, before = [], after
