"""Labelled files for benchmarks that are given no data."""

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
