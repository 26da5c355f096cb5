"""Keeps a user's floating-point modes apart from the proof's.

A library built with fast math turns on flushing for the thread that loads it. A program may also
have `decimal` or NumPy raise where the proof expects a rounding or an underflow.
"""

import ctypes
import decimal
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from verify.numerics.outward import NEAREST

_ENVIRONMENT_BYTES = 256  # More than any system's fenv_t.
_NUMPY_DEFAULTS: dict[str, Any] = {"all": "warn", "under": "ignore"}

_callers: ContextVar[tuple[decimal.Context, Any] | None] = ContextVar("callers", default=None)


@contextmanager
def default_modes() -> Iterator[None]:
    """Wrap each entry point of the API in this. A user's function still runs in its own modes."""
    token = _callers.set((decimal.getcontext(), np.geterr()))
    try:
        with decimal.localcontext(NEAREST), np.errstate(**_NUMPY_DEFAULTS):
            yield
    finally:
        _callers.reset(token)


class Modes:
    """Saves the modes that a user's code sets, and restores them only while that code runs."""

    def __init__(self) -> None:
        self._theirs: ctypes.Array[ctypes.c_char] | None = None

    @contextmanager
    def entered(self) -> Iterator[None]:
        library = ctypes.CDLL(None if os.name == "posix" else "ucrtbase")
        ours = ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
        library.fegetenv(ours)
        if self._theirs is not None:
            library.fesetenv(self._theirs)
        context, errors = _callers.get() or (decimal.getcontext(), np.geterr())
        try:
            with decimal.localcontext(context), np.errstate(**errors):
                yield
        finally:
            self._theirs = ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
            library.fegetenv(self._theirs)
            library.fesetenv(ours)
