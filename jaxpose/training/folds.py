"""Which samples are held out together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jaxpose.geometry import circle
from jaxpose.records.card import Grouping
from jaxpose.records.samples import Sample


class Folds(NamedTuple):
    of_sample: np.ndarray
    # Equal for samples whose errors are not independent.
    group: np.ndarray
    grouping: Grouping


def _linked(*keys: np.ndarray) -> np.ndarray:
    """A number for each sample, shared by all that a chain of equal keys joins."""
    count, firsts = len(keys[0]), []
    for key in keys:
        _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
        firsts.append(first[inverse])
    links = np.ones(count * len(keys)), (np.tile(np.arange(count), len(keys)), np.concatenate(firsts))
    return sparse.csgraph.connected_components(sparse.coo_array(links, (count, count)), directed=False)[1]


def assign_folds(samples: Sequence[Sample], pictures: np.ndarray, count: int, seed: int) -> Folds:
    """Keep pictures together, and instances too. A single instance is interleaved by angle.

    `pictures` is equal for samples whose pictures have equal contents.
    """
    instances = {sample.instance for sample in samples}
    names = np.array([repr(sample.instance or index) for index, sample in enumerate(samples)])
    grouping: Grouping = "image" if instances == {None} else "instance"
    groups = _linked(pictures, names)
    if groups.max() == 0 and grouping == "instance":
        azimuths = circle.wrap(np.array([sample.azimuth_deg for sample in samples], float))
        groups = _linked(pictures, azimuths)
        lowest = np.full(groups.max() + 1, 360.0)
        np.minimum.at(lowest, groups, azimuths)
        if groups.max() > 0:
            return Folds(lowest.argsort().argsort()[groups] % count, groups, "angle")
    if groups.max() == 0:
        # All objects are in one picture.
        groups, grouping = np.arange(len(samples)), "image"
    return Folds((np.random.default_rng(seed).permutation(groups.max() + 1) % count)[groups], groups, grouping)
