"""Makes new host memory start as NaN, so that an output that is left unwritten cannot be right."""

import ctypes
import functools
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# On a GPU, freed blocks for each result, since the kernel's other arrays take some of them.
POISONED_COPIES = 4
# glibc's M_PERTURB. Unless the value is 0, malloc fills memory with its low byte's complement.
_PERTURB, _ALL_ONES = -6, 0x100


@functools.cache
def _mallopt() -> Callable[[int, int], int] | None:
    """None if it is another C library, or the user has a fill of their own."""
    is_set = "MALLOC_PERTURB_" in os.environ or "perturb" in os.environ.get("GLIBC_TUNABLES", "")
    return None if is_set or platform.libc_ver()[0] != "glibc" else ctypes.CDLL(None).mallopt


@contextmanager
def poisoned_heap() -> Iterator[None]:
    """It serves NumPy, PyTorch and compiled extensions alike, and changes no code that they run."""
    if (mallopt := _mallopt()) is None:
        yield
        return
    mallopt(_PERTURB, _ALL_ONES)
    try:
        yield
    finally:
        mallopt(_PERTURB, 0)
