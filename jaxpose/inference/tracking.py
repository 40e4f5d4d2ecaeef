"""Video: link boxes from frame to frame, and smooth each track's densities on the circle."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from jaxpose.geometry import boxes, circle
from jaxpose.records.predictions import Row
from jaxpose.records.samples import Box

# An answer waits for at least this many later frames.
LAG_FRAMES = 60
# A track that is not seen for longer has ended.
MAX_GAP_FRAMES = 15
_MIN_OVERLAP = 0.15
# Any higher, and an object that turns fast is taken for one that stands still through a lapse.
_LAPSE_FLOOR = 0.1 / 360


def smooth(
    densities: np.ndarray, *, step_deg: float = 7.0, cut: float = 1e-2, lapse: float = 1e-3, lapse_frames: float = 7.0
) -> np.ndarray:
    """Each frame's density given all frames, by forward-backward. Shapes are (frames, 360); NaN marks a missed frame.

    The object turns about `step_deg` a frame, either way and with heavy tails, and with probability `cut` the video
    jumps to any angle. Neighbouring frames repeat each other's mistakes, so the hidden state also says whether the
    model is in a lapse, during which it cannot tell front from back and rules out no angle. A lapse starts with
    probability `lapse` and lasts `lapse_frames` on average. A short shot cut in from the opposite side passes for one.
    """
    densities = np.asarray(densities, float)
    posterior = _forward_backward(densities, _transition(step_deg, cut), lapse, lapse_frames)
    return _keep_doubt(posterior, densities).astype(np.float32)


def _forward_backward(densities: np.ndarray, turn: np.ndarray, lapse: float, lapse_frames: float) -> np.ndarray:
    trusted = np.nan_to_num(densities, nan=1 / 360) + 1e-12
    lapsed = np.maximum(np.maximum(trusted, np.roll(trusted, 180, axis=1)), _LAPSE_FLOOR)
    evidence = np.stack([trusted, lapsed], axis=1)
    switch = np.array([[1 - lapse, 1 / lapse_frames], [lapse, 1 - 1 / lapse_frames]])
    prior = np.array([[1 / lapse_frames], [lapse]])

    def messages(frames: np.ndarray) -> np.ndarray:
        """What the earlier frames say of each frame. The chain is reversible, so this serves both ways."""
        said = np.broadcast_to(prior, frames.shape).copy()
        for index in range(1, len(frames)):
            belief = said[index - 1] * frames[index - 1]
            said[index] = switch @ (belief / belief.sum()) @ turn
        return said

    posterior = np.sum(messages(evidence) * evidence * messages(evidence[::-1])[::-1] / prior, axis=1)
    return posterior / posterior.sum(axis=1, keepdims=True)


def _keep_doubt(posterior: np.ndarray, densities: np.ndarray) -> np.ndarray:
    """Leave the flipped view as likely as the surer frames find it. A parked car seen 100 times is one view."""
    behind = circle.distance(circle.GRID_DEG[None, :], posterior.argmax(axis=1)[:, None]) > 90
    doubts = np.sum(densities * behind, axis=1)
    if np.isnan(doubts).all():
        return posterior
    # Below a half, so that the answer stays the answer.
    doubt = min(np.nanquantile(doubts, 0.25), 0.45)
    left = np.minimum(np.sum(posterior * behind, axis=1, keepdims=True), doubt)
    share = (doubt - left) / (1 - 2 * left)
    return (1 - share) * posterior + share * np.roll(posterior, 180, axis=1)


@functools.lru_cache(maxsize=4)
def _transition(step_deg: float, cut: float) -> np.ndarray:
    turn_deg = circle.distance(circle.GRID_DEG[:, None], circle.GRID_DEG[None, :]).astype(float)
    # Student's t with 5 degrees of freedom.
    steps = (1 + (turn_deg / step_deg) ** 2 / 5) ** -3
    return (1 - cut) * steps / steps.sum(axis=1, keepdims=True) + cut / 360


def track(frames: Iterable[list[Row]], *, decide: Callable[[np.ndarray], dict[str, Any]]) -> Iterator[list[Row]]:
    """One video's rows, a list a frame, with tracks numbered from 0 and their answers smoothed, in constant memory.

    `decide` gives the fields of a row, such as its azimuth and confidence, for a smoothed density.
    """

    def answer(row: Row, density: np.ndarray) -> Row:
        return replace(row, density=density, **decide(density))

    linked = _link(frames)
    blocks = iter(lambda: list(itertools.islice(linked, LAG_FRAMES)), [])
    past: list[list[Row]] = []
    for present, future in itertools.pairwise(itertools.chain(blocks, [[]])):
        smoothed = _smooth_tracks([*past, *present, *future])
        for index, rows in enumerate(present, len(past)):
            yield [row if row.track is None else answer(row, smoothed[row.track][index].copy()) for row in rows]
        past = present


def _smooth_tracks(window: list[list[Row]]) -> dict[int, np.ndarray]:
    densities: dict[int, np.ndarray] = {}
    for index, rows in enumerate(window):
        for row in rows:
            if row.track is not None:
                if row.track not in densities:
                    densities[row.track] = np.full((len(window), 360), np.nan)
                densities[row.track][index] = row.density
    return {number: smooth(track) for number, track in densities.items()}


def _link(frames: Iterable[list[Row]]) -> Iterator[list[Row]]:
    """Give each box the track whose expected place it overlaps most, best pairs first."""
    tracks: dict[int, _Track] = {}
    numbers = itertools.count()
    for now, rows in enumerate(frames):
        tracks = {number: track for number, track in tracks.items() if now - track.seen <= MAX_GAP_FRAMES + 1}
        live = list(tracks)
        objects = [index for index, row in enumerate(rows) if row.status == "ok"]
        overlap = boxes.iou([rows[index].box for index in objects], [tracks[number].expected(now) for number in live])
        matched = {}
        while overlap.size and overlap.max() >= _MIN_OVERLAP:
            which, whose = np.unravel_index(overlap.argmax(), overlap.shape)
            matched[objects[which]] = live[whose]
            tracks[live[whose]].update(rows[objects[which]].box, now)
            overlap[which], overlap[:, whose] = 0, 0
        for index in objects:
            if index not in matched:
                matched[index] = next(numbers)
                tracks[matched[index]] = _Track(rows[index].box, now)
        yield [replace(row, track=matched.get(index)) for index, row in enumerate(rows)]


class _Track:
    """Where an object was last seen, and how fast it was moving, so that two that cross keep their numbers."""

    def __init__(self, box: Box, now: int) -> None:
        self.box, self.seen = np.array(box, float), now
        self.velocity = np.zeros(2)

    def expected(self, now: int) -> np.ndarray:
        return self.box + np.tile(self.velocity * (now - self.seen), 2)

    def update(self, box: Box, now: int) -> None:
        moved = (np.array(box) - self.box).reshape(2, 2).mean(axis=0) / (now - self.seen)
        self.velocity += 0.3 * (moved - self.velocity)
        self.box, self.seen = np.array(box, float), now
