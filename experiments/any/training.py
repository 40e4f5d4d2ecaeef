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
from jaxpose.features.readout import Belief
from jaxpose.geometry.framing import Framing
from jaxpose.nets.dinov2 import Dinov2
from jaxpose.nets.merging import Tokens
from jaxpose.nets.transformer import fast_dtype
from jaxpose.runtime import devices, weights

BACKBONE = "facebook/dinov2-small"
GRID = (11, 13)
FRAMING = Framing(14 * GRID[1], 14 * GRID[0], context=0.06, keep_shape=0.4)
BATCH = 32
# An example comes back after this many steps.
ECHO_STEPS = 40
SAVE_STEPS = 50
Half = tuple[Tokens, np.ndarray]


class Stage(NamedTuple):
    # The weights at its end are saved under this name.
    name: str
    last_step: int
    thin: bool = False
    withheld: tuple[str, ...] = ()
    merge: float = 0.0
    # The share of examples that show only a person's head.
    heads: float = 0.0
    # Whether it starts from the average of the weights so far, with a fresh optimiser.
    afresh: bool = False


STAGES = (
    # These weights show how well a class does without renders of its own.
    Stage("without-buses", 1820, thin=True, withheld=("bus",)),
    Stage("thin", 2100, thin=True),
    Stage("whole", 2300),
    # Much longer on merged tokens made it worse on photographs.
    Stage("merged", 2950, merge=0.3),
    Stage("any", 3300, heads=0.05, afresh=True),
)
# At these steps, the factor on the learning rates. Straight lines join them.
PACES = {-1: 0.0, 30: 1.0, 500: 1.0, 2100: 0.15, 2300: 0.05, 2350: 0.7, 2949: 0.7, 2950: 0.02, 2980: 0.35, 3300: 0.05}


def backbone() -> Dinov2:
    return Dinov2(weights.read(BACKBONE), weights.config(BACKBONE), dtype=fast_dtype())


def _halves(net: Dinov2, library: Library, stage: Stage) -> Callable[[int], Half]:
    """Gives half a batch by its number: the trunk's tokens and the angles. Each is made once and used twice."""
    composer = Composer(library, FRAMING, stage.withheld, stage.heads)

    @functools.lru_cache(2 * ECHO_STEPS + 2)
    def half(number: int) -> Half:
        random = np.random.default_rng([STAGES.index(stage), number])
        crops, angles_deg = zip(*(composer.example(random) for _ in range(BATCH // 2)), strict=True)
        return jax.device_get(tuning.trunk(stage.merge, net, np.stack(crops))), np.array(angles_deg, np.float32)

    return half


def _first_state(net: Dinov2, half: Callable[[int], Half]) -> tuning.State:
    tokens, angles_deg = zip(*map(half, range(2 * ECHO_STEPS)), strict=True)
    summaries = np.concatenate([tuning.summaries(GRID, net, x) for x in tokens])
    return tuning.start(net, jax.device_put(summaries), jax.device_put(np.concatenate(angles_deg)))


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
    net, state = devices.replicate((net, jax.device_get(state)))
    for stage, half in zip(STAGES, halves, strict=True):
        losses = []
        if stage.afresh and int(state.step) == STAGES[STAGES.index(stage) - 1].last_step:
            state = tuning.resumed(state.averaged, state.mean_summary, state.step)
        for step in range(int(state.step), stage.last_step):
            batch = jax.tree.map(lambda *both: np.concatenate(both), half(step), half(step + ECHO_STEPS))
            pace = float(np.interp(step, list(PACES), list(PACES.values())))
            state, parts = tuning.step(GRID, stage.thin, stage.merge, net, state, *batch, pace)
            losses.append(np.asarray(parts))
            if step + 1 == stage.last_step:
                _write(work / f"{stage.name}.safetensors", save(tuning.arrays(state)))
            if step + 1 == stage.last_step or (step + 1) % SAVE_STEPS == 0:
                _write(checkpoint, pickle.dumps(jax.device_get(state)))
                means = zip(Belief._fields, np.mean(losses[-SAVE_STEPS:], axis=0), strict=True)
                print(f"step {step + 1}:", ", ".join(f"{name} {loss:.3f}" for name, loss in means), flush=True)
    return work / f"{STAGES[-1].name}.safetensors"
