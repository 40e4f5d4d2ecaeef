"""What ResNet and AlexNet share. Modules are built from PyTorch's arrays and take one picture, channels last."""

from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, ArrayLike, Float, Real

from jaxpose.nets.transformer import Weights

# Makers of a network's layers, by name and in order.
Layers = Mapping[str, Callable[[], nnx.Module]]

IMAGENET_MEAN = np.array([[[0.485, 0.456, 0.406]]], np.float32)
IMAGENET_DEVIATION = np.array([[[0.229, 0.224, 0.225]]], np.float32)
BATCH_NORM_EPSILON = 1e-5


class Convolution(nnx.Module):
    """A convolution with a bias, or with the batch normalisation named `norm` folded into it."""

    def __init__(
        self, weights: Weights, name: str, *, norm: str = "", stride: int = 1, padding: int | None = None
    ) -> None:
        def read(key: str) -> np.ndarray:
            return weights[key].astype(np.float32)

        kernel = read(f"{name}.weight").transpose(2, 3, 1, 0)
        if norm:
            gain = read(f"{norm}.weight") / np.sqrt(read(f"{norm}.running_var") + BATCH_NORM_EPSILON)
            kernel, bias = kernel * gain, read(f"{norm}.bias") - gain * read(f"{norm}.running_mean")
        else:
            bias = read(f"{name}.bias")
        self.kernel, self.bias = nnx.Param(jax.device_put(kernel)), nnx.Param(jax.device_put(bias))
        self.stride, self.padding = stride, len(kernel) // 2 if padding is None else padding

    def __call__(self, x: Float[Array, "h w c"]) -> Float[Array, "rows columns e"]:
        strides, padding = (self.stride,) * 2, [(self.padding, self.padding)] * 2
        kernel = self.kernel[...].astype(x.dtype)
        y = jax.lax.conv_general_dilated(
            x[None], kernel, strides, padding, dimension_numbers=("NHWC", "HWIO", "NHWC"), precision="highest"
        )
        return y[0] + self.bias[...][None, None]


def max_pool(x: Float[Array, "h w c"], *, padding: int = 0) -> Float[Array, "rows columns c"]:
    return nnx.max_pool(x, (3, 3), (2, 2), [(padding, padding)] * 2)


class Network(nnx.Module):
    """A chain of layers, cut after the one asked for. Later layers are neither built nor run."""

    def __init__(self, layers: Layers, last: str) -> None:
        names = list(layers)
        self.layers = nnx.List([layers[name]() for name in names[: names.index(last) + 1]])

    def activations(self, pixels: Real[ArrayLike, "h w 3"]) -> list[Array]:
        """Of each layer, for RGB pixels from 0 to 255."""
        x = (jnp.asarray(pixels, float) / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION
        return [x := layer(x) for layer in self.layers]

    def __call__(self, pixels: Real[ArrayLike, "h w 3"]) -> Float[Array, "rows columns channels"]:
        return self.activations(pixels)[-1]
