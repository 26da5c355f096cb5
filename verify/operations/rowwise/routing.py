"""Routes a call to a kernel by its operands' strides, alignment and overlap, and caches that."""

import abc
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from verify.backends.base import Gpu
from verify.backends.layout import ALIGNMENT
from verify.backends.memory import Memory
from verify.numerics.arrays import DeviceArray
from verify.operations.rowwise.problem import RowProblem


class Route(NamedTuple):
    run: Callable[[DeviceArray, DeviceArray], None]
    description: str
    launches: Any = None  # For an inspection.

    def on_a_copy(self) -> "Route":
        """Run this route, which is for an input in C order, on such a copy of the input."""
        description = f"{self.description}; on a copy of the input, which overlaps the output"
        return Route(lambda x, y: self.run(x.copy("C"), y), description, self.launches)


class Router(abc.ABC):
    def __init__(self, problem: RowProblem, memory: Memory, on_cpu: Route) -> None:
        self.kind, self._memory, self._problem = problem.storage, memory, problem
        self._dtype, self._shape = problem.storage.dtype, problem.input.shape
        self._only = None if isinstance(memory.backend, Gpu) else on_cpu
        self._routes: dict[object, Route] = {}

    def __call__(self, x: DeviceArray, out: DeviceArray | None) -> list[DeviceArray]:
        y = self._memory.output("its output", self._shape, self._dtype) if out is None else out
        self.route(x, out).run(x, y)
        return [y]

    def explain(self, x: DeviceArray, out: DeviceArray | None) -> str:
        return self.route(x, out).description

    def bind(self) -> Callable[[], list[DeviceArray]]:
        """Bind it to the problem's own input, in the problem's layout."""
        x = resident_input(self._problem, self._memory)
        self._memory.dispatch = self.explain(x, None)
        return functools.partial(self, x, None)

    def route(self, x: DeviceArray, out: DeviceArray | None) -> Route:
        if self._only:
            return self._only
        key: tuple[object, ...] = (x.strides, x.data.ptr % ALIGNMENT)
        if out is not None:
            key += (out.strides, out.data.ptr % ALIGNMENT, sharing(x, out))
        if (route := self._routes.get(key)) is None:
            route = self._routes[key] = self._guarded(x, out)
        return route

    @abc.abstractmethod
    def _guarded(self, x: DeviceArray, out: DeviceArray | None) -> Route:
        """Choose the GPU's route for all operands with these strides, alignments and overlap."""


def resident_input(problem: RowProblem, memory: Memory) -> DeviceArray:
    stored = problem.storage.store(problem.input)
    return problem.layout.placed(stored, functools.partial(memory.input, "x"))


def sharing(x: DeviceArray, y: DeviceArray) -> str:
    """How much memory x and y share: "none", "all" (element for element), or perhaps "some"."""
    if (x.data.ptr, x.strides) == (y.data.ptr, y.strides):
        return "all"
    (x_start, x_stop), (y_start, y_stop) = map(_extent, (x, y))
    return "some" if x_start < y_stop and y_start < x_stop else "none"


def _extent(array: DeviceArray) -> tuple[int, int]:
    reaches = [step * (count - 1) for step, count in zip(array.strides, array.shape, strict=True)]
    start = array.data.ptr + sum(min(reach, 0) for reach in reaches)
    return start, start + sum(map(abs, reaches)) + array.itemsize
