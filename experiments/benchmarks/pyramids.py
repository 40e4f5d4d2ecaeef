"""The inputs of the Fisher, mixture and SVM benchmarks: car crops, and their pyramids with the paper's settings."""

import functools
from pathlib import Path
from typing import cast

import jax
import numpy as np

from jaxpose import methods
from jaxpose.data import crops, images, synthetic
from jaxpose.data.sources import read_labelled
from jaxpose.methods.base import Params
from jaxpose.methods.dense import Encoder
from jaxpose.methods.fisher import Fisher
from jaxpose.runtime import batching, devices
from jaxpose.training import copies


def car_crops(data: Path | None, count: int) -> tuple[Fisher, np.ndarray, np.ndarray]:
    """The method, up to `count` crops at its size, and their azimuths."""
    samples = read_labelled(data / "epfl-cars" / "train.csv") if data else synthetic.turntable(range(8), count // 8)
    samples = samples[:: max(1, len(samples) // count)][:count]
    method = cast(Fisher, copies.adapt(methods.configure("fisher", preset="paper"), samples))
    pixels = np.stack([crops.resize(images.load(sample.image), method.crop_size(1, 1)) for sample in samples])
    return method, pixels, np.array([sample.azimuth_deg for sample in samples], np.float32)


def fitted_encoder(method: Fisher, pixels: np.ndarray) -> Encoder:
    return method.fit_encoder(None, lambda count: pixels[:: max(1, len(pixels) // count)], jax.random.key(0))


def pyramids(method: Fisher, encoder: Encoder, pixels: np.ndarray) -> list[np.ndarray]:
    """In the batches that `fit` uses."""
    encode = functools.partial(devices.spread(copies._features, 1), method, devices.replicate(Params(encoder=encoder)))
    return next(batching.in_batches(encode, [(None, list(pixels))], batching.batch_sizes(heavy=method.heavy)[-1:]))[1]
