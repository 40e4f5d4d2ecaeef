"""The circular head: ridge regression onto the Fourier coefficients of a bump at the true angle.

Its output estimates the bump's expected value at every angle, so a crop that could be either of two views gets
two peaks, not their average.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxpose.heads.linear import LinearHead, Solution

HARMONICS = 16
WIDTH_DEG = 25.0


def basis(azimuth_deg: Array | np.ndarray, harmonics: int) -> Array | np.ndarray:
    """Cosines, then sines, along a new last axis. NumPy input stays in NumPy, so labels cost no compilation."""
    xp = azimuth_deg.__array_namespace__()
    orders = np.arange(1, harmonics + 1, dtype=np.float32).reshape((1,) * azimuth_deg.ndim + (-1,))
    phases = azimuth_deg[..., None] * (np.pi / 180) * orders
    return xp.concat([xp.cos(phases), xp.sin(phases)], axis=-1)


def score(
    coefficients: Float[ArrayLike, " coefficients"], azimuth_deg: Float[ArrayLike, "*shape"]
) -> Float[Array, "*shape"]:
    """The score at an angle, or at an array of angles, from the Fourier coefficients that a head gives for one crop."""
    return jnp.dot(basis(jnp.asarray(azimuth_deg), np.size(coefficients) // 2), coefficients, precision="highest")


def targets(
    azimuth_deg: Float[ArrayLike, " n"],
    spread_deg: Float[ArrayLike, "*#n"] = 0.0,
    *,
    harmonics: int = HARMONICS,
    width_deg: float = WIDTH_DEG,
    spacing_deg: float = 0.0,
) -> Float[ArrayLike, "n coefficients"]:
    """Bumps of height 1, less their mean. A coarse label's bump is averaged over its range.

    A bump is a wide Gaussian, which pools the evidence for a side, plus a low, narrow one, which pins the angle.
    For labels on a grid, give its `spacing_deg`. Narrower bumps would not merge, and answers would stick to the grid.
    """
    xp = jnp if isinstance(azimuth_deg, jax.Array) or isinstance(spread_deg, jax.Array) else np
    orders = np.tile(np.arange(1, harmonics + 1), 2)[None]
    widths = width_deg, np.clip(0.55 * spacing_deg, width_deg / 3, width_deg)
    wide, narrow = (np.exp(-0.5 * (orders * np.deg2rad(width)) ** 2) for width in widths)
    spectrum = wide / wide.sum() + 0.3 * narrow / narrow.sum()
    blur = xp.sinc(orders * xp.asarray(spread_deg).reshape(-1, 1) / 180)
    return basis(xp.asarray(azimuth_deg), harmonics) * blur * 2 * spectrum / spectrum.sum()


@jax.jit
def solve(
    gram: Float[Array, "n n"],
    targets: Float[Array, "n coefficients"],
    offset: Float[Array, "n coefficients"],
    strength: Float[ArrayLike, ""],
) -> Solution:
    """Solve (gram + strength I) dual = targets - offset. Rows whose targets are all zero take no part."""
    used = jnp.any(targets != 0, axis=1)
    system = jnp.where(jnp.outer(used, used), gram, 0.0) + strength * jnp.eye(len(gram))
    factor = jnp.linalg.cholesky(system, symmetrize_input=False)
    dual = jax.scipy.linalg.cho_solve((factor, True), jnp.where(used[:, None], targets - offset, 0.0))
    return Solution(dual, jnp.all(jnp.isfinite(dual)))


def fit(features: Float[ArrayLike, "n d"], azimuth_deg: Float[ArrayLike, " n"], *, strength: float = 0.1) -> LinearHead:
    """Fit a head to features of your own. It is pure and differentiable.

    Args:
        features: A row for each object, with shape (n, d).
        azimuth_deg: Their labels, with shape (n,).
        strength: The ridge, relative to the features' variance.

    Returns:
        An `nnx.Module` that turns one row of features into the 32 coefficients that `score` takes.

    >>> azimuths = np.arange(0.0, 360.0, 10.0)
    >>> features = circular.basis(azimuths, 3)
    >>> head = circular.fit(features, azimuths)
    >>> int(circular.score(head(features[7]), circle.GRID_DEG).argmax())
    70
    """
    mean = jnp.mean(jnp.asarray(features, float), axis=0)
    centred = features - mean[None]
    variance = jnp.maximum(jnp.mean(jnp.sum(centred**2, axis=1)), 1e-30)
    bumps = jnp.asarray(targets(azimuth_deg), float)
    gram = jnp.dot(centred, centred.T, precision="highest") / variance + 1
    dual = solve(gram, bumps, jnp.zeros_like(bumps), strength).dual
    kernel = jnp.dot(centred.T, dual, precision="highest") / variance
    return LinearHead(kernel, dual.sum(axis=0) - jnp.dot(mean, kernel, precision="highest"))
