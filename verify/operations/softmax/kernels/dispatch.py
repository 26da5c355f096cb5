"""Runs a variant on any operands. What it falls back to, and why, is recorded."""

import functools
from collections.abc import Mapping
from typing import cast

from verify.backends.base import Gpu
from verify.backends.layout import ALIGNMENT
from verify.backends.memory import Memory
from verify.numerics.arrays import DeviceArray
from verify.operations.rowwise.routing import Route, Router, sharing
from verify.operations.softmax.kernels import controls
from verify.operations.softmax.kernels.launches import Launches, Operands
from verify.operations.softmax.plan.tiles import MOST_BLOCKS, PACK, Tile, enlarged, tile_for
from verify.operations.softmax.plan.variants import FALLBACK, VARIANTS
from verify.operations.softmax.problem import Softmax
from verify.text import counted


class Dispatcher(Router):
    _problem: Softmax

    def __init__(
        self,
        problem: Softmax,
        name: str,
        memory: Memory,
        tile: Tile | None = None,
        build: Mapping[str, int] | None = None,
    ) -> None:
        """`tile` stands in place of the frozen one, and `build` is as for `Launches`."""
        run = functools.partial(controls.on_cpu, problem=problem)
        super().__init__(problem, memory, Route(run, "the CPU kernel"))
        self._name, self._tile, self._build = name, tile, build or {}

    def _guarded(self, x: DeviceArray, out: DeviceArray | None) -> Route:
        if out is not None and sharing(x, out) != "none":
            return self._guarded(x.copy("C"), out).on_a_copy()

        width, size = self._shape[1], x.itemsize
        is_packed = not width % PACK and all(_is_packed(a) for a in (x, out) if a is not None)
        strides = (*x.strides, *((width * size, size) if out is None else out.strides))
        operands = Operands(tuple(stride // size for stride in strides), is_packed)
        name, tile, refusal = self._chosen(operands)
        launches = self._launches(name, tile, operands)
        description = f"{name} in place of cluster: {refusal}" if refusal else name
        description += f"; {counted(launches.tiles, 'tile')} of {tile} in a row"
        if len(launches.queue) > 1:
            description += f"; in {len(launches.queue)} launches"
        if not is_packed:
            description += "; elements move one by one, as rows are not whole aligned packs"
        return Route(launches, description, launches)

    def _launches(self, name: str, tile: Tile, operands: Operands) -> Launches:
        return Launches(self._problem, VARIANTS[name], tile, operands, self._memory, self._build)

    def _chosen(self, operands: Operands) -> tuple[str, Tile, str | None]:
        """The variant and tile to run, and the reason if it is a fallback."""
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
        if (whole := enlarged(tile, width, 1, is_wide)).count(width) == 1:
            return name, whole, None
        return FALLBACK, tile_for(FALLBACK, rows, width, is_wide, is_packed), refusal


def _is_packed(array: DeviceArray) -> bool:
    (pitch, step), size = array.strides, min(PACK * array.itemsize, ALIGNMENT)
    is_aligned = array.data.ptr % size == 0 and (len(array) == 1 or pitch % size == 0)
    return bool(step == array.itemsize and is_aligned)
