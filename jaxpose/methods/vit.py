"""The default method: DINOv2 patch tokens under the circular head."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxpose.features import layout
from jaxpose.features.pca import Pca
from jaxpose.heads.circular import CircularHead
from jaxpose.methods import tuning
from jaxpose.methods.base import FeatureRows, Learner, Params
from jaxpose.methods.linear import LinearMethod
from jaxpose.nets.dinov2 import Dinov2
from jaxpose.nets.transformer import fast_dtype
from jaxpose.records.errors import InputError
from jaxpose.runtime import devices, weights

PATCH = 14
LAYOUT_CROPS = 64


def load_dinov2(source: str, dtype: str = "auto") -> tuple[Dinov2, str]:
    """The network of a hub id or a folder, and the checksum of its weights."""
    try:
        config = weights.config(source)
        if config["model_type"] != "dinov2" or config["patch_size"] != PATCH:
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
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "accurate": {
            "backbone": "facebook/dinov2-base",
            "tuned_blocks": 2,
            "copies": 7,
            "max_views": 10_000,
            "cut_off": 0.4,
        }
    }

    backbone: str = "facebook/dinov2-small"
    # Of the network's matrix products. "auto" is bfloat16 where the hardware has it.
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    copies: int = 3
    # About this many patches cover a crop.
    patches: int = 180
    # The crop's width over its height. None goes half way from a square to the training boxes' median.
    aspect: float | None = None
    # With 1 or more, that many of the last blocks are tuned with the head, for `steps` batches.
    tuned_blocks: int = 0
    steps: int = 600
    learning_rate: float = 1.2e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(16 <= self.patches <= 1600, "patches must be from 16 to 1600")
        self.require(self.aspect is None or 0.25 <= self.aspect <= 4, "aspect must be from 0.25 to 4")
        self.require(self.tuned_blocks >= 0, "tuned_blocks must be 0 or more")
        self.require(not (self.tuned_blocks and self.bins), "tuned_blocks needs the circular head, so leave bins out")
        self.require(self.steps >= 2 and 0 < self.learning_rate < 1, "steps must be 2 or more, learning_rate in (0, 1)")

    @property
    def grid(self) -> tuple[int, int]:
        """Rows and columns of patches."""
        rows = round((self.patches / (self.aspect or 1)) ** 0.5)
        return rows, round(self.patches / rows)

    def adapt(self, *, aspect: float, instances: int) -> Self:
        return dataclasses.replace(self, aspect=self.aspect or round(min(max(aspect**0.5, 0.5), 2.0), 2))

    def load_backbone(self) -> tuple[Dinov2, str]:
        net, checksum = load_dinov2(self.backbone, self.dtype)
        self.require(self.tuned_blocks <= len(net.blocks), f"the backbone has only {len(net.blocks)} blocks to tune")
        return net, checksum

    def crop_size(self, box_width: float, box_height: float) -> tuple[int, int]:
        return PATCH * self.grid[1], PATCH * self.grid[0]

    def fit_encoder(self, backbone: Dinov2, draw: Callable[[int], np.ndarray], key: Array) -> layout.Layout | None:
        if self.tuned_blocks:
            return None
        # Always the same shape, so that one compiled program serves any data.
        crops = np.resize(drawn := draw(LAYOUT_CROPS), (LAYOUT_CROPS, *drawn.shape[1:]))
        return jax.device_get(devices.spread(_fit_layout)(*devices.replicate((backbone, crops))))

    def restore(self, arrays: Mapping[str, Any]) -> Params:
        if self.tuned_blocks:
            return Params(head=tuning.TunedHead(arrays["head"]["adapters"], CircularHead(**arrays["head"]["linear"])))
        return super().restore(arrays)

    def restore_encoder(self, arrays: Mapping[str, Any]) -> layout.Layout:
        return layout.Layout(Pca(**arrays["parts"]), arrays["grid_scale"])

    def features(self, params: Params, inputs: Array) -> Array:
        if self.tuned_blocks:
            return tuning.trunk(params.backbone, inputs, self.tuned_blocks)
        return layout.describe(params.encoder, params.backbone(inputs))

    def stored(self, features: Array) -> Array:
        return features.astype(jnp.float16)

    def learner(self, params: Params, features: FeatureRows, key: Array) -> Learner:
        if not self.tuned_blocks:
            return super().learner(params, features, key)
        schedule = tuning.Schedule(self.tuned_blocks, self.steps, self.learning_rate, self.width_deg, self.grid)
        return tuning.TuningLearner(params.backbone, schedule, features, key)

    def evidence(self, params: Params, features: Array) -> Array:
        if self.tuned_blocks:
            return tuning.coefficients(params.backbone, params.head, features, self.grid)
        return super().evidence(params, features)


def _fit_layout(net: Dinov2, crops: Array) -> layout.Layout:
    return layout.fit_layout(jax.lax.map(lambda crop: net(crop), crops, batch_size=8))
