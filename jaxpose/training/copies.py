"""Training copies: each sample's crop, its augmented copies and their mirror images, turned into features."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import PyTree

from jaxpose.data import box_rules, crops, images
from jaxpose.geometry.circle import Circle
from jaxpose.methods.parts import Data, FeatureRows, Method, Params
from jaxpose.records.card import Backbone
from jaxpose.records.errors import InputError
from jaxpose.records.labels import Labels
from jaxpose.records.samples import Sample
from jaxpose.runtime import batching, devices
from jaxpose.runtime.progress import progress
from jaxpose.training.augment import Transform, augmented
from jaxpose.training.store import FeatureStore, Subset

# Which copy of a crop, where 0 is the plain one, and whether it is mirrored.
Kind = tuple[int, bool]


@dataclass(frozen=True)
class Copies:
    method: Method
    # Everything but the head.
    params: Params
    backbone: Backbone | None
    features: FeatureRows
    samples: Sequence[Sample]
    # For each copy: its sample, its number (0 is the plain crop), and its transform.
    sample: np.ndarray
    copy: np.ndarray
    roll_deg: np.ndarray
    mirrored: np.ndarray

    def labels(self, axis_deg: float | None = None) -> Labels:
        """The unmirrored copies, and with an axis of symmetry the mirrored ones too."""
        known = [(s.azimuth_deg, s.elevation_deg, s.roll_deg, s.spread_deg, s.instance is None) for s in self.samples]
        azimuth, elevation, roll, spread, unnamed = np.array(known, float)[self.sample].T
        azimuth = np.where(self.mirrored, Circle().mirror(azimuth, axis_deg or 0.0), azimuth)
        angles = np.stack([azimuth, elevation, (roll + self.roll_deg) * np.where(self.mirrored, -1, 1)], axis=1)
        instance = np.unique([sample.instance or "" for sample in self.samples], return_inverse=True)[1][self.sample]
        sequence = np.where(unnamed, -1, (instance * (self.copy.max() + 1) + self.copy) * 2 + self.mirrored)
        labels = Labels(np.arange(len(self.sample)), angles, spread, sequence)
        return labels.select(~self.mirrored) if axis_deg is None else labels

    def of_samples(self, kept: np.ndarray) -> "Copies":
        """The copies of some samples, given by rising index."""
        rows = np.flatnonzero(np.isin(self.sample, kept))
        return dataclasses.replace(
            self,
            features=Subset(self.features, rows),
            samples=[self.samples[index] for index in kept],
            sample=np.searchsorted(kept, self.sample[rows]),
            **{name: getattr(self, name)[rows] for name in ("copy", "roll_deg", "mirrored")},
        )


def adapt(method: Method, samples: Sequence[Sample]) -> Method:
    """Settle what the method leaves to the data."""
    boxes = np.array([s.box or (0, 0, *images.size(s.image)) for s in samples[:: 1 + len(samples) // 500]])
    aspect = float(np.median((boxes[:, 2] - boxes[:, 0]) / (boxes[:, 3] - boxes[:, 1]).clip(1e-6)))
    training, sides = method.training, 1 if method.training.mirror == "off" else 2
    copies = min(training.copies, max(0, training.max_views // (sides * len(samples)) - 1))
    return method.replace(copies=copies).adapt(Data(aspect, len({sample.instance for sample in samples} - {None})))


def _inputs(
    method: Method, samples: Sequence[Sample], kinds: Sequence[Kind], seed: int
) -> Iterator[tuple[list[Transform], list[PyTree]]]:
    """For each picture, the transform and the inputs of each of its samples in each kind."""
    framer, cut_off = method.encoder.framing, method.training.cut_off

    def prepare(job: tuple[int, crops.Job]) -> tuple[list[Transform], list[PyTree]]:
        index, (group, open_picture) = job
        random, picture = np.random.default_rng([seed, index]), open_picture()
        transforms, inputs = [], []
        for sample in group:
            place = picture, sample.box or picture.whole, framer
            for copy, mirrored in kinds:
                crop, moved = augmented(*place, random, cut_off=cut_off) if copy else (crops.cut(*place), Transform())
                transforms.append(moved._replace(mirrored=mirrored))
                inputs.append(method.encoder.prepare(np.ascontiguousarray(crop[:, ::-1]) if mirrored else crop))
        return transforms, inputs

    jobs = crops.pictures(samples, functools.partial(crops.scale_for_crops, framer))
    return batching.in_threads(prepare, enumerate(jobs))


def check_pictures(samples: Sequence[Sample]) -> None:
    """Decode every picture at its smallest scale, so that a damaged one is named before the long work."""

    def check(job: crops.Job) -> int:
        group, open_picture = job
        sample = group[0]
        try:
            picture = open_picture()
            for sample in group:
                box_rules.check(sample.box or picture.whole, (picture.width, picture.height))
        except InputError as error:
            raise InputError(f"{sample.origin}: {error}" if sample.origin else str(error)) from error
        return len(group)

    with progress("Checking pictures", len(samples)) as advance:
        for count in batching.in_threads(check, crops.pictures(samples, lambda *_: 0.01)):
            advance(count)


def stored(method: Method, params: Params, inputs: PyTree) -> PyTree:
    return jax.vmap(lambda one: method.training.stored(method, params, one))(inputs)


def compute(
    method: Method, params: Params, samples: Sequence[Sample], kinds: Sequence[Kind] = ((0, False),), seed: int = 0
) -> tuple[FeatureRows, list[Transform]]:
    """The features and the transform of each sample in each kind of copy, sample by sample."""
    features_of = functools.partial(devices.spread(stored, 1), method, devices.replicate(params))
    store, transforms, total = None, [], len(samples) * len(kinds)
    sizes = batching.batch_sizes(heavy=method.encoder.heavy)[-1:]
    with progress("Features", total) as advance:
        for moved, outputs in batching.in_batches(features_of, _inputs(method, samples, kinds, seed), sizes):
            store = store or FeatureStore(outputs[0], total)
            for features in outputs:
                store.append(features)
            transforms += moved
            advance(len(outputs))
    assert store is not None
    return store, transforms


def extract(method: Method, samples: Sequence[Sample], seed: int = 0) -> Copies:
    """Learn the method's encoder, then compute the features of every copy."""
    check_pictures(samples)
    method = adapt(method, samples)
    network, backbone = method.encoder.load_backbone()

    def draw(count: int) -> PyTree:
        chosen = np.sort(np.random.default_rng(seed).permutation(len(samples))[:count])
        drawn = _inputs(method, [samples[index] for index in chosen], [(0, False)], seed)
        return batching.stack([inputs for _, picture in drawn for inputs in picture])

    params = Params(network, method.training.fit_encoder(method, Params(network), draw, jax.random.key(seed)))
    sides = (False,) if method.training.mirror == "off" else (False, True)
    kinds = [(copy, mirrored) for copy in range(method.training.copies + 1) for mirrored in sides]
    store, transforms = compute(method, params, samples, kinds, seed)
    sample, copy = np.arange(len(store)) // len(kinds), np.tile([copy for copy, _ in kinds], len(samples))
    return Copies(method, params, backbone, store, samples, sample, copy, *map(np.array, zip(*transforms, strict=True)))
