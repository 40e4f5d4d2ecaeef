"""How a linear head is fitted in the dual, where the cost follows the samples and not the features.

A head brings a block solver: `solve(gram, targets, offset, strength) -> Solution`, for outputs `gram @ dual +
offset`. Rows whose targets are all zero take no part. Few samples are one block. Many are streamed block by block.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpose.heads.linear import Solver
from jaxpose.nets.transformer import fast_dtype, product
from jaxpose.runtime import devices

# Gives some rows of the feature matrix, in a range of its columns.
Read = Callable[[np.ndarray, slice], np.ndarray]

TILE_ROWS, TILE_COLUMNS = 1024, 4096
# With few rows, slabs of this many values are wider than a tile's usual columns, and take fewer reads.
SLAB_VALUES = 2**23
PROBE_ROWS = 256
# Over this many features, the errors of rounding them to bfloat16 average out in the Gram matrix.
WIDE = 16_384


def _centred(features: Array, mean: Array) -> Array:
    return features.astype(jnp.float32) - mean[None]


@jax.jit
def _moments(features: Array) -> tuple[Array, Array]:
    mean = features.mean(axis=0, dtype=jnp.float32)
    return mean, jnp.sum(_centred(features, mean) ** 2) / len(features)


def _operands(dtype: str, features: Array, mean: Array) -> tuple[Array, Array]:
    """A program of its own, or XLA would fold the transposition into the product, which halves its rate."""
    tile = _centred(features, mean).astype(dtype)
    return tile, tile.T


def _add_inner(total: Array, left: Array, right: Array) -> Array:
    return total + product(left, right, left.dtype)


def _project(features: Array, mean: Array, kernel: Array) -> Array:
    return jnp.dot(_centred(features, mean), kernel, precision="highest")


def _add_weighted(total: Array, features: Array, mean: Array, dual: Array) -> Array:
    return total + jnp.dot(dual.T, _centred(features, mean), precision="highest")


def _zeros(*shape: int) -> Array:
    return devices.replicate(np.zeros(shape, np.float32))


def _cuts(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def _even_share(length: int, most: int) -> int:
    return -(-length // -(-length // most))


def _padded(array: np.ndarray, *shape: int) -> np.ndarray:
    extra = [(0, wanted - length) for wanted, length in zip(shape, array.shape, strict=True)]
    return array if array.shape == shape else np.pad(array, extra)


class Design:
    """Features that are read in tiles, centred, scaled to unit mean square length, and given a constant 1.

    So a strength means the same for any features. Each product reads each tile once, and uses all devices.
    """

    def __init__(self, read: Read, count: int) -> None:
        self.read, self.count = read, count
        self.width = read(np.arange(1), slice(None)).shape[1]
        columns = np.clip(SLAB_VALUES // count, TILE_COLUMNS, 4 * TILE_COLUMNS)
        self.tile = devices.round_up(_even_share(count, TILE_ROWS), 16), _even_share(self.width, int(columns))
        self.slabs = _cuts(self.width, self.tile[1])
        # Any centre near the mean serves, since the bias makes up the rest.
        probe = np.random.default_rng(0).permutation(count)[:PROBE_ROWS]
        parts = (_padded(read(probe, slab), len(probe), self.tile[1]) for slab in self.slabs)
        means, variances = zip(*(jax.device_get(_moments(part)) for part in parts), strict=True)
        self.mean, self.variance = np.concatenate(means)[: self.width], float(sum(variances)) or 1.0
        self._means = devices.replicate(list(means))

    def _load(self, rows: np.ndarray, slab: slice, height: int | None = None) -> Array:
        height = height or self.tile[0]
        return devices.split(_padded(self.read(devices.pad(rows, height), slab), height, self.tile[1]))

    def gram(self, rows: np.ndarray) -> Float[np.ndarray, "n n"]:
        # Only the tiles on and below the diagonal are computed, so a few small ones save more than one large one.
        height = devices.round_up(_even_share(len(rows), int(np.clip(len(rows) // 3, 256, TILE_ROWS))), 16)
        dtype = fast_dtype() if self.width >= WIDE else "float32"
        chunks, add_inner = _cuts(len(rows), height), devices.spread(_add_inner, donated=(0,))
        sums = {(down, across): _zeros(height, height) for down in range(len(chunks)) for across in range(down + 1)}
        for slab, mean in zip(self.slabs, self._means, strict=True):
            tiles = [
                devices.spread(_operands, 1)(dtype, self._load(rows[chunk], slab, height), mean) for chunk in chunks
            ]
            # Waiting here lets reading overlap the products, yet run no more than one slab ahead.
            for down, across in jax.block_until_ready(sums):
                sums[down, across] = add_inner(sums[down, across], tiles[down][0], tiles[across][1])
        gram = np.empty((len(rows), len(rows)), np.float32)
        for (down, across), total in sums.items():
            part = gram[chunks[down], chunks[across]]
            part[...] = np.asarray(total)[: part.shape[0], : part.shape[1]] / self.variance + 1
            gram[chunks[across], chunks[down]] = part.T
        return gram

    def weights(self, rows: np.ndarray, dual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel and bias, for raw features, that dual coefficients stand for."""
        chunks, outputs = _cuts(len(rows), self.tile[0]), dual.shape[1]
        parts = devices.split([_padded(dual[chunk] / self.variance, self.tile[0], outputs) for chunk in chunks])
        add_weighted, totals = devices.spread(_add_weighted, donated=(0,)), list[Array]()
        for slab, mean in zip(self.slabs, self._means, strict=True):
            total = _zeros(outputs, self.tile[1])
            for chunk, part in zip(chunks, parts, strict=True):
                total = add_weighted(total, self._load(rows[chunk], slab), mean, part)
            jax.block_until_ready(totals[-1:])
            totals.append(total)
        kernel = np.ascontiguousarray(np.concatenate(jax.device_get(totals), axis=1).T[: self.width])
        return kernel, dual.sum(axis=0) - self.mean @ kernel

    def outputs(self, rows: np.ndarray, kernel: np.ndarray, bias: np.ndarray) -> Float[np.ndarray, "n outputs"]:
        outputs = np.tile(bias + self.mean @ kernel, (len(rows), 1))
        for slab, mean in zip(self.slabs, self._means, strict=True):
            part = devices.replicate(_padded(kernel[slab], self.tile[1], len(bias)))
            for chunk in _cuts(len(rows), self.tile[0]):
                step = devices.spread(_project)(self._load(rows[chunk], slab), mean, part)
                outputs[chunk] += np.asarray(step)[: len(outputs[chunk])]
        return outputs


def solve_block(
    solve: Solver, gram: np.ndarray, targets: np.ndarray, offset: np.ndarray, strength: float
) -> tuple[np.ndarray, bool]:
    """Run a solver on one of a few padded sizes, so that folds and blocks share a compiled program."""
    extra = (0, -len(gram) % 256)
    wanted, given = (jnp.asarray(np.pad(x, (extra, (0, 0))), jnp.float32) for x in (targets, offset))
    solution = solve(jnp.asarray(np.pad(gram, (extra, extra))), wanted, given, strength)
    return np.asarray(solution.dual)[: len(gram)], bool(solution.converged)


def solve_streamed(
    solve: Solver,
    design: Design,
    rows: np.ndarray,
    targets: np.ndarray,
    strength: float,
    *,
    slack: np.ndarray | None = None,
    tolerance: float = 0.05,
    max_passes: int = 30,
    on_block: Callable[[int], None] = lambda rows: None,
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The kernel, the bias and whether they converged, by block coordinate ascent, holding one block at a time.

    It stops when a whole pass moves the outputs by less than `tolerance`, relative to the targets. `slack` adds so
    many strengths to each row's own entry in the Gram matrix.
    """
    random = np.random.default_rng(0)
    dual = np.zeros(targets.shape, np.float32)
    kernel, bias = np.zeros((design.width, targets.shape[1]), np.float32), np.zeros(targets.shape[1], np.float32)
    for _ in range(max_passes):
        # Fixed blocks could keep their Gram matrices, but would undo each other's work for hundreds of passes.
        blocks = np.array_split(random.permutation(len(rows)), -(-len(rows) // design.tile[0]))
        moved, solved, mean_kernel, mean_bias = 0.0, True, np.zeros_like(kernel), np.zeros_like(bias)
        for block in blocks:
            gram = design.gram(rows[block])
            offset = design.outputs(rows[block], kernel, bias) - gram @ dual[block]
            loose = gram if slack is None else gram + np.diag(strength * slack[block])
            update, converged = solve_block(solve, loose, targets[block], offset, strength)
            step = update - dual[block]
            kernel_step, bias_step = design.weights(rows[block], step)
            kernel, bias, dual[block] = kernel + kernel_step, bias + bias_step, update
            # The mean over a pass cancels each step's lean toward its own block.
            mean_kernel, mean_bias = mean_kernel + kernel / len(blocks), mean_bias + bias / len(blocks)
            moved, solved = moved + float(np.sum(np.square(gram @ step))), solved and converged
            on_block(len(block))
        if moved <= tolerance**2 * np.sum(np.square(targets)):
            return mean_kernel, mean_bias, solved
    return mean_kernel, mean_bias, False
