"""Tune DINOv2's last blocks together with a circular head, by optax. The blocks before them run once a view."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from jaxpose.features.layout import pool
from jaxpose.heads import circular
from jaxpose.methods.base import FeatureRows, Labels, Learner
from jaxpose.nets import adapters, transformer
from jaxpose.nets.dinov2 import Dinov2
from jaxpose.runtime import devices
from jaxpose.runtime.progress import progress

BATCH = 32
CELLS = 4
RANK = 32
DROPOUT = 0.2
WEIGHT_DECAY = 0.05
# Scales the pooled tokens so that one learning rate suits the head and the adapters.
HEAD_GAIN = 0.05


class TunedHead(NamedTuple):
    # By the number of the block, as text.
    adapters: Mapping[str, adapters.Adapter]
    linear: circular.CircularHead


class Schedule(NamedTuple):
    blocks: int
    steps: int
    learning_rate: float
    width_deg: float
    # Rows and columns of patches.
    grid: tuple[int, int]


def trunk(net: Dinov2, pixels: Array, tuned_blocks: int) -> Float[Array, "tokens d"]:
    return transformer.run(list(net.blocks)[:-tuned_blocks], net.embed(pixels))


def coefficients(net: Dinov2, head: TunedHead, tokens: Array, grid: tuple[int, int], key: Array | None = None) -> Array:
    """From the trunk's tokens to the score's Fourier coefficients. A key turns dropout on."""
    x = tokens.astype(jnp.float32)
    for index in sorted(head.adapters, key=int):
        x = adapters.run(net.blocks[int(index)], head.adapters[index], x)
    x = net.norm(x)[1:]
    if key is not None:
        x = jnp.where(jax.random.bernoulli(key, 1 - DROPOUT, x.shape), x / (1 - DROPOUT), 0.0)
    return head.linear(pool(x.reshape(*grid, -1), CELLS).ravel() * HEAD_GAIN * (384 / x.shape[-1]))


def _optimiser(schedule: Schedule) -> Any:
    # Imported here, since prediction does not need it and starts sooner without.
    import optax

    warm = max(1, schedule.steps // 10)
    rise = optax.linear_schedule(schedule.learning_rate / warm, schedule.learning_rate, warm)
    fall = optax.linear_schedule(schedule.learning_rate, 0.0, schedule.steps - warm)
    rate = optax.join_schedules([rise, fall], [warm])
    return optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(rate, weight_decay=WEIGHT_DECAY))


def _step(
    schedule: Schedule, net: Dinov2, head: TunedHead, state: PyTree, tokens: Array, targets: Array, seeds: Array
) -> tuple[TunedHead, PyTree]:
    def loss(head: TunedHead) -> Array:
        outputs = jax.vmap(lambda x, seed: coefficients(net, head, x, schedule.grid, jax.random.key(seed)))(
            tokens, seeds
        )
        return jnp.mean(jnp.sum((outputs - targets) ** 2, axis=1))

    updates, state = _optimiser(schedule).update(jax.grad(loss)(head), state, head)
    return jax.tree.map(jnp.add, head, updates), state


def _batch_coefficients(grid: tuple[int, int], net: Dinov2, head: TunedHead, tokens: Array) -> Array:
    return jax.vmap(lambda x: coefficients(net, head, x, grid))(tokens)


class TuningLearner(Learner):
    def __init__(self, net: Dinov2, schedule: Schedule, features: FeatureRows, key: Array) -> None:
        self.net, self.schedule, self.features, self.key = devices.replicate(net), schedule, features, key
        self.batch = devices.round_up(BATCH)

    def _blank(self) -> TunedHead:
        last = range(len(self.net.blocks))[-self.schedule.blocks :]
        blank = {str(i): adapters.blank(self.net.blocks[i], RANK, jax.random.fold_in(self.key, i)) for i in last}
        kernel = jnp.zeros((CELLS**2 * self.net.positions.shape[1], 2 * circular.HARMONICS))
        return TunedHead(blank, circular.CircularHead(kernel, jnp.zeros(kernel.shape[1])))

    def fit(self, train: Labels, strength: float) -> TunedHead:
        schedule, random = self.schedule, np.random.default_rng(np.asarray(jax.random.key_data(self.key)))
        targets = circular.targets(train.azimuth_deg, train.spread_deg, width_deg=schedule.width_deg)
        # Coefficients near 1, as in the linear heads' units they would drown in the first steps' noise.
        unit = np.abs(targets).max()
        draws = schedule.steps * self.batch
        order = np.concatenate([random.permutation(len(targets)) for _ in range(-(-draws // len(targets)))])
        head = self._blank()
        head, state = devices.replicate((head, _optimiser(schedule).init(head)))
        step = functools.partial(devices.spread(_step, 1), schedule, self.net)
        with progress("Tuning", schedule.steps) as advance:
            for chosen in order[:draws].reshape(schedule.steps, self.batch):
                seeds = random.integers(2**31, size=self.batch, dtype=np.int32)
                batch = devices.split((self.features.take(train.rows[chosen]), targets[chosen] / unit, seeds))
                # Waiting here, not after the step, reads the next batch while the device works.
                head, state = step(*jax.block_until_ready((head, state)), *batch)
                advance(1)
        return jax.device_get(head)

    def held_out(self, train: Labels, query_rows: np.ndarray, strength: float) -> np.ndarray:
        head = devices.replicate(self.fit(train, strength))
        apply = functools.partial(devices.spread(_batch_coefficients, 1), self.schedule.grid, self.net, head)
        batches = devices.pad(query_rows, devices.round_up(len(query_rows), self.batch)).reshape(-1, self.batch)
        outputs = [np.asarray(apply(devices.split(self.features.take(rows)))) for rows in batches]
        return np.concatenate(outputs)[: len(query_rows)]
