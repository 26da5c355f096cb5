"""Tells a supervisor when a user's code starts and stops. Nothing heavy is imported."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Each is called with a description when the user's code starts, and with None when it stops.
listeners: list[Callable[[str | None], None]] = []


@contextmanager
def running(activity: str) -> Iterator[None]:
    for listener in listeners:
        listener(activity)
    try:
        yield
    finally:
        for listener in listeners:
            listener(None)
