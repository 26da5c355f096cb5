"""Chooses how a GPU shares out the Horner steps, from the sparsity pattern. See docs/kernels.md.

Every schedule makes each sum in the same order, so the choice changes no bit of a result.
"""

import math
from typing import NamedTuple

import numpy as np

from verify.operations.filter.layout import LONG_ROW, MOST_PLACES, groups_of
from verify.operations.filter.plan.tiling import DEEPEST, Pattern, Tiling, tile
from verify.operations.filter.problem import Filter

_CAPACITIES = (64, 128, 256, 512, 1024)
_PASSES = (1, 2, 3, 4, 6, 8, 12, 16)
_SAMPLE = 48  # A shape's cost is estimated from this many tiles.
_ON_CHIP = 8  # How much faster shared memory is than the device's.
_NEARLY = 1.1  # A smaller tile may cost this factor more, since a GPU can overlap more blocks.


class Schedule(NamedTuple):
    tiling: Tiling | None
    reason: str

    @property
    def name(self) -> str:
        if self.tiling is None:
            return "a launch per degree"
        return f"tiles of {self.tiling.capacity}, depth {self.tiling.depth}"


UNTILED = Schedule(None, "it was asked for")


class _Shape(NamedTuple):
    cost: float  # An estimate of the bytes moved for each row.
    capacity: int
    depth: int
    redundancy: float


class TileCosts:
    """What tiles of each capacity would cost, each at its best depth."""

    def __init__(self, pattern: Pattern, degree: int, problem: Filter, planes: int) -> None:
        channels, self._is_square = problem.channels, problem.widths[0] == problem.channels
        self._pattern, self._degree, lengths = pattern, degree, np.diff(pattern.indptr)
        self._longest, self._length = int(lengths.max()), float(lengths.mean())
        self._x, self._state, self._entry = 8 * channels, 8 * channels * planes, 8 * planes
        entries = (self._entry + 4) * self._length + 4
        self._plain = (degree + 1) * (self._x + self._state) + degree * (self._state + entries)
        places = MOST_PLACES if problem.is_narrow else 0
        self._capacities = [c for c in _CAPACITIES if c * groups_of(channels) <= places][-3:]
        can_tile = degree > 0 and self._longest <= LONG_ROW
        self._shapes = [s for c in self._capacities if can_tile and (s := self._best_depth(c))]

    def _best_depth(self, capacity: int) -> _Shape | None:
        depths = {min(math.ceil(self._degree / passes), DEEPEST) for passes in _PASSES}
        samples = (tile(self._pattern, depth, capacity, _SAMPLE) for depth in sorted(depths))
        return min((self._shape(sample) for sample in samples if sample), default=None)

    def _shape(self, tiling: Tiling) -> _Shape:
        passes = math.ceil(self._degree / tiling.depth)
        # Vacant places cost no traffic, which matters where one tile holds the whole operator.
        held = np.count_nonzero(tiling.keys >> 32 <= tiling.depth) / tiling.covered
        read = passes * (self._x + (self._entry + 2) * self._length + 10)
        on_chip = self._degree * (self._length + 1) * self._state / _ON_CHIP
        cost = held * (read + (passes - 1) * self._state + on_chip) + passes * self._state
        return _Shape(float(cost), tiling.capacity, tiling.depth, tiling.redundancy)

    def _built(self, shape: _Shape) -> Schedule | None:
        """Tile the whole pattern. None if that turns out far worse than the sample suggested."""
        rows = len(self._pattern.indptr) - 1
        most = math.ceil(3 * shape.redundancy * rows / shape.capacity) + _SAMPLE
        tiling = tile(self._pattern, shape.depth, shape.capacity, most)
        if tiling is None or tiling.covered < rows:
            return None
        if (share := self._shape(tiling).cost / self._plain) >= 1:
            return None
        traffic = f"an estimated {share:.0%} of the traffic of a launch per degree"
        return Schedule(tiling, f"cones stay small, so tiles have {traffic}")

    def best(self) -> Schedule:
        paying = [shape for shape in self._shapes if shape.cost < self._plain]
        least = min((shape.cost for shape in paying), default=0.0)
        paying.sort(key=lambda shape: (max(shape.cost, _NEARLY * least), shape.capacity))
        if found := next(filter(None, map(self._built, paying)), None):
            return found
        if self._longest > LONG_ROW:
            shared = f"rows of more than {LONG_ROW} are shared among threads"
            return Schedule(None, f"a row has {self._longest:,} entries; {shared}")
        why = "cones swell too fast for tiles" if self._degree else "there is only one step"
        wide = (
            "a row is too wide for tiles" if self._is_square else "tiles need square coefficients"
        )
        return Schedule(None, why if self._capacities else wide)

    def alternatives(self, chosen: Schedule) -> list[Schedule]:
        """The other schedules that a benchmark should time."""
        if chosen.tiling is None:
            return []
        others = [shape for shape in self._shapes if shape.capacity != chosen.tiling.capacity]
        return [*filter(None, map(self._built, others)), UNTILED]


def tile_costs_of(problem: Filter, degree: int) -> TileCosts:
    return TileCosts(Pattern(*problem.pencil[:2]), degree, problem, problem.parts)
