"""Time ours and its peers in turn, in one run, on the same inputs and cores.

A benchmark module has `cases(data: Path | None) -> Iterator[Case]`, and is listed in `__main__.py`. Without
`data`, it makes its inputs. It may also take `keep` and `released`. Each case must check that the outputs agree.
"""

import math
import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jax
import psutil

ROOT = Path(__file__).parents[2]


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
    # A peer whose first call takes longer is not run again. Set it only where the peers have nothing to warm up.
    slow_seconds: float = math.inf
    # Other ways of ours to do the work, by name. Each gets its own rows.
    variants: Mapping[str, Callable[[], Any]] = field(default_factory=dict)


def environment(root: Path = ROOT) -> dict[str, str]:
    """That of a user who has installed the checkout at `root`, and so has its bytecode and jaxpose's own caches."""
    unusual = ("PYTHONDONTWRITEBYTECODE", "JAX_COMPILATION_CACHE", "JAX_PERSISTENT_CACHE")
    usual = {name: value for name, value in os.environ.items() if not name.startswith(unusual)}
    return usual | {"PYTHONPATH": os.pathsep.join([str(root), *filter(None, [os.environ.get("PYTHONPATH")])])}


def process(module: str | Path, *arguments: str | Path, root: Path = ROOT, **variables: str) -> Callable[[], str]:
    """A call that runs a module in a new Python, and gives what it printed."""

    def run() -> str:
        command, given = [sys.executable, "-m", module, *arguments], environment(root) | variables
        done = subprocess.run(command, cwd=root, env=given, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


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
        # Looking costs milliseconds, so it is done ever more rarely in a long call.
        while not done.wait(0.02 * len(samples)):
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
    """A row for each peer. The first call compiles, and gives the memory figure. It is timed only if it is the last."""
    own = {case.work: case.ours} | {f"{case.work}, {name}": function for name, function in case.variants.items()}
    sides = {**own, **case.peers}
    first = {name: measure(function, watch_memory=True) for name, function in sides.items()}
    slow = {name for name in case.peers if first[name].seconds > case.slow_seconds}
    rounds = [
        {name: first[name].seconds if name in slow else measure(function).seconds for name, function in sides.items()}
        for _ in range(case.repeats)
    ] or [{name: timing.seconds for name, timing in first.items()}]
    median = {name: statistics.median(seconds[name] for seconds in rounds) for name in sides}
    median = {name: seconds * case.scales.get(name, 1.0) for name, seconds in median.items()}
    return [
        f"| {work} | {name} | {median[work]:.3g} | {median[name]:.3g} | {median[name] / median[work]:.2f}x "
        f"| {max(0.0, first[work].seconds - median[work]):.1f} | {first[work].peak_megabytes:.0f} / "
        f"{first[name].peak_megabytes:.0f} | {case.agree(first[work].output, first[name].output)} |"
        for work in own
        for name in case.peers
    ]
