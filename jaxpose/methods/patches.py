"""The default encoder: DINOv2's patch tokens, perhaps through adapters, as one vector."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from pydantic import Field

from jaxpose.features import layout, novelty, readout
from jaxpose.features.layout import Layout
from jaxpose.features.pca import Pca
from jaxpose.features.readout import Readout
from jaxpose.geometry.framing import Framing
from jaxpose.heads import circular, tilted
from jaxpose.methods.parts import Data, Encoder, Method, Params, Settings, Share, require
from jaxpose.nets import adapters, integers, transformer
from jaxpose.nets.dinov2 import Dinov2
from jaxpose.nets.merging import Tokens
from jaxpose.records.card import Backbone
from jaxpose.records.errors import InputError
from jaxpose.runtime import backbones, batching, devices, weights

PATCH = 14
LAYOUT_CROPS = 64
# Scales plain cells so that one learning rate suits a head and the adapters.
CELL_GAIN = 0.05 * 384
BELIEFS = len(tilted.ANGLE_OF_OUTPUT)
# Gives the readout's beliefs a modest say beside the layout, whose variance is about 4.
BELIEF_GAIN = 0.3


def load_dinov2(source: str, dtype: str = "auto") -> tuple[Dinov2, Backbone]:
    try:
        config = weights.config(source)
        if config["model_type"] != "dinov2" or config["patch_size"] != PATCH:
            raise KeyError("model_type")
        arrays = weights.read(source)
        net = Dinov2(arrays, config, dtype=transformer.fast_dtype() if dtype == "auto" else dtype)
    except KeyError as error:
        raise InputError(
            f"{source} is not a DINOv2 model that jaxpose reads. Use facebook/dinov2-small or facebook/dinov2-base."
        ) from error
    return net, backbones.record(source, arrays)


class PatchParams(NamedTuple):
    # By the number of the block, as text. One that is already folded into its block is empty.
    adapters: Mapping[str, adapters.Adapter]
    # Without one, the cells are plain averages of tokens.
    layout: Layout | None = None
    # What `any` was trained to read from the tokens. Its beliefs are the last of the features.
    readout: Readout | None = None


@dataclass(frozen=True, kw_only=True)
class Patches(Encoder):
    heavy = False

    backbone: str = "facebook/dinov2-small"
    # Of the network's matrix products. "auto" is bfloat16 where the hardware has it.
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    # Whether "auto" rounds the products' operands to bytes instead, on a CPU that is faster so.
    int8: bool = True
    # About this many patches cover a crop.
    patches: Annotated[int, Field(ge=16, le=1600)] = 180
    # The share of them that is merged into others, at each of four places in the network. See `nets.merging`.
    merge: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    # How much of a box's shape its crop keeps. See `Framing`.
    keep_shape: Share = 0.0
    # Tokens are averaged into this many cells a side. None suits the way of training.
    cells: Annotated[int, Field(ge=0, le=16)] | None = None

    @property
    def grid(self) -> tuple[int, int]:
        """Rows and columns of patches."""
        rows = round((self.patches / (self.aspect or 1)) ** 0.5)
        return rows, round(self.patches / rows)

    def adapt(self, method: Method, data: Data) -> Settings:
        require(self.cells != 0, "cells must be 1 or more")
        return {
            # Half way from a square to the boxes' shape.
            "aspect": self.aspect or round(min(max(data.aspect**0.5, 0.5), 2.0), 2),
            "cells": self.cells or method.training.cells,
        }

    def load_backbone(self) -> tuple[Dinov2, Backbone]:
        return load_dinov2(self.backbone, self.dtype)

    def framing(self, box_width: float, box_height: float) -> Framing:
        return Framing(PATCH * self.grid[1], PATCH * self.grid[0], self.context, self.keep_shape)

    def fit(self, params: Params, draw: Callable[[int], np.ndarray], key: Array) -> PatchParams:
        own = params.encoder or PatchParams({})
        if params.head and params.head.inputs > BELIEFS * bool(own.readout):
            # The head to start from reads these very cells.
            return own
        compiled = functools.partial(
            devices.spread(_patch_tokens, 1), self, devices.replicate(self.settle(Params(params.backbone, own)))
        )
        ((_, tokens),) = batching.in_batches(compiled, [(None, list(draw(LAYOUT_CROPS)))], batching.batch_sizes()[-1:])
        # Always the same shape, so that one compiled program serves any data.
        stacked = np.resize(tokens, (LAYOUT_CROPS, *tokens[0].shape))
        return own._replace(layout=jax.device_get(jax.jit(layout.fit_layout, static_argnums=1)(stacked, self.cells)))

    def restore(self, arrays: Any) -> PatchParams:
        parts = arrays.get("layout") and Layout(**arrays["layout"] | {"parts": Pca(**arrays["layout"]["parts"])})
        return PatchParams(arrays.get("adapters", {}), parts, arrays.get("readout") and Readout(**arrays["readout"]))

    def settle(self, params: Params) -> Params:
        net, own = params.backbone, params.encoder
        if any(own.adapters.values()):
            net, own = adapters.merged(net, own.adapters), own._replace(adapters={key: {} for key in own.adapters})
        in_bytes = self.int8 and self.dtype == "auto" and integers.are_fastest()
        return Params(integers.in_bytes(net) if in_bytes else net, own, params.head)

    def trunk(self, params: Params, pixels: Array) -> tuple[Tokens, Float[Array, " d"]]:
        """The tokens that enter the first block with an adapter, and a summary of the crop's look."""
        net = params.backbone
        frozen = range(len(net.blocks) - len(params.encoder.adapters))
        tokens = net.advance(Tokens.of(net.embed(pixels)), frozen, self.merge)
        return tokens, novelty.sketch(net.finish(tokens).mean(axis=0))

    def tokens(self, params: Params, trunk: Tokens) -> Float[Array, "tokens d"]:
        """The last tokens, normed: the class token, then one for every patch."""
        net = self.settle(params).backbone
        return net.finish(net.advance(trunk, sorted(map(int, params.encoder.adapters)), self.merge))

    def describe(self, own: PatchParams, tokens: Float[Array, "tokens d"]) -> Float[Array, " features"]:
        patches, features = tokens[1:].reshape(*self.grid, -1), []
        if own.layout:
            features.append(layout.describe(own.layout, patches, self.cells or 0))
        elif self.cells:
            features.append(layout.pool(patches, self.cells).ravel() * (CELL_GAIN / tokens.shape[-1]))
        if own.readout:
            features.append(BELIEF_GAIN * moments(readout.believe(own.readout, tokens, self.grid)))
        return jnp.concatenate(features)

    def encode(self, params: Params, inputs: Array) -> tuple[Array, Array]:
        trunk, summary = self.trunk(params, inputs)
        features = self.describe(params.encoder, self.tokens(params, trunk))
        return features, jnp.stack([summary, self.pose_summary(params.encoder, features)])

    def pose_summary(self, own: PatchParams, features: Array) -> Array:
        """It tells a side that training never showed from one that it did, which the crop's look cannot."""
        azimuth = features[-BELIEFS:][: 2 * circular.HARMONICS] / BELIEF_GAIN if own.readout else jnp.zeros(0)
        return novelty.sketch(jnp.concatenate([novelty.unit(features), 2 * azimuth]))

    def features(self, params: Params, inputs: Array) -> Array:
        return self.encode(params, inputs)[0]


def moments(belief: readout.Belief) -> Float[Array, " beliefs"]:
    """The expected outputs of a head over rotations, so that a model's first head is the identity."""
    axes = (
        (readout.AZIMUTHS_DEG, circular.HARMONICS),
        (readout.ELEVATIONS_DEG, tilted.HARMONICS),
        (readout.ROLLS_DEG, tilted.HARMONICS),
    )
    bumps = (circular.targets(angles_deg, harmonics=harmonics) for angles_deg, harmonics in axes)
    expected = (jnp.dot(shares, bump, precision="highest") for shares, bump in zip(belief[:3], bumps, strict=True))
    return jnp.concatenate([*expected, belief.matrix.ravel()])


def _patch_tokens(encoder: Patches, params: Params, crops: Array) -> Float[Array, "n rows columns d"]:
    tokens = jax.vmap(lambda crop: encoder.tokens(params, encoder.trunk(params, crop)[0]))(crops)
    return tokens[:, 1:].reshape(len(crops), *encoder.grid, -1)
