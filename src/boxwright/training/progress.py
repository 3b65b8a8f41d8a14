"""What the user sees of a run, and how they stop it."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from boxwright.core.messages import console


@contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """Yield a function that shows the share done and a line of text. Logs get no bar."""
    columns = BarColumn(30), TaskProgressColumn(), TextColumn("{task.description}")
    shown = console().is_terminal or console().is_jupyter
    with Progress(
        *columns, console=console(), transient=True, refresh_per_second=2, disable=not shown
    ) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda share, text: bar.update(task, completed=share, description=text)


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C into a flag, so that a step is never cut in half. A second stops at once."""
    requested = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield requested
        return

    def note(*_: object) -> None:
        requested.set()
        signal.signal(signal.SIGINT, previous)

    previous = signal.signal(signal.SIGINT, note)
    try:
        yield requested
    finally:
        signal.signal(signal.SIGINT, previous)
