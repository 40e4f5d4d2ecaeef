"""The default method: DINOv2 patch tokens under the circular head."""

import dataclasses
from dataclasses import dataclass
from typing import Literal, Self

import jax.numpy as jnp
from jaxtyping import Array

from jaxpose import weights
from jaxpose.errors import InputError
from jaxpose.methods.base import Params
from jaxpose.methods.linear import LinearMethod
from jaxpose.nets.dinov2 import Dinov2
from jaxpose.nets.transformer import fast_dtype


def load_dinov2(source: str, dtype: str = "auto") -> tuple[Dinov2, str]:
    """The network of a hub id or a folder, and the checksum of its weights."""
    try:
        config = weights.config(source)
        if config["model_type"] != "dinov2" or config.get("use_swiglu_ffn"):
            raise KeyError("model_type")
        arrays = weights.read(source)
        return Dinov2(arrays, config, dtype=fast_dtype() if dtype == "auto" else dtype), weights.checksum(arrays)
    except KeyError as error:
        raise InputError(
            f"{source} is not a DINOv2 model that jaxpose reads. Use facebook/dinov2-small or facebook/dinov2-base."
        ) from error


@dataclass(frozen=True, kw_only=True)
class Vit(LinearMethod):
    name = "vit"

    backbone: str = "facebook/dinov2-small"
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    copies: int = 2
    # About this many patches of 14 x 14 pixels cover a crop.
    patches: int = 96
    # The crop's width over its height. None takes the training boxes' median.
    aspect: float | None = None

    def adapt(self, *, aspect: float, instances: int) -> Self:
        return dataclasses.replace(self, aspect=self.aspect or round(min(max(aspect, 1 / 3), 3), 2))

    def load_backbone(self) -> tuple[Dinov2, str]:
        return load_dinov2(self.backbone, self.dtype)

    def crop_size(self, box_width: float, box_height: float) -> tuple[int, int]:
        rows = max(1, round((self.patches / (self.aspect or 1)) ** 0.5))
        return 14 * max(1, round(self.patches / rows)), 14 * rows

    def features(self, params: Params, inputs: Array) -> Array:
        return params.backbone(inputs).ravel().astype(jnp.float16)
