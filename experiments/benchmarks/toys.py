"""Labelled files for benchmarks that are given no data."""

import csv
from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from jaxpose import Sample
from jaxpose.data import synthetic


def toy_files(folder: Path, cars: Iterable[int], views: int) -> list[Sample]:
    samples = []
    for index, sample in enumerate(synthetic.turntable(cars, views)):
        path = folder / f"{sample.instance}-{index}.jpg"
        Image.fromarray(sample.image).save(path, quality=92)
        samples.append(Sample(path, sample.azimuth_deg, instance=sample.instance))
    return samples


def write_table(path: Path, samples: Iterable[Sample]) -> Path:
    with path.open("w", newline="") as file:
        rows = ((sample.image, sample.azimuth_deg, sample.instance) for sample in samples)
        csv.writer(file).writerows([("image", "azimuth", "instance"), *rows])
    return path


def toy_tables(folder: Path) -> tuple[Path, Path]:
    """A small table to train on, and one of other cars to test on."""
    train, test = toy_files(folder, range(3), 12), toy_files(folder, range(3, 5), 16)
    return write_table(folder / "toys-train.csv", train), write_table(folder / "toys-test.csv", test)
