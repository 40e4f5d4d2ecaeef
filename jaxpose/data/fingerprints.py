"""Short hashes of pictures' contents, which tell when two samples show one picture."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxpose.data import images
from jaxpose.records.samples import ImageSource, Sample, VideoFrame


def fingerprints(samples: Sequence[Sample]) -> np.ndarray:
    """A 64-bit number a sample. A renamed or copied file keeps its number; a recompressed one does not."""
    files: dict[Path, bytes] = {}

    def digest(image: ImageSource) -> bytes:
        if isinstance(image, VideoFrame):
            return hashlib.sha256(digest(image.path) + str(image.index).encode()).digest()
        if isinstance(image, bytes):
            return hashlib.sha256(image).digest()
        if not isinstance(image, Path):
            return hashlib.sha256(images.load(image).tobytes()).digest()
        if image not in files:
            with image.open("rb") as file:
                files[image] = hashlib.file_digest(file, "sha256").digest()
        return files[image]

    return np.frombuffer(b"".join(digest(sample.image)[:8] for sample in samples), "<u8")
