"""Tune DINOv2's last blocks together with a linear head, by optax. The blocks before them run once a copy."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree
from pydantic import Field

from jaxpose.heads import circular, tilted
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
from jaxpose.nets.merging import Tokens
from jaxpose.records.labels import Labels
from jaxpose.runtime import batching, devices
from jaxpose.runtime.progress import progress

BATCH = 32
RANK = 32
DROPOUT = 0.2
WEIGHT_DECAY = 0.05
# The final fit goes on from the one that held samples out, for this share of the steps.
FINAL_SHARE = 0.4
# In the loss. The azimuth comes first, and the matrix's entries are the largest of the outputs.
TILT_WEIGHT, MATRIX_WEIGHT = 0.3, 0.02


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
        return Stored(trunk._replace(values=trunk.values.astype(jnp.float16)), summary[None], inherited)

    def learner(
        self, method: Method, params: Params, features: FeatureRows, prior: Prior | None, key: Array
    ) -> Learner:
        return _TuningLearner(method, devices.replicate(params), features, prior, key)


def _optimiser() -> Any:
    """Its updates are for a learning rate of 1."""
    # Imported here, since prediction does not need it and starts sooner without.
    import optax

    return optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1.0, weight_decay=WEIGHT_DECAY))


def _rates(steps: int, highest: float) -> np.ndarray:
    """A short rise, and a straight fall."""
    return highest * np.interp(np.arange(steps), [-1, steps // 10, steps], [0, 1, 0]).astype(np.float32)


def unit(width_deg: float) -> float:
    """Tuning brings the coefficients near 1, as in their own units they would drown in the first steps' noise."""
    return float(np.max(circular.targets(np.zeros(1), width_deg=width_deg)))


def _outputs(method: Method, params: Params, tuned: Params, prepared: PyTree, trunks: Tokens, seeds: Any) -> Array:
    """Seeds turn dropout on."""
    encoder, net = cast(Patches, method.encoder), params.backbone

    def one(last: Tokens, seed: Array | None) -> Array:
        tokens = net.finish(last)
        if seed is not None:
            tokens *= jax.random.bernoulli(jax.random.key(seed), 1 - DROPOUT, tokens.shape) / (1 - DROPOUT)
        return tuned.head(encoder.describe(params.encoder, tokens))

    trunks = trunks._replace(values=trunks.values.astype(float))
    return jax.vmap(one)(adapters.advance(net, tuned.encoder, prepared, trunks, encoder.merge), seeds)


def _answers(method: Method, params: Params, tuned: Params, trunks: Tokens) -> Array:
    return _outputs(method, params, tuned, adapters.prepare_all(params.backbone, tuned.encoder), trunks, None)


def _step(method: Method, params: Params, tuned: Params, state: PyTree, rate: Array, batch: PyTree) -> Any:
    prepared = adapters.prepare_all(params.backbone, tuned.encoder)

    def loss(tuned: Params, trunks: Tokens, targets: Array, seeds: Array) -> Array:
        misses = _outputs(method, params, tuned, prepared, trunks, seeds) - jnp.nan_to_num(targets)
        weights = np.where(tilted.ORDER_OF_OUTPUT, np.where(tilted.ANGLE_OF_OUTPUT, TILT_WEIGHT, 1), MATRIX_WEIGHT)
        return jnp.sum(misses**2 * ~jnp.isnan(targets) * weights[None, : targets.shape[1]]) / len(batch[1])

    def accumulate(total: Params, part: PyTree) -> tuple[Params, None]:
        return jax.tree.map(jnp.add, total, jax.grad(loss)(tuned, *part)), None

    # A few crops at a time stay in a CPU's cache. Each part takes its share from every device.
    size = math.gcd(len(batch[1]), batching.batch_sizes()[-1])
    parts = jax.tree.map(lambda x: x.reshape(size, -1, *x.shape[1:]).swapaxes(0, 1), batch)
    gradient, _ = jax.lax.scan(accumulate, jax.tree.map(jnp.zeros_like, tuned), parts)
    updates, state = _optimiser().update(gradient, state, tuned)
    return jax.tree.map(lambda x, update: x + rate * update, tuned, updates), state


@dataclass
class _TuningLearner(Learner):
    method: Method
    params: Params
    features: FeatureRows
    prior: Prior | None
    key: Array
    # By the labels that each was tuned on, the adapters and the head of the runs that held samples out.
    trials: list[tuple[Labels, Params]] = field(default_factory=list)

    @property
    def scale(self) -> float:
        return unit(cast(Bumps, self.method.head).width_deg)

    def _untuned(self, outputs: int) -> Params:
        encoder, trunk = cast(Patches, self.method.encoder), batching.unstack(self.features.take(np.arange(1)))[0]
        tokens = jax.eval_shape(self.params.backbone.finish, trunk)
        kernel = np.zeros((*jax.eval_shape(encoder.describe, self.params.encoder, tokens).shape, outputs), np.float32)
        bias = np.zeros(outputs, np.float32)
        if self.prior is not None:
            kernel[-self.prior.head.inputs :], bias = self.prior.head.kernel[...], self.prior.head.bias[...]
        return Params(None, self.params.encoder.adapters, LinearHead(kernel / self.scale, bias / self.scale))

    def _tune(self, train: Labels, start: Params | None = None) -> Params:
        tuning, batch = cast(Tuning, self.method.training), devices.round_up(BATCH)
        share = FINAL_SHARE if start else 1.0
        rates = _rates(max(round(share * tuning.steps), 2), share * tuning.learning_rate)
        random = np.random.default_rng(np.asarray(jax.random.key_data(self.key)))
        targets, draws = cast(Bumps, self.method.head).targets(train) / self.scale, len(rates) * batch
        order = np.concatenate([random.permutation(len(targets)) for _ in range(-(-draws // len(targets)))])
        # Each step reuses the memory of the one before, so it starts from a copy.
        tuned = jax.tree.map(np.array, start or self._untuned(targets.shape[1]))
        tuned, state = devices.replicate((tuned, _optimiser().init(tuned)))
        step = functools.partial(devices.spread(_step, 1, donated=(2, 3)), self.method, self.params)
        with progress("Tuning", len(rates)) as advance:
            for rate, chosen in zip(rates, order[:draws].reshape(-1, batch), strict=True):
                seeds = random.integers(2**31, size=batch, dtype=np.int32)
                inputs = devices.split((self.features.take(train.rows[chosen]), targets[chosen], seeds))
                # Waiting here, not after the step, reads the next batch while the device works.
                tuned, state = step(*jax.block_until_ready((tuned, state)), devices.replicate(rate), inputs)
                advance(1)
        return tuned

    def fit(self, train: Labels, choices: Sequence[Choice]) -> Params:
        # Only a trial that was mirrored as the final labels are can be built on.
        alike = (tuned for labels, tuned in reversed(self.trials) if np.isin(labels.rows, train.rows).all())
        tuned, factors = jax.device_get(self._tune(train, next(alike, None))), self.method.head.by_output(choices)[2]
        head = jax.tree.map(lambda x: x * self.scale * factors, tuned.head)
        return Params(self.params.backbone, jax.device_get(self.params.encoder._replace(adapters=tuned.encoder)), head)

    def held_out(self, train: Labels, query_rows: np.ndarray, strength: float) -> tuple[np.ndarray, np.ndarray]:
        tuned, batch = self._tune(train), devices.round_up(BATCH)
        self.trials.append((train, tuned))
        apply = functools.partial(devices.spread(_answers, 1), self.method, self.params, tuned)
        batches = devices.pad(query_rows, devices.round_up(len(query_rows), batch)).reshape(-1, batch)
        outputs = np.concatenate([apply(devices.split(self.features.take(rows))) for rows in batches])
        own = self.scale * outputs[: len(query_rows)]
        return own, np.zeros_like(own)
