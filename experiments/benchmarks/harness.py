"""Time ours and its peers in turn, in one run, on the same inputs and cores.

A benchmark module has `cases(data: Path | None) -> Iterator[Case]`, and is listed in `__main__.py`. Without
`data`, it makes its inputs. Each case must check that the outputs agree.
"""

import statistics
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import psutil


@dataclass(frozen=True)
class Case:
    work: str
    ours: Callable[[], Any]
    peers: Mapping[str, Callable[[], Any]]
    # Takes our output and a peer's. It raises if they disagree, and otherwise says how close they are.
    agree: Callable[[Any, Any], str]
    repeats: int = 5
    # A peer that is timed on a part of the work has its time multiplied by this. Its name must say so.
    scales: Mapping[str, float] = field(default_factory=dict)


class Timing(NamedTuple):
    output: Any
    seconds: float
    # The rise in resident memory, child processes included.
    peak_megabytes: float


def measure(function: Callable[[], Any], *, watch_memory: bool = False) -> Timing:
    process, done = psutil.Process(), threading.Event()

    def resident() -> int:
        try:
            return sum(member.memory_info().rss for member in (process, *process.children(recursive=True)))
        except psutil.NoSuchProcess:
            return 0

    def watch() -> None:
        while not done.wait(0.02):
            samples.append(resident())

    samples, watcher = [resident()], threading.Thread(target=watch)
    if watch_memory:
        watcher.start()
    start = time.perf_counter()
    try:
        output = jax.block_until_ready(function())
    finally:
        seconds = time.perf_counter() - start
        done.set()
    return Timing(output, seconds, (max(*samples, resident()) - samples[0]) / 2**20)


HEADER = (
    "| work | peer | ours, s | peer, s | ratio | first call's extra, s | memory rise, MB (ours / peer) | agreement |\n"
    "|---|---|---|---|---|---|---|---|"
)


def run(case: Case) -> list[str]:
    """A table row for each peer. The first call, which compiles, gives the memory figure and is not timed."""
    sides = {"ours": case.ours, **case.peers}
    first = {name: measure(function, watch_memory=True) for name, function in sides.items()}
    # A side that takes this long has no warm-up worth another run.
    slow = {name for name in case.peers if first[name].seconds > 30}
    rounds = [
        {name: first[name].seconds if name in slow else measure(function).seconds for name, function in sides.items()}
        for _ in range(case.repeats)
    ]
    median = {name: statistics.median(seconds[name] for seconds in rounds) for name in sides}
    median = {name: seconds * case.scales.get(name, 1.0) for name, seconds in median.items()}
    ours = first["ours"]
    return [
        f"| {case.work} | {name} | {median['ours']:.3g} | {median[name]:.3g} | {median[name] / median['ours']:.2f}x "
        f"| {max(0.0, ours.seconds - median['ours']):.1f} | {ours.peak_megabytes:.0f} / "
        f"{first[name].peak_megabytes:.0f} | {case.agree(ours.output, first[name].output)} |"
        for name in case.peers
    ]
