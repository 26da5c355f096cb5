"""Influence cones: row i of B^k X depends only on the rows within k stored entries of i."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from verify.errors import DefectError
from verify.numerics.arrays import Indices, digest
from verify.operations.filter.problem import Pencil


def entries_of(pencil: Pencil, rows: Indices) -> tuple[Indices, Indices]:
    """The stored entries of these rows, in turn, and for each the position of its row."""
    starts = pencil.indptr[rows].astype(np.int64)
    lengths = pencil.indptr[rows + 1] - starts
    owners = np.repeat(np.arange(len(rows)), lengths)
    return np.arange(len(owners)) + (starts - (np.cumsum(lengths) - lengths))[owners], owners


def search(pencil: Pencil, rows: Indices) -> Iterator[Indices]:
    """The rows at distance 0, 1, 2 and so on from the given ones, without end."""
    seen, level = np.zeros(len(pencil.indptr) - 1, bool), rows
    while True:
        seen[level] = True
        yield level
        reached = pencil.indices[entries_of(pencil, level)[0]]
        level = np.unique(reached[~seen[reached]])


class Window(NamedTuple):
    """A cone's rows, nearest first, with the entries of all but its last level."""

    rows: Indices
    row_ends: list[int]  # Of each level.
    entries: Indices
    entry_ends: list[int]
    owners: Indices  # These two are positions in `rows`.
    sources: Indices

    @classmethod
    def checked(cls, pencil: Pencil, levels: list[Indices]) -> Self:
        """Build the window, and check that no row is in two levels and none reads past the next."""
        rows = np.concatenate(levels)
        row_ends = np.cumsum([len(level) for level in levels]).tolist()
        position = np.full(len(pencil.indptr) - 1, len(rows))
        position[rows] = np.arange(len(rows))
        if not np.array_equal(position[rows], np.arange(len(rows))):
            raise DefectError("a row lies in two levels of an influence cone")
        entries, owners = entries_of(pencil, rows[: len(rows) - len(levels[-1])])
        sources = position[pencil.indices[entries]]
        read, reading = (np.searchsorted(row_ends, at, "right") for at in (sources, owners))
        if (read > reading + 1).any():
            raise DefectError("a level of an influence cone reads beyond the next")
        entry_ends = np.searchsorted(owners, row_ends).tolist()
        return cls(rows, row_ends, entries, entry_ends, owners, sources)

    def digest(self, depth: int) -> str:
        return digest(self.rows[: self.row_ends[depth]].astype("<i8"))
