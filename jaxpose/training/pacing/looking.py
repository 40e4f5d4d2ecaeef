"""What pacing needs of a capture's pictures: their features, a model's opinions and their motion."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array
from scipy.ndimage import gaussian_filter1d

from jaxpose.data import crops
from jaxpose.features import layout, readout
from jaxpose.methods.parts import Params
from jaxpose.methods.patches import Patches
from jaxpose.records.samples import Sample
from jaxpose.runtime import batching, devices
from jaxpose.runtime.progress import progress
from jaxpose.training.pacing import motion, path
from jaxpose.training.pacing.angles import Seen

_CELLS = 6
# Frames are held at this length while their moving part is found.
_LENGTH = 448
# The share of a distance that comes from the early tokens. They suit objects that the tuned blocks never saw.
_EARLY_SHARE = 0.5


class Look(NamedTuple):
    """Of one crop: its tokens before and after the blocks that are tuned for pose, in cells, and its azimuth."""

    early: Array | np.ndarray
    late: Array | np.ndarray
    density: Array | np.ndarray


class Eye(NamedTuple):
    framing: crops.Framer
    # Takes a batch of crops.
    look: Callable[[np.ndarray], Look]


def _look(encoder: Patches, params: Params, pixels: Array) -> Look:
    def one(crop: Array) -> Look:
        tokens = encoder.tokens(params, trunk := encoder.trunk(params, crop)[0])
        early, late = (
            layout.pool(x[1:].reshape(*encoder.grid, -1), _CELLS) for x in (params.backbone.finish(trunk), tokens)
        )
        return Look(early, late, readout.believe(params.encoder.readout, tokens, encoder.grid).azimuth)

    return jax.vmap(one)(pixels)


def eye_of(encoder: Patches, params: Params) -> Eye:
    """The encoder must have a readout, as that of `any` has."""
    placed = devices.replicate(encoder.settle(params))
    return Eye(encoder.framing, functools.partial(devices.spread(_look, 1), encoder, placed))


def see(frames: Sequence[Sample], eye: Eye) -> tuple[Seen, path.Cells]:
    """What the frames show, and the features by which to compare them with another capture's."""
    cut = _crops(frames, eye.framing)
    looks = []
    with progress("Measuring the turn", len(cut)) as advance:
        for _, (look,) in batching.in_batches(eye.look, ((None, [crop]) for crop in cut), batching.batch_sizes()[-1:]):
            looks.append(look)
            advance(1)
    stacked = batching.stack(looks)
    early, late = path.centred(stacked.early), path.centred(stacked.late)
    seen = Seen(
        _EARLY_SHARE * path.distances(early, early) + (1 - _EARLY_SHARE) * path.distances(late, late),
        # Early tokens hardly change with mirroring, so turning their grid over spares a second run of the network.
        path.distances(early, early[:, :, ::-1]),
        gaussian_filter1d(stacked.density.astype(float), 4, axis=1, mode="wrap"),
        np.cumsum(np.append(0, motion.leftward(cut))),
        path.unit(stacked.early.astype(float).mean(axis=(1, 2))),
    )
    return seen, late.astype(np.float16)


def _crops(frames: Sequence[Sample], framing: crops.Framer) -> list[np.ndarray]:
    """Each frame's box, or else the part of the frames that changes."""
    if frames[0].box:
        jobs = crops.pictures(frames, functools.partial(crops.scale_for_crops, framing))
        return [crops.cut(opener(), sample.box or (), framing) for group, opener in jobs for sample in group]  # type: ignore[arg-type]

    def reduced(job: crops.Job) -> crops.Picture:
        picture = job[1]()
        scale = min(_LENGTH / max(picture.width, picture.height), 1)
        size = max(round(scale * picture.width), 1), max(round(scale * picture.height), 1)
        return crops.Picture(crops.resize(picture.pixels, size), *size)

    pictures = list(batching.in_threads(reduced, crops.pictures(frames, lambda _, *size: _LENGTH / max(size))))
    part = motion.moving_part([picture.pixels for picture in pictures]).ravel()
    return [crops.cut(picture, tuple(part * np.tile(picture.whole[2:], 2)), framing) for picture in pictures]
