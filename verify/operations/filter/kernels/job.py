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
    problem: Filter
    decision: Decision
    degree: int
    schedule: Schedule

    @property
    def numbers(self) -> None:
        return None


class Recurrent(NamedTuple):
    """Clenshaw's rule, as Horner's on `problem` with one more term. See layout.cuh."""

    problem: Filter
    degree: int
    schedule: Schedule
    numbers: Floats  # For each step: what scales its sum, and the factor of the older state.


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
