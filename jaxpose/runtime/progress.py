"""What a long job has to say, as data. Whoever listens puts it on a screen. With no listener, notices are logged."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Step(NamedTuple):
    task: str
    done: int
    total: int | None
    finished: bool = False


class Notice(NamedTuple):
    message: str
    # Whether the result may not be what the caller expects.
    problem: bool = False


Listener = Callable[[Step | Notice], None]
_listeners: list[Listener] = []


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send the events of all threads to this function."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def _tell(event: Step | Notice) -> None:
    if _listeners:
        _listeners[-1](event)
    elif isinstance(event, Notice):
        logging.getLogger("jaxpose").log(logging.WARNING if event.problem else logging.INFO, event.message)


def note(message: str, *, problem: bool = False) -> None:
    _tell(Notice(message, problem))


@contextmanager
def progress(task: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield the function that counts a task's finished steps."""
    step = Step(task, 0, total)

    def advance(steps: int) -> None:
        nonlocal step
        _tell(step := step._replace(done=step.done + steps))

    advance(0)
    try:
        yield advance
    finally:
        _tell(step._replace(finished=True))
