"""The default encoder: DINOv2's patch tokens, perhaps through adapters, as one vector."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float
from pydantic import Field

from jaxpose.features import layout
from jaxpose.features.layout import Layout
from jaxpose.features.pca import Pca
from jaxpose.geometry.framing import Framing
from jaxpose.methods.parts import Data, Encoder, Method, Params, Settings
from jaxpose.nets import adapters, transformer
from jaxpose.nets.dinov2 import Dinov2
from jaxpose.records.card import Backbone
from jaxpose.records.errors import InputError
from jaxpose.runtime import devices, weights

PATCH = 14
LAYOUT_CROPS = 64
CELLS = 4
# Scales plain cells so that one learning rate suits a head and the adapters.
CELL_GAIN = 0.05 * 384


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
    return net, Backbone(source, weights.checksum(arrays))


class PatchParams(NamedTuple):
    # By the number of the block, as text.
    adapters: Mapping[str, adapters.Adapter]
    # Without one, the features are the tokens' plain cells.
    layout: Layout | None = None


@dataclass(frozen=True, kw_only=True)
class Patches(Encoder):
    heavy = False

    backbone: str = "facebook/dinov2-small"
    # Of the network's matrix products. "auto" is bfloat16 where the hardware has it.
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    # About this many patches cover a crop.
    patches: Annotated[int, Field(ge=16, le=1600)] = 180

    @property
    def grid(self) -> tuple[int, int]:
        """Rows and columns of patches."""
        rows = round((self.patches / (self.aspect or 1)) ** 0.5)
        return rows, round(self.patches / rows)

    def adapt(self, method: Method, data: Data) -> Settings:
        # Half way from a square to the boxes' shape.
        return {"aspect": self.aspect or round(min(max(data.aspect**0.5, 0.5), 2.0), 2)}

    def load_backbone(self) -> tuple[Dinov2, Backbone]:
        return load_dinov2(self.backbone, self.dtype)

    def framing(self, box_width: float, box_height: float) -> Framing:
        return Framing(PATCH * self.grid[1], PATCH * self.grid[0], self.context)

    def fit(self, params: Params, draw: Callable[[int], np.ndarray], key: Array) -> PatchParams:
        # Always the same shape, so that one compiled program serves any data.
        crops = np.resize(drawn := draw(LAYOUT_CROPS), (LAYOUT_CROPS, *drawn.shape[1:]))
        return PatchParams(
            {}, jax.device_get(devices.spread(_fit_layout)(*devices.replicate((params.backbone, crops))))
        )

    def restore(self, arrays: Any) -> PatchParams:
        found = arrays.get("layout")
        return PatchParams(
            arrays.get("adapters", {}), found and Layout(Pca(**found["parts"]), found["grid_scale"])
        )

    def trunk(self, params: Params, pixels: Array) -> Float[Array, "tokens d"]:
        """The tokens that enter the first block with an adapter."""
        net = params.backbone
        return transformer.run(list(net.blocks)[: len(net.blocks) - len(params.encoder.adapters)], net.embed(pixels))

    def finish(self, params: Params, trunk: Array, blur: Callable[[Array], Array] = lambda tokens: tokens) -> Array:
        """The features, from the trunk's tokens. Training passes the last tokens through `blur`, its dropout."""
        net, x = params.backbone, trunk.astype(float)
        for index in sorted(params.encoder.adapters, key=int):
            x = adapters.run(net.blocks[int(index)], params.encoder.adapters[index], x)
        tokens = blur(net.norm(x)[1:]).reshape(*self.grid, -1)
        if params.encoder.layout is None:
            return layout.pool(tokens, CELLS).ravel() * (CELL_GAIN / tokens.shape[-1])
        return layout.describe(params.encoder.layout, tokens)

    def features(self, params: Params, inputs: Array) -> Array:
        return self.finish(params, self.trunk(params, inputs))


def _fit_layout(net: Dinov2, crops: Array) -> Layout:
    return layout.fit_layout(jax.lax.map(lambda crop: net(crop), crops, batch_size=8))
