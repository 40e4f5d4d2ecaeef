"""Objects through time: a live tracker that answers at once, and video files, which also look ahead."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxpose.data import crops
from jaxpose.data.convention import Convention
from jaxpose.data.sources import read_sources
from jaxpose.detection import following
from jaxpose.geometry import circle, maximiser
from jaxpose.inference import linking, smoothing
from jaxpose.inference.extras import extras
from jaxpose.inference.locating import Locator, Shot, blank
from jaxpose.inference.predictor import Predictor
from jaxpose.inference.smoothing import Estimate
from jaxpose.records.errors import InputError
from jaxpose.records.predictions import Predictions, Row
from jaxpose.records.samples import Sample

# In a file, an answer waits for at least this many later frames.
LAG_FRAMES = 60
# For frames that come without a time.
FPS = 25.0

# By track number.
Memories = Mapping[int, smoothing.Memory]


class State(NamedTuple):
    """All that a tracker knows of the past. No step changes it in place, and it holds no frame."""

    frames: int
    time_s: float | None
    followed: following.Following
    links: linking.Links
    memories: Memories


class Tracker:
    """Angles and track numbers for live video. Each frame is answered at once, from itself and the earlier ones.

    `Model.tracker` makes one. The options are those of `predict`. Frames are taken to be `1 / fps` seconds apart,
    unless they come with times.

    >>> tracker = model.tracker(fps=30)
    >>> for frame in [image, image]:
    ...     result = tracker.update(frame, boxes=[(0, 0, 192, 128)], ids=[7])
    >>> result.track.tolist()
    [7]
    """

    def __init__(
        self,
        predictor: Predictor,
        *,
        fps: float = FPS,
        smooth: bool = True,
        camera: Any = None,
        views: int | None = None,
        **locating: Any,
    ) -> None:
        if not 0 < fps < math.inf:
            raise InputError(f"`fps` is the number of frames a second, and cannot be {fps}.")
        self._predictor, self._locator = predictor, Locator(predictor, **locating)
        self._fps, self._smooth, self._finish = fps, smooth, extras(camera, views, predictor.symmetry)
        self.state = self.init()

    def init(self) -> State:
        """The state before the first frame."""
        return State(0, None, following.Following(), linking.Links(), {})

    def update(self, frame: Any, boxes: Any = None, ids: Any = None, *, time_s: float | None = None) -> Predictions:
        """The objects in the next frame, which is an RGB array, a Pillow image or a path.

        `boxes` has a row of x1, y1, x2, y2 for each object, and `ids` its track number. Without boxes the model finds
        its objects, and without numbers it links them. `time_s` is when the frame was taken.
        """
        self.state, result = self.step(self.state, frame, boxes, ids, time_s=time_s)
        return result

    def step(
        self, state: State, frame: Any, boxes: Any = None, ids: Any = None, *, time_s: float | None = None
    ) -> tuple[State, Predictions]:
        """As `update`, but from the given state to a new one."""
        if time_s is None:
            time_s = 0.0 if state.time_s is None else state.time_s + 1 / self._fps
        if not math.isfinite(time_s):
            raise InputError(f"`time_s` is a time in seconds, and cannot be {time_s}.")
        locator, symmetry, followed = self._locator, self._predictor.symmetry, following.Following()
        group, open_picture = next(crops.pictures(_frame_samples(frame, boxes, ids), locator.scale))
        shot, picture = blank(group, state.frames, time_s), open_picture()
        if locator.searches(group[0]):
            followed = following.step(locator.detector, state.followed, picture, locator.detect_every)
            job = locator.detected(shot, picture, followed.found)
        else:
            job = locator.given(shot, picture)
        (shot,) = locator.answer([job], live=True)
        links, shot = _link(state.links, shot, symmetry)
        memories, rows = filtered(self._predictor, state.memories, shot) if self._smooth else ({}, shot.rows)
        return State(state.frames + 1, time_s, followed, links, memories), Predictions(tuple(map(self._finish, rows)))


def _frame_samples(frame: Any, boxes: Any, ids: Any) -> list[Sample]:
    # One frame has too few boxes to guess their layout from.
    sources = read_sources(frame, boxes, convention=Convention(box_format="xyxy"))
    samples = sources.listed
    if not sources.count or len({sample.entry for sample in samples}) > 1 or (boxes is None and len(samples) > 1):
        raise InputError("`update` takes one frame at a time. For a video file or many pictures, use `predict`.")
    if ids is not None:
        numbers, count = np.asarray(ids).ravel(), sum(sample.box is not None for sample in samples)
        if len(numbers) != count:
            raise InputError(f"There are {count} boxes but {len(numbers)} ids. Give one id for each box.")
        if count and (numbers.dtype.kind not in "iuf" or (numbers % 1 != 0).any()):
            raise InputError(f"Ids must be whole numbers, not {numbers.tolist()}.")
        # Trackers give -1 to a box that has no track yet.
        tracks = [int(number) if number >= 0 else None for number in numbers]
        samples = [replace(sample, track=track) for sample, track in zip(samples, tracks, strict=False)] or samples
    given = [sample.track for sample in samples if sample.track is not None]
    if len(set(given)) < len(given):
        raise InputError(f"Two boxes of one frame have the same id, in {given}. Give each object its own.")
    return samples


def track(predictor: Predictor, shots: Iterable[Shot], *, smooth: bool = True) -> Iterator[list[Row]]:
    """One video's rows, a list a frame, with their tracks numbered and smoothed, in constant memory."""

    def link() -> Iterator[Shot]:
        links = linking.Links()
        for shot in shots:
            links, linked = _link(links, shot, predictor.symmetry)
            yield linked

    return smoothed(predictor, link()) if smooth else (shot.rows for shot in link())


def filtered(predictor: Predictor, memories: Memories, shot: Shot) -> tuple[Memories, list[Row]]:
    """Rows that have their track numbers, each smoothed over the earlier frames."""
    rows, time_s = list(shot.rows), shot.time_s or 0.0
    kept = {number: old for number, old in memories.items() if 0 <= time_s - old.time_s < smoothing.INDEPENDENT_S}
    for index, row in enumerate(rows):
        if row.track is not None:
            kept[row.track], estimate = smoothing.update(
                kept.get(row.track), _estimate(row, time_s), predictor.symmetry
            )
            rows[index] = _row(predictor, row, estimate)
    return kept, rows


def smoothed(predictor: Predictor, shots: Iterable[Shot]) -> Iterator[list[Row]]:
    """Rows that have their track numbers, each smoothed over a window of frames to both sides."""
    upcoming, past = iter(shots), list[Shot]()
    blocks = iter(lambda: list(itertools.islice(upcoming, LAG_FRAMES)), [])
    for present, future in itertools.pairwise(itertools.chain(blocks, [[]])):
        tracks: dict[int, dict[Row, Estimate]] = defaultdict(dict)
        for shot in (*past, *present, *future):
            for row in shot.rows:
                if row.track is not None:
                    tracks[row.track][row] = _estimate(row, shot.time_s or 0.0)
        answers: dict[Row, Estimate] = {}
        for number in {row.track for shot in present for row in shot.rows if row.track is not None}:
            estimates = tracks[number]
            answers.update(
                zip(estimates, smoothing.both_ways(list(estimates.values()), predictor.symmetry), strict=True)
            )
        for shot in present:
            yield [_row(predictor, row, answers[row]) if row in answers else row for row in shot.rows]
        past = present


def smooth(densities: ArrayLike, times_s: Sequence[float] | None = None) -> np.ndarray:
    """One object's density in each frame, given all frames. Shapes are (frames, 360), and NaN marks a missed frame.

    Flips and jitter are mended, but a density that is repeated stays as it is. Without `times_s`, there are 25 frames
    a second.

    >>> bump = circle.kernel(circle.GRID_DEG, 40.0, 5.0)
    >>> frames = np.array([bump, bump, np.roll(bump, 180), bump, bump]) / np.sum(bump)
    >>> jaxpose.smooth(frames).argmax(axis=1).tolist()
    [40, 40, 40, 40, 40]
    """
    frames = np.nan_to_num(np.asarray(densities, float), nan=1 / 360)
    if frames.ndim != 2 or frames.shape[1] != 360 or (times_s is not None and len(times_s) != len(frames)):
        raise InputError(f"Give densities of shape (frames, 360), not {frames.shape}, and a time for each or for none.")
    periods = (period for period in range(30, 360) if 360 % period == 0)
    symmetry = 360 // next((p for p in periods if np.allclose(frames, np.roll(frames, p, 1), 1e-3, 1e-7)), 360)
    estimates = []
    for time_s, density in zip(np.arange(len(frames)) / FPS if times_s is None else times_s, frames, strict=True):
        peak_deg = float(density.argmax())
        confidences = np.array([smoothing.mass(density, peak_deg, symmetry), np.nan])
        estimates.append(Estimate(time_s, density, np.array([peak_deg, np.nan, np.nan]), confidences))
    return np.array(
        [estimate.density for estimate in smoothing.both_ways(estimates, symmetry)] if estimates else frames, np.float32
    )


def _link(links: linking.Links, shot: Shot, symmetry: int) -> tuple[linking.Links, Shot]:
    if shot.sight is None or shot.time_s is None:
        return links, shot
    links, rows = linking.link(links, shot.rows, shot.sight, shot.time_s, symmetry)
    return links, shot._replace(rows=rows)


def _estimate(row: Row, time_s: float) -> Estimate:
    angles_deg, confidences = (row.azimuth, row.elevation, row.roll), (row.confidence, row.rotation_confidence)
    return Estimate(time_s, row.density, np.array(angles_deg), np.array(confidences))


def _row(predictor: Predictor, row: Row, estimate: Estimate) -> Row:
    """The row with a smoothed answer, and the rival that its density now has."""
    symmetry, candidates_deg = predictor.symmetry, predictor.candidates_deg
    (azimuth, elevation, roll), (confidence, rotation_confidence) = (
        estimate.angles_deg.tolist(),
        estimate.confidences.tolist(),
    )
    points_deg = circle.GRID_DEG[: 360 // symmetry] if candidates_deg is None else np.asarray(candidates_deg)
    if candidates_deg is not None:
        azimuth = float(points_deg[circle.distance(points_deg, azimuth, symmetry=symmetry).argmin()])
    heights = estimate.density[points_deg.round().astype(int) % 360]
    away_deg = circle.distance(points_deg, azimuth, symmetry=symmetry)
    is_peak = (heights > np.roll(heights, 1)) & (heights >= np.roll(heights, -1))
    rivals = is_peak & (away_deg >= maximiser.RIVAL_GAP * 360 / symmetry)
    # With a single peak, the rival is the flipped view.
    rival_deg = float(points_deg[np.argmax(np.where(rivals, heights, -1) if rivals.any() else away_deg)])
    return replace(
        row,
        azimuth=azimuth % (360 / symmetry),
        elevation=elevation,
        roll=roll,
        confidence=confidence,
        rotation_confidence=rotation_confidence,
        density=estimate.density,
        runner_up=rival_deg,
        runner_up_mass=smoothing.mass(estimate.density, rival_deg, symmetry),
    )
