"""The loss, the optimiser and one step of tuning. All of it is pure."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PyTree

from jaxpose.features import readout
from jaxpose.features.readout import Readout
from jaxpose.geometry import rotations
from jaxpose.nets import adapters
from jaxpose.nets.dinov2 import Dinov2
from jaxpose.nets.merging import Tokens
from jaxpose.runtime import devices

Grid = tuple[int, int]
TUNED = range(6, 12)
RANK = 32
# So few crops at once stay in a CPU's cache.
SMALL_BATCH = 4
ADAPTER_RATE = 4e-4
READOUT_RATE = 7e-5
DROPOUT = 0.15
RIDGE = 0.5
TARGET_WIDTH_DEG = 3.5
# Of azimuth, elevation, roll and the matrix.
LOSS_WEIGHTS = (1.0, 0.5, 0.4, 0.5)
# High harmonics learn the renders' own few views, and are noise on photographs. So each angle's log density is
# blurred this much in the end.
SMOOTHING_DEG = (12.0, 10.0, 4.0)
# By output, the first biases that say that most views are level and upright: cosines of elevation and roll.
_USUAL = {2 * readout.HARMONICS + k: 0.45 for k in range(6)} | {4 * readout.HARMONICS + k: 0.35 for k in range(4, 12)}
_AXES_DEG = (readout.AZIMUTHS_DEG, readout.ELEVATIONS_DEG, readout.ROLLS_DEG)


class Weights(NamedTuple):
    adapters: Mapping[str, adapters.Adapter]
    # It reads summaries less their mean.
    readout: Readout


class State(NamedTuple):
    weights: Weights
    averaged: Weights
    optimiser: PyTree
    mean_summary: Array
    step: Array


def targets(angles_deg: Array) -> readout.Belief:
    """What to believe of one example. It is flat where the angles are NaN."""
    known = ~jnp.isnan(angles_deg[0])
    angles_deg = jnp.nan_to_num(angles_deg)
    sharpness = known / np.deg2rad(TARGET_WIDTH_DEG) ** 2
    azimuth, elevation, roll = (
        jax.nn.softmax(sharpness * jnp.cos(jnp.deg2rad(axis - angles_deg[i]))) for i, axis in enumerate(_AXES_DEG)
    )
    return readout.Belief(azimuth, elevation, roll, known * rotations.from_angles(*angles_deg))


def _optimiser() -> optax.GradientTransformation:
    muon = optax.contrib.muon(ADAPTER_RATE, beta=0.9, weight_decay=0.1, consistent_rms=0.2)
    adam = optax.adamw(READOUT_RATE, b2=0.99, weight_decay=1.0)
    both = optax.multi_transform({"muon": muon, "adam": adam}, Weights("muon", "adam"))  # type: ignore[arg-type]
    return optax.chain(optax.clip_by_global_norm(10.0), both)


@functools.partial(devices.spread, static=1)
def trunk(merge: float, net: Dinov2, crops: Array) -> Tokens:
    """The input of the first tuned block."""
    frozen = functools.partial(net.advance, numbers=range(TUNED.start), merge=merge)
    return jax.lax.map(lambda crop: frozen(Tokens.of(net.embed(crop))), crops, batch_size=SMALL_BATCH)


@functools.partial(jax.jit, static_argnums=0)
def summaries(grid: Grid, net: Dinov2, tokens: Tokens) -> Array:
    """From the trunk's tokens to what a readout reads."""

    def summary(x: Tokens) -> Array:
        return readout.summarise(net.finish(net.advance(x, TUNED)), grid)

    return jax.lax.map(summary, tokens, batch_size=SMALL_BATCH)


def start(net: Dinov2, summaries: Array, angles_deg: Array) -> State:
    """Blank adapters, and a readout by ridge, so that the first gradients do not disturb the features at random."""
    mean = summaries.mean(axis=0)
    centred = summaries - mean[None]
    phases = jnp.deg2rad(angles_deg)[:, :, None] * np.arange(1, readout.HARMONICS + 1)[None, None]
    # To first order, a log density's coefficients are twice the mean harmonics. Elevations fill too little of a circle.
    harmonics = 2 * jnp.concatenate([jnp.cos(phases), jnp.sin(phases)], axis=-1) * np.array([1, 0, 1])[None, :, None]
    harmonics *= np.tile(np.arange(readout.HARMONICS) < 4, 2)[None, None]
    matrices = rotations.from_angles(*angles_deg.T)
    goals = jnp.nan_to_num(jnp.concatenate([x.reshape(len(centred), -1) for x in (harmonics, matrices)], axis=1))
    gram = centred @ centred.T
    ridge = RIDGE * jnp.mean(jnp.diag(gram)) * jnp.eye(len(gram))
    kernel = centred.T @ jax.scipy.linalg.solve(gram + ridge, goals - goals.mean(axis=0)[None], assume_a="pos")
    blank = {str(i): adapters.blank(net.blocks[i], RANK, jax.random.key(i)) for i in TUNED}
    bias = goals.mean(axis=0).at[np.array(list(_USUAL))].add(np.array(list(_USUAL.values())))
    return resumed(Weights(blank, Readout(kernel, bias)), mean, jnp.zeros((), jnp.int32))


def resumed(weights: Weights, mean_summary: Array, step: Array) -> State:
    return State(weights, weights, _optimiser().init(weights), mean_summary, step)


def _shifted(head: Readout, shift: Array) -> Readout:
    """The readout that gives the same answers for summaries less `shift`."""
    return Readout(head.kernel, head.bias + shift @ head.kernel)


def _pairs(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The tokens in pairs of neighbours, with the class token alone; and for each token, its pair."""
    patches = np.arange(1, grid[0] * grid[1] + 1).reshape(grid)
    patches[1::2] = patches[1::2, ::-1].copy()
    snake = np.concatenate([[0, 0], np.pad(patches.ravel(), (0, patches.size % 2), mode="edge")])
    return snake.reshape(-1, 2), np.unique(snake, return_index=True)[1] // 2


@functools.partial(devices.spread, static=3)
def step(
    grid: Grid, thin: bool, merge: float, net: Dinov2, state: State, tokens: Tokens, angles_deg: Array, pace: float
) -> tuple[State, Array]:
    """The next state, and the four mean losses. `pace` scales the learning rates.

    With `thin`, one of each two neighbouring patches stands for both in the tuned blocks, which halves their work.
    """
    (pairs, pair_of), count = _pairs(grid), len(angles_deg)
    if thin:
        sides = jax.random.bernoulli(jax.random.key(-1 - state.step), shape=(count, len(pairs)))
        tokens = jax.vmap(lambda x, side: Tokens(x[jnp.where(side, *pairs.T)], pair_of))(tokens.values, sides)
    prepared = adapters.prepare_all(net, state.weights.adapters)

    def losses(head: Readout, x: Tokens, angles_deg: Array, key: Array) -> tuple[Array, Array]:
        centred = readout.summarise(net.finish(x), grid) - state.mean_summary
        kept = jax.random.bernoulli(key, 1 - DROPOUT, centred.shape)
        *logits, matrix = readout.scores(head, centred * kept / (1 - DROPOUT))
        *bumps, true_matrix = targets(angles_deg)
        entropies = [optax.softmax_cross_entropy(*pair) for pair in zip(logits, bumps, strict=True)]
        return jnp.stack([*entropies, jnp.sum((matrix - true_matrix) ** 2)]), centred

    def loss(weights: Weights, batch: PyTree) -> tuple[Array, PyTree]:
        x, *labels = batch
        x = adapters.advance(net, weights.adapters, prepared, x, merge)
        outputs = jax.vmap(functools.partial(losses, weights.readout))(x, *labels)
        parts, centred = (y.sum(axis=0) / count for y in outputs)
        return parts @ np.array(LOSS_WEIGHTS), (parts, centred)

    def accumulate(total: Weights, batch: PyTree) -> tuple[Weights, PyTree]:
        gradient, parts = jax.grad(loss, has_aux=True)(state.weights, batch)
        return jax.tree.map(jnp.add, total, gradient), parts

    keys = jax.random.split(jax.random.key(state.step), count)
    batches = jax.tree.map(lambda x: x.reshape(-1, SMALL_BATCH, *x.shape[1:]), (tokens, angles_deg, keys))
    gradient, (parts, centred) = jax.lax.scan(accumulate, jax.tree.map(jnp.zeros_like, state.weights), batches)
    updates, optimiser = _optimiser().update(gradient, state.optimiser, state.weights)
    weights = optax.apply_updates(state.weights, optax.tree.scale(pace, updates))
    # The average spans about the last tenth of the steps so far.
    averaged = optax.incremental_update(weights, state.averaged, 10 / (state.step + 10))
    # Adam learns best from centred inputs. So the mean follows the summaries, and the biases make up for it.
    shift = 0.05 * centred.sum(axis=0)
    weights, averaged = (w._replace(readout=_shifted(w.readout, shift)) for w in (weights, averaged))
    return State(weights, averaged, optimiser, state.mean_summary + shift, state.step + 1), parts.sum(axis=0)


def arrays(state: State) -> dict[str, np.ndarray]:
    """The averaged weights by name, with a smoothed readout of plain summaries."""
    spread = np.outer(np.deg2rad(SMOOTHING_DEG), np.tile(np.arange(1, readout.HARMONICS + 1), 2))
    damping = np.append(np.exp(-0.5 * spread**2), np.ones(9)).astype(np.float32)
    kernel, bias = (np.asarray(x) * damping for x in state.averaged.readout)
    # The bias makes up for the kernel as it is stored.
    kernel = kernel.astype(np.float16)
    named = {"readout/kernel": kernel, "readout/bias": bias - np.asarray(state.mean_summary) @ kernel}
    for path, array in jax.tree.leaves_with_path(state.averaged.adapters):
        named[f"adapters/{jax.tree_util.keystr(path, simple=True, separator='/')}"] = np.asarray(array, np.float16)
    return named
