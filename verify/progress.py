"""Progress bars: shown on a terminal, inside `shown()`, and nowhere else."""

import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

_display: "ContextVar[Progress | None]" = ContextVar("display", default=None)


@contextmanager
def shown() -> Iterator[None]:
    """Draw the bars of the enclosed work on standard error, and wipe them afterwards."""
    if not sys.stderr.isatty():
        yield
        return
    # Importing these takes time, and draws from Python's generator.
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as display:
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)


@contextmanager
def silenced() -> Iterator[None]:
    """Draw no bars for the enclosed work, which is being timed."""
    token = _display.set(None)
    try:
        yield
    finally:
        _display.reset(token)


@contextmanager
def working(label: str, steps: int | None = None) -> Iterator[Callable[[], None]]:
    """Show a bar, and yield the function that advances it. With no `steps` it only pulses."""
    display = _display.get()
    if display is None:
        yield lambda: None
        return
    task = display.add_task(label, total=steps)
    try:
        yield lambda: display.advance(task)
    finally:
        display.remove_task(task)


def track(items: Collection[T], label: str) -> Iterator[T]:
    """Yield the items under a bar that fills."""
    with working(label, len(items)) as advance:
        for item in items:
            yield item
            advance()
