"""The box of the one object that a capture is about, in each of its frames."""

from collections.abc import Iterator, Sequence

import jax
import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from jaxpose.data import crops
from jaxpose.data.fingerprints import fingerprints
from jaxpose.detection import following, owl, patches
from jaxpose.detection.detector import Detector, Found
from jaxpose.geometry.boxes import iou
from jaxpose.records.samples import Sample
from jaxpose.runtime import caches
from jaxpose.runtime.progress import progress

# An object changes shape as it turns, so it is sought afresh at least this often in a capture.
_SEARCHES = 30
_PROBES = 3


def boxes(frames: Sequence[Sample], category: str) -> np.ndarray:
    """A box a frame, or none at all where the object is not found in most frames or fills them anyway."""
    detector = owl.Owl(category)

    def search() -> np.ndarray:
        return follow(frames, detector)

    # Hosts must all search the same pictures, whatever their caches hold.
    if jax.process_count() > 1:
        return search()
    return caches.cached("subjects", (detector.recipe(), _SEARCHES, fingerprints(frames).tolist()), search)


def follow(frames: Sequence[Sample], detector: Detector) -> np.ndarray:
    probes = detector.find(_opened([frames[index * len(frames) // _PROBES] for index in range(_PROBES)]))
    probed = [(size, _prominent(found, size)) for size, found in probes if found is not None and len(found)]
    if all(np.prod(box[2:] - box[:2]) > owl.FILLING_SHARE * np.prod(size) for size, box in probed):
        return np.zeros((0, 4))
    every, candidates = max(len(frames) // _SEARCHES, 1), {}
    with progress("Finding the object", len(frames)) as advance:
        for index, (size, _, found) in enumerate(following.through(detector, _opened(frames), every)):
            if len(found):
                candidates[index] = found[:, :4], _prominent(found, size)
            advance(1)
    if not candidates:
        return np.zeros((0, 4))
    # Something else may catch the eye for a few frames.
    usual = median_filter([box for _, box in candidates.values()], (len(frames) // 8 * 2 + 1, 1), mode="mirror")
    chosen = {}
    for (index, (found, _)), box in zip(candidates.items(), usual, strict=True):
        if (overlaps := iou(box, found)[0]).max() > 0.3:
            chosen[index] = found[overlaps.argmax()]
    if len(chosen) < len(frames) / 2:
        return np.zeros((0, 4))
    edges = np.stack([np.interp(range(len(frames)), list(chosen), edge) for edge in np.array([*chosen.values()]).T], 1)
    # A box's size jumps at each search, which would pass for turning.
    centres, sides = (edges[:, 2:] + edges[:, :2]) / 2, edges[:, 2:] - edges[:, :2]
    sides = gaussian_filter1d(sides, every / 2, axis=0, mode="nearest")
    return np.hstack([centres - sides / 2, centres + sides / 2])


def _opened(frames: Sequence[Sample]) -> Iterator[tuple[tuple[int, int], crops.Picture]]:
    for _, open_picture in crops.pictures(frames, lambda _, width, height: patches.TILED_LENGTH / max(width, height)):
        picture = open_picture()
        yield (picture.width, picture.height), picture


def _prominent(found: Found, size: tuple[int, int]) -> np.ndarray:
    """The box that is surest, largest and nearest the middle."""
    shares = found[:, :4] / np.tile(size, 2)[None]
    off_centre = np.sum(((shares[:, :2] + shares[:, 2:]) / 2 - 0.5) ** 2, axis=1)
    return found[np.argmax(found[:, 4] * np.prod(shares[:, 2:] - shares[:, :2], axis=1) * np.exp(-8 * off_centre)), :4]
