"""Training copies: each sample's crop, its augmented copies and their mirror images, turned into features."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

from jaxpose.data import box_rules, crops, images
from jaxpose.geometry.circle import Circle
from jaxpose.methods.parts import Data, FeatureRows, Method, Params, Stored, Training
from jaxpose.records.card import Backbone
from jaxpose.records.errors import InputError
from jaxpose.records.labels import Labels
from jaxpose.records.samples import Sample
from jaxpose.runtime import batching, devices, shares
from jaxpose.runtime.progress import progress
from jaxpose.training.augment import Odds, Transform, augmented, strangers
from jaxpose.training.store import FeatureStore, Subset

# Which copy of a crop, and whether it is mirrored. Copies above `PLAIN` are augmented.
Kind = tuple[int, bool]
# A degraded copy is never trained on. It shows calibration how the model fares on bad pictures.
DEGRADED, PLAIN = -1, 0
DEGRADED_COPIES = 120
# How far copies are turned where the roll is to be learned.
LEARNING_TILT_DEG = 12.0


class Computed(NamedTuple):
    """The fields of `Stored` and of `Transform`, and the kind, for each copy."""

    features: FeatureRows
    summary: np.ndarray
    inherited: np.ndarray
    roll_deg: np.ndarray
    mirrored: np.ndarray
    copy: np.ndarray
    sample: np.ndarray


@dataclass(frozen=True)
class Copies:
    method: Method
    # Its head is that of the model to start from, if any.
    params: Params
    backbone: Backbone | None
    samples: Sequence[Sample]
    rows: Computed
    # The summaries of pictures of nothing.
    strangers: np.ndarray
    # How much an augmented copy counts beside a plain one.
    augmented_weight: float = 1.0

    def truth(self, axis_deg: float = 0.0) -> Labels:
        """The label of every copy, for an object that looks symmetric from `axis_deg`."""
        rows = self.rows
        known = [(s.azimuth_deg, s.elevation_deg, s.roll_deg, s.spread_deg, s.instance is None) for s in self.samples]
        azimuth, elevation, roll, spread, unnamed = np.array(known, float)[rows.sample].T
        azimuth = np.where(rows.mirrored, Circle().mirror(azimuth, axis_deg), azimuth)
        angles = np.stack([azimuth, elevation, (roll + rows.roll_deg) * np.where(rows.mirrored, -1, 1)], axis=1)
        instance = np.unique([sample.instance or "" for sample in self.samples], return_inverse=True)[1][rows.sample]
        sequence = np.where(unnamed, -1, (instance * (rows.copy.max() + 1) + rows.copy) * 2 + rows.mirrored)
        weight = np.where(rows.copy > PLAIN, self.augmented_weight, 1).astype(np.float32)
        return Labels(np.arange(len(rows.sample)), angles, spread, sequence, weight)

    def labels(self, axis_deg: float | None = None) -> Labels:
        """The copies to train on: the unmirrored ones, and with an axis of symmetry the mirrored ones too."""
        usable = (self.rows.copy != DEGRADED) & ((axis_deg is not None) | ~self.rows.mirrored)
        return self.truth(axis_deg or 0.0).select(usable)

    def of_samples(self, kept: np.ndarray) -> "Copies":
        """The copies of some samples, given by rising index."""
        chosen = np.flatnonzero(np.isin(self.rows.sample, kept))
        rows = Computed(Subset(self.rows.features, chosen), *(column[chosen] for column in self.rows[1:]))
        rows = rows._replace(sample=np.searchsorted(kept, rows.sample))
        return dataclasses.replace(self, samples=[self.samples[index] for index in kept], rows=rows)


def adapt(method: Method, samples: Sequence[Sample]) -> Method:
    """Settle what the method leaves to the data."""
    boxes = np.array([s.box or (0, 0, *images.size(s.image)) for s in samples[:: 1 + len(samples) // 500]])
    aspect = float(np.median((boxes[:, 2] - boxes[:, 0]) / (boxes[:, 3] - boxes[:, 1]).clip(1e-6)))
    return method.adapt(Data(aspect, len({sample.instance for sample in samples} - {None})))


def _kinds(training: Training, order: np.ndarray) -> list[list[Kind]]:
    """For each sample, the copies to make. Where there is no room for all, those first in `order` get more."""
    sides = (False,) if training.mirror == "off" else (False, True)
    kinds: list[list[Kind]] = [[(PLAIN, mirrored) for mirrored in sides] for _ in order]
    extra = (
        (index, (copy, sides[(turn + place) % len(sides)]))
        for copy in range(1, training.copies + 1)
        for turn in range(len(sides))
        for place, index in enumerate(order)
    )
    for index, kind in itertools.islice(extra, max(0, training.max_views - DEGRADED_COPIES - len(sides) * len(order))):
        kinds[index].append(kind)
    for index in np.tile(order, 3)[:DEGRADED_COPIES]:
        kinds[index].append((DEGRADED, False))
    return [sorted(own, key=lambda kind: (kind[0] == DEGRADED, kind)) for own in kinds]


def _inputs(
    method: Method, samples: Sequence[Sample], kinds: Sequence[Sequence[Kind]], seed: int
) -> Iterator[tuple[list[Transform], list[PyTree]]]:
    """For each picture, the transform and the inputs of each of its samples in each of that sample's kinds."""
    framer, training = method.encoder.framing, method.training
    odds = Odds(training.cut_off, harsh=training.harsh)
    if method.head.learned[2]:
        odds = odds._replace(any_roll=training.any_roll, tilt_deg=LEARNING_TILT_DEG)

    def prepare(job: tuple[int, crops.Job]) -> tuple[list[Transform], list[PyTree]]:
        first, (group, open_picture) = job
        random, picture = np.random.default_rng([seed, first]), open_picture()
        transforms, inputs = [], []
        for index, sample in enumerate(group, first):
            place = picture, sample.box or picture.whole, framer
            for copy, mirrored in kinds[index]:
                chances = odds if copy != DEGRADED else Odds(any_roll=1) if random.random() < 1 / 3 else Odds(harsh=1)
                crop, moved = augmented(*place, chances, random) if copy else (crops.cut(*place), Transform())
                transforms.append(moved._replace(mirrored=mirrored))
                inputs.append(method.encoder.prepare(np.ascontiguousarray(crop[:, ::-1]) if mirrored else crop))
        return transforms, inputs

    def jobs() -> Iterator[tuple[int, crops.Job]]:
        first = 0
        for job in crops.pictures(samples, functools.partial(crops.scale_for_crops, framer)):
            yield first, job
            first += len(job[0])

    return shares.in_shares(prepare, jobs())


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
        for count in shares.in_shares(check, crops.pictures(samples, lambda *_: 0.01)):
            advance(count)


def stored(method: Method, params: Params, inputs: PyTree) -> Stored:
    return jax.vmap(lambda one: method.training.stored(method, params, one))(inputs)


def compute(
    method: Method, params: Params, samples: Sequence[Sample], kinds: Sequence[Sequence[Kind]] = (), seed: int = 0
) -> Computed:
    """Sample by sample, each of its kinds of copy. Without `kinds`, the plain crops."""
    kinds = kinds or [[(PLAIN, False)]] * len(samples)
    sample, copy = np.array([(index, copy) for index, own in enumerate(kinds) for copy, _ in own]).T
    placed = devices.replicate(method.training.settle(method, params))
    compiled = functools.partial(devices.spread(stored, 1), method, placed)
    store, small, sizes = None, [], batching.batch_sizes(heavy=method.encoder.heavy)[-1:]
    with progress("Features", len(sample)) as advance:
        for transforms, outputs in batching.in_batches(compiled, _inputs(method, samples, kinds, seed), sizes):
            for transform, (features, summary, inherited) in zip(transforms, outputs, strict=True):
                store = store or FeatureStore(features, len(sample))
                store.append(features)
                small.append((summary.astype(np.float16), inherited.copy(), *transform))
            advance(len(outputs))
    assert store is not None
    summary, inherited, roll_deg, mirrored = map(np.array, zip(*small, strict=True))
    return Computed(store, summary, inherited, roll_deg, mirrored, copy, sample)


def extract(
    method: Method, samples: Sequence[Sample], seed: int = 0, start: tuple[Params, Backbone | None] | None = None
) -> Copies:
    """Learn the method's encoder, then compute the features of every copy. `start` is of a model to start from."""
    method, random = adapt(method, samples), np.random.default_rng(seed)
    if start is None:
        network, backbone = method.encoder.load_backbone()
        start = Params(network), backbone
    order = random.permutation(len(samples))

    def draw(count: int) -> PyTree:
        drawn = _inputs(method, [samples[index] for index in np.sort(order[:count])], [[(PLAIN, False)]] * count, seed)
        return batching.stack([inputs for _, picture in drawn for inputs in picture])

    params = start[0]._replace(encoder=method.training.fit_encoder(method, start[0], draw, jax.random.key(seed)))
    rows = compute(method, params, samples, _kinds(method.training, order), seed)
    nothing = compute(method, params, [Sample(pixels) for pixels in strangers(random)]).summary
    return Copies(method, params, start[1], samples, rows, nothing)
