"""A capture: the frames of one turning object in order, from a video or a folder of stills, with their times."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jaxpose.data import video
from jaxpose.data.convention import Convention
from jaxpose.geometry import circle
from jaxpose.records.samples import Sample

# Frames closer than 2 degrees add time to training, and nothing else.
MAX_VIEWS_PER_VIDEO = 180
MIN_VIEWS = 4
_NUMBER = re.compile("[0-9]+")


@dataclass(frozen=True, eq=False)
class Capture:
    name: str
    frames: Sequence[Sample]
    # What share of a turn each frame would show, were this one turn at even speed. The first clock is the usual
    # one. A second tells another story: a gap in a camera's counter may be a missing view, or a deleted retake.
    clocks: tuple[np.ndarray, ...]
    convention: Convention
    # Whether the convention's `turn` is only what a model remembers of other captures.
    turn_is_remembered: bool = False

    def labelled(self, frames: Sequence[Sample], turned_deg: np.ndarray) -> Iterator[Sample]:
        """The frames, perhaps with boxes by now, labelled by how far each has turned clockwise since the first."""
        for frame, angle in zip(frames, turned_deg.tolist(), strict=True):
            # A share of a turn is seldom an exact number, though its angle often is.
            yield replace(frame, azimuth_deg=circle.wrap(round(self.convention.start + angle, 9)), instance=self.name)


def of_video(path: Path) -> tuple[list[Sample], tuple[np.ndarray, ...]]:
    """The frames to use, and their clocks."""
    frames = list(video.frames(path))
    views = min(len(frames), MAX_VIEWS_PER_VIDEO)
    chosen = np.arange(views) * len(frames) // max(views, 1)
    by_time, by_count = _shares([frame.time_s or 0.0 for frame in frames]), _shares(range(len(frames)))
    # Containers round their timestamps.
    is_steady = np.all(np.abs(by_time - by_count) * len(frames) < 0.25)
    clocks = (by_count,) if is_steady else (by_time, by_count)
    samples = [Sample(frames[index], origin=f"{path}, frame {index}") for index in chosen]
    return samples, tuple(clock[chosen] for clock in clocks)


def of_stills(pictures: list[Path]) -> tuple[list[Sample], tuple[np.ndarray, ...]]:
    """The pictures in the order in which they were taken, and their clocks."""
    pictures, clocks = _by_counter(pictures)
    return [Sample(path, origin=str(path)) for path in pictures], clocks


def _by_counter(pictures: list[Path]) -> tuple[list[Path], tuple[np.ndarray, ...]]:
    by_count = _shares(range(len(pictures)))
    if (place := _counter_place(pictures)) is None:
        return pictures, (by_count,)
    digits = [_NUMBER.findall(path.stem)[place] for path in pictures]
    numbers, modulus = np.array([float(run) for run in digits]), 10.0 ** min(len(digits[0]), 18)
    steps = np.diff(numbers)
    if np.any(steps <= 0):
        return pictures, (by_count,)
    # After IMG_9999 comes IMG_0001, or IMG_0000.
    if len(set(map(len, digits))) == 1 and modulus >= 1000 and steps.max() > max(modulus / 2, 10 * np.median(steps)):
        first = int(steps.argmax()) + 1
        pictures = pictures[first:] + pictures[:first]
        numbers = np.concatenate([numbers[first:], numbers[:first] + modulus - (numbers[0] > 0)])
    by_number = _shares(numbers.tolist())
    return pictures, (by_count,) if np.allclose(by_count, by_number) else (by_count, by_number)


def series(pictures: list[Path]) -> dict[str, list[Path]]:
    """A folder's pictures by the object that their names tell, such as "mug_*". Strays are left out."""
    patterns: dict[str, list[Path]] = defaultdict(list)
    for path in pictures:
        patterns[_NUMBER.sub("*", path.stem.casefold())].append(path)
    # A preview or a copy among numbered frames would shift every angle after it.
    for least in (0.8 * len(pictures), MIN_VIEWS):
        named = {pattern: members for pattern, members in patterns.items() if len(members) >= least}
        if sum(map(len, named.values())) >= 0.8 * len(pictures):
            return {name: run for pattern, members in named.items() for name, run in _runs(pattern, members).items()}
    return {"*": pictures}


def _runs(pattern: str, pictures: list[Path]) -> dict[str, list[Path]]:
    """Names such as obj3__0 hold two numbers. Where the counter starts afresh with each value of the other, split."""
    if pattern.count("*") != 2 or (place := _counter_place(pictures)) is None:
        return {pattern: pictures}
    runs: dict[str, list[Path]] = defaultdict(list)
    for path in pictures:
        numbers = _NUMBER.findall(path.stem)
        numbers[place] = "*"
        runs["".join(map(str.__add__, pattern.split("*"), [*numbers, ""]))].append(path)
    counters = [{int(_NUMBER.findall(path.stem)[place]) for path in run} for run in runs.values()]
    is_restarted = min(map(len, counters)) >= MIN_VIEWS and set.intersection(*counters)
    return runs if is_restarted else {pattern: pictures}


def _counter_place(pictures: list[Path]) -> int | None:
    """Which of the numbers in each name counts the frames: the one with the most values, or the last such."""
    numbers = [_NUMBER.findall(path.stem) for path in pictures]
    if len(set(map(len, numbers))) != 1 or not numbers[0]:
        return None
    return max((len(set(values)), place) for place, values in enumerate(zip(*numbers, strict=True)))[1]


def _shares(ticks: Sequence[float]) -> np.ndarray:
    """A whole turn ends one usual step after the last frame."""
    since = np.asarray(ticks, float) - (ticks[0] if ticks else 0)
    return since / (since[-1] + np.median(np.diff(since))) if len(since) > 1 and since[-1] > 0 else since
