"""The time of each stage on the EPFL cars, beside the paper's (MATLAB, four cores). Compilation is left out."""

import time
from collections.abc import Callable, Iterator
from typing import Any, cast

import jax

from experiments.common import print_table
from experiments.ghodrati.study import CNN, FISHER, Study, main
from jaxpose.data import crops, images
from jaxpose.features.pca import project
from jaxpose.methods.dense import Fisher
from jaxpose.methods.parts import Choice
from jaxpose.training import copies

PAPER_TRAINING = {FISHER: 290.0, CNN: 6.0}


def _seconds(function: Callable[..., Any], *arguments: Any, repeats: int = 50) -> float:
    jax.block_until_ready(function(*arguments))
    start = time.perf_counter()
    for _ in range(repeats):
        jax.block_until_ready(function(*arguments))
    return (time.perf_counter() - start) / repeats


def _stages(study: Study, name: str) -> Iterator[tuple[str, float, float]]:
    train = study.samples(study.cars.train, "car", "train")
    with study.clock.stage(f"{name}: encoder and training features", len(train)):
        seen = copies.extract(study.method(name, bins=36), train)
    method, params = seen.method, seen.params
    crop = crops.resize(images.load(train[0].image), method.encoder.framing(1, 1)[:2])

    def fit() -> Any:
        learner = method.head.learner(params, seen.rows.features)
        return learner.fit(seen.labels(), [Choice(learner.strengths[0])])

    yield f"{name}: training 36 SVMs", _seconds(fit, repeats=1), PAPER_TRAINING[name]
    if name == CNN:
        yield f"{name}: one crop's features", _seconds(jax.jit(method.encoder.features), params, crop), 0.2
        return
    fisher = cast(Fisher, method.encoder)
    describe = jax.jit(fisher.describe)
    encode = jax.jit(lambda encoder, found: fisher.code(encoder.codebook, project(encoder.pca, found)))
    yield f"{name}: one crop's SIFT", _seconds(describe, crop), 1.38
    yield f"{name}: one crop's pyramid", _seconds(encode, params.encoder, describe(crop)), 0.73
    fitted, features = jax.device_put(fit().head), encode(params.encoder, describe(crop))
    yield f"{name}: one crop's classification", _seconds(jax.jit(method.head.outputs), fitted, features), 0.19


def table(study: Study) -> None:
    rows = (
        (stage, f"{ours:.3g} ({paper:g})") for name in PAPER_TRAINING for stage, ours, paper in _stages(study, name)
    )
    print_table("Computational cost", ("stage", "seconds"), rows)


if __name__ == "__main__":
    main(__doc__, table)
