"""The pre-norm transformer that DINOv2 and both towers of OWL-ViT are made of.

Modules are built from arrays and take one item. Kernels may be bfloat16; sums, norms and the residual stream stay
float32, which is both more exact and, on a CPU, twice as fast as a bfloat16 result.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, ArrayLike, Float

Weights = Mapping[str, np.ndarray]
# Applies a block's dense layer of that name.
Layers = Callable[[str, Array], Array]
# From queries, keys and values to the mixed values.
Mixer = Callable[[Array, Array, Array], Array]


def cpu_has(feature: str) -> bool:
    return bool(np._core._multiarray_umath.__cpu_features__.get(feature))  # type: ignore[attr-defined]


@functools.cache
def fast_dtype() -> str:
    """bfloat16 where the hardware multiplies it, else float32."""
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        native = cpu_has("AVX512BF16")
    else:
        native = device.platform == "tpu" or not str(getattr(device, "compute_capability", "")).startswith(("6", "7"))
    return "bfloat16" if native else "float32"


def product(a: Array, b: Array, dtype: Any) -> Array:
    """A matrix product of operands rounded to `dtype`, summed in float32."""
    precision = "highest" if dtype == jnp.float32 else "default"
    return jnp.matmul(a.astype(dtype), b.astype(dtype), preferred_element_type=jnp.float32, precision=precision)


def over_heads(head: Callable[[Any], Any], operands: tuple[Array, ...], dtype: Any) -> Any:
    """One head's logits stay in a CPU's cache. An accelerator wants all heads at once."""
    operands = tuple(x.astype(dtype) for x in operands)
    return jax.lax.map(head, operands) if jax.default_backend() == "cpu" else jax.vmap(head)(operands)


def attention(query: Array, key: Array, value: Array, dtype: Any, *, causal: bool) -> Array:
    """All three have the shape (tokens, heads, width)."""
    kernel = None if causal else fused_kernel(dtype, query.shape[-1])
    return (
        fused_attention(kernel, dtype, query, key, value)
        if kernel
        else plain_attention(dtype, causal, query, key, value)
    )


def fused_kernel(dtype: Any, width: int) -> Literal["cudnn", "xla"] | None:
    """cuDNN's never stores the weights. It needs half precision, an Ampere GPU or a later one, and such a width."""
    on_cuda = "cuda" in jax.local_devices()[0].client.platform_version
    fits = dtype == jnp.bfloat16 and width <= 128 and width % 8 == 0
    return "cudnn" if on_cuda and fits and fast_dtype() == "bfloat16" else None


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def fused_attention(kernel: Literal["cudnn", "xla"], dtype: Any, query: Array, key: Array, value: Array) -> Array:
    query, key, value = (x.astype(dtype) for x in (query, key, value))
    return jax.nn.dot_product_attention(query, key, value, implementation=kernel).astype(jnp.float32)


@fused_attention.defjvp
def _plain_slope(kernel: str, dtype: Any, primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Any, Any]:
    """cuDNN's kernel has no forward-mode derivative, so whatever is differentiated takes the plain way."""
    return jax.jvp(functools.partial(plain_attention, dtype, False), primals, tangents)


def plain_attention(dtype: Any, causal: bool, query: Array, key: Array, value: Array) -> Array:
    def head(operands: tuple[Array, Array, Array]) -> Array:
        query, key, value = operands
        logits = product(query, key, dtype)
        if causal:
            logits = jnp.where(jnp.tri(len(query), dtype=bool), logits, -jnp.inf)
        weights = jnp.exp(logits - jax.lax.stop_gradient(jnp.max(logits, axis=-1, keepdims=True)))
        return product(weights, value, dtype) / jnp.sum(weights, axis=-1, keepdims=True)

    by_head = (query * query.shape[-1] ** -0.5).swapaxes(0, 1), key.transpose(1, 2, 0), value.swapaxes(0, 1)
    return over_heads(head, by_head, dtype).swapaxes(0, 1)


def gelu(x: Array) -> Array:
    return 0.5 * x * (1 + jax.lax.erf(x * math.sqrt(0.5)))


def rough_gelu(x: Array) -> Array:
    """Within 0.0006 of `gelu`, by a minimax polynomial, which needs no division. It is for rounded products."""
    near = jnp.clip(x, -3.6, 3.6)
    square, series = near**2, jnp.array(-4.4232836e-7)
    for term in (2.5129079e-5, -5.9350494e-4, 7.7017434e-3, -6.2201101e-2, 0.39615241):
        series = series * square + term
    return x * (0.5 + near * series)


def quick_gelu(x: Array) -> Array:
    """CLIP's x sigmoid(1.702 x), through tanh, which needs no division."""
    return 0.5 * x * (1 + jnp.tanh(0.851 * x))


class Dense(nnx.Module):
    def __init__(self, kernel: ArrayLike, bias: ArrayLike) -> None:
        self.kernel, self.bias = nnx.Param(kernel), nnx.Param(bias)

    @classmethod
    def from_torch(cls, weights: Weights, name: str, dtype: str) -> "Dense":
        """Read a linear layer, or a convolution over whole patches, whose inputs come by row, column and channel."""
        kernel = weights[f"{name}.weight"]
        kernel = np.moveaxis(kernel, 1, -1).reshape(len(kernel), -1)
        bias = weights.get(f"{name}.bias", np.zeros(len(kernel)))
        return cls(_transposed(kernel, dtype), jax.device_put(bias.astype(np.float32)))

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n e"]:
        kernel = self.kernel[...]
        return product(x, kernel, kernel.dtype) + self.bias[...][None]


@functools.partial(jax.jit, static_argnums=1)
def _transposed(kernel: ArrayLike, dtype: str) -> Array:
    return jnp.transpose(kernel).astype(dtype)


class LayerNorm(nnx.Module):
    def __init__(self, weights: Weights, name: str, epsilon: float) -> None:
        self.scale = nnx.Param(jax.device_put(weights[f"{name}.weight"].astype(np.float32)))
        self.bias = nnx.Param(jax.device_put(weights[f"{name}.bias"].astype(np.float32)))
        self.epsilon = epsilon

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n d"]:
        centred = x - jnp.mean(x, axis=-1, keepdims=True)
        gain = jax.lax.rsqrt(jnp.mean(centred**2, axis=-1, keepdims=True) + self.epsilon)
        return centred * gain * self.scale[...][None] + self.bias[...][None]


class Block(nnx.Module):
    """Self-attention, then a two-layer perceptron. Each is added to its input, times a gain."""

    def __init__(
        self,
        weights: Weights,
        names: Sequence[str],
        *,
        gains: Sequence[ArrayLike] = (1.0, 1.0),
        heads: int,
        epsilon: float,
        activation: Callable[[Array], Array],
        dtype: str,
        causal: bool = False,
    ) -> None:
        """`names` are those of: first norm, query, key, value, output, second norm, expansion, contraction."""
        self.norm1, self.norm2 = (LayerNorm(weights, names[index], epsilon) for index in (0, 5))
        self.query, self.key, self.value, self.output, self.expand, self.contract = (
            Dense.from_torch(weights, names[index], dtype) for index in (1, 2, 3, 4, 6, 7)
        )
        self.gain1, self.gain2 = (nnx.Param(jax.device_put(np.array(gain, np.float32, ndmin=2))) for gain in gains)
        self.activation = rough_gelu if activation is gelu and dtype != "float32" else activation
        self.heads, self.causal, self.dtype = heads, causal, jnp.dtype(dtype)

    def attend(self, x: Float[Array, "n d"], dense: Layers, mix: Mixer) -> Float[Array, "n d"]:
        query, key, value = (dense(name, x).reshape(len(x), self.heads, -1) for name in ("query", "key", "value"))
        return dense("output", mix(query, key, value).reshape(x.shape))

    def __call__(
        self, x: Float[Array, "n d"], dense: Layers | None = None, mix: Mixer | None = None
    ) -> Float[Array, "n d"]:
        dense = dense or (lambda name, x: getattr(self, name)(x))
        mix = mix or functools.partial(attention, dtype=self.dtype, causal=self.causal)
        x = x + self.gain1[...] * self.attend(self.norm1(x), dense, mix)
        return x + self.gain2[...] * dense("contract", self.activation(dense("expand", self.norm2(x))))


# Blocks of one shape share a trace, which shortens every start.
@jax.jit
def _apply(block: Block, x: Array) -> Array:
    return block(x)


def run(blocks: Sequence[Block], x: Float[Array, "n d"]) -> Float[Array, "n d"]:
    for block in blocks:
        x = _apply(block, x)
    return x


def patches(
    pixels: ArrayLike, patch: int, *, mean: Sequence[float], deviation: Sequence[float]
) -> Float[Array, "patches values"]:
    """Cut RGB pixels from 0 to 255 into standardised, flattened squares, row by row."""
    image = jnp.asarray(pixels)
    rows, columns = image.shape[0] // patch, image.shape[1] // patch
    squares = image[: rows * patch, : columns * patch].reshape(rows, patch, columns, patch * 3).swapaxes(1, 2)
    shift, scale = (np.tile(np.float32(255) * np.array(x, np.float32), (1, patch**2)) for x in (mean, deviation))
    # Fused with the arithmetic, the reordering would be done a number at a time.
    flat = jax.lax.optimization_barrier(squares.reshape(rows * columns, -1))
    return (flat.astype(jnp.float32) - shift) * (1 / scale)


def resize_positions(table: Float[Array, "patches d"], rows: int, columns: int) -> Float[Array, "cells d"]:
    """Resample a square table of position embeddings, as PyTorch's bicubic interpolation does."""
    side = math.isqrt(len(table))
    down, across = _bicubic(side, rows), _bicubic(side, columns)
    grid = jnp.einsum("ry,yxd,cx->rcd", down, table.reshape(side, side, -1), across, precision="highest")
    return jax.lax.optimization_barrier(grid.reshape(rows * columns, -1))


def _bicubic(source: int, target: int) -> np.ndarray:
    # jax.image.resize uses Keys' a = -0.5 and renormalises at the edge. PyTorch uses -0.75 and repeats the edge.
    a = -0.75
    centres = (np.arange(target)[:, None] + 0.5) * source / target - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)[None]
    t = np.abs(taps - centres)
    weights = np.where(t <= 1, ((a + 2) * t - (a + 3)) * t**2 + 1, a * (((t - 5) * t + 8) * t - 4))
    matrix = np.zeros((target, source), np.float32)
    np.add.at(matrix, (np.arange(target)[:, None], taps.clip(0, source - 1)), weights)
    return matrix
