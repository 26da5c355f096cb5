"""Shares the certificates of a replay among the cores."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any

from verify.replay.log import Log, Unreadable

_MOST_PROCESSES = 8


def logs_of(
    recheck: Callable[[Any], Log], parts: Sequence[Any], is_shared: bool
) -> Generator[Log, None, None]:
    """Recheck the parts, in order. A killed process raises Unreadable, so it gives no verdict."""
    count = min(len(parts), os.cpu_count() or 1, _MOST_PROCESSES)
    if not is_shared or count < 2:
        yield from map(recheck, parts)
        return
    # On Ctrl-C the pool's processes end at once, without a traceback each.
    initializer = signal.signal, (signal.SIGINT, signal.SIG_DFL)
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), *initializer) as pool:
        try:
            yield from pool.map(recheck, parts)
        except BrokenExecutor:
            raise Unreadable("a process of the replay was killed; is memory short?") from None
