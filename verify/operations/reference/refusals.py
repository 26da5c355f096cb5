"""What cannot be traced, and the user's line at which it was met."""

import functools
import linecache
import os
import random
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from verify import limits
from verify.errors import InputError

DRAW = "a random draw has no truth; draw it first, and pass it in"
UNCOVERED_ARGUMENTS = "it is not covered with these arguments"
NO_LINE = "called by its library"
_LIBRARIES = ("verify", "torch", "jax", "jaxlib", "numpy", "scipy", "cupy", "cupyx")


class Refusal(BaseException):
    """It is no `Exception`, so that the user's code cannot swallow it."""

    def __init__(self, reason: str, place: str = "") -> None:
        super().__init__(f"{reason} ({place or users_line()})")


@contextmanager
def refusals_as_errors() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise InputError(f"the reference cannot be traced: {refusal}") from None


@contextmanager
def lowering() -> Iterator[None]:
    """An error in here is ours, and not the function's."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        if type(error).__name__ == "OutOfMemoryError":  # A GPU's.
            raise
        raise uncovered_arguments(error) from None


def uncovered_arguments(error: Exception) -> InputError:
    keyword = re.search(r"unexpected keyword argument '(\w+)'", str(error))
    reason = f"write it without `{keyword[1]}`" if keyword else f"{type(error).__name__}: {error}"
    return InputError(f"{UNCOVERED_ARGUMENTS} ({reason})")


def require_few_operators(count: int) -> None:
    if count > limits.REFERENCE_OPERATORS:
        raise InputError(f"it runs over {limits.REFERENCE_OPERATORS:,} operators, the limit")


@functools.cache
def library_at(path: str) -> str | None:
    """The array library whose file this is, or this package."""
    for name in _LIBRARIES:
        file = getattr(sys.modules.get(name), "__file__", None)
        if file and path.startswith(f"{Path(file).parent}{os.sep}"):
            return name
    return "contextlib" if path.endswith("contextlib.py") else None


def line_at(path: str, line: int) -> str:
    return f"{Path(path).name}, line {line}: {linecache.getline(path, line).strip()}".rstrip(": ")


def line_of(error: Exception) -> str:
    """The user's innermost, on the way to that error."""
    own = [f for f in traceback.extract_tb(error.__traceback__) if not library_at(f.filename)]
    return line_at(own[-1].filename, own[-1].lineno or 0) if own else NO_LINE


def users_line() -> str:
    """The innermost below `traced_part`."""
    place = NO_LINE
    for frame, line in traceback.walk_stack(sys._getframe()):
        path, name = frame.f_code.co_filename, frame.f_code.co_name
        if name == "traced_part":
            break
        if name == "_engine_run_backward":
            place = "in the gradient"
        if not library_at(path):
            return line_at(path, line)
    return place


@contextmanager
def without_draws() -> Iterator[None]:
    """From the generators that Python and NumPy keep for the whole process."""
    python, numpy = random.getstate(), np.random.get_state(legacy=False)
    try:
        yield
    finally:
        has_drawn = random.getstate() != python or not _are_alike(
            np.random.get_state(legacy=False), numpy
        )
        if has_drawn:
            random.setstate(python)
            np.random.set_state(numpy)
    if has_drawn:
        raise InputError(
            "the reference draws random numbers with Python or NumPy; draw them first, and pass "
            "them in (if another thread drew them, give it a generator of its own)"
        )


def _are_alike(now: Any, then: Any) -> bool:
    """Two states of NumPy's generator."""
    if isinstance(now, dict):
        return now.keys() == then.keys() and all(_are_alike(now[k], then[k]) for k in now)
    return now.tobytes() == then.tobytes() if isinstance(now, np.ndarray) else bool(now == then)
