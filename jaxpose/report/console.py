"""Notices and progress bars. Both go to standard error, so that standard output holds only results."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from jaxpose.runtime.progress import Notice, Step, listening


def show_progress(word: Callable[[str], str] = str) -> AbstractContextManager[None]:
    """Inside `with jaxpose.show_progress():`, print notices, and draw bars on a terminal or in a notebook."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    bars = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    tasks: dict[str, TaskID] = {}

    def show(event: Step | Notice) -> None:
        if isinstance(event, Notice):
            console.print(word(event.message))
        elif console.is_terminal or console.is_jupyter:
            if event.task not in tasks:
                tasks[event.task] = bars.add_task(event.task, total=event.total)
            bars.update(tasks[event.task], completed=event.done)
            if event.finished:
                bars.remove_task(tasks.pop(event.task))
            bars.start() if tasks else bars.stop()

    return listening(show)
