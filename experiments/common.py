"""What the experiments share: their arguments, their tables and their clock."""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from jaxpose.records.errors import InputError


def parser(description: str | None, presets: Sequence[str] = ("paper", "default")) -> argparse.ArgumentParser:
    """Arguments that every experiment takes. `settings` is a list of (key, value)."""
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", type=Path, metavar="DATA", help="the folder that holds the data sets")
    arguments.add_argument("--preset", default=presets[0], choices=presets, help="the settings to start from")
    arguments.add_argument(
        "--set", dest="settings", action="append", default=[], type=_setting, metavar="KEY=VALUE", help="change one"
    )
    return arguments


def _setting(text: str) -> tuple[str, str]:
    key, value = text.split("=", 1)
    return key, value


def run(arguments: argparse.ArgumentParser, experiment: Callable[[argparse.Namespace], None]) -> None:
    """Parse and run. Bad input ends in one message."""
    try:
        experiment(arguments.parse_args())
    except InputError as error:
        arguments.exit(2, f"{error}\n")


def beside(ours: float | None, paper: float | None) -> str:
    """A cell: our figure, and the paper's in brackets."""
    return ("-" if ours is None else f"{ours:.1f}") + ("" if paper is None else f" ({paper:g})")


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print Markdown, a row as soon as it is ready."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


class Stopwatch:
    """Wall time by stage."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)
        self._items: dict[str, int] = defaultdict(int)

    @contextmanager
    def stage(self, name: str, items: int = 1) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[name] += time.perf_counter() - start
        self._items[name] += items

    def print(self) -> None:
        rows = (
            (name, str(self._items[name]), f"{total:.1f}", f"{total / self._items[name]:.3g}")
            for name, total in self._seconds.items()
        )
        print_table("Time by stage, compilation included", ("stage", "items", "s", "s an item"), rows)
