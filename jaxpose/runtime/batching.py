"""Keep the host and the devices busy, in constant memory and with few compiled shapes."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import jax
import numpy as np
from jaxtyping import PyTree

from jaxpose.runtime import devices

Item = TypeVar("Item")
Result = TypeVar("Result")

# Batches under way at once. One fills the cores, or the bus, while the other is in a step that cannot.
LANES = 2


def batch_sizes(*, heavy: bool = False) -> tuple[int, ...]:
    """The lengths to which batches are padded. A CPU is fastest while a batch fits its cache."""
    if jax.default_backend() == "cpu":
        per_device: tuple[int, ...] = (1,) if heavy else (1, 4)
    else:
        per_device = (1, 16) if heavy else (1, 16, 128)
    return tuple(size * jax.device_count() for size in per_device)


def in_threads(function: Callable[[Item], Result], items: Iterable[Item], *, stride: int = 1) -> Iterator[Result]:
    """An ordered map that works a few items ahead of its reader, or more if only one in `stride` takes any work."""
    workers = min(16, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers * stride:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def stack(trees: Sequence[PyTree]) -> PyTree:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def unstack(tree: PyTree) -> list[PyTree]:
    leaves, structure = jax.tree.flatten(jax.device_get(tree))
    return [jax.tree.unflatten(structure, item) for item in zip(*leaves, strict=True)]


def in_batches(
    function: Callable[[PyTree], PyTree], jobs: Iterable[tuple[Item, Sequence[PyTree]]], sizes: Sequence[int]
) -> Iterator[tuple[Item, list[PyTree]]]:
    """Map a batched device function over the inputs of jobs, and give each job its outputs, in order.

    Batches run across the jobs' borders. The next is gathered while `LANES` of them are computed.
    """
    waiting: deque[tuple[Item, int]] = deque()
    inputs: list[PyTree] = []
    running: deque[tuple[Future[PyTree], int]] = deque()
    outputs: deque[PyTree] = deque()
    used: set[int] = set()

    def compute(batch: list[PyTree], size: int) -> PyTree:
        result = function(devices.split(stack(batch + batch[-1:] * (size - len(batch)))))
        return jax.device_get(result) if jax.device_count() == 1 else result

    def launch(*, last: bool = False) -> None:
        batch = inputs[: sizes[-1]]
        del inputs[: len(batch)]
        fitting = [size for size in sizes if size >= len(batch)]
        # To pad the last batch is quicker than to compile a program for it.
        used.add(size := min((last and used.intersection(fitting)) or fitting))
        running.append((pool.submit(compute, batch, size), len(batch)))
        # Programs that span devices must start in the same order on all of them.
        if jax.device_count() > 1:
            running[-1][0].result()

    def collect(*, leave: int) -> Iterator[tuple[Item, list[PyTree]]]:
        while len(running) > leave:
            future, count = running.popleft()
            outputs.extend(unstack(future.result())[:count])
        while waiting and waiting[0][1] <= len(outputs):
            job, count = waiting.popleft()
            yield job, [outputs.popleft() for _ in range(count)]

    with ThreadPoolExecutor(LANES) as pool:
        for job, items in jobs:
            waiting.append((job, len(items)))
            inputs.extend(items)
            while len(inputs) >= sizes[-1]:
                launch()
                yield from collect(leave=LANES)
            # Jobs with no inputs must not pile up behind a batch that never fills.
            crowded = len(waiting) > (LANES + 1) * max(sizes[-1], 4)
            if crowded and inputs:
                launch()
            yield from collect(leave=0 if crowded else LANES)
        if inputs:
            launch(last=True)
        yield from collect(leave=0)
