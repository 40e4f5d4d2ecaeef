"""How near the truth are a capture's angles? Captures of known angles are labelled as `fit` would label them."""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

import jaxpose
from experiments import common
from jaxpose import Convention, Sample, circle
from jaxpose.data import images, synthetic, video
from jaxpose.data.sources import read_labelled

SIZE = (256, 160)
PARTS = ("cars", "cups", "clutter", "given", "model")
# The EPFL test cars that the three uneven videos show.
FILMED = ("car11", "car12", "car14")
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


def replayed(samples: Sequence[Sample], folder: Path, frames: int, objects: int) -> Truths:
    """Each object's photos as a video, in which each frame is the photo nearest to an uneven turn."""
    groups, truths = defaultdict(list), {}
    for sample in samples:
        groups[sample.instance].append(sample)
    for seed, (name, views) in enumerate(list(groups.items())[:objects]):
        angles = np.array([view.azimuth_deg for view in views])
        shown = circle.distance(angles[None], uneven(frames, 100 + seed)[:, None]).argmin(axis=1)
        pictures = (cv2.resize(images.load(views[index].image), SIZE) for index in shown)
        truths[film(folder / f"{name}.mp4", pictures)] = angles[shown] - angles[shown[0]]
    return truths


def in_clutter(data: Path, car: int, angles: np.ndarray, *, walking: bool) -> Iterator[np.ndarray]:
    """A toy car before a photograph, from a shaking camera. Walking round it moves the background."""
    random = np.random.default_rng(car)
    scene = cv2.resize(images.load(data / "backgrounds/ColorfulCups.jpg"), (1200 if walking else 400, 200))
    backdrop = synthetic._backdrop(synthetic._build(car), 192, 128, 0).astype(int)
    for angle in angles:
        frame = np.roll(scene, walking * round(angle / 360 * scene.shape[1]), axis=1)[:, :300].copy()
        view = synthetic.render(car, angle)
        np.copyto(frame[40:168, 54:246], view, where=np.abs(view - backdrop).max(axis=2, keepdims=True) > 8)
        shake = cv2.getRotationMatrix2D((150, 100), random.normal(0, 0.7), random.normal(1, 0.01))
        shake[:, 2] += random.normal(0, 2, 2)
        yield cv2.warpAffine(frame, shake, (300, 200), borderMode=cv2.BORDER_REFLECT)


def given(folder: Path, *names: str) -> Truths:
    """Videos whose angles lie beside them, in a table of the same name."""
    tables = {folder / f"{name}.mp4": read_labelled(folder / f"{name}.csv") for name in names}
    return {path: np.array([sample.azimuth_deg for sample in samples]) for path, samples in tables.items()}


def rows(title: str, truths: Truths, **options: object) -> Iterator[Sequence[str]]:
    found = jaxpose.inspect(list(truths), **options)  # type: ignore[arg-type]
    for path, truth in truths.items():
        angles = np.array([sample.azimuth_deg for sample in found.samples if sample.instance == str(path)])
        sign = np.sign(circle.difference(truth[1:], truth[:-1]).sum())
        by_frame = np.median(circle.distance(sign * 360 * np.arange(len(truth)) / len(truth), truth))
        measured = f"{np.median(circle.distance(angles, truth)):.1f}" if len(angles) else "refused"
        boxes = sum(sample.box is not None for sample in found.samples if sample.instance == str(path))
        yield title, path.stem, f"{by_frame:.1f}", measured, str(boxes)


def labelled(arguments: argparse.Namespace, folder: Path) -> Iterator[Sequence[str]]:
    data, parts = arguments.data, arguments.parts
    if "cars" in parts:
        yield from rows("EPFL test cars", replayed(read_labelled(data / "epfl-cars/test.csv"), folder, 80, 4))
    if "cups" in parts:
        ring = [sample for sample in read_labelled(data / "eth80/cup3d-test.csv") if sample.elevation_deg == 0]
        yield from rows("ETH-80 test cups", replayed(ring, folder, 40, 3), convention=Convention(turn="clockwise"))
    if "clutter" in parts:
        for car, name in ((10, "turntable"), (11, "walk-round")):
            truth = uneven(60, car, 380)
            path = film(folder / f"{name}.mp4", in_clutter(data, car, truth, walking=name == "walk-round"))
            yield from rows("toy car in clutter", {path: truth})
            yield from rows("toy car in clutter, cropped", {path: truth}, category="toy car")
    if "given" in parts and arguments.videos:
        yield from rows("together", given(arguments.videos, "uneven1", "uneven2", "uneven3"))
        for name in ("uneven1", "uneven2", "uneven3", "uneven-toy", "even", "variable-rate", "overrun", "backwards"):
            yield from rows("alone", given(arguments.videos, name))


def experiment(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        header = ("captures", "video", "by frame number", "measured", "boxes")
        common.print_table("Median label error in degrees", header, labelled(arguments, Path(folder)))
    if "model" in arguments.parts and arguments.videos:
        model = jaxpose.fit([arguments.videos / f"uneven{number}.mp4" for number in (1, 2, 3)])
        test = read_labelled(arguments.data / "epfl-cars/test.csv")[:: arguments.every]
        result = jaxpose.evaluate(model, [sample for sample in test if sample.instance not in FILMED])
        print(f"\nA model of the three uneven videos, on {result.count} other photos: {result.median_error:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA", help="the folder that holds the data sets")
    parser.add_argument("--videos", type=Path, help="a folder with uneven1.mp4, uneven1.csv and the like")
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    parser.add_argument("--every", type=int, default=1, help="test the model on every Nth photo")
    common.run(parser, experiment)
