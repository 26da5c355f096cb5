"""Runs a user's code under the supervisor's eye, and reports what it raises."""

import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from verify.checking.functions import watch
from verify.errors import KernelError


class Relayed(Exception):
    """What a user's code did in another process, in words that follow its name."""


@contextmanager
def users_code(
    activity: str, source: Path | None, ours: tuple[type[Exception], ...]
) -> Iterator[None]:
    """`activity` starts each message, as "the kernel f". Exceptions among `ours` pass through."""
    try:
        with watch.running(activity):
            yield
    except BaseException as error:
        if isinstance(error, (KeyboardInterrupt, *ours)):
            raise
        raise KernelError(activity, reason_of(error, source)) from error


def reason_of(error: BaseException, source: Path | None) -> str:
    """The exception, with the last line of the user's own file that it passed through."""
    if isinstance(error, Relayed):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if source and Path(frame.filename) == source.resolve()]
    place = f" ({source.name}, line {own[-1].lineno})" if source and own else ""
    return (
        f"raised {type(error).__name__}: {' '.join(str(error).split())[:1000]}".rstrip(": ") + place
    )


def exit_of(code: int) -> str:
    """How a process ended."""
    return f"exit status {code}" if code >= 0 else f"signal {-code} ({signal.strsignal(-code)})"
