"""Tune DINOv2's last blocks together with a linear head, by optax. The blocks before them run once a copy."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree
from pydantic import Field

from jaxpose.heads.linear import LinearHead
from jaxpose.methods.linear import Bumps
from jaxpose.methods.parts import Data, FeatureRows, Learner, Method, Params, Settings, Training, require
from jaxpose.methods.patches import Patches, PatchParams
from jaxpose.nets import adapters
from jaxpose.records.labels import Labels
from jaxpose.runtime import devices
from jaxpose.runtime.progress import progress

BATCH = 32
RANK = 32
DROPOUT = 0.2
WEIGHT_DECAY = 0.05


@dataclass(frozen=True, kw_only=True)
class Tuning(Training):
    chosen_by = "tuned_blocks"

    tuned_blocks: Annotated[int, Field(ge=0)] = 0
    steps: Annotated[int, Field(ge=2)] = 600
    learning_rate: Annotated[float, Field(gt=0, lt=1)] = 1.2e-3

    def adapt(self, method: Method, data: Data) -> Settings:
        require(isinstance(method.head, Bumps), "tuned_blocks needs the circular head, so leave bins out")
        return {}

    def fit_encoder(self, method: Method, params: Params, draw: Callable[[int], PyTree], key: Array) -> PatchParams:
        blocks = params.backbone.blocks
        require(self.tuned_blocks <= len(blocks), f"the backbone has only {len(blocks)} blocks to tune")
        last = range(len(blocks))[-self.tuned_blocks :]
        return PatchParams({str(i): adapters.blank(blocks[i], RANK, jax.random.fold_in(key, i)) for i in last})

    def stored(self, method: Method, params: Params, inputs: Array) -> Array:
        return cast(Patches, method.encoder).trunk(params, inputs).astype(jnp.float16)

    def learner(self, method: Method, params: Params, features: FeatureRows, key: Array) -> Learner:
        return _TuningLearner(method, devices.replicate(params), features, key)

    def optimiser(self) -> Any:
        # Imported here, since prediction does not need it and starts sooner without.
        import optax

        warm = max(1, self.steps // 10)
        rise = optax.linear_schedule(self.learning_rate / warm, self.learning_rate, warm)
        rate = optax.join_schedules([rise, optax.linear_schedule(self.learning_rate, 0.0, self.steps - warm)], [warm])
        return optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(rate, weight_decay=WEIGHT_DECAY))


def _outputs(method: Method, params: Params, trunks: Array, seeds: Array | None = None) -> Array:
    """Seeds turn dropout on."""

    def one(trunk: Array, seed: Array | None) -> Array:
        def dropout(x: Array) -> Array:
            return (
                x
                if seed is None
                else x * jax.random.bernoulli(jax.random.key(seed), 1 - DROPOUT, x.shape) / (1 - DROPOUT)
            )

        return params.head(cast(Patches, method.encoder).finish(params, trunk, dropout))

    return jax.vmap(one)(trunks, seeds)


def _step(
    method: Method, net: PyTree, tuned: Params, state: PyTree, trunks: Array, targets: Array, seeds: Array
) -> Any:
    def loss(tuned: Params) -> Array:
        return jnp.mean(jnp.sum((_outputs(method, tuned._replace(backbone=net), trunks, seeds) - targets) ** 2, axis=1))

    updates, state = cast(Tuning, method.training).optimiser().update(jax.grad(loss)(tuned), state, tuned)
    return jax.tree.map(jnp.add, tuned, updates), state


@dataclass(frozen=True)
class _TuningLearner(Learner):
    method: Method
    params: Params
    features: FeatureRows
    key: Array

    def fit(self, train: Labels, strength: float) -> Params:
        tuning, batch = cast(Tuning, self.method.training), devices.round_up(BATCH)
        random = np.random.default_rng(np.asarray(jax.random.key_data(self.key)))
        targets = cast(Bumps, self.method.head).targets(train)
        # Coefficients near 1, as in the linear heads' units they would drown in the first steps' noise.
        unit = np.abs(targets).max()
        draws = tuning.steps * batch
        order = np.concatenate([random.permutation(len(targets)) for _ in range(-(-draws // len(targets)))])
        finish = cast(Patches, self.method.encoder).finish
        (width,) = jax.eval_shape(finish, self.params, self.features.take(train.rows[:1])[0]).shape
        tuned = Params(None, self.params.encoder, LinearHead(np.zeros((width, targets.shape[1])), 0 * targets[0]))
        tuned, state = devices.replicate((tuned, tuning.optimiser().init(tuned)))
        step = functools.partial(devices.spread(_step, 1), self.method, self.params.backbone)
        with progress("Tuning", tuning.steps) as advance:
            for chosen in order[:draws].reshape(tuning.steps, batch):
                seeds = random.integers(2**31, size=batch, dtype=np.int32)
                inputs = devices.split((self.features.take(train.rows[chosen]), targets[chosen] / unit, seeds))
                # Waiting here, not after the step, reads the next batch while the device works.
                tuned, state = step(*jax.block_until_ready((tuned, state)), *inputs)
                advance(1)
        return jax.device_get(tuned._replace(backbone=self.params.backbone))

    def held_out(self, train: Labels, query_rows: np.ndarray, strength: float) -> np.ndarray:
        apply = functools.partial(
            devices.spread(_outputs, 1), self.method, devices.replicate(self.fit(train, strength))
        )
        batch = devices.round_up(BATCH)
        batches = devices.pad(query_rows, devices.round_up(len(query_rows), batch)).reshape(-1, batch)
        return np.concatenate([apply(devices.split(self.features.take(rows))) for rows in batches])[: len(query_rows)]
