"""ResNet (He et al., 2016) of any depth, from weights with torchvision's and timm's names."""

import re
from collections.abc import Callable
from functools import partial

import jax
from flax import nnx
from jaxtyping import Array, Float

from jaxpose.nets.convolution import Convolution, Layers, max_pool
from jaxpose.nets.transformer import Weights

# Stride 16, like the paper's last convolution. Later layers have learned to ignore the viewpoint.
DEFAULT_LAYER = "layer3"
_NAME = re.compile(r"(layer[1-4]\.\d+\.)?(conv[123]|bn[123]|downsample\.[01]|fc)\.[a-z_]+")


def recognises(weights: Weights) -> bool:
    """Whether this is a plain ResNet. Variants with more parts, or with grouped convolutions, are not."""
    kernel = weights.get("layer1.0.conv2.weight")
    return kernel is not None and kernel.shape[0] == kernel.shape[1] and all(map(_NAME.fullmatch, weights))


class Stem(nnx.Module):
    def __init__(self, weights: Weights) -> None:
        self.convolution = Convolution(weights, "conv1", norm="bn1", stride=2)

    def __call__(self, x: Float[Array, "h w 3"]) -> Float[Array, "rows columns c"]:
        return max_pool(jax.nn.relu(self.convolution(x)), padding=1)


class Residual(nnx.Module):
    """A basic block of two convolutions, or a bottleneck of three. The stride is in the first 3x3 one."""

    def __init__(self, weights: Weights, name: str, stride: int) -> None:
        strides = (1, stride, 1) if f"{name}.conv3.weight" in weights else (stride, 1)
        self.branch = nnx.List(
            Convolution(weights, f"{name}.conv{index}", norm=f"{name}.bn{index}", stride=step)
            for index, step in enumerate(strides, start=1)
        )
        self.shortcut = (
            Convolution(weights, f"{name}.downsample.0", norm=f"{name}.downsample.1", stride=stride)
            if f"{name}.downsample.0.weight" in weights
            else None
        )

    def __call__(self, x: Float[Array, "h w c"]) -> Float[Array, "rows columns e"]:
        y = x
        for convolution in self.branch[:-1]:
            y = jax.nn.relu(convolution(y))
        return jax.nn.relu(self.branch[-1](y) + (x if self.shortcut is None else self.shortcut(x)))


def layers(weights: Weights) -> Layers:
    """A maker for each layer, in order: `stem`, then the blocks. A stage's last block has the stage's name."""
    makers: dict[str, Callable[[], nnx.Module]] = {"stem": partial(Stem, weights)}
    for stage in ("layer1", "layer2", "layer3", "layer4"):
        blocks = sum(name.startswith(stage) and name.endswith(".conv1.weight") for name in weights)
        for block in range(blocks):
            name, stride = f"{stage}.{block}", 2 if block == 0 and stage != "layer1" else 1
            makers[stage if block == blocks - 1 else name] = partial(Residual, weights, name, stride)
    return makers
