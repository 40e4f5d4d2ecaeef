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
LATE_BLOCKS = 3
_BLOCK_NAMES = (
    "layer_norm1",
    *(f"self_attn.{x}_proj" for x in ("q", "k", "v", "out")),
    "layer_norm2",
    "mlp.fc1",
    "mlp.fc2",
)


def _block_weights(weights: Weights, block: str) -> Weights:
    """One block's arrays, with the second norm's gain and bias moved into the expansion.

    The block computes the same. But a few gains are large, and would leave the other inputs few steps of a byte.
    """
    own = {f"{name}.{kind}": weights[f"{block}.{name}.{kind}"] for name in _BLOCK_NAMES for kind in ("weight", "bias")}
    gain, bias, kernel = own["layer_norm2.weight"], own["layer_norm2.bias"], own["mlp.fc1.weight"]
    return own | {
        "layer_norm2.weight": np.ones_like(gain),
        "layer_norm2.bias": np.zeros_like(bias),
        "mlp.fc1.weight": kernel * gain[None],
        "mlp.fc1.bias": own["mlp.fc1.bias"] + kernel @ bias,
    }


def _blocks(weights: Weights, tower: str, config: Mapping[str, Any], dtype: str, *, causal: bool) -> nnx.List:
    return nnx.List(
        Block(
            _block_weights(weights, f"{tower}.encoder.layers.{layer}"),
            _BLOCK_NAMES,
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
        self,
        pixels: ArrayLike,
        prompts: Float[ArrayLike, "prompts embedding"],
        cells: Int[ArrayLike, " patches"] | None = None,
        candidates: int | None = None,
    ) -> tuple[Float[Array, "boxes 4"], Float[Array, "boxes prompts"]]:
        """For each patch, a box (x1, y1, x2, y2, as shares of a square canvas) and a logit for each prompt.

        The pixels are RGB from 0 to 255, and by default fill the canvas at `size` x `size`. Two departures from the
        published network save work. With `cells`, the pixels are any of the canvas's patches, numbered row by row.
        With `candidates`, only that many go through the last blocks: those that look most like the first prompt.
        """
        prompts, side = jnp.asarray(prompts), self.size // self.patch
        cells = jnp.arange(side**2) if cells is None else jnp.asarray(cells)
        x = self.project(transformer.patches(pixels, self.patch, mean=CLIP_MEAN, deviation=CLIP_DEVIATION))
        x = self.norm_before(
            jnp.concatenate([self.class_token[...], x]) + self.positions[...][jnp.pad(cells + 1, (1, 0))]
        )
        early, late = list(self.blocks)[:-LATE_BLOCKS], list(self.blocks)[-LATE_BLOCKS:]
        x = transformer.run(early, x)
        if candidates is None:
            x = transformer.run(late, x)
        else:
            # By now the class head ranks the patches, though its logits and the boxes are not ready.
            order = jnp.argsort(-self._similarity(self._features(x), prompts[:1])[:, 0])
            chosen, others = order[:candidates], x[1 + order[candidates:]]
            x, cells = jnp.concatenate([x[:1], x[1 + chosen]]), cells[chosen]
            for block in late:
                x = _among(block, x, others)
        x = self._features(x)
        logits = (self._similarity(x, prompts) + self.shift(x)) * (jax.nn.elu(self.scale(x)) + 1)

        first, second, third = self.box_layers
        offsets = third(transformer.gelu(second(transformer.gelu(first(x)))))
        centre, sides = jnp.split(jax.nn.sigmoid(offsets + jnp.asarray(_box_prior(side))[cells]), 2, axis=1)
        return jnp.concatenate([centre - sides / 2, centre + sides / 2], axis=1), logits

    def _features(self, x: Array) -> Array:
        x = self.norm_after(x)
        return self.norm_merged(x[1:] * x[:1])

    def _similarity(self, features: Array, prompts: Array) -> Array:
        return transformer.product(_unit(self.embed(features)), prompts.T, jnp.float32)


@jax.jit
def _among(block: Block, x: Array, others: Array) -> Array:
    """A block on some tokens, which still attend to the others. Dropping or merging those costs much precision."""
    context = block.norm1(others)

    def mix(query: Array, *own: Array) -> Array:
        theirs = (dense(context).reshape(len(others), block.heads, -1) for dense in (block.key, block.value))
        key, value = (jnp.concatenate(pair) for pair in zip(own, theirs, strict=True))
        return transformer.attention(query, key, value, block.dtype, causal=False)

    return block(x, mix=mix)


def _box_prior(side: int) -> np.ndarray:
    """The logits of a box one patch large, at each patch's far corner."""
    y, x = np.indices((side, side), np.float32).reshape(2, -1) + 1
    box = np.stack([x, y, np.ones_like(x), np.ones_like(x)], axis=1) / side
    return np.log(box + 1e-4) - np.log1p(1e-4 - box)
