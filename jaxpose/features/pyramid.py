"""The spatial pyramid (Lazebnik et al., 2006). With 3 levels it has 4x4, 2x2 and 1x1 cells, each row by row."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int


def fine_cells(locations: Float[np.ndarray, "n 2"], levels: int) -> Int[np.ndarray, " n"]:
    """The finest cell of each x and y in [0, 1)."""
    side = 2 ** (levels - 1)
    column, row = (locations * side).astype(int).T
    return row * side + column


def with_coarser(fine: Float[Array, "fine *shape"]) -> Float[Array, "cells *shape"]:
    """Follow the finest cells' statistics with those of each coarser level, as sums of four."""
    side = round(len(fine) ** 0.5)
    levels = [fine.reshape(side, side, *fine.shape[1:])]
    while len(last := levels[-1]) > 1:
        levels.append(last[::2, ::2] + last[::2, 1::2] + last[1::2, ::2] + last[1::2, 1::2])
    return jnp.concatenate([level.reshape(-1, *fine.shape[1:]) for level in levels])


def join(cells: Float[Array, "cells values"], *, root: bool) -> Float[Array, " joined"]:
    """One vector of length 1, in which every cell has the same length. Empty cells stay 0.

    With `root`, values are replaced by their signed square roots first.
    """
    squares = jnp.abs(cells) if root else cells**2
    # Softened near 0, where a root's derivative is infinite.
    values = cells / jnp.sqrt(squares + 1e-12) if root else cells
    return (values * jax.lax.rsqrt(len(cells) * jnp.sum(squares, axis=1, keepdims=True) + 1e-12)).ravel()


def average_cells(activations: Float[Array, "h w c"], rows: int, columns: int) -> Float[Array, "cells c"]:
    """Average a map over a grid of cells, or over fewer if the map is smaller. A pixel on a border counts in part."""
    down, across = (_overlaps(n, min(n, cells)) for n, cells in zip(activations.shape, (rows, columns), strict=False))
    pooled = jnp.einsum("ry,yxc,sx->rsc", down, activations, across, precision="highest")
    return pooled.reshape(-1, activations.shape[-1])


def _overlaps(pixels: int, cells: int) -> Float[np.ndarray, "cells pixels"]:
    edges = np.linspace(0, pixels, cells + 1, dtype=np.float32)[:, None]
    return np.diff(np.clip(edges - np.arange(pixels, dtype=np.float32), 0, 1), axis=0) * np.float32(cells / pixels)
