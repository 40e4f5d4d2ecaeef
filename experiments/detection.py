"""Whether `face` finds head shots and tiny faces and nothing else, and whether `car` keeps its tracks.

python -m experiments.detection DATA --videos FOLDER

Each video NAME.mp4 has its truth in NAME.csv, with the columns frame, track, x1, y1, x2, y2 and azimuth.
"""

import argparse
import itertools
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import jaxpose
from experiments import common, face_scenes
from jaxpose.data import images
from jaxpose.data.sources import read_labelled
from jaxpose.evaluation import precision
from jaxpose.geometry import circle
from jaxpose.geometry.boxes import iou
from jaxpose.records.predictions import Row

MIN_FACE, MIN_HEAD_SHOTS = 60, 0.97
TINY_FACE, MIN_TINY_FACES = 24, 0.75
NO_FACES = ("eth80/cup-test", "eth80/cow-test")
# A check, what it found, and whether that is enough.
Check = tuple[str, str, bool]


def faces(data: Path, every: int) -> Iterator[Check]:
    model, labelled = jaxpose.load("face"), read_labelled([data / "faces/afw-test.csv"])
    large = [face for face in labelled if np.ptp(np.reshape(face.box, (2, 2)), axis=0).min() >= MIN_FACE][::every]
    shots, boxes = zip(*map(face_scenes.head_shot, large, itertools.cycle(face_scenes.MARGINS)), strict=True)
    result = model.predict(shots)
    found = sum(iou(box, result.boxes[result.image_index == n]).max(initial=0) > 0.3 for n, box in enumerate(boxes))
    yield "AFW faces as head shots", f"{found} of {len(shots)} found", found >= MIN_HEAD_SHOTS * len(shots)

    others = [sample.image for table in NO_FACES for sample in read_labelled([data / f"{table}.csv"])[:: 8 * every]]
    others += (wallpapers := sorted((data / "backgrounds").glob("*.jpg")))[::every]
    wrong = len(set(model.predict(others).image_index))
    yield "Cups, cows and wallpapers", f"{wrong} of {len(others)} get a face", not wrong

    frames = [
        face_scenes.compose(wallpapers[n], large[n::3][:12], TINY_FACE, (1920, 1080), seed=n, margin=2)
        for n in range(3)
    ]
    found = sum(
        np.sum(iou(truth, model.predict(frame, tiles=True).boxes).max(axis=1, initial=0) > 0.3)
        for frame, truth in frames
    )
    count = sum(len(truth) for _, truth in frames)
    yield f"Faces of {TINY_FACE} pixels in 1080p, with tiles", f"{found} of {count}", found >= MIN_TINY_FACES * count


def _follows(frames: Sequence[Sequence[Row]], truth: np.ndarray) -> tuple[str, bool]:
    """Every box is on an object. An object that no other touches has a box, and a number that is its alone."""
    pairs, errors, strays, missed = set(), [], 0, 0
    for number, rows in enumerate(frames):
        objects, rows = truth[truth["frame"] == number], [row for row in rows if row.status == "ok"]
        boxes = np.array(objects[["x1", "y1", "x2", "y2"]].tolist())
        overlaps = iou(boxes, [row.box for row in rows])
        strays += np.sum(overlaps.max(axis=0, initial=0) < precision.MIN_IOU)
        alone = (iou(boxes, boxes) > 0).sum(axis=1) == 1
        for label, overlap in zip(objects[alone], overlaps[alone], strict=True):
            if overlap.max(initial=0) < precision.MIN_IOU:
                missed += 1
                continue
            pairs.add((label["track"], rows[overlap.argmax()].track))
            errors.append(circle.distance(rows[overlap.argmax()].azimuth, label["azimuth"]))
    objects, numbers = len(set(truth["track"])), len({row.track for rows in frames for row in rows} - {None})
    found = (
        f"{numbers} numbers for {objects} objects, {len(pairs) - objects} changes of number, {strays} stray boxes, "
        f"{missed} misses, largest error {max(errors, default=np.nan):.0f} degrees"
    )
    return found, numbers == len(pairs) == objects and not strays and not missed


def tracks(folder: Path) -> Iterator[Check]:
    model = jaxpose.load("car")
    for path in sorted(folder.glob("*.mp4")):
        truth, frames = np.genfromtxt(path.with_suffix(".csv"), delimiter=",", names=True), list(model.stream(path))
        yield f"{path.name}, as a file", *_follows(frames, truth)
        tracker = model.tracker()
        live = [tracker.update(images.load(rows[0].sample.image)).rows for rows in frames]
        yield f"{path.name}, live", *_follows(live, truth)


def main(arguments: argparse.Namespace) -> None:
    checks = [] if arguments.only == "tracks" else list(faces(arguments.data, arguments.every))
    if arguments.videos and arguments.only != "faces":
        checks += tracks(arguments.videos)
    rows = ([name, found, "yes" if holds else "NO"] for name, found, holds in checks)
    common.print_table("Detection and tracks", ("check", "result", "holds"), rows)
    sys.exit(not checks or not all(holds for *_, holds in checks))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--videos", type=Path, metavar="FOLDER", help="videos of cars, each with its table")
    parser.add_argument("--only", choices=("faces", "tracks"))
    parser.add_argument("--every", type=int, default=1, help="take one in this many pictures")
    common.run(parser, main)
