"""The arrays that a kernel is handed."""

import functools

from verify.backends.memory import Memory
from verify.numerics.arrays import Resident
from verify.operations.rowwise.problem import RowProblem


def resident_input(problem: RowProblem, memory: Memory) -> Resident:
    stored = problem.storage.store(problem.input)
    return problem.layout.placed(stored, functools.partial(memory.input, "x"))


def sharing(x: Resident, y: Resident) -> str:
    """Of their memory: none, all (element for element), or perhaps some."""
    if (x.data.ptr, x.strides) == (y.data.ptr, y.strides):
        return "all"
    (x_start, x_stop), (y_start, y_stop) = map(_extent, (x, y))
    return "some" if x_start < y_stop and y_start < x_stop else "none"


def _extent(array: Resident) -> tuple[int, int]:
    reaches = [
        stride * (count - 1) for stride, count in zip(array.strides, array.shape, strict=True)
    ]
    start = array.data.ptr + sum(min(reach, 0) for reach in reaches)
    return start, start + sum(map(abs, reaches)) + array.itemsize
