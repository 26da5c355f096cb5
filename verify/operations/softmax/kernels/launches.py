"""One variant, compiled for one tile and one kind of operands, and ready to launch."""

import functools
import struct
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from verify.backends.base import Gpu, Grid, Gridded, Launch
from verify.backends.memory import Memory
from verify.errors import CannotRunError
from verify.numerics.arrays import DeviceArray
from verify.operations.softmax.plan.tiles import Tile
from verify.operations.softmax.plan.variants import Variant
from verify.operations.softmax.problem import Softmax

# The intermediate results that tiles pass to each other in global memory: `Note` in phases.cuh.
NOTES = ("tile maxima", "tile squares", "tile sums", "maxima", "scales", "denominators")
PHASES = 9  # The most that a trace holds.
_MOST_KEPT = 64


def macros(problem: Softmax, tile: Tile, fit: int) -> dict[str, int]:
    """`fit` is as in kernels/softmax/tile.cuh."""
    types = {"precision": problem.storage.precision, "wide": problem.arithmetic.is_wide}
    shape = {"rms": bool(problem.epsilon), "packs": tile.packs, "fit": fit}
    return types | shape | {"traced": 0, "flaw": 0}


class Operands(NamedTuple):
    strides: tuple[int, ...]  # In elements: the pitch and the step of x, and then of y.
    are_packed: bool  # Whether the rows of both are whole packs, aligned and contiguous.


class Scratch:
    """The memory that tiles share. Launches on one stream run in turn, so they reuse it."""

    def __init__(self, launches: "Launches") -> None:
        problem, variant, memory = launches.problem, launches.variant, launches.memory
        sums = np.dtype("f8" if problem.arithmetic.is_wide else "f4")
        shape = (problem.rows, launches.tiles)

        def taken(name: str, shape: tuple[int, ...], kind: Any, is_needed: bool) -> DeviceArray:
            if not is_needed:
                return None
            array = memory.output(name, shape, kind)
            if kind is np.uint64:
                array.fill(0)
            return array

        is_traced = launches.is_traced
        holds = variant.stores_exponentials and sums != problem.storage.dtype
        needs_notes = variant.source != "cluster" or is_traced
        self.held = taken("its exponentials", problem.input.shape, sums, holds)
        self.held_rows = (self.held.data.ptr, problem.width, 1) if holds else None
        self.notes = taken("its partial results", (len(NOTES), *shape), sums, needs_notes)
        self.arrivals = taken("its barriers", (problem.rows,), np.uint64, variant.is_cooperative)
        stamps = 3 * PHASES * problem.rows * launches.tiles
        self.trace = taken("its trace", (1 + stamps,), np.uint64, is_traced)
        pointers = (0 if a is None else a.data.ptr for a in (self.notes, self.arrivals, self.trace))
        self.members = (*pointers, problem.rows, problem.width, launches.tiles)
        self.kept = dict[tuple[int, int], list[Callable[[], object]]]()  # By x's and y's addresses.


class Launches:
    def __init__(
        self,
        problem: Softmax,
        variant: Variant,
        tile: Tile,
        operands: Operands,
        memory: Memory,
        build: Mapping[str, int],
    ) -> None:
        """`build` has macros that replace the usual ones."""
        self.problem, self.variant, self.memory = problem, variant, memory
        self.tile, self.tiles, self.is_traced = tile, tile.count(problem.width), "traced" in build
        self._gpu = gpu = cast(Gpu, memory.backend)
        self.steps = [step for step in variant.steps if problem.epsilon or not step.is_of_rms]
        self._strides, is_packed = operands
        fit = 0 if not is_packed else 1 if problem.width % tile.size else 2  # As in tile.cuh.
        own = macros(problem, tile, fit) | dict(build)
        own |= {"blocks": self.tiles} if variant.source == "cluster" else {}
        source = f"softmax/{variant.source}.cu"
        self.kernels = [gpu.kernel(source, s.function, tile.threads, **own) for s in self.steps]
        (epsilon,) = struct.unpack("q", struct.pack("d", float(problem.epsilon or 0)))
        self._tail, self._of_threads = (variant.switches, epsilon), threading.local()

    @functools.cached_property
    def queue(self) -> list[tuple[Gridded, int]]:
        """Each launch, with its first row."""
        rows, gpu = self.problem.rows, self._gpu
        for kernel in self.kernels:
            self.memory.kernel(kernel)
        if self.variant.is_cooperative:
            return self._split(self.kernels[0])
        cluster = self.tiles if self.variant.source == "cluster" and self.tiles > 1 else 0
        counts = (rows if step.is_of_rows else rows * self.tiles for step in self.steps)
        grids = (Grid(count, gpu.has_clusters, cluster=cluster) for count in counts)
        return [(kernel.over(grid), 0) for kernel, grid in zip(self.kernels, grids, strict=True)]

    def _split(self, kernel: Launch) -> list[tuple[Gridded, int]]:
        """Split the rows over as few launches as let all blocks of each launch run at once."""
        rows, capacity = self.problem.rows, kernel.resident_blocks * self._gpu.multiprocessors
        if capacity < self.tiles:
            raise CannotRunError(
                f"a row needs {self.tiles:,} blocks at once, and this GPU holds {capacity:,}: "
                "a megakernel cannot take it; use another kernel"
            )
        each = -(-rows // -(-rows // (capacity // self.tiles)))
        over = functools.cache(
            lambda count: kernel.over(Grid(count * self.tiles, cooperative=True))
        )
        return [(over(min(each, rows - first)), first) for first in range(0, rows, each)]

    def scratch(self) -> Scratch:
        """The scratch memory of this thread and its current stream."""
        own, stream = cast("dict[int, Scratch]", vars(self._of_threads)), self._gpu.stream()
        return own.get(stream) or own.setdefault(stream, Scratch(self))

    def _bind(self, x: int, y: int, own: Scratch) -> list[Callable[[], object]]:
        operands = (x, *self._strides[:2], y, *self._strides[2:])
        members = (*operands, *(own.held_rows or operands[3:]), *own.members)
        return [one.bound(*members, first, *self._tail) for one, first in self.queue]

    def graph(self, x: int, y: int) -> Callable[[], object]:
        """Capture the launches for x and y at these addresses, with this stream's scratch."""
        own = self.scratch()
        return self._gpu.graph(lambda: [launch() for launch in self._bind(x, y, own)])

    def __call__(self, x: DeviceArray, y: DeviceArray) -> None:
        own, key = self.scratch(), (x.data.ptr, y.data.ptr)
        if (launches := own.kept.get(key)) is None:
            if len(own.kept) >= _MOST_KEPT:
                own.kept.clear()
            launches = [self.graph(*key)] if self.variant.is_graph else self._bind(*key, own)
            own.kept[key] = launches
        for launch in launches:
            launch()
