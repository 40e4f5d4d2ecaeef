"""How near the truth are a capture's angles? Captures of known angles are labelled as `fit` would label them."""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import jaxpose
from experiments import common, pottery
from jaxpose import Convention, Sample, circle
from jaxpose.data import images, synthetic, video
from jaxpose.data.sources import read_labelled

PARTS = ("cars", "cups", "round", "clutter", "given", "reading", "model")
# The EPFL test cars that the three uneven videos show.
FILMED = ("car11", "car12", "car14")
# The most that the median error of each given video, and of a model fitted on the first three, may be.
LIMITS = dict.fromkeys(("uneven1", "uneven2", "uneven3", "variable-rate", "overrun", "backwards"), 4.0)
LIMITS |= {"uneven-toy": 6.0, "even": 2.5}
MODEL_LIMIT = 5.0
CLOCKWISE = Convention(turn="clockwise")
# Videos, each with the angle of every frame.
Truths = dict[Path, np.ndarray]


def uneven(frames: int, seed: int, total_deg: float = 360) -> np.ndarray:
    """Angles at a speed that swings about fourfold, with a pause for a tenth of the time."""
    random, time = np.random.default_rng(seed), np.arange(frames) / frames
    waves = np.sin(2 * np.pi * (np.outer(random.uniform([1, 2], [2, 4]), time) + random.random((2, 1))))
    speeds = np.exp([0.55, 0.3] @ waves)
    pause = random.integers(5, frames - 15)
    speeds[pause : pause + frames // 10] = 0
    return np.append(0, np.cumsum(speeds)[:-1]) / speeds.sum() * total_deg


def film(path: Path, frames: Iterable[np.ndarray]) -> Path:
    with video.Writer(path, 25) as writer:
        for frame in frames:
            writer.write(frame)
    return path


def replayed(samples: Sequence[Sample], folder: Path, frames: int, objects: int, size: tuple[int, int]) -> Truths:
    """Each object's photos as a video, in which each frame is the photo nearest to an uneven turn."""
    groups, truths = defaultdict(list), {}
    for sample in samples:
        groups[sample.instance].append(sample)
    for seed, (name, views) in enumerate(list(groups.items())[:objects]):
        angles = azimuths(views)
        shown = circle.distance(angles[None], uneven(frames, 100 + seed)[:, None]).argmin(axis=1)
        pictures = (cv2.resize(images.load(views[index].image), size) for index in shown)
        truths[film(folder / f"{name}.mp4", pictures)] = angles[shown] - angles[shown[0]]
    return truths


def shaken(frames: Iterable[np.ndarray], seed: int) -> Iterator[np.ndarray]:
    """As a camera in the hand would show them."""
    random = np.random.default_rng(seed)
    for frame in frames:
        height, width = frame.shape[:2]
        shake = cv2.getRotationMatrix2D((width / 2, height / 2), random.normal(0, 0.7), random.normal(1, 0.01))
        shake[:, 2] += random.normal(0, width / 150, 2)
        yield cv2.warpAffine(frame, shake, (width, height), borderMode=cv2.BORDER_REFLECT)


def in_clutter(data: Path, car: int, angles: np.ndarray, *, walking: bool) -> Iterator[np.ndarray]:
    """A toy car before a photograph. Walking round it moves the background."""
    scene = cv2.resize(images.load(data / "backgrounds/ColorfulCups.jpg"), (1200 if walking else 400, 200))
    backdrop = synthetic._backdrop(synthetic._build(car), 192, 128, 0).astype(int)
    for angle in angles:
        frame = np.roll(scene, walking * round(angle / 360 * scene.shape[1]), axis=1)[:, :300].copy()
        view = synthetic.render(car, angle)
        np.copyto(frame[40:168, 54:246], view, where=np.abs(view - backdrop).max(axis=2, keepdims=True) > 8)
        yield frame


def given(folder: Path, *names: str) -> Truths:
    """Videos whose angles lie beside them, in a table of the same name."""
    tables = {folder / f"{name}.mp4": read_labelled(folder / f"{name}.csv") for name in names}
    return {path: azimuths(samples) for path, samples in tables.items()}


def rows(title: str, truths: Truths, kept: list[Sample] | None = None, **options: Any) -> Iterator[Sequence[str]]:
    """`kept` gains the labelled frames."""
    found = jaxpose.inspect(list(truths), **options)
    if kept is not None:
        kept += found.samples
    for path, truth in truths.items():
        own = [sample for sample in found.samples if sample.instance == str(path)]
        sign = np.sign(circle.difference(truth[1:], truth[:-1]).sum())
        by_frame = np.median(circle.distance(sign * 360 * np.arange(len(truth)) / len(truth), truth))
        error = np.median(circle.distance(azimuths(own), truth)) if own else np.inf
        limit = verdict(error <= LIMITS[path.stem], f"at most {LIMITS[path.stem]:g}") if path.stem in LIMITS else ""
        boxes = str(sum(sample.box is not None for sample in own))
        yield title, path.stem, f"{by_frame:.1f}", f"{error:.1f}" if own else "refused", boxes, limit


def azimuths(samples: Sequence[Sample]) -> np.ndarray:
    return np.array([sample.azimuth_deg for sample in samples])


def verdict(holds: bool | np.bool_, claim: str) -> str:
    return claim if holds else f"FAILS: {claim}"


def labelled(arguments: argparse.Namespace, folder: Path, kept: list[Sample]) -> Iterator[Sequence[str]]:
    data, parts, split = arguments.data, arguments.parts, arguments.split
    if "cars" in parts:
        cars = read_labelled(data / f"epfl-cars/{split}.csv")
        yield from rows(f"EPFL {split} cars", replayed(cars, folder, 80, 4, (256, 160)))
    if "cups" in parts:
        ring = [sample for sample in read_labelled(data / f"eth80/cup3d-{split}.csv") if sample.elevation_deg == 0]
        yield from rows(f"ETH-80 {split} cups", replayed(ring, folder, 40, 5, (256, 256)), convention=CLOCKWISE)
    for seed, name in enumerate(pottery.THINGS if "round" in parts else (), 200):
        truth = uneven(80, seed, 380)
        path = film(folder / f"{name}.mp4", shaken((pottery.render(name, angle) for angle in truth), seed))
        yield from rows("nearly round", {path: truth}, convention=CLOCKWISE)
    if "clutter" in parts:
        for car, name in ((10, "turntable"), (11, "walk-round")):
            truth = uneven(60, car, 380)
            frames = in_clutter(data, car, truth, walking=name == "walk-round")
            path = film(folder / f"{name}.mp4", shaken(frames, car))
            yield from rows("toy car in clutter", {path: truth})
            yield from rows("toy car in clutter, cropped", {path: truth}, category="toy car")
    if {"given", "model"} & {*parts} and arguments.videos:
        yield from rows("together", given(arguments.videos, "uneven1", "uneven2", "uneven3"), kept)
    for name in LIMITS if "given" in parts and arguments.videos else ():
        yield from rows("alone", given(arguments.videos, name))


def read_rightly(folder: Path) -> Iterator[tuple[str, bool | np.bool_, str]]:
    """Awkward inputs, whether each is read as it should be, and how that is."""

    def read(name: str) -> list[Sample]:
        return jaxpose.inspect(folder / name, convention=CLOCKWISE).samples

    def is_even(samples: Sequence[Sample]) -> np.bool_:
        return np.median(circle.distance(azimuths(samples), even[: len(samples)])) <= LIMITS["even"]

    even = azimuths(read_labelled(folder / "even.csv"))
    refusal = "".join(jaxpose.inspect(folder / "backwards.mp4", convention=CLOCKWISE).problems)
    yield "backwards.mp4", "the other way" in refusal, "refused as clockwise"
    samples = read("truncated.mts")
    yield "truncated.mts", not samples or is_even(samples), "its true angles" if samples else "refused"
    first = [Path(str(sample.image)).stem for sample in read("rollover") if sample.azimuth_deg == 0]
    yield "rollover", first == ["IMG_9993"], "starts at IMG_9993"
    yield "two-objects", len({sample.instance for sample in read("two-objects")}) == 2, "two instances"
    for name in ("long-audio.mkv", "whole.ts"):
        yield name, len(samples := read(name)) == 72 and is_even(samples), "72 frames, with their true angles"
    answers = jaxpose.load("car").predict(folder / "sparse-frames.csv", detect=False).azimuth
    yield "sparse-frames.csv", circle.distance(answers, even[[0, 36, 1, 37, 2, 38]]).max() < 15, "no answer flips"


def experiment(arguments: argparse.Namespace) -> None:
    kept: list[Sample] = []
    with tempfile.TemporaryDirectory() as folder:
        header = ("captures", "video", "by frame number", "measured", "boxes", "limit")
        common.print_table("Median label error in degrees", header, labelled(arguments, Path(folder), kept))
    if "reading" in arguments.parts and arguments.videos:
        checks = ((name, verdict(holds, claim)) for name, holds, claim in read_rightly(arguments.videos))
        common.print_table("Awkward inputs", ("input", "result"), checks)
    if "model" in arguments.parts and arguments.videos:
        test = read_labelled(arguments.data / "epfl-cars/test.csv")[:: arguments.every]
        result = jaxpose.evaluate(jaxpose.fit(kept), [sample for sample in test if sample.instance not in FILMED])
        limit = verdict(result.median_error <= MODEL_LIMIT, f"at most {MODEL_LIMIT:g}")
        print(f"\nA model of the three uneven videos, on {result.count} photos: {result.median_error:.1f}, {limit}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA", help="the folder that holds the data sets")
    parser.add_argument("--videos", type=Path, help="a folder with uneven1.mp4, uneven1.csv and the like")
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    parser.add_argument("--split", default="test", choices=("train", "test"), help="of the cars and the cups")
    parser.add_argument("--every", type=int, default=1, help="test the model on every Nth photo")
    common.run(parser, experiment)
