"""The run that makes the weights of `any`: its stages, its batches and its checkpoints."""

import functools
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from safetensors.numpy import save

from experiments.any import tuning
from experiments.any.composites import Composer
from experiments.any.renders import Library
from jaxpose.geometry.framing import Framing
from jaxpose.nets.dinov2 import Dinov2
from jaxpose.nets.transformer import fast_dtype
from jaxpose.runtime import weights

BACKBONE = "facebook/dinov2-small"
PATCH = 14
GRID = (11, 13)
CONTEXT = 0.06
KEEP_SHAPE = 0.4
BATCH = 32
# An example comes back after this many steps.
ECHO_STEPS = 40
SAVE_STEPS = 50


class Stage(NamedTuple):
    # The weights at its end are saved under this name.
    name: str
    last_step: int
    grid: tuning.Grid
    thin: bool
    withheld: tuple[str, ...]


STAGES = (
    # Small crops are enough to start the readout.
    Stage("coarse", 300, (8, 10), False, ("bus",)),
    # These weights show how well a class does without renders of its own.
    Stage("without-buses", 2100, GRID, True, ("bus",)),
    Stage("any", 2600, GRID, False, ()),
)
# At these steps, the factors on the learning rates of the adapters and of the readout. Straight lines join them.
PACES = {-1: (0, 0), 40: (1, 1), 300: (1, 1), 350: (2.2, 0.6), 1000: (2.2, 0.6), STAGES[-1].last_step: (0.1, 0.05)}


def framing(grid: tuning.Grid = GRID) -> Framing:
    return Framing(PATCH * grid[1], PATCH * grid[0], CONTEXT, KEEP_SHAPE)


def backbone() -> Dinov2:
    return Dinov2(weights.read(BACKBONE), weights.config(BACKBONE), dtype=fast_dtype())


def _halves(net: Dinov2, library: Library, stage: Stage) -> Callable[[int], tuple[np.ndarray, np.ndarray]]:
    """Gives half a batch by its number: the trunk's tokens and the angles. Each is made once and used twice."""
    composer = Composer(library, framing(stage.grid), stage.withheld)

    @functools.lru_cache(2 * ECHO_STEPS + 2)
    def half(number: int) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.default_rng([STAGES.index(stage), number])
        crops, angles_deg = zip(*(composer.example(random) for _ in range(BATCH // 2)), strict=True)
        return np.asarray(tuning.trunk(net, np.stack(crops))), np.array(angles_deg, np.float32)

    return half


def _first_state(net: Dinov2, half: Callable[[int], tuple[np.ndarray, np.ndarray]]) -> tuning.State:
    tokens, angles_deg = zip(*map(half, range(2 * ECHO_STEPS)), strict=True)
    summaries = np.concatenate([tuning.summaries(STAGES[0].grid, net, x) for x in tokens])
    return tuning.start(net, summaries, np.concatenate(angles_deg))


def _pace(step: int) -> tuple[float, ...]:
    return tuple(float(np.interp(step, list(PACES), factors)) for factors in zip(*PACES.values(), strict=True))


def _write(path: Path, content: bytes) -> None:
    partial = path.with_suffix(".partial")
    partial.write_bytes(content)
    partial.replace(path)


def train(data: Path, work: Path) -> Path:
    """Train, or go on from the checkpoint in `work`. Returns the file of weights. Each stage leaves one there."""
    work.mkdir(parents=True, exist_ok=True)
    net, library, checkpoint = backbone(), Library(data), work / "checkpoint.pickle"
    halves = [_halves(net, library, stage) for stage in STAGES]
    state = pickle.loads(checkpoint.read_bytes()) if checkpoint.exists() else _first_state(net, halves[0])
    state = jax.device_put(jax.device_get(state))
    for stage, half in zip(STAGES, halves, strict=True):
        losses = []
        for step in range(int(state.step), stage.last_step):
            batch = map(np.concatenate, zip(half(step), half(step + ECHO_STEPS), strict=True))
            state, parts = tuning.step(stage.grid, stage.thin, net, state, *batch, _pace(step))
            losses.append(np.asarray(parts))
            if step + 1 == stage.last_step:
                _write(work / f"{stage.name}.safetensors", save(tuning.arrays(state)))
            if step + 1 == stage.last_step or (step + 1) % SAVE_STEPS == 0:
                _write(checkpoint, pickle.dumps(jax.device_get(state)))
                means = np.mean(losses[-SAVE_STEPS:], axis=0)
                print(
                    "step {}: azimuth {:.3f}, elevation {:.3f}, roll {:.3f}, matrix {:.3f}".format(step + 1, *means),
                    flush=True,
                )
    return work / f"{STAGES[-1].name}.safetensors"
