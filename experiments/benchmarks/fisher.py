"""From crops to Fisher pyramids with the paper's settings, beside VLFeat."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import jax
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from experiments.benchmarks import vlfeat
from experiments.benchmarks.harness import Case
from experiments.benchmarks.pyramids import car_crops, fitted_encoder, pyramids
from jaxpose.methods.dense import Codes, Dense

CROPS = 256


def vlfeat_pyramid(method: Dense, encoder: Codes, crop: np.ndarray) -> np.ndarray:
    """The same features by VLFeat at its best: the flat window, and each fine cell encoded once."""
    level = Image.fromarray(cv2.cvtColor(crop.astype(np.float32), cv2.COLOR_RGB2GRAY))
    found = []
    for height, width in method.grid.shapes(*crop.shape[:2]):
        level = level.resize((width, height), Image.Resampling.BILINEAR)
        descriptors, centres = vlfeat.dense_sift(np.asarray(level), method.patch, method.step)
        found.append(np.c_[descriptors, ((centres + 0.5) / (width, height)).astype(np.float32)])
    joined = np.concatenate(found)
    points = (joined / joined.sum(axis=1, keepdims=True) - encoder.pca.mean) @ encoder.pca.axes
    cells = (joined[:, -2:] * 4).astype(int) @ (1, 4)
    members = (points[cells == cell] for cell in range(16))
    fine = np.stack([len(part) * vlfeat.fisher(part, *encoder.codebook).ravel() for part in members])
    middle = fine.reshape(2, 2, 2, 2, -1).sum(axis=(1, 3)).reshape(4, -1)
    sums = np.concatenate([fine, middle, middle.sum(axis=0, keepdims=True)])
    sizes = np.abs(sums)
    return np.copysign(np.sqrt(sizes / (21 * sizes.sum(axis=1, keepdims=True))), sums).ravel()


def _agree(ours: list[np.ndarray], theirs: list[np.ndarray]) -> str:
    least = min(float(a.astype(np.float32) @ b) for a, b in zip(ours, theirs, strict=True))
    if not least > 0.99:
        raise AssertionError(f"The pyramids differ: cosine {least}.")
    return f"cosine {least:.5f} or more"


def cases(data: Path | None) -> Iterator[Case]:
    method, crops, _ = car_crops(data, CROPS)
    encoder = fitted_encoder(method, crops)
    on_host = jax.tree.map(np.ascontiguousarray, encoder)

    def peer() -> list[np.ndarray]:
        with threadpool_limits(1), ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            return list(pool.map(lambda crop: vlfeat_pyramid(method, on_host, crop), crops))

    work = f"dense SIFT and Fisher pyramid, {len(crops)} crops of {crops.shape[2]}x{crops.shape[1]}"
    yield Case(work, lambda: pyramids(method, encoder, crops), {"VLFeat, a crop on each core": peer}, _agree)
