"""What pacing needs of a capture's pictures: their features, a model's opinions and their motion."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxpose.data import crops
from jaxpose.features import layout
from jaxpose.geometry import circle
from jaxpose.geometry.framing import Framing
from jaxpose.heads import circular
from jaxpose.methods.parts import Params
from jaxpose.methods.patches import Patches
from jaxpose.nets import transformer
from jaxpose.nets.dinov2 import Dinov2
from jaxpose.records.samples import Sample
from jaxpose.runtime import batching, devices
from jaxpose.runtime.progress import progress
from jaxpose.training.pacing import circling, motion, path
from jaxpose.training.pacing.seen import Seen

_CELLS, _BLUR_DEG = 6, 6.0
# The early tokens come from so many blocks of the backbone as it was published, whatever a model has done to them.
_EARLY_BLOCKS = 8
# Frames are held at this length while their moving part is found.
_LENGTH = 448
# The share of a distance that comes from the early tokens. They suit objects that the tuned blocks never saw.
_EARLY_SHARE = 0.5


class Look(NamedTuple):
    """Of one crop: the backbone's early tokens and the model's last ones, in cells, and its azimuth."""

    early: Array | np.ndarray
    late: Array | np.ndarray
    density: Array | np.ndarray


class Eye(NamedTuple):
    framing: crops.Framer
    # Takes a batch of crops.
    look: Callable[[np.ndarray], Look]


def _look(encoder: Patches, params: Params, plain: Dinov2, pixels: Array) -> Look:
    def one(crop: Array) -> Look:
        tokens = plain.norm(transformer.run(list(plain.blocks)[:_EARLY_BLOCKS], plain.embed(crop)))
        early = layout.pool(tokens[1:].reshape(len(crop) // plain.patch, -1, tokens.shape[-1]), _CELLS)
        features = encoder.features(params, crop)
        late, beliefs = features[: -params.head.inputs], features[-params.head.inputs :]
        return Look(early, late.reshape(_CELLS, _CELLS, -1), _density(params.head(beliefs)))

    return jax.vmap(one)(pixels)


def _density(outputs: Array) -> Array:
    """A head's score is the density, blurred by the bump that it was fitted to. This leaves a narrower blur."""
    bump = np.asarray(circular.targets(np.zeros(1)))[0, : circular.HARMONICS]
    narrow = np.exp(-0.5 * (np.arange(1, circular.HARMONICS + 1) * np.deg2rad(_BLUR_DEG)) ** 2)
    moments = outputs[: 2 * circular.HARMONICS] * np.tile(narrow / bump, 2)
    density = jnp.maximum(1 + 2 * circular.score(moments, circle.GRID_DEG), 1e-3)
    return density / density.sum()


def eye_of(encoder: Patches, params: Params) -> Eye:
    """The head must read the encoder's last features, and the encoder have no layout, as with `any`."""
    encoder = dataclasses.replace(encoder, cells=_CELLS)
    placed = devices.replicate((encoder.settle(params), params.backbone))
    return Eye(encoder.framing, functools.partial(devices.spread(_look, 1), encoder, *placed))


def see(frames: Sequence[Sample], eye: Eye) -> tuple[Seen, path.Cells]:
    """What the frames show, and the features by which to compare them with another capture's."""
    cut, steady = _crops(frames, eye.framing)
    looks = []
    with progress("Measuring the turn", len(cut)) as advance:
        for _, (look,) in batching.in_batches(eye.look, ((None, [crop]) for crop in cut), batching.batch_sizes()[-1:]):
            looks.append(look)
            advance(1)
    stacked = batching.stack(looks)
    early, late = path.centred(stacked.early), path.centred(stacked.late)
    plain = path.distances(early, early)
    seen = Seen(
        _EARLY_SHARE * plain + (1 - _EARLY_SHARE) * path.distances(late, late),
        plain,
        # Early tokens hardly change with mirroring, so turning their grid over spares a second run of the network.
        path.distances(early, early[:, :, ::-1]),
        stacked.density.astype(float),
        np.cumsum(np.append(0, motion.leftward(cut))),
        np.cumsum(np.append(0, motion.crossing(early))),
        path.unit(stacked.early.astype(float).mean(axis=(1, 2))),
        circling.follow(steady),
    )
    return seen, late.astype(np.float16)


def _following(box_width: float, box_height: float) -> Framing:
    """Of the pictures in which points are followed."""
    return Framing(182, 154, 0.06, 0.4)


def _crops(frames: Sequence[Sample], framing: crops.Framer) -> tuple[Sequence[np.ndarray], Sequence[np.ndarray]]:
    """Each frame's box, and the one box that holds them all. Without boxes, both are the part that changes."""
    if frames[0].box:
        corners = np.array([frame.box for frame in frames])
        whole = (*corners[:, :2].min(axis=0), *corners[:, 2:].max(axis=0))
        cut, steady = [], []
        for group, opener in crops.pictures(frames, functools.partial(crops.scale_for_crops, framing)):
            picture = opener()
            cut += [crops.cut(picture, sample.box or whole, framing) for sample in group]
            steady += [crops.cut(picture, whole, _following)] * len(group)
        return cut, steady

    def reduced(job: crops.Job) -> crops.Picture:
        picture = job[1]()
        scale = min(_LENGTH / max(picture.width, picture.height), 1)
        size = max(round(scale * picture.width), 1), max(round(scale * picture.height), 1)
        return crops.Picture(crops.resize(picture.pixels, size), *size)

    pictures = list(batching.in_threads(reduced, crops.pictures(frames, lambda _, *size: _LENGTH / max(size))))
    part = motion.moving_part([picture.pixels for picture in pictures]).ravel()
    boxes = [(picture, tuple(part * np.tile(picture.whole[2:], 2))) for picture in pictures]
    return [crops.cut(*box, framing) for box in boxes], [crops.cut(*box, _following) for box in boxes]
