"""Merge tokens that are alike, so that later blocks have fewer to work on (Bolya et al., 2023).

Unlike the paper, attention does not weigh a token by its number of patches. That kept more of the pose.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxpose.nets.transformer import Block, product

BEFORE_BLOCKS = (2, 4, 6, 8)


class Tokens(NamedTuple):
    # The class token comes first, and is never merged.
    values: Float[Array, "*batch tokens d"]
    # For the class token and each patch, which of the values stands for it.
    owners: Int[Array, "*batch places"]

    @classmethod
    def of(cls, values: Float[Array, "tokens d"]) -> "Tokens":
        return cls(values, jnp.arange(len(values), dtype=jnp.int32))

    def spread(self) -> Float[Array, "places d"]:
        """A token for every patch again."""
        return self.values if len(self.values) == len(self.owners) else self.values[self.owners]


def _destinations(keys: Float[Array, "n d"], merged: int) -> Int[Array, " n"]:
    """Every second patch stays. Of the others, those most like one of them join it."""
    centred = keys - keys.mean(axis=0, keepdims=True)
    units = centred * jax.lax.rsqrt(jnp.sum(centred**2, axis=1, keepdims=True) + 1e-12)
    likeness = product(units[1::2], units[::2].T, keys.dtype)
    (movable, staying), best = likeness.shape, likeness.max(axis=1)
    # Counting ranks is as quick as sorting so few, and exports anywhere.
    earlier = np.tri(movable, k=-1, dtype=bool)
    rank = jnp.sum((best[None] < best[:, None]) | (earlier & (best[None] == best[:, None])), axis=1)
    moved = jnp.where(rank < movable - merged, staying + rank, likeness.argmax(axis=1))
    return jnp.concatenate([jnp.arange(staying), moved])[np.argsort(np.r_[0 : len(keys) : 2, 1 : len(keys) : 2])]


def before(number: int, block: Block, tokens: Tokens, share: float) -> Tokens:
    """The tokens that the block of this number takes. Before some blocks, `share` of them are merged into others."""
    count = len(tokens.values) - 1
    merged = min(round(share * count), count // 2)
    if number not in BEFORE_BLOCKS or not merged:
        return tokens
    keys = jax.lax.stop_gradient(block.key(block.norm1(tokens.values[1:])))
    goals = jnp.concatenate([jnp.zeros(1, jnp.int32), 1 + _destinations(keys, merged).astype(jnp.int32)])
    sizes = jnp.sum(tokens.owners[None] == np.arange(count + 1)[:, None], axis=1)
    weights = (goals[None] == np.arange(count + 1 - merged)[:, None]) * sizes[None]
    values = product(weights / weights.sum(axis=1, keepdims=True), tokens.values, tokens.values.dtype)
    return Tokens(values, goals[tokens.owners])
