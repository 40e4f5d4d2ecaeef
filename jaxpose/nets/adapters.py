"""Low-rank changes to frozen transformer blocks (Hu et al., 2021), small enough to ship in a model file."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from jaxpose.nets import merging, transformer
from jaxpose.nets.dinov2 import Dinov2
from jaxpose.nets.merging import Tokens
from jaxpose.nets.transformer import Block, Dense, product

LAYERS = ("query", "key", "value", "output", "expand", "contract")
# For each of `LAYERS`, the arrays "down" and "up", whose product is added to the kernel.
Adapter = Mapping[str, Mapping[str, Array]]


def blank(block: Block, rank: int, key: Array) -> Adapter:
    """An adapter that changes nothing yet."""
    adapter = {}
    for name, subkey in zip(LAYERS, jax.random.split(key, len(LAYERS)), strict=True):
        inputs, outputs = getattr(block, name).kernel.shape
        adapter[name] = {
            "down": jax.random.normal(subkey, (inputs, rank), jnp.float32) / inputs**0.5,
            "up": jnp.zeros((rank, outputs), jnp.float32),
        }
    return adapter


@jax.jit
def _changed_kernel(layer: Dense, change: Mapping[str, Array]) -> Array:
    kernel = layer.kernel[...]
    return (kernel.astype(jnp.float32) + product(change["down"], change["up"], jnp.float32)).astype(kernel.dtype)


def merged(net: Dinov2, adapters: Mapping[str, Adapter]) -> Dinov2:
    """A copy of the network with the changes folded into its kernels. `adapters` go by block number, as text."""
    net = nnx.clone(net)
    for number, adapter in adapters.items():
        block = net.blocks[int(number)]
        for name, change in adapter.items():
            layer = getattr(block, name)
            setattr(block, name, Dense(_changed_kernel(layer, change), layer.bias[...]))
    return net


class Operands(NamedTuple):
    """A changed layer's matrices, rounded and laid out as the products of a gradient need them."""

    kernel: Array
    kernel_transposed: Array
    down: Array
    up_transposed: Array


def prepare(block: Block, adapter: Adapter) -> Mapping[str, Operands]:
    """The part of `run` that is the same for every input. A loop over small batches does it once, outside."""
    operands = {}
    for name, change in jax.lax.stop_gradient(adapter).items():
        kernel = jax.lax.optimization_barrier(_changed_kernel(getattr(block, name), change))
        down, up = (change[part].astype(kernel.dtype) for part in ("down", "up"))
        operands[name] = Operands(kernel, kernel.T, down, up.T)
    return jax.lax.optimization_barrier(operands)


# Autodiff multiplies float32 cotangents by transposed operands, at a fraction of a CPU's rate. So the two gradients
# below are written out, and barriers keep XLA from folding their transpositions back into the products.
def _plain_product(a: Array, b: Array, dtype: Any) -> Array:
    a, b = jax.lax.optimization_barrier((a.astype(dtype), b.astype(dtype)))
    return jax.lax.optimization_barrier(product(a, b, dtype))


@jax.custom_vjp
def _dense(x: Array, change: Mapping[str, Array], operands: Operands) -> Array:
    """`change` is in the kernel already. It is an argument so as to get its gradient."""
    return product(x, operands.kernel, operands.kernel.dtype)


def _dense_forward(x: Array, change: Mapping[str, Array], operands: Operands) -> tuple[Array, tuple[Array, Operands]]:
    x = jax.lax.optimization_barrier(x.astype(operands.kernel.dtype))
    return _dense(x, change, operands), (x, operands)


def _dense_backward(saved: tuple[Array, Operands], cotangent: Array) -> tuple[Array, Mapping[str, Array], None]:
    x, operands = saved
    times = functools.partial(_plain_product, dtype=x.dtype)
    cotangent = jax.lax.optimization_barrier(cotangent.astype(x.dtype))
    # Only matrices as narrow as the rank are transposed.
    down = times(times(cotangent, operands.up_transposed).T, x).T
    up = times(times(x, operands.down).T, cotangent)
    return times(cotangent, operands.kernel_transposed), {"down": down, "up": up}, None


_dense.defvjp(_dense_forward, _dense_backward)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _attention(dtype: Any, query: Array, key: Array, value: Array) -> Array:
    return transformer.attention(query, key, value, dtype, causal=False)


def _attention_backward(dtype: Any, saved: tuple[Array, Array, Array], cotangent: Array) -> tuple[Array, ...]:
    """The weights are computed again, a head at a time, which is faster than to store them."""
    query, key, value = saved
    scale, times = query.shape[-1] ** -0.5, functools.partial(_plain_product, dtype=dtype)

    def head(operands: tuple[Array, ...]) -> tuple[Array, Array, Array]:
        query, key, cotangent, key_transposed, value_transposed = operands
        weights, by_weight = jax.nn.softmax(times(query, key_transposed)), times(cotangent, value_transposed)
        by_logit = weights * (by_weight - jnp.sum(weights * by_weight, axis=-1, keepdims=True))
        return times(by_logit, key) * scale, times(by_logit.T, query), times(weights.T, cotangent)

    by_head = (
        *(x.swapaxes(0, 1) for x in (query * scale, key, cotangent)),
        *(x.transpose(1, 2, 0) for x in (key, value)),
    )
    return tuple(x.swapaxes(0, 1) for x in transformer.over_heads(head, by_head, dtype))


_attention.defvjp(lambda dtype, *inputs: (_attention(dtype, *inputs), inputs), _attention_backward)


def run(
    block: Block, adapter: Adapter, x: Float[Array, "*batch n d"], prepared: Mapping[str, Operands] | None = None
) -> Float[Array, "*batch n d"]:
    """The changed block's output, for training: it has fast reverse-mode derivatives, and no forward-mode ones.

    The block's own kernels count as constants, and get no gradient. To predict, use `merged`.
    A batch given whole is faster than under `vmap`, which would make a gradient for each item and then sum them.
    """
    operands = prepared or prepare(block, adapter)

    def dense(name: str, x: Array) -> Array:
        return _dense(x, dict(adapter[name]), operands[name]) + getattr(block, name).bias[...][None]

    def mix(*inputs: Array) -> Array:
        by_item = (y.reshape(-1, x.shape[-2], *y.shape[1:]) for y in inputs)
        return jax.vmap(functools.partial(_attention, operands["query"].kernel.dtype))(*by_item)

    # The gradients above are float32, also with x64 on.
    return block(x.reshape(-1, x.shape[-1]).astype(jnp.float32), dense, mix).reshape(x.shape)


def prepare_all(net: Dinov2, adapters: Mapping[str, Adapter]) -> Mapping[str, Mapping[str, Operands]]:
    return {number: prepare(net.blocks[int(number)], adapter) for number, adapter in adapters.items()}


def advance(
    net: Dinov2, adapters: Mapping[str, Adapter], prepared: Mapping[str, Any], batch: Tokens, merge: float
) -> Tokens:
    """`Dinov2.advance` for training: a whole batch goes through the blocks that have adapters."""
    for number in sorted(adapters, key=int):
        block = net.blocks[int(number)]
        values, owners = jax.vmap(functools.partial(merging.before, int(number), block, share=merge))(batch)
        batch = Tokens(run(block, adapters[number], values, prepared[number]), owners)
    return batch
