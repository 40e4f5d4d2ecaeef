"""Mean confidence beside the share that is right, on pictures unlike the training ones."""

import argparse
import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np

import jaxpose
from experiments import common
from jaxpose import Sample, circle
from jaxpose.data import images
from jaxpose.data.sources import read_labelled

Rows = Iterator[list[str]]


def _row(name: str, model: jaxpose.Model, samples: Sequence[Sample]) -> list[str]:
    result = jaxpose.evaluate(model, samples)
    return [name, str(result.count), f"{result.predictions.confidence.mean():.2f}", f"{result.within(15):.2f}"]


def _masked(sample: Sample, pixels: np.ndarray) -> Sample:
    x1, y1, x2, y2 = np.array(sample.box).round().astype(int).clip(0)
    pixels[(y1 + y2) // 2 : y2, x1:x2] = (150, 190, 220)
    return dataclasses.replace(sample, image=pixels)


def _dark(sample: Sample, pixels: np.ndarray) -> Sample:
    noise = np.random.default_rng(0).standard_normal(pixels.shape, np.float32)
    return dataclasses.replace(sample, image=(0.1 * pixels + 6 * noise).clip(0, 255).astype(np.uint8))


def _sideways(sample: Sample, pixels: np.ndarray) -> Sample:
    (x1, y1, x2, y2), width = np.array(sample.box), pixels.shape[1]
    return dataclasses.replace(sample, image=np.rot90(pixels), box=(y1, width - x2, y2, width - x1))


def faces(read: Callable[[str], list[Sample]]) -> Rows:
    model, samples = jaxpose.load("face"), read("faces/afw-test")
    for name, change in (("lower half masked", _masked), ("dark and noisy", _dark), ("on its side", _sideways)):
        changed = [change(sample, images.load(sample.image).copy()) for sample in samples]
        yield _row(f"`face` on AFW, {name}", model, changed)


def _sides(name: str, train: list[Sample], test: list[Sample]) -> Rows:
    def where(samples: list[Sample], low: float, high: float, symmetry: int) -> list[Sample]:
        return [s for s in samples if low <= circle.distance(s.azimuth_deg, 0, symmetry=symmetry) <= high]

    front = jaxpose.fit(where(train, 0, 90, 1))
    yield _row(f"{name} fitted on the front half, on it", front, where(test, 0, 90, 1))
    yield _row("the same, on the rear", front, where(test, 110, 180, 1))
    four = jaxpose.fit(where(train, 0, 5, 4))
    yield _row(f"{name} fitted on four sides, on them", four, where(test, 0, 5, 4))
    yield _row("the same, on the views between", four, where(test, 15.1, 45, 4))


def cars(read: Callable[[str], list[Sample]]) -> Rows:
    yield from _sides("EPFL cars", read("epfl-cars/train"), read("epfl-cars/test"))


def cows(read: Callable[[str], list[Sample]]) -> Rows:
    train = read("eth80/cow-train")
    yield from _sides("ETH-80 cows", train, read("eth80/cow-test"))
    model = jaxpose.fit(train)
    for name, table in (("faces", "faces/afw-test"), ("cars", "pascal3d/car-val-easy")):
        stated = model.predict(read(table)[:150]).confidence
        yield [f"a model of cows, on {name}", str(len(stated)), f"{stated.mean():.2f}", "-"]


PARTS = {"faces": faces, "cars": cars, "cows": cows}


def main(arguments: argparse.Namespace) -> None:
    def read(table: str) -> list[Sample]:
        return read_labelled(arguments.data / f"{table}.csv")

    rows = (row for part in arguments.only or PARTS for row in PARTS[part](read))
    common.print_table(str(__doc__), ("case", "objects", "mean confidence", "share within 15"), rows)


if __name__ == "__main__":
    parser = common.parser(__doc__, presets=("default",))
    parser.add_argument("--only", nargs="+", choices=PARTS)
    common.run(parser, main)
