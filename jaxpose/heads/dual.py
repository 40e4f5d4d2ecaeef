"""Linear heads, and how either is fitted in the dual, where the cost follows the samples and not the features.

A head brings a block solver: `solve(gram, targets, offset, strength) -> Solution`, for outputs `gram @ dual +
offset`. Rows whose targets are all zero take no part. Few samples are one block. Many are streamed block by block.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxpose import devices

# Gives the feature vectors of some rows.
Read = Callable[[np.ndarray], np.ndarray]

CHUNK_BYTES = 2**27
STREAM_BLOCK_ROWS = 1024


class LinearHead(nnx.Module):
    def __init__(self, kernel: ArrayLike, bias: ArrayLike) -> None:
        self.kernel, self.bias = nnx.Param(kernel), nnx.Param(bias)

    def __call__(self, features: Float[ArrayLike, " d"]) -> Float[Array, " outputs"]:
        return jnp.dot(jnp.asarray(features, jnp.float32), self.kernel[...], precision="highest") + self.bias[...]


class Solution(NamedTuple):
    dual: Float[Array, "n outputs"]
    converged: Bool[Array, ""]


Solver = Callable[[Array, Array, Array, float], Solution]


def _centred(features: Array, mean: Array) -> Array:
    return features.astype(jnp.float32) - mean[None]


def _inner(left: Array, right: Array, mean: Array) -> Array:
    return jnp.dot(_centred(left, mean), _centred(right, mean).T, precision="highest")


def _project(features: Array, mean: Array, kernel: Array) -> Array:
    return jnp.dot(_centred(features, mean), kernel, precision="highest")


def _accumulate(kernel: Array, features: Array, mean: Array, dual: Array) -> Array:
    return kernel + jnp.dot(dual.T, _centred(features, mean), precision="highest").T


class Design:
    """Features that are read in chunks, centred, scaled to unit mean square length, and given a constant 1.

    So a strength means the same for any features. The products are spread over all devices.
    """

    def __init__(self, read: Read, count: int) -> None:
        self.read, self.count = read, count
        self.width = read(np.arange(1)).shape[1]
        most = int(np.clip(CHUNK_BYTES // (4 * self.width), 1, STREAM_BLOCK_ROWS))
        self.chunk_rows = devices.round_up(min(most, devices.round_up(count, 64)))
        # Any centre near the mean serves, since the bias makes up the rest.
        probe = read(np.linspace(0, count - 1, min(count, most)).astype(int)).astype(np.float32)
        self.mean = probe.mean(axis=0)
        self.variance = float(np.mean(np.sum(np.square(probe - self.mean), axis=1))) or 1.0
        self._mean = devices.replicate(self.mean)

    def _chunks(self, count: int) -> list[slice]:
        return [slice(start, min(start + self.chunk_rows, count)) for start in range(0, count, self.chunk_rows)]

    def _load(self, rows: np.ndarray) -> np.ndarray:
        return self.read(devices.pad(rows, self.chunk_rows))

    def gram(self, rows: np.ndarray) -> Float[np.ndarray, "n n"]:
        gram = np.empty((len(rows), len(rows)), np.float32)
        chunks = self._chunks(len(rows))
        for index, down in enumerate(chunks):
            left = devices.split(self._load(rows[down]))
            for across in chunks[: index + 1]:
                tile = devices.spread(_inner)(left, devices.replicate(self._load(rows[across])), self._mean)
                gram[down, across] = np.asarray(tile)[: len(rows[down]), : len(rows[across])] / self.variance + 1
                gram[across, down] = gram[down, across].T
        return gram

    def weights(self, rows: np.ndarray, dual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel and bias, for raw features, that dual coefficients stand for."""
        total = devices.replicate(np.zeros((self.width, dual.shape[1]), np.float32))
        for chunk in self._chunks(len(rows)):
            part = np.pad(dual[chunk] / self.variance, ((0, self.chunk_rows - len(dual[chunk])), (0, 0)))
            features, part = devices.split((self._load(rows[chunk]), part))
            total = jax.block_until_ready(devices.spread(_accumulate)(total, features, self._mean, part))
        kernel = np.asarray(total)
        return kernel, dual.sum(axis=0) - self.mean @ kernel

    def outputs(self, rows: np.ndarray, kernel: np.ndarray, bias: np.ndarray) -> Float[np.ndarray, "n outputs"]:
        placed = devices.replicate(kernel)
        parts = [
            np.asarray(devices.spread(_project)(devices.split(self._load(rows[chunk])), self._mean, placed))
            for chunk in self._chunks(len(rows))
        ]
        return np.concatenate(parts)[: len(rows)] + (bias + self.mean @ kernel)[None]


def solve_block(
    solve: Solver, gram: np.ndarray, targets: np.ndarray, offset: np.ndarray, strength: float
) -> tuple[np.ndarray, bool]:
    """Run a solver on one of a few padded sizes, so that folds and blocks share a compiled program."""
    extra = (0, -len(gram) % 256)
    padded = np.pad(gram, (extra, extra)), *(np.pad(x, (extra, (0, 0))) for x in (targets, offset))
    solution = solve(*(jnp.asarray(x, jnp.float32) for x in padded), strength)  # type: ignore[call-arg]
    return np.asarray(solution.dual)[: len(gram)], bool(solution.converged)


def solve_streamed(
    solve: Solver,
    design: Design,
    rows: np.ndarray,
    targets: np.ndarray,
    strength: float,
    *,
    tolerance: float = 0.02,
    max_passes: int = 50,
    on_block: Callable[[int], None] = lambda rows: None,
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The kernel, the bias and whether they converged, by block coordinate ascent. Memory is linear in the rows.

    It stops when a whole pass moves the outputs by less than `tolerance`, relative to the targets.
    """
    random = np.random.default_rng(0)
    # Shuffled blocks each resemble the whole set, which is what makes few passes enough.
    blocks: Sequence[np.ndarray] = np.array_split(random.permutation(len(rows)), -(-len(rows) // STREAM_BLOCK_ROWS))
    grams = [design.gram(rows[block]) for block in blocks]
    dual = np.zeros(targets.shape, np.float32)
    kernel, bias = np.zeros((design.width, targets.shape[1]), np.float32), np.zeros(targets.shape[1], np.float32)
    for _ in range(max_passes):
        moved, solved = 0.0, True
        for index in random.permutation(len(blocks)):
            block, gram = blocks[index], grams[index]
            offset = design.outputs(rows[block], kernel, bias) - gram @ dual[block]
            update, converged = solve_block(solve, gram, targets[block], offset, strength)
            step = update - dual[block]
            kernel_step, bias_step = design.weights(rows[block], step)
            kernel, bias, dual[block] = kernel + kernel_step, bias + bias_step, update
            moved, solved = moved + float(np.sum(np.square(gram @ step))), solved and converged
            on_block(len(block))
        if moved <= tolerance**2 * np.sum(np.square(targets)):
            return kernel, bias, solved
    return kernel, bias, False
