"""DINOv2 (Oquab et al., 2023), from weights under the names that transformers gives them."""

from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, ArrayLike, Float

from jaxpose.nets import merging, transformer
from jaxpose.nets.merging import Tokens
from jaxpose.nets.transformer import Block, Dense, LayerNorm, Weights

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
_ATTENTION = [f"attention.attention.{part}" for part in ("query", "key", "value")]
_BLOCK_NAMES = ("norm1", *_ATTENTION, "attention.output.dense", "norm2", "mlp.fc1", "mlp.fc2")


class Dinov2(nnx.Module):
    def __init__(self, weights: Weights, config: Mapping[str, Any], *, dtype: str = "float32") -> None:
        self.patch = config["patch_size"]
        self.project = Dense.from_torch(weights, "embeddings.patch_embeddings.projection", dtype)
        positions = weights["embeddings.position_embeddings"][0].astype(np.float32)
        self.class_token = nnx.Param(jax.device_put(weights["embeddings.cls_token"][0] + positions[:1]))
        self.positions = nnx.Param(jax.device_put(positions[1:]))
        self.blocks = nnx.List(
            Block(
                weights,
                [f"encoder.layer.{layer}.{name}" for name in _BLOCK_NAMES],
                gains=[weights[f"encoder.layer.{layer}.layer_scale{branch}.lambda1"] for branch in (1, 2)],
                heads=config["num_attention_heads"],
                epsilon=config["layer_norm_eps"],
                activation=transformer.gelu,
                dtype=dtype,
            )
            for layer in range(config["num_hidden_layers"])
        )
        self.norm = LayerNorm(weights, "layernorm", config["layer_norm_eps"])

    def embed(self, pixels: ArrayLike) -> Float[Array, "tokens d"]:
        """The input of the first block: the class token, then the patches by row."""
        rows, columns = (side // self.patch for side in np.shape(pixels)[:2])
        patches = transformer.patches(pixels, self.patch, mean=IMAGENET_MEAN, deviation=IMAGENET_DEVIATION)
        tokens = self.project(patches) + transformer.resize_positions(self.positions[...], rows, columns)
        return jnp.concatenate([self.class_token[...], tokens])

    def advance(self, tokens: Tokens, numbers: Iterable[int], merge: float = 0.0) -> Tokens:
        """Through the blocks of these numbers. For `merge`, see `merging.before`."""
        for number in numbers:
            values, owners = merging.before(number, self.blocks[number], tokens, merge)
            tokens = Tokens(transformer.run([self.blocks[number]], values), owners)
        return tokens

    def finish(self, tokens: Tokens) -> Float[Array, "tokens d"]:
        """The last block's tokens, normed: the class token, then one for every patch."""
        return tokens._replace(values=self.norm(tokens.values)).spread()

    def __call__(self, pixels: ArrayLike) -> Float[Array, "rows columns d"]:
        """The last layer's patch tokens, for RGB pixels from 0 to 255 of shape (height, width, 3)."""
        tokens = self.norm(transformer.run(list(self.blocks), self.embed(pixels)))
        return tokens[1:].reshape(np.shape(pixels)[0] // self.patch, -1, tokens.shape[-1])
