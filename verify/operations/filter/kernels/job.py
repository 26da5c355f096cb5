"""What a kernel is prepared from, and the wrapper that applies one to a user's array."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from verify.errors import InputError
from verify.numerics.arrays import DeviceArray, Floats
from verify.numerics.formats import FLOAT64
from verify.operations.filter.plan.planner import Decision
from verify.operations.filter.plan.schedule import Schedule
from verify.operations.filter.problem import Filter

# From a resident X to new arrays, in the order of the problem's outputs.
Apply = Callable[[DeviceArray], list[DeviceArray]]


class Job(NamedTuple):
    """Horner's rule on `problem`. With `numbers` it is Clenshaw's: see layout.cuh."""

    problem: Filter
    degree: int
    schedule: Schedule
    decision: Decision | None = None  # For correct rounding. A series does that in its own way.
    numbers: Floats | None = None  # For each step: its sum's scale, and the older state's factor.


class Applied:
    """A kernel for users' arrays. It reads contiguous, aligned rows, so others are copied."""

    kind = FLOAT64

    def __init__(self, apply: Apply, name: str) -> None:
        self._apply, self._name = apply, name

    def __call__(self, x: DeviceArray, out: DeviceArray | None) -> list[DeviceArray]:
        if out is not None:
            raise InputError("a filter returns new arrays, and takes no `out`")
        return self._apply(x if _is_plain(x) else x.copy("C"))

    def explain(self, x: DeviceArray, out: DeviceArray | None) -> str:
        return self._name if _is_plain(x) else f"{self._name}, on a contiguous, aligned copy of X"


def _is_plain(x: DeviceArray) -> bool:
    is_aligned = x.flags.aligned if isinstance(x, np.ndarray) else not x.data.ptr % 16
    return bool(x.flags.c_contiguous and is_aligned)
