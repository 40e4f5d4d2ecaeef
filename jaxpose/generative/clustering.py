"""Group the tracks of many objects into a class model (Fenzi & Ostermann, section 3.1).

A class needs thousands of clusters, too many for k-means on as many eigenvectors. This is the recursive form of
spectral clustering instead (Shi & Malik, normalised cuts): split along the second eigenvector until parts are small.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxpose.generative.graph import nearest
from jaxpose.generative.regression import Regressors, Track, arc, predict, take
from jaxpose.geometry import circle

NEIGHBOURS = 8
# Tracks meet in blocks, each against the tracks of about this range of poses.
BLOCK = 256
WINDOW_DEG = 30.0
# Up to this many nodes, a graph is a dense array.
DENSE = 160


def alignment(first: Track, second: Track, *, width_deg: ArrayLike) -> Float[Array, ""]:
    """The similarity of two tracks, from 0 to 1: near in pose, and alike at the pose between them.

    It expects descriptors whose total variance is about 1.
    """
    a_deg, b_deg = (arc(track.angles_deg[0], track.angles_deg[-1])[0] for track in (first, second))
    between_deg = a_deg + circle.difference(b_deg, a_deg) / 2
    gap = predict(first, between_deg, width_deg=width_deg) - predict(second, between_deg, width_deg=width_deg)
    return jnp.exp(-4 * jnp.sum(gap**2)) * circle.kernel(a_deg, b_deg, WINDOW_DEG)


@partial(jax.jit, static_argnames="views")
def _edges(
    regressors: Regressors, block: Array, window: Array, width_deg: ArrayLike, views: int
) -> tuple[Array, Array]:
    """Each track's neighbours in a window, chosen by mean descriptor, and its alignment with them."""
    tracks, means = take(regressors, block, views), jnp.asarray(regressors.means)[window].astype(float)
    neighbours = window[nearest(tracks.mean, means, min(NEIGHBOURS + 1, len(window)))]
    align = jax.vmap(jax.vmap(partial(alignment, width_deg=width_deg), (None, 0)))
    return neighbours, align(tracks, take(regressors, neighbours, views))


def similarity_graph(regressors: Regressors, centres_deg: np.ndarray, width_deg: float, views: int) -> Any:
    """The sparse symmetric matrix of alignment scores, with a zero diagonal."""
    from scipy import sparse

    count, order = len(centres_deg), np.argsort(centres_deg)
    size = min(count, BLOCK + int(count * WINDOW_DEG / 360))
    on_device = jax.device_put(regressors)
    blocks = [
        _edges(
            on_device,
            order.take(start + np.arange(BLOCK), mode="wrap"),
            order.take(start + (BLOCK - size) // 2 + np.arange(size), mode="wrap"),
            width_deg,
            views,
        )
        for start in range(0, count, BLOCK)
    ]
    neighbours, scores = (np.concatenate(column)[:count] for column in zip(*blocks, strict=True))
    rows = np.broadcast_to(order[:, None], neighbours.shape)
    edge = (rows != neighbours) & (scores > 1e-12)
    graph = sparse.csr_array((scores[edge].astype(float), (rows[edge], neighbours[edge])), shape=(count, count))
    return graph.maximum(graph.T)


def _second_eigenvector(graph: Any, degrees: np.ndarray) -> np.ndarray:
    """Of the random walk on the graph. With several components, it is any vector that is constant on each."""
    from scipy import linalg, sparse

    root, count = np.sqrt(degrees), len(degrees)
    first = root / np.linalg.norm(root)
    if isinstance(graph, np.ndarray):
        deflated = graph / np.outer(root, root) - 2 * np.outer(first, first)
        return linalg.lapack.dsyevr(deflated, range="I", il=count, iu=count)[1][:, 0] / root
    operator = sparse.linalg.LinearOperator(
        graph.shape, lambda x: graph @ (x / root) / root - 2 * first * (first @ x), dtype=float
    )
    start = np.random.default_rng(0).normal(size=count)
    return sparse.linalg.eigsh(operator, k=1, which="LA", v0=start, tol=1e-2)[1][:, 0] / root


def bisect(graph: Any) -> tuple[np.ndarray, np.ndarray]:
    """The two sides of the best normalised cut along the second eigenvector. Each has an eighth or more."""
    degrees = graph.sum(axis=1) + 1e-12
    count = len(degrees)
    order = np.argsort(_second_eigenvector(graph, degrees))
    rank = np.argsort(order)
    rows, columns = graph.nonzero()
    to_earlier = np.bincount(rank[rows], graph[rows, columns] * (rank[columns] < rank[rows]), count) if len(rows) else 0
    cut = np.cumsum(degrees[order] - 2 * to_earlier)[:-1]
    volume, rest = np.cumsum(degrees[order])[:-1], np.cumsum(degrees[order[::-1]])[-2::-1]
    margin = count // 8
    split = 1 + margin + np.argmin((cut / volume + cut / rest)[margin : count - 1 - margin])
    return order[:split], order[split:]


def spectral_clusters(graph: Any, size: int) -> np.ndarray:
    """The nodes of a sparse graph in clusters of at most `size`, a row each, padded with -1."""
    clusters, pending = [], [(np.arange(graph.shape[0]), graph)]
    while pending:
        nodes, part = pending.pop()
        if len(nodes) <= size:
            clusters.append([*nodes, *[-1] * (size - len(nodes))])
            continue
        if len(nodes) <= DENSE and not isinstance(part, np.ndarray):
            part = part.toarray()
        pending += [(nodes[side], part[side][:, side]) for side in bisect(part)]
    return np.array(clusters, np.int32)
