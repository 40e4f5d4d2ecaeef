"""The space in which features are tracked, regressed and matched: a scaled descriptor, then a weighted location."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import ArrayLike

from jaxpose.generative.keypoints import Keypoints
from jaxpose.geometry import circle

SAMPLE = 100_000
# The classes of the discriminant analysis: bins of pose, and columns and rows of the box.
CLASSES = (12, 6, 4)


class Space(NamedTuple):
    centre: ArrayLike
    # Gives descriptors a total variance of 1.
    spread: ArrayLike
    location_weight: ArrayLike
    # If present, descriptors are projected on these and given unit length.
    axes: ArrayLike | None = None


def embed(space: Any, descriptors: Any, locations: Any) -> Any:
    """Features with one leading axis, as points of the space. NumPy arrays stay NumPy arrays."""
    scaled = (descriptors - space.centre[None]) / space.spread
    xp = scaled.__array_namespace__()
    if space.axes is not None:
        scaled = scaled @ space.axes if xp is np else xp.dot(scaled, space.axes, precision="highest")
        scaled = scaled / xp.sqrt(xp.sum(scaled**2, axis=1, keepdims=True) + 1e-12)
    return xp.concat([scaled, (locations - 0.5) * space.location_weight], axis=1)


def fit_space(views: Keypoints, azimuth_deg: np.ndarray, *, location_weight: float, discriminants: int) -> Space:
    """From a sample of the training features."""
    view, feature = np.nonzero(views.valid)
    chosen = np.random.default_rng(0).permutation(len(view))[:SAMPLE]
    view, feature = view[chosen], feature[chosen]
    sample = views.descriptors[view, feature].astype(float)
    centre, spread = sample.mean(axis=0), np.sqrt(sample.var(axis=0).sum()) or 1.0
    space = Space(*(np.asarray(part, np.float32) for part in (centre, spread, location_weight)))
    if not discriminants:
        return space
    cells = (views.locations[view, feature] * CLASSES[1:]).astype(int)
    classes = np.ravel_multi_index((circle.bin_index(azimuth_deg[view], CLASSES[0]), *cells.T), CLASSES, mode="clip")
    return space._replace(axes=_discriminant_axes((sample - centre) / spread, classes, discriminants))


def _discriminant_axes(centred: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """Fisher's directions: they tell poses and places apart, and pass over what differs between objects."""
    from scipy.linalg import eigh

    dimensions = centred.shape[1]
    sums = np.zeros((classes.max() + 1, dimensions))
    np.add.at(sums, classes, centred)
    between = sums.T @ (sums / np.maximum(np.bincount(classes), 1)[:, None]) / len(centred)
    within = centred.T @ centred / len(centred) - between
    return eigh(between, within + 1e-3 / dimensions * np.eye(dimensions))[1][:, -count:].astype(np.float32)
