"""Dense layers that multiply bytes, at twice the rate of bfloat16 and four times that of float32 on a CPU with VNNI.

Each token is rounded by its own range, so an answer does not depend on the rest of its batch. Each output's column of
the kernel has a scale of its own.
"""

import functools
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from flax import nnx
from jax.extend.core import Primitive
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import batching, mlir
from jaxtyping import Array, Float, Int8

from jaxpose.nets import transformer
from jaxpose.nets.adapters import LAYERS
from jaxpose.nets.transformer import Dense

Network = TypeVar("Network", bound=Any)

# No activation of a block goes below this, so a contraction's input needs few negative steps.
_LOWEST_ACTIVATION = -0.171

# The processor multiplies unsigned by signed bytes. `jax.lax.dot` would first widen both to one type.
_byte_product = Primitive("byte_product")


@_byte_product.def_abstract_eval
def _shape(tokens: Any, kernel: Any) -> Any:
    return tokens.update(shape=(*tokens.shape[:-1], kernel.shape[1]), dtype=jnp.dtype("int32"))


def _lowered(context: Any, tokens: Any, kernel: Any) -> list[Any]:
    axes = stablehlo.DotDimensionNumbers.get([], [], [1], [0])
    result = mlir.ir.RankedTensorType.get(context.avals_out[0].shape, mlir.ir.IntegerType.get_signless(32))
    return [stablehlo.dot_general(result, tokens, kernel, axes)]


def _batched(operands: tuple[Array, Array], axes: tuple[int | None, int | None]) -> tuple[Array, int]:
    if axes[1] is not None:
        return jax.vmap(jnp.matmul, axes)(*(x.astype(jnp.int32) for x in operands)), 0
    tokens = jnp.moveaxis(operands[0], axes[0] or 0, 0)
    return _byte_product.bind(tokens.reshape(-1, tokens.shape[-1]), operands[1]).reshape(*tokens.shape[:-1], -1), 0


mlir.register_lowering(_byte_product, _lowered)
_byte_product.def_impl(jax.jit(_byte_product.bind))
batching.primitive_batchers[_byte_product] = _batched


@functools.cache
def are_fastest() -> bool:
    """Without VNNI, XLA has no fast kernel for these products. With Intel's AMX, it has a faster one for bfloat16."""
    has = transformer.cpu_has
    return jax.default_backend() == "cpu" and has("AVX512VNNI") and not has("AVX512FP16")


class Bytes(NamedTuple):
    """A kernel, as whole steps of a size for each column."""

    steps: Int8[Array, "d e"]
    size: Float[Array, "1 e"]
    sums: Float[Array, "1 e"]


@jax.jit
def _to_bytes(kernel: Float[Array, "d e"]) -> Bytes:
    kernel = jax.lax.stop_gradient(kernel).astype(jnp.float32)
    size = jnp.max(jnp.abs(kernel), axis=0, keepdims=True) / 127 + 1e-30
    steps = jnp.round(kernel / size)
    return Bytes(steps.astype(jnp.int8), size, size * jnp.sum(steps, axis=0, keepdims=True))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _product(lowest: float | None, x: Array, kernel: Array, rounded: Bytes) -> Array:
    """`kernel` is there for the derivatives, which are those of the product without rounding."""
    high = jnp.max(x if lowest else jnp.abs(x), axis=-1, keepdims=True)
    low = lowest or -high
    size = (high - low) / 255 + 1e-30
    # Adding 2 ** 23 leaves the nearest whole number in a float's last bits, faster than a cast that saturates.
    shifted = ((x - low) * (1 / size)).astype(jnp.float32) + 2.0**23
    steps = jax.lax.bitcast_convert_type(shifted, jnp.int32).astype(jnp.uint8)
    return _byte_product.bind(steps, rounded.steps).astype(jnp.float32) * size * rounded.size + low * rounded.sums


@_product.defjvp
def _slope(lowest: float | None, primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    plain = functools.partial(transformer.product, dtype=primals[1].dtype)
    return _product(lowest, *primals), jax.jvp(plain, primals[:2], tangents[:2])[1]


class ByteDense(Dense):
    """Its inputs lie about zero, or else above `lowest`."""

    def __init__(self, layer: Dense, lowest: float | None = None) -> None:
        super().__init__(layer.kernel[...], layer.bias[...])
        self.rounded, self.lowest = nnx.data(_to_bytes(layer.kernel[...])), lowest

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n e"]:
        return _product(self.lowest, x, self.kernel[...], self.rounded) + self.bias[...][None]


def in_bytes(net: Network) -> Network:
    """A copy of a network whose `blocks` multiply bytes. If they do already, it is the network itself."""
    if isinstance(net.blocks[0].query, ByteDense):
        return net
    net = nnx.clone(net)
    for number, block in enumerate(net.blocks):
        for name in LAYERS:
            # The first expansion reads a few huge values. Rounding them would do more harm than all the rest.
            if (number, name) != (0, "expand"):
                setattr(
                    block, name, ByteDense(getattr(block, name), _LOWEST_ACTIVATION if name == "contract" else None)
                )
    return net
