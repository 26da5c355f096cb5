"""Keeps a user's floating-point modes apart from the proof's.

A library built with fast math turns on flushing for the thread that loads it.
"""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

_ENVIRONMENT_BYTES = 256  # More than any system's fenv_t.


class Modes:
    """The modes that the enclosed code left behind, restored each time that it runs again."""

    def __init__(self) -> None:
        self._theirs: ctypes.Array[ctypes.c_char] | None = None

    @contextmanager
    def entered(self) -> Iterator[None]:
        library = ctypes.CDLL(None if os.name == "posix" else "ucrtbase")
        ours = ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
        library.fegetenv(ours)
        if self._theirs is not None:
            library.fesetenv(self._theirs)
        try:
            yield
        finally:
            self._theirs = ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
            library.fegetenv(self._theirs)
            library.fesetenv(ours)
