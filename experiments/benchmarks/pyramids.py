"""The inputs of the Fisher, mixture and SVM benchmarks: car crops, and their pyramids with the paper's settings."""

import dataclasses
import functools
from pathlib import Path
from typing import cast

import jax
import numpy as np

from jaxpose import methods
from jaxpose.data import crops, images, synthetic
from jaxpose.data.sources import read_labelled
from jaxpose.methods.dense import Codes, Fisher
from jaxpose.methods.parts import Params
from jaxpose.runtime import batching, devices
from jaxpose.training import copies


def car_crops(data: Path | None, count: int) -> tuple[Fisher, np.ndarray, np.ndarray]:
    """The method, up to `count` crops at its size, and their azimuths."""
    samples = read_labelled(data / "epfl-cars" / "train.csv") if data else synthetic.turntable(range(8), count // 8)
    samples = samples[:: max(1, len(samples) // count)][:count]
    method = cast(Fisher, copies.adapt(methods.configure("fisher", preset="paper"), samples).encoder)
    pixels = np.stack([crops.resize(images.load(sample.image), method.framing(1, 1)[:2]) for sample in samples])
    return method, pixels, np.array([sample.azimuth_deg for sample in samples], np.float32)


def fitted_encoder(method: Fisher, pixels: np.ndarray) -> Codes:
    return method.fit(Params(), lambda count: pixels[:: max(1, len(pixels) // count)], jax.random.key(0))


def pyramids(method: Fisher, encoder: Codes, pixels: np.ndarray) -> list[np.ndarray]:
    """In the batches that `fit` uses."""
    whole = dataclasses.replace(methods.configure("fisher"), encoder=method)
    encode = functools.partial(devices.spread(copies.stored, 1), whole, devices.replicate(Params(encoder=encoder)))
    stored = next(batching.in_batches(encode, [(None, list(pixels))], batching.batch_sizes(heavy=method.heavy)[-1:]))[1]
    return [one.features for one in stored]
