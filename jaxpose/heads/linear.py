"""What the linear heads share: their weights, and the form of their solvers."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, ArrayLike, Bool, Float


class LinearHead(nnx.Module):
    def __init__(self, kernel: ArrayLike, bias: ArrayLike) -> None:
        self.kernel, self.bias = nnx.Param(kernel), nnx.Param(bias)

    @property
    def inputs(self) -> int:
        return jnp.shape(self.kernel.get_value())[0]

    def __call__(self, features: Float[ArrayLike, " d"]) -> Float[Array, " outputs"]:
        return jnp.dot(jnp.asarray(features, jnp.float32), self.kernel[...], precision="highest") + self.bias[...]


class Solution(NamedTuple):
    dual: Float[Array, "n outputs"]
    converged: Bool[Array, ""]


Solver = Callable[[Array, Array, Array, float], Solution]
