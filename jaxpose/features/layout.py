"""Where an object's parts lie, from a grid of patch tokens: in the crop, and relative to each other."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxpose.features.pca import Pca, fit_pca, project

PARTS = 128
# How far apart two patches may be and still count as a pair, as a share of the crop.
PAIR_REACH = 0.15
# The strongest parts are also kept in cells about as fine as the patches, with this variance beside the grid's 1.
DETAIL_PARTS, DETAIL_CELLS, DETAIL_VARIANCE = 32, 12, 2.0


class Layout(NamedTuple):
    # Its axes are the parts, scaled so that weak ones count too.
    parts: Pca
    # Gives the grid the same variance as the pairs, which have unit length.
    grid_scale: Float[Array, ""]
    # For each part that is kept in detail. Model files of format 1 have none.
    detail_scales: Float[ArrayLike, " kept"] = np.zeros(0, np.float32)


def _centres(count: int) -> np.ndarray:
    return (np.arange(count, dtype=np.float32) + 0.5) / count


def pool(tokens: Float[Array, "rows columns d"], cells: int, blur: float = 0.65) -> Float[Array, "{cells} {cells} d"]:
    """Average into cells that overlap by `blur` cells, so that a part may shift a little and still be found."""

    def weights(count: int) -> np.ndarray:
        bumps = np.exp(-0.5 * ((_centres(count)[None] - _centres(cells)[:, None]) * cells / blur) ** 2)
        return bumps / bumps.sum(axis=1, keepdims=True)

    rows, columns, width = tokens.shape
    pooled = jnp.dot(np.kron(weights(rows), weights(columns)), tokens.reshape(-1, width), precision="highest")
    return pooled.reshape(cells, cells, width)


def pairs(parts: Float[Array, "rows columns parts"]) -> Float[Array, " pairs"]:
    """For each two parts, how much one lies to the left of the other, wherever in the crop they are.

    This tells left from right when a box is cut off or loose, where a fixed grid no longer lines up.
    """
    rows, columns, count = parts.shape
    dy, dx = (_centres(side)[:, None] - _centres(side)[None] for side in (rows, columns))
    rightward = np.kron(np.exp(-0.5 * (dy / PAIR_REACH) ** 2), dx * np.exp(-0.5 * (dx / PAIR_REACH) ** 2))
    flat = parts.reshape(-1, count)
    # The sum is antisymmetric, so one triangle holds it all.
    order = jnp.linalg.multi_dot([flat.T, rightward, flat], precision="highest")[np.triu_indices(count, 1)]
    return order * jax.lax.rsqrt(jnp.sum(order**2) + 1e-12)


def detail(parts: Float[Array, "rows columns parts"]) -> Float[Array, " detail"]:
    """Exactly where the parts lie, which the grid's wide cells blur. It tells neighbouring views apart."""
    return pool(parts, DETAIL_CELLS, blur=0.4).ravel()


def _unit_scale(features: Float[Array, "n ..."]) -> Float[Array, ""]:
    return jax.lax.rsqrt(jnp.sum(jnp.var(features, axis=0)) + 1e-6)


def fit_layout(tokens: Float[Array, "n rows columns d"], cells: int) -> Layout:
    flat = tokens.reshape(-1, tokens.shape[-1])
    pca = fit_pca(flat, PARTS)
    parts = project(pca, flat)
    half_whitening = (jnp.var(parts, axis=0, keepdims=True) + 1e-6) ** -0.25
    strongest = (parts * half_whitening)[:, :DETAIL_PARTS].reshape(*tokens.shape[:3], -1)
    return Layout(
        Pca(pca.mean, pca.axes * half_whitening),
        _unit_scale(jax.vmap(lambda crop: pool(crop, cells))(tokens)),
        jnp.full(strongest.shape[-1], DETAIL_VARIANCE**0.5 * _unit_scale(jax.vmap(detail)(strongest))),
    )


def describe(layout: Layout, tokens: Float[Array, "rows columns d"], cells: int) -> Float[Array, " features"]:
    parts = project(layout.parts, tokens.reshape(-1, tokens.shape[-1])).reshape(*tokens.shape[:2], -1)
    features = [pool(tokens, cells).ravel() * layout.grid_scale, pairs(parts)]
    if kept := np.size(layout.detail_scales):
        features.append(detail(parts[..., :kept] * jnp.reshape(layout.detail_scales, (1, 1, kept))))
    return jnp.concatenate(features)
