"""Runs a variant on any operands. What it falls back to, and why, is recorded."""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple, cast

from verify.arrays import Resident
from verify.backends.base import Gpu
from verify.backends.memory import Memory
from verify.operations.rowwise.operands import sharing
from verify.operations.softmax.kernels import cpu
from verify.operations.softmax.kernels.launches import Launches, Operands
from verify.operations.softmax.plan.tiles import MOST_BLOCKS, PACK, Tile, grown, tile_for
from verify.operations.softmax.plan.variants import FALLBACK, VARIANTS
from verify.operations.softmax.problem import Softmax
from verify.text import counted

_ALIGNMENT = 16


class Route(NamedTuple):
    run: Callable[[Resident, Resident], None]
    words: str
    launches: Launches | None = None


class Dispatcher:
    """An `Applier`. A route is found once for each kind of operands, and then only looked up."""

    def __init__(
        self,
        problem: Softmax,
        name: str,
        memory: Memory,
        tile: Tile | None = None,
        build: Mapping[str, int] | None = None,
    ) -> None:
        """`tile` stands in place of the frozen one, and `build` is as for `Launches`."""
        self.kind, self._dtype, self._shape = (
            problem.storage,
            problem.storage.dtype,
            problem.input.shape,
        )
        self._problem, self._name, self._memory = problem, name, memory
        self._tile, self._build = tile, build or {}
        self._on_gpu, self._routes = isinstance(memory.backend, Gpu), dict[object, Route]()

    def __call__(self, x: Resident, out: Resident | None) -> list[Resident]:
        y = self._memory.output("its output", self._shape, self._dtype) if out is None else out
        self.route(x, out).run(x, y)
        return [y]

    def explain(self, x: Resident, out: Resident | None) -> str:
        return self.route(x, out).words

    def route(self, x: Resident, out: Resident | None) -> Route:
        if not self._on_gpu:
            return Route(functools.partial(cpu.softmax, problem=self._problem), "the CPU kernel")
        key: tuple[object, ...] = (x.strides, x.data.ptr % _ALIGNMENT)
        if out is not None:
            key += (out.strides, out.data.ptr % _ALIGNMENT, sharing(x, out) == "none")
        if (route := self._routes.get(key)) is None:
            route = self._routes[key] = self._guarded(x, out)
        return route

    def _guarded(self, x: Resident, out: Resident | None) -> Route:
        if out is not None and sharing(x, out) != "none":
            inner = self._guarded(x.copy("C"), out)
            words = f"{inner.words}; on a copy of the input, which overlaps the output"
            return Route(lambda x, y: inner.run(x.copy("C"), y), words, inner.launches)

        width, size = self._shape[1], x.itemsize
        is_packed = not width % PACK and all(_is_packed(a) for a in (x, out) if a is not None)
        strides = (*x.strides, *((width * size, size) if out is None else out.strides))
        operands = Operands(tuple(stride // size for stride in strides), is_packed)
        name, tile, refusal = self._chosen(operands)
        launches = self._launches(name, tile, operands)
        words = f"{name} in place of cluster: {refusal}" if refusal else name
        words += f"; {counted(launches.tiles, 'tile')} of {tile} in a row"
        words += f"; in {len(launches.queue)} launches" * (len(launches.queue) > 1)
        words += "; elements move one by one, as rows are not whole aligned packs" * (not is_packed)
        return Route(launches, words, launches)

    def _launches(self, name: str, tile: Tile, operands: Operands) -> Launches:
        return Launches(self._problem, VARIANTS[name], tile, operands, self._memory, self._build)

    def _chosen(self, operands: Operands) -> tuple[str, Tile, str | None]:
        """With the reason, if it is a fallback."""
        is_packed = operands.are_packed
        (rows, width), is_wide = self._shape, self._problem.arithmetic.is_wide
        name = "cluster" if self._name == "auto" else self._name
        tile = self._tile or tile_for(name, rows, width, is_wide, is_packed)
        if name != "cluster" or (blocks := tile.count(width)) == 1:
            return name, tile, None
        if not cast(Gpu, self._memory.backend).has_clusters:
            refusal = "this GPU has no clusters"
        elif blocks > MOST_BLOCKS:
            refusal = f"a cluster holds at most {MOST_BLOCKS * tile.size:,} elements"
        elif not self._launches(name, tile, operands).kernels[0].holds_cluster(blocks):
            refusal = f"this GPU cannot run a cluster of {blocks} blocks"
        else:
            return name, tile, None
        if (whole := grown(tile, width, 1, is_wide)).count(width) == 1:
            return name, whole, None
        return FALLBACK, tile_for(FALLBACK, rows, width, is_wide, is_packed), refusal


def _is_packed(array: Resident) -> bool:
    (pitch, step), size = array.strides, min(PACK * array.itemsize, _ALIGNMENT)
    return bool(step == array.itemsize and not (array.data.ptr | pitch * (len(array) > 1)) % size)
