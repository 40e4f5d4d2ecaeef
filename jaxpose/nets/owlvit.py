"""OWL-ViT (Minderer et al., 2022), from weights under the names that transformers gives them.

The towers are separate modules, since a picture needs only the embeddings of its prompts.
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, ArrayLike, Float, Int

from jaxpose.nets import transformer
from jaxpose.nets.transformer import Block, Dense, LayerNorm, Weights

CLIP_MEAN = (0.48145466, 0.4578275, 0.40821073)
CLIP_DEVIATION = (0.26862954, 0.26130258, 0.27577711)
_BLOCK_NAMES = (
    "layer_norm1",
    *(f"self_attn.{x}_proj" for x in ("q", "k", "v", "out")),
    "layer_norm2",
    "mlp.fc1",
    "mlp.fc2",
)


def _blocks(weights: Weights, tower: str, config: Mapping[str, Any], dtype: str, *, causal: bool) -> nnx.List:
    return nnx.List(
        Block(
            weights,
            [f"{tower}.encoder.layers.{layer}.{name}" for name in _BLOCK_NAMES],
            heads=config["num_attention_heads"],
            epsilon=config["layer_norm_eps"],
            activation=transformer.quick_gelu,
            dtype=dtype,
            causal=causal,
        )
        for layer in range(config["num_hidden_layers"])
    )


def _unit(x: Array) -> Array:
    return x / (jnp.linalg.norm(x, axis=-1, keepdims=True) + 1e-6)


class TextTower(nnx.Module):
    def __init__(self, weights: Weights, config: Mapping[str, Any]) -> None:
        tower, config = "owlvit.text_model", config["text_config"]
        self.words = nnx.Param(jnp.asarray(weights[f"{tower}.embeddings.token_embedding.weight"]))
        self.positions = nnx.Param(jnp.asarray(weights[f"{tower}.embeddings.position_embedding.weight"]))
        self.blocks = _blocks(weights, tower, config, "float32", causal=True)
        self.norm = LayerNorm(weights, f"{tower}.final_layer_norm", config["layer_norm_eps"])
        self.project = Dense.from_torch(weights, "owlvit.text_projection", "float32")

    def __call__(self, tokens: Int[ArrayLike, " length"]) -> Float[Array, " embedding"]:
        """A prompt's unit embedding, read at its end token, which has the highest id. Padding comes later."""
        x = self.words[...][tokens] + self.positions[...][: np.shape(tokens)[0]]
        x = self.norm(transformer.run(list(self.blocks), x))
        return _unit(self.project(x[jnp.argmax(tokens)][None]))[0]


class ImageTower(nnx.Module):
    def __init__(self, weights: Weights, config: Mapping[str, Any], *, dtype: str = "float32") -> None:
        tower, config = "owlvit.vision_model", config["vision_config"]
        self.patch, self.size = config["patch_size"], config["image_size"]
        self.project = Dense.from_torch(weights, f"{tower}.embeddings.patch_embedding", dtype)
        self.class_token = nnx.Param(jnp.asarray(weights[f"{tower}.embeddings.class_embedding"][None]))
        self.positions = nnx.Param(jnp.asarray(weights[f"{tower}.embeddings.position_embedding.weight"]))
        self.blocks = _blocks(weights, tower, config, dtype, causal=False)
        self.norm_before, self.norm_after, self.norm_merged = (
            LayerNorm(weights, name, config["layer_norm_eps"])
            for name in (f"{tower}.pre_layernorm", f"{tower}.post_layernorm", "layer_norm")
        )
        self.embed, self.shift, self.scale = (
            Dense.from_torch(weights, f"class_head.{name}", dtype) for name in ("dense0", "logit_shift", "logit_scale")
        )
        self.box_layers = nnx.List(Dense.from_torch(weights, f"box_head.dense{layer}", dtype) for layer in range(3))

    def __call__(
        self, pixels: ArrayLike, prompts: Float[ArrayLike, "prompts embedding"]
    ) -> tuple[Float[Array, "patches 4"], Float[Array, "patches prompts"]]:
        """For each patch, a box (x1, y1, x2, y2, as shares of the picture) and a logit for each prompt.

        The pixels are RGB from 0 to 255, stretched to `size` x `size`.
        """
        x = self.project(transformer.patches(pixels, self.patch, mean=CLIP_MEAN, deviation=CLIP_DEVIATION))
        x = self.norm_before(jnp.concatenate([self.class_token[...], x]) + self.positions[...])
        x = self.norm_after(transformer.run(list(self.blocks), x))
        x = self.norm_merged(x[1:] * x[:1])

        similarity = transformer.product(_unit(self.embed(x)), jnp.asarray(prompts).T, jnp.float32)
        logits = (similarity + self.shift(x)) * (jax.nn.elu(self.scale(x)) + 1)

        first, second, third = self.box_layers
        offsets = third(transformer.gelu(second(transformer.gelu(first(x)))))
        centre, sides = jnp.split(jax.nn.sigmoid(offsets + _box_prior(self.size // self.patch)), 2, axis=1)
        return jnp.concatenate([centre - sides / 2, centre + sides / 2], axis=1), logits


def _box_prior(side: int) -> np.ndarray:
    """The logits of a box one patch large, at each patch's far corner."""
    y, x = np.indices((side, side), np.float32).reshape(2, -1) + 1
    box = np.stack([x, y, np.ones_like(x), np.ones_like(x)], axis=1) / side
    return np.log(box + 1e-4) - np.log1p(1e-4 - box)
