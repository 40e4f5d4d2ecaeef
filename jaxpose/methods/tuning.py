"""Tune DINOv2's last blocks together with a linear head, by optax. The blocks before them run once a copy."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree
from pydantic import Field

from jaxpose.heads import circular
from jaxpose.heads.linear import LinearHead
from jaxpose.methods.linear import Bumps
from jaxpose.methods.parts import (
    Choice,
    Data,
    FeatureRows,
    Learner,
    Method,
    Params,
    Prior,
    Settings,
    Stored,
    Training,
    require,
)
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
    cells = 4

    tuned_blocks: Annotated[int, Field(ge=0)] = 0
    steps: Annotated[int, Field(ge=2)] = 600
    learning_rate: Annotated[float, Field(gt=0, lt=1)] = 1.2e-3

    def adapt(self, method: Method, data: Data) -> Settings:
        require(isinstance(method.head, Bumps), "tuned_blocks needs the circular head, so leave bins out")
        return {}

    def fit_encoder(self, method: Method, params: Params, draw: Callable[[int], PyTree], key: Array) -> PatchParams:
        blocks = params.backbone.blocks
        require(self.tuned_blocks <= len(blocks), f"the backbone has only {len(blocks)} blocks to tune")
        own = params.encoder or PatchParams({})
        last = range(len(blocks))[-self.tuned_blocks :]
        blank = {str(i): adapters.blank(blocks[i], RANK, jax.random.fold_in(key, i)) for i in last}
        return own._replace(adapters={**blank, **own.adapters})

    def stored(self, method: Method, params: Params, inputs: Array) -> Stored:
        trunk, summary = cast(Patches, method.encoder).trunk(params, inputs)
        inherited = super().stored(method, params, inputs).inherited if params.head else jnp.zeros(0)
        return Stored(trunk.astype(jnp.float16), summary[None], inherited)

    def learner(
        self, method: Method, params: Params, features: FeatureRows, prior: Prior | None, key: Array
    ) -> Learner:
        return _TuningLearner(method, devices.replicate(params), features, prior, key)

    def optimiser(self) -> Any:
        # Imported here, since prediction does not need it and starts sooner without.
        import optax

        warm = max(1, self.steps // 10)
        rise = optax.linear_schedule(self.learning_rate / warm, self.learning_rate, warm)
        rate = optax.join_schedules([rise, optax.linear_schedule(self.learning_rate, 0.0, self.steps - warm)], [warm])
        return optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(rate, weight_decay=WEIGHT_DECAY))


def unit(width_deg: float) -> float:
    """Tuning brings the coefficients near 1, as in their own units they would drown in the first steps' noise."""
    return float(np.max(circular.targets(np.zeros(1), width_deg=width_deg)))


def _outputs(method: Method, params: Params, trunks: Array, seeds: Array | None = None) -> Array:
    """Seeds turn dropout on."""
    encoder = cast(Patches, method.encoder)

    def one(trunk: Array, seed: Array | None) -> Array:
        tokens = encoder.tokens(params, trunk)
        if seed is not None:
            tokens *= jax.random.bernoulli(jax.random.key(seed), 1 - DROPOUT, tokens.shape) / (1 - DROPOUT)
        return params.head(encoder.describe(params.encoder, tokens))

    return jax.vmap(one)(trunks, seeds)


def _with(params: Params, tuned: Params) -> Params:
    return Params(params.backbone, params.encoder._replace(adapters=tuned.encoder), tuned.head)


def _step(
    method: Method, params: Params, tuned: Params, state: PyTree, trunks: Array, targets: Array, seeds: Array
) -> Any:
    def loss(tuned: Params) -> Array:
        misses = _outputs(method, _with(params, tuned), trunks, seeds) - jnp.nan_to_num(targets)
        return jnp.mean(jnp.sum(misses**2 * ~jnp.isnan(targets), axis=1))

    updates, state = cast(Tuning, method.training).optimiser().update(jax.grad(loss)(tuned), state, tuned)
    return jax.tree.map(jnp.add, tuned, updates), state


@dataclass(frozen=True)
class _TuningLearner(Learner):
    method: Method
    params: Params
    features: FeatureRows
    prior: Prior | None
    key: Array

    def _first_head(self, outputs: int) -> LinearHead:
        encoder, trunk = cast(Patches, self.method.encoder), self.features.take(np.arange(1))[0]
        kernel = np.zeros((*jax.eval_shape(encoder.describe, self.params.encoder, trunk).shape, outputs), np.float32)
        if self.prior is None:
            return LinearHead(kernel, np.zeros(outputs, np.float32))
        kernel[-self.prior.head.inputs :] = self.prior.head.kernel[...]
        return LinearHead(kernel, self.prior.head.bias[...])

    def fit(self, train: Labels, choices: Sequence[Choice]) -> Params:
        tuning, head, batch = cast(Tuning, self.method.training), cast(Bumps, self.method.head), devices.round_up(BATCH)
        random, scale = np.random.default_rng(np.asarray(jax.random.key_data(self.key))), unit(head.width_deg)
        targets, draws = head.targets(train) / scale, tuning.steps * batch
        order = np.concatenate([random.permutation(len(targets)) for _ in range(-(-draws // len(targets)))])
        tuned = Params(
            None, self.params.encoder.adapters, jax.tree.map(lambda x: x / scale, self._first_head(targets.shape[1]))
        )
        tuned, state = devices.replicate((tuned, tuning.optimiser().init(tuned)))
        step = functools.partial(devices.spread(_step, 1), self.method, self.params)
        with progress("Tuning", tuning.steps) as advance:
            for chosen in order[:draws].reshape(tuning.steps, batch):
                seeds = random.integers(2**31, size=batch, dtype=np.int32)
                inputs = devices.split((self.features.take(train.rows[chosen]), targets[chosen], seeds))
                # Waiting here, not after the step, reads the next batch while the device works.
                tuned, state = step(*jax.block_until_ready((tuned, state)), *inputs)
                advance(1)
        fitted = jax.device_get(_with(self.params, tuned))
        return fitted._replace(head=jax.tree.map(lambda x: x * scale * head.by_output(choices)[2], fitted.head))

    def held_out(self, train: Labels, query_rows: np.ndarray, strength: float) -> tuple[np.ndarray, np.ndarray]:
        fitted, batch = devices.replicate(self.fit(train, [Choice(strength)] * 3)), devices.round_up(BATCH)
        apply = functools.partial(devices.spread(_outputs, 1), self.method, fitted)
        batches = devices.pad(query_rows, devices.round_up(len(query_rows), batch)).reshape(-1, batch)
        outputs = np.concatenate([apply(devices.split(self.features.take(rows))) for rows in batches])[
            : len(query_rows)
        ]
        return outputs, np.zeros_like(outputs)
