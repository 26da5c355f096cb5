"""Cuts a sparsity pattern into tiles: compact sets of rows, each with its influence cone.

Tiles grow along the pattern's own edges, so the rows' numbering hardly matters.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from verify.errors import DefectError
from verify.numerics.arrays import Indices
from verify.numerics.jit import compiled, inlined

VACANT = 255  # The level of a place that holds no row.
DEEPEST = 64


class Pattern(NamedTuple):
    indptr: Indices
    indices: Indices


class Tables(NamedTuple):
    """As kernels/filter/tiles.cuh reads them."""

    heads: Indices
    shapes: Indices
    sources: Indices


@dataclass(frozen=True, eq=False)
class Tiling:
    pattern: Pattern
    depth: int
    keys: Indices  # For each place of each tile, 2^32 level + row, in no order yet.
    covered: int  # How many rows are some tile's own.

    @property
    def capacity(self) -> int:
        return int(self.keys.shape[1])

    @property
    def redundancy(self) -> float:
        """The places in all tiles, divided by the rows that the tiles own."""
        return self.keys.size / self.covered

    def passes(self, degree: int) -> list[tuple[int, int]]:
        """The first and the last degree of each. The first step reads no neighbours."""
        bottoms = [*range(degree - self.depth, 0, -self.depth), 0]
        return list(zip([degree, *(b - 1 for b in bottoms[:-1])], bottoms, strict=True))

    def stacked(self, pattern: Pattern) -> "Tiling":
        """For the pattern of the value above the derivative. Each row's two parts share a level."""
        below = np.where(self.keys >> 32 == VACANT, 0, self.covered) + self.keys
        return Tiling(pattern, self.depth, np.hstack([self.keys, below]), 2 * self.covered)

    @functools.cached_property
    def tables(self) -> Tables:
        """Build the tables, and check them apart from the search: the enclosure relies on them."""
        keys, (indptr, indices) = np.sort(self.keys, axis=1), self.pattern
        levels, rows, lengths = keys >> 32, keys.astype(np.int32), np.diff(indptr)
        lengths = np.where(levels <= self.depth, lengths[rows], 0) * (levels < self.depth)
        sources = np.zeros((len(keys), max(int(lengths.max()), 1), self.capacity), np.uint16)
        owners = np.bincount(rows[levels == 0], minlength=len(indptr) - 1)
        if (owners != 1).any() or not _locate(indptr, indices, rows, levels, lengths, sources):
            raise DefectError("the tiles do not hold each row once, with its cone")
        heads = np.stack([rows, indptr[rows].astype(np.int32)], axis=-1)
        return Tables(heads, (levels << 8 | lengths).astype(np.uint16), sources)


def tile(pattern: Pattern, depth: int, capacity: int, most: int) -> Tiling | None:
    """Make the first `most` tiles. None if the cone of one row does not fit the capacity."""
    keys = np.empty((most, capacity), np.int64)
    count, covered = _cover(*pattern, depth, keys)
    return Tiling(pattern, depth, keys[:count], covered) if count else None


@compiled
def _locate(
    indptr: Indices,
    indices: Indices,
    rows: Indices,
    levels: Indices,
    lengths: Indices,
    sources: Indices,
) -> bool:
    """Whether each entry's column is in the tile, at most one level farther out than its row."""
    places = np.zeros(len(indptr) - 1, np.uint16)
    for n in range(len(rows)):
        for place in range(rows.shape[1]):
            if levels[n, place] != VACANT:
                places[rows[n, place]] = place
        for place in range(rows.shape[1]):
            for slot in range(lengths[n, place]):
                column = indices[indptr[rows[n, place]] + slot]
                source = sources[n, slot, place] = places[column]
                if rows[n, source] != column or levels[n, source] > levels[n, place] + 1:
                    return False
    return True


@inlined
def _grow(
    indptr: Indices,
    indices: Indices,
    own: Indices,
    depth: int,
    seen: Indices,
    search: int,
    cone: Indices,
) -> int:
    """Writes the keys of some rows' cone. Returns its size, or more than `cone` holds."""
    place, filled = 0, len(own)
    for at in range(filled):
        cone[at], seen[own[at]] = own[at], search
    while place < filled and cone[place] >> 32 < depth:
        level, row = cone[place] >> 32, cone[place] & 0xFFFFFFFF
        for at in range(indptr[row], indptr[row + 1]):
            if seen[indices[at]] != search:
                if filled == len(cone):
                    return filled + 1
                cone[filled], seen[indices[at]] = (level + 1) << 32 | indices[at], search
                filled += 1
        place += 1
    return filled


@compiled
def _cover(indptr: Indices, indices: Indices, depth: int, keys: Indices) -> tuple[int, int]:
    """Fills `keys`. Returns how many tiles there are, or 0, and how many rows they own.

    A tile's rows are taken breadth first, from a seed on the front of what is covered already.
    It gets as many as would have filled the last tile, and fewer until its cone fits.
    """
    size, capacity = len(indptr) - 1, keys.shape[1]
    seen = np.zeros(size, np.int32)  # The last search that met each row.
    standing = np.zeros(size, np.int8)  # 1 on the front, and 2 once it is owned.
    front, queue = np.empty(size, np.int32), np.empty(capacity, np.int32)
    head = tail = lowest = covered = search = 0
    count = capacity
    for n in range(len(keys)):
        while head < tail and standing[front[head]] == 2:
            head += 1
        while standing[lowest] == 2:
            lowest += 1
        count, search, cone = min(count, size - covered), search + 1, keys[n]
        found, expanded, cursor, scan = 0, 0, head, lowest
        while found < count:
            if expanded < found:
                row, expanded = queue[expanded], expanded + 1
                start, stop, pool = indptr[row], indptr[row + 1], indices
            elif cursor < tail:
                start, stop, pool, cursor = cursor, cursor + 1, front, cursor + 1
            else:
                front[tail] = scan  # A free place: the row that is sought is on no front.
                start, stop, pool, scan = tail, tail + 1, front, scan + 1
            for at in range(start, stop):
                row = pool[at]
                if found < count and standing[row] != 2 and seen[row] != search:
                    queue[found], seen[row], found = row, search, found + 1

        filled = capacity + 1
        while filled > capacity:
            search += 1
            filled = _grow(indptr, indices, queue[:count], depth, seen, search, cone)
            count = count * 15 // 16 if filled > capacity else count
            if count == 0:
                return 0, 0

        for place in range(filled):
            level, row = cone[place] >> 32, cone[place] & 0xFFFFFFFF
            if level == 0:
                standing[row] = 2
            elif level == 1 and standing[row] == 0:
                front[tail], standing[row], tail = row, 1, tail + 1
        cone[filled:] = VACANT << 32 | 0xFFFFFFFF
        if (covered := covered + count) == size:
            return n + 1, covered
        count += (capacity - filled) * count // filled
    return len(keys), covered
