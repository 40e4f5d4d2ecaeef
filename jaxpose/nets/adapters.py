"""Low-rank changes to frozen transformer blocks (Hu et al., 2021), small enough to ship in a model file."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from jaxpose.nets.dinov2 import Dinov2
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
            "down": jax.random.normal(subkey, (inputs, rank)) / inputs**0.5,
            "up": jnp.zeros((rank, outputs)),
        }
    return adapter


# Autodiff would multiply a float32 cotangent by a transposed kernel, at half the speed on a CPU.
@jax.custom_vjp
def _frozen_product(x: Array, kernel: Array) -> Array:
    return product(x, kernel, kernel.dtype)


_frozen_product.defvjp(
    lambda x, kernel: (_frozen_product(x, kernel), kernel),
    lambda kernel, cotangent: (product(cotangent, jax.lax.optimization_barrier(kernel.T), kernel.dtype), None),
)


def run(block: Block, adapter: Adapter, x: Float[Array, "n d"]) -> Float[Array, "n d"]:
    """The changed block's output. The block's own kernels count as constants, and get no gradient."""

    def dense(name: str, x: Array) -> Array:
        layer = getattr(block, name)
        change = product(product(x, adapter[name]["down"], jnp.float32), adapter[name]["up"], jnp.float32)
        return _frozen_product(x, layer.kernel[...]) + layer.bias[...][None] + change

    return block(x, dense)


def _merged_block(block: Block, adapter: Adapter) -> Block:
    block = nnx.clone(block)
    for name, change in adapter.items():
        layer = getattr(block, name)
        kernel = layer.kernel[...]
        changed = kernel.astype(jnp.float32) + product(change["down"], change["up"], jnp.float32)
        setattr(block, name, Dense(changed.astype(kernel.dtype), layer.bias[...]))
    return block


def merged(net: Dinov2, adapters: Mapping[str, Adapter]) -> Dinov2:
    """A copy of the network with the changes folded into its kernels. `adapters` go by block number, as text."""
    net = nnx.clone(net)
    for number, adapter in adapters.items():
        net.blocks[int(number)] = _merged_block(net.blocks[int(number)], adapter)
    return net
