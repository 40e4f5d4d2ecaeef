"""AlexNet (Krizhevsky et al., 2012) in torchvision's form and with its names. It takes 224x224 pixels."""

from functools import partial

import jax
from flax import nnx
from jaxtyping import Array, Float

from jaxpose.nets.convolution import Convolution, Layers, max_pool
from jaxpose.nets.transformer import Dense, Weights

DEFAULT_LAYER = "pool5"
SIZE = 224


def recognises(weights: Weights) -> bool:
    return "features.0.weight" in weights and weights["features.0.weight"].shape[1:] == (3, 11, 11)


class Convolved(nnx.Module):
    def __init__(self, weights: Weights, index: int, *, pooled: bool) -> None:
        stride, padding = (4, 2) if index == 0 else (1, None)
        self.convolution = Convolution(weights, f"features.{index}", stride=stride, padding=padding)
        self.pooled = pooled

    def __call__(self, x: Float[Array, "h w c"]) -> Float[Array, "rows columns e"]:
        x = jax.nn.relu(self.convolution(x))
        return max_pool(x) if self.pooled else x


class Connected(nnx.Module):
    def __init__(self, weights: Weights, index: int, *, rectified: bool = True) -> None:
        self.dense = Dense.from_torch(weights, f"classifier.{index}", "float32")
        self.rectified = rectified

    def __call__(self, x: Float[Array, "h w c"]) -> Float[Array, "1 1 e"]:
        # PyTorch flattens by channel first.
        x = self.dense(x.transpose(2, 0, 1).reshape(1, -1))[None]
        return jax.nn.relu(x) if self.rectified else x


def layers(weights: Weights) -> Layers:
    """A maker for each of the paper's layers 1 to 8, in order."""
    return {
        "pool1": partial(Convolved, weights, 0, pooled=True),
        "pool2": partial(Convolved, weights, 3, pooled=True),
        "conv3": partial(Convolved, weights, 6, pooled=False),
        "conv4": partial(Convolved, weights, 8, pooled=False),
        "pool5": partial(Convolved, weights, 10, pooled=True),
        "fc6": partial(Connected, weights, 1),
        "fc7": partial(Connected, weights, 4),
        "fc8": partial(Connected, weights, 6, rectified=False),
    }
