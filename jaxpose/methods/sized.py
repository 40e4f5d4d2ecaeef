"""Linear methods that resize every box to one shape."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, Self

import jax.numpy as jnp
from jaxtyping import Array

from jaxpose.methods.linear import LinearMethod

MAX_ASPECT = 3.0
# How Ghodrati et al. train, whatever the features. They state no C, so the strength is ours.
PAPER_TRAINING: dict[str, Any] = {"copies": 0, "mirror": "off", "suppression_deg": 10.0, "strength": 0.3}


@dataclass(frozen=True, kw_only=True)
class SizedMethod(LinearMethod):
    heavy = True

    # A crop has about this many pixels squared.
    size: int = 192
    # Its width over its height. None takes the median of the training boxes.
    aspect: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(64 <= self.size <= 512, "size must be from 64 to 512")
        self.require(self.aspect is None or 1 / MAX_ASPECT <= self.aspect <= MAX_ASPECT, "aspect must be from 1/3 to 3")

    def adapt(self, *, aspect: float, instances: int) -> Self:
        return dataclasses.replace(self, aspect=self.aspect or min(max(aspect, 1 / MAX_ASPECT), MAX_ASPECT))

    def crop_size(self, box_width: float, box_height: float) -> tuple[int, int]:
        stretch = math.sqrt(self.aspect or 1.0)
        # Multiples of 16 suit the networks' strides, and let similar data share compiled programs.
        return 16 * round(self.size * stretch / 16), 16 * round(self.size / stretch / 16)

    def stored(self, features: Array) -> Array:
        return features.astype(jnp.float16)
