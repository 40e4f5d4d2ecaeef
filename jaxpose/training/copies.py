"""Training views: each sample's crop, its augmented copies and their mirror images, turned into features."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import PyTree

from jaxpose.data import box_rules, crops, images
from jaxpose.geometry import circle
from jaxpose.methods.base import FeatureRows, Labels, Method, Params
from jaxpose.records.errors import InputError
from jaxpose.records.samples import Sample
from jaxpose.runtime import batching, devices
from jaxpose.runtime.progress import progress
from jaxpose.training.augment import augmented
from jaxpose.training.store import FeatureStore, Subset

# Which copy of a crop, where 0 is the plain one, and whether it is mirrored.
Kind = tuple[int, bool]


@dataclass(frozen=True)
class Views:
    method: Method
    # Everything but the head.
    params: Params
    backbone_checksum: str
    features: FeatureRows
    samples: Sequence[Sample]
    # For each view: its sample, its copy (0 is the plain crop), and whether it is mirrored.
    sample: np.ndarray
    copy: np.ndarray
    mirrored: np.ndarray

    def labels(self, axis_deg: float | None = None) -> Labels:
        """The unmirrored views, and with an axis of symmetry the mirrored ones too. Angles are times `symmetry`."""
        symmetry = self.method.symmetry
        azimuth = np.array([sample.azimuth_deg for sample in self.samples], float)[self.sample] * symmetry
        spread = np.array([sample.spread_deg for sample in self.samples], float)[self.sample] * symmetry
        named = np.array([sample.instance is not None for sample in self.samples])[self.sample]
        instance = np.unique([sample.instance or "" for sample in self.samples], return_inverse=True)[1][self.sample]
        labels = Labels(
            rows=np.arange(len(self.sample)),
            azimuth_deg=circle.wrap(np.where(self.mirrored, 2 * (axis_deg or 0.0) - azimuth, azimuth)),
            spread_deg=spread.clip(max=180),
            sequence=np.where(named, (instance * (self.copy.max() + 1) + self.copy) * 2 + self.mirrored, -1),
        )
        return labels.select(~self.mirrored) if axis_deg is None else labels

    def of_samples(self, kept: np.ndarray) -> "Views":
        """The views of some samples, given by rising index."""
        rows = np.flatnonzero(np.isin(self.sample, kept))
        return dataclasses.replace(
            self,
            features=Subset(self.features, rows),
            samples=[self.samples[index] for index in kept],
            sample=np.searchsorted(kept, self.sample[rows]),
            copy=self.copy[rows],
            mirrored=self.mirrored[rows],
        )


def adapt(method: Method, samples: Sequence[Sample]) -> Method:
    """Settle what the method leaves to the data."""
    boxes = np.array(
        [sample.box or (0, 0, *images.size(sample.image)) for sample in samples[:: 1 + len(samples) // 500]]
    )
    aspect = float(np.median((boxes[:, 2] - boxes[:, 0]) / (boxes[:, 3] - boxes[:, 1]).clip(1e-6)))
    sides = 1 if method.mirror == "off" else 2
    copies = min(method.copies, max(0, method.max_views // (sides * len(samples)) - 1))
    instances = len({sample.instance for sample in samples} - {None})
    return dataclasses.replace(method, copies=copies).adapt(aspect=aspect, instances=instances)


def _inputs(method: Method, samples: Sequence[Sample], kinds: Sequence[Kind], seed: int) -> Iterator[list[PyTree]]:
    """For each picture, the inputs of each of its samples in each (copy, mirrored) kind."""

    def prepare(job: tuple[int, crops.Job]) -> list[PyTree]:
        index, (group, open_picture) = job
        random, picture = np.random.default_rng([seed, index]), open_picture()
        inputs = []
        for sample in group:
            box = sample.box or picture.whole
            for copy, mirrored in kinds:
                crop = augmented(picture, box, method, random) if copy else crops.cut(picture, box, method.framing)
                inputs.append(method.prepare(np.ascontiguousarray(crop[:, ::-1]) if mirrored else crop))
        return inputs

    jobs = crops.pictures(samples, functools.partial(crops.scale_for_crops, method.framing))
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


def _features(method: Method, params: Params, inputs: PyTree) -> PyTree:
    return jax.vmap(lambda one: method.stored(method.features(params, one)))(inputs)


def compute(
    method: Method, params: Params, samples: Sequence[Sample], kinds: Sequence[Kind] = ((0, False),), seed: int = 0
) -> FeatureRows:
    """The features of each sample in each kind of view, sample by sample."""
    features_of = functools.partial(devices.spread(_features, 1), method, devices.replicate(params))
    jobs = ((None, inputs) for inputs in _inputs(method, samples, kinds, seed))
    store, total = None, len(samples) * len(kinds)
    with progress("Features", total) as advance:
        for _, outputs in batching.in_batches(features_of, jobs, batching.batch_sizes(heavy=method.heavy)[-1:]):
            store = store or FeatureStore(outputs[0], total)
            for features in outputs:
                store.append(features)
            advance(len(outputs))
    assert store is not None
    return store


def extract(method: Method, samples: Sequence[Sample], seed: int = 0) -> Views:
    """Learn the method's encoder, then compute the features of every view."""
    check_pictures(samples)
    method = adapt(method, samples)
    backbone, checksum = method.load_backbone()

    def draw(count: int) -> PyTree:
        chosen = np.sort(np.random.default_rng(seed).permutation(len(samples))[:count])
        drawn = _inputs(method, [samples[index] for index in chosen], [(0, False)], seed)
        return batching.stack([inputs for picture in drawn for inputs in picture])

    params = Params(backbone, method.fit_encoder(backbone, draw, jax.random.key(seed)))
    sides = (False,) if method.mirror == "off" else (False, True)
    kinds = [(copy, mirrored) for copy in range(method.copies + 1) for mirrored in sides]
    features = compute(method, params, samples, kinds, seed)
    copy, mirrored = np.tile(np.array(kinds, int).T, len(samples))
    sample = np.arange(len(features)) // len(kinds)
    return Views(method, params, checksum, features, samples, sample, copy, mirrored.astype(bool))
