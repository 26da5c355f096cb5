"""Compiling for the CPU with Numba, and running the result in threads."""

import contextlib
import decimal
import functools
import hashlib
import itertools
import os
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast

import numpy as np

from verify.errors import CannotRunError
from verify.numerics.arrays import Indices
from verify.numerics.outward import NEAREST
from verify.resources import PACKAGE, cache_folder

# Numba's own import fails on these, and does not name the variable.
if re.fullmatch(r"\s*(-\d+|\+?0+)\s*", os.environ.get("NUMBA_NUM_THREADS", "")):
    raise CannotRunError("NUMBA_NUM_THREADS must be at least 1; unset it to use every core")

import numba

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
R = TypeVar("R")

# The cores that this process may use, or NUMBA_NUM_THREADS. Far more would stall each step.
THREADS: int = min(numba.config.NUMBA_NUM_THREADS, max(numba.config.NUMBA_DEFAULT_NUM_THREADS, 256))

# Below this many products, waking the threads costs more than they save.
_LEAST_SHARED_WORK = 100_000

_NAME = "verify-pool"  # Of its threads.

# Numba notices a change in a cached function's own file only. These hold what it inlines.
_INLINED = (
    "numerics/*.py",
    "operations/*/layout.py",
    "operations/*/kernels/step.py",
    "graph/two_word_tables.py",
)


def inlined(function: F) -> F:
    """Mark a helper of compiled functions. Keep it in their file, or in one of `_INLINED`."""
    return cast(F, numba.njit(function, forceinline=True, error_model="numpy"))


@functools.cache
def _cache() -> str:
    files = sorted(file for pattern in _INLINED for file in PACKAGE.glob(pattern))
    sources = b"".join(file.read_bytes() for file in files)
    return str(cache_folder("cpu") / hashlib.sha256(sources).hexdigest()[:16])


def compiled(function: F) -> F:
    """Compile on first use, without fast math, and keep the machine code on disk if it fits."""
    if numba.config.DISABLE_JIT:  # Fail on a call, not on import, so replays and reports work.
        return cast(F, _refuse_to_interpret)
    dispatcher = numba.njit(function, nogil=True, error_model="numpy")
    outer, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _cache()
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # No folder can be written.
        return cast(F, dispatcher)
    finally:
        numba.config.CACHE_DIR = outer
    cache = dispatcher._cache
    cache.save_overload = functools.partial(_save_if_possible, cache, cache.save_overload)
    return cast(F, dispatcher)


def _refuse_to_interpret(*_: object, **__: object) -> NoReturn:
    raise CannotRunError("the proofs need compiled code, which NUMBA_DISABLE_JIT forbids; unset it")


def _save_if_possible(cache: Any, save: Callable[..., None], *arguments: object) -> None:
    try:
        save(*arguments)
    except OSError:
        # Numba writes the index first, so it may now point to the code of an older source.
        with contextlib.suppress(OSError):
            Path(cache._cache_file._index_path).unlink()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    """Each thread sets its `decimal` context, or it would inherit the program's default traps."""
    return ThreadPoolExecutor(THREADS, _NAME, lambda: decimal.setcontext(NEAREST.copy()))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """The function of each item, in order. One of those threads would wait for itself."""
    if threading.current_thread().name.startswith(_NAME):
        return list(map(function, items))
    return list(_pool().map(function, items))


def over_blocks(function: Callable[[T], R], blocks: Sequence[T], array: object) -> list[R]:
    """Map over blocks: in threads for a host array, and on the caller's stream for a GPU's."""
    is_shared = isinstance(array, np.ndarray) and len(blocks) > 1
    return in_threads(function, blocks) if is_shared else list(map(function, blocks))


def over_range(function: Callable[..., R], count: int, *arguments: Any) -> list[R]:
    """Call function(start, stop, *arguments) on equal shares of so many items."""
    ranges = itertools.pairwise(count * share // THREADS for share in range(THREADS + 1))
    return in_threads(lambda span: function(*span, *arguments), ranges)


def over_rows(function: Callable[..., R], indptr: Indices, width: int, *arguments: Any) -> list[R]:
    """Call function(start, stop, indptr, *arguments) on row ranges of about equal work.

    `width` is the number of products that an entry takes part in.
    """
    rows, entries = len(indptr) - 1, int(indptr[-1])
    if (rows + entries) * width < _LEAST_SHARED_WORK:
        return [function(0, rows, indptr, *arguments)]
    # A row costs about as much as an entry, so cut half-way between the two even divisions.
    shares = np.arange(1, THREADS)
    by_entries = np.searchsorted(indptr, (shares * entries // THREADS).astype(indptr.dtype))
    cuts = (by_entries + shares * rows // THREADS) // 2
    ranges = itertools.pairwise([0, *cuts.tolist(), rows])
    return in_threads(lambda span: function(*span, indptr, *arguments), ranges)
