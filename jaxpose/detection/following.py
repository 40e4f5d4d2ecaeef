"""Boxes for every frame of a video: search now and then, follow the pixels between, and search again when unsure."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from jaxpose.data import crops
from jaxpose.data.crops import Picture
from jaxpose.detection import looks, suppression
from jaxpose.detection.detector import Detector, Found, Tag
from jaxpose.geometry.boxes import iou
from jaxpose.geometry.framing import Framing

EVERY = 6
# An object is lost once its pixels correlate less than this with those that the detector saw.
MIN_CORRELATION = 0.8
# While no more than this share of the objects is lost, they are left out until the next search.
TOLERATED_LOSS = 0.25
# When one object passes behind another, a box may hold both. So this many frames are all searched, until it is back.
PATIENCE = 20
# A new box is only a part of an object if this share of it lies in boxes that score this many times as high.
PART_SHARE, PART_SCORE_RATIO = 0.5, 2.0
# A patch is a box at 32 x 32, less its rim, which is mostly background. It is sought 0.8 of a box each way.
_CELLS, _RIM, _REACH = 32, 2, 24
_ZOOMS = (1.0, 1.05, 1 / 1.05)
# Boxes that overlap this much may be of one object.
_SAME = 0.2


class Target(NamedTuple):
    # As the detector saw it. It is never renewed by following, so it cannot drift onto something else.
    patch: np.ndarray
    box: np.ndarray
    score: float
    # How far the box moved in the last frame.
    shift: np.ndarray


class Following(NamedTuple):
    """The state between frames."""

    targets: tuple[Target, ...] = ()
    # Frames since the last search.
    age: int = 0
    scene: looks.Scene | None = None
    # How many objects there were before one was hidden, and for how many more frames it is awaited.
    awaited: int = 0
    patience: int = 0

    @property
    def found(self) -> Found:
        return _found(self.targets)


def _found(targets: Sequence[Target]) -> Found:
    return np.array([(*target.box, target.score) for target in targets]).reshape(-1, 5)


def _cut(picture: Picture, box: np.ndarray, margin: int = -_RIM) -> np.ndarray:
    side = _CELLS + 2 * margin
    return crops.cut(picture, tuple(box), lambda *_: Framing(side, side, margin / _CELLS)).astype(np.float32)


def _start(picture: Picture, found: Found) -> tuple[Target, ...]:
    return tuple(Target(_cut(picture, row[:4]), row[:4], row[4], np.zeros(4)) for row in found)


def _move(target: Target, picture: Picture) -> Target | None:
    """The target in the next frame, unless it is lost."""
    box = target.box + target.shift
    sides = box[2:] - box[:2]
    fits = cv2.matchTemplate(_cut(picture, box, _REACH), target.patch, cv2.TM_CCOEFF_NORMED)
    steps = np.arange(len(fits)) / (_REACH + _RIM) - 1
    # Of two places that look alike, the nearer is the object.
    y, x = np.unravel_index(np.argmax(fits - 0.1 * np.hypot(steps[:, None], steps[None])), fits.shape)
    if not (0 < x < len(fits) - 1 and 0 < y < len(fits) - 1):
        return None
    before, after = fits[[y, y - 1], [x - 1, x]], fits[[y, y + 1], [x + 1, x]]
    within = np.clip((after - before) / (2 * (2 * fits[y, x] - before - after) + 1e-6), -0.5, 0.5)
    shift = np.tile((np.add((x, y), within) - _REACH - _RIM) * sides / _CELLS, 2)
    boxes = [box + shift + (zoom - 1) / 2 * np.concatenate([-sides, sides]) for zoom in _ZOOMS]
    scores = [looks.correlation(_cut(picture, zoomed), target.patch) for zoomed in boxes]
    if max(scores) < MIN_CORRELATION:
        return None
    return target._replace(box=boxes[np.argmax(scores)], shift=target.shift + shift)


def _follow(targets: Iterable[Target], picture: Picture) -> tuple[Target, ...]:
    moved = [one for one in (_move(target, picture) for target in targets) if one]
    # Two that land on one place have found one object.
    return tuple(moved[index] for index in suppression.distinct(_found(moved)))


def step(detector: Detector, state: Following, picture: Picture, every: int = EVERY) -> Following:
    """The objects in the next frame."""
    scene = looks.Scene.of(picture)
    if scene.is_cut_from(state.scene):
        state = Following()
    elif state.age + 1 < every and not state.patience:
        targets = _follow(state.targets, picture)
        if len(targets) >= (1 - TOLERATED_LOSS) * len(state.targets):
            return Following(targets, state.age + 1, scene)
    ((_, found),) = detector.find([(None, picture)])
    assert found is not None
    if state.targets:
        found = _without_new_parts(found, state.found)
    searched = _start(picture, found)
    if state.patience and len(found) < state.awaited:
        awaited, patience = state.awaited, state.patience - 1
    elif len(found) < len(state.targets) and _have_merged(state.found[:, :4], found[:, :4]):
        awaited, patience = len(state.targets), PATIENCE
    else:
        return Following(searched, 0, scene)
    # The object in front is still in full view, and its own pixels bound it better than a box that may hold both.
    kept = _follow(state.targets, picture)
    return Following((*kept, *_apart(searched, _found(kept))), 0, scene, awaited, patience)


def _without_new_parts(found: Found, before: Found) -> Found:
    """What shows of a hidden object, such as a roof or a wheel, gets a weak box that must not start a track."""
    is_new = iou(found[:, :4], before[:, :4]).max(axis=1) < 0.5
    is_stronger = found[None, :, 4] >= PART_SCORE_RATIO * found[:, 4, None]
    return found[~is_new | (np.sum(suppression.shares_inside(found) * is_stronger, axis=1) < PART_SHARE)]


def _apart(targets: Iterable[Target], found: Found) -> tuple[Target, ...]:
    return tuple(target for target in targets if iou(target.box, found[:, :4]).max(initial=0) < _SAME)


def _have_merged(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether two boxes have given way to a single one."""
    overlaps = iou(before, after)
    if not overlaps.size:
        return False
    successor = np.where(overlaps.max(axis=1) > _SAME, overlaps.argmax(axis=1), np.nan)
    return bool(np.triu(successor[:, None] == successor[None], 1).any())


def through(
    detector: Detector, frames: Iterable[tuple[Tag, Picture]], every: int = EVERY
) -> Iterator[tuple[Tag, Picture, Found]]:
    """The objects in each frame of one video. One that a search finds first is also followed back to where it came."""
    state, held = Following(), list[tuple[Tag, Picture, Found]]()

    def release() -> Iterator[tuple[Tag, Picture, Found]]:
        targets, completed = state.targets, []
        for tag, picture, found in reversed(held):
            targets = _apart(_follow(targets, picture), found)
            completed.append((tag, picture, np.vstack([found, _found(targets)])))
        held.clear()
        return reversed(completed)

    for tag, picture in frames:
        state = step(detector, state, picture, every)
        if state.age:
            held.append((tag, picture, state.found))
            # A long wait between searches must not fill the memory with frames.
            if len(held) > 2 * EVERY:
                yield held.pop(0)
        else:
            yield from release()
            yield tag, picture, state.found
    yield from held
