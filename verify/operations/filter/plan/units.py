"""Shares a launch's work evenly among its threads. kernels/filter/steps.cuh reads the result."""

from typing import NamedTuple

import numpy as np

from verify.numerics.arrays import Indices
from verify.numerics.jit import compiled
from verify.operations.filter.layout import LONG_ROW, segment_lengths

_SLICE = 32  # As steps.cuh declares.
_WINDOW = 4096  # Rows are sorted by length within windows of so many, to keep X and Y local.
_LEAST_ENTRIES = 1 << 18  # With fewer, the launches take longer than their work.


class Units(NamedTuple):
    """A unit of work is one sum: where its terms start, how many there are, and its target."""

    sums: Indices  # Segments of the long rows, the longest first; then the other rows.
    joins: Indices  # The long rows.
    parts: int


def units_of(indptr: Indices) -> Units:
    """Split the rows into units. There are none if one thread for each row does as well."""
    lengths, none = np.diff(indptr), np.empty((0, 3), np.int32)
    if lengths.max() <= LONG_ROW and indptr[-1] < max(_LEAST_ENTRIES, 3 * len(lengths)):
        return Units(none, none, 0)
    long, short = np.flatnonzero(lengths > LONG_ROW), np.flatnonzero(lengths <= LONG_ROW)
    long = long[np.argsort(-lengths[long], kind="stable")]
    sizes = segment_lengths(lengths[long])
    counts = -(-lengths[long] // sizes)
    firsts, parts = np.cumsum(counts) - counts, np.arange(counts.sum())
    owners = np.repeat(np.arange(len(long)), counts)
    starts = indptr[long][owners] + (parts - firsts[owners]) * sizes[owners]
    segments = [starts, np.minimum(sizes[owners], indptr[long + 1][owners] - starts), ~parts]
    short = short[np.argsort(short // _WINDOW * (LONG_ROW + 1) - lengths[short], kind="stable")]
    sums = np.hstack([segments, [indptr[short], lengths[short], short]])
    joins = np.stack([firsts, counts, long], axis=1)
    return Units(sums.T.astype(np.int32, order="C"), joins.astype(np.int32), len(parts))


def interleaved(units: Indices) -> tuple[Indices, Indices]:
    """Interleave the entries of each slice of units: the moved units, and each entry's source."""
    places = np.arange(len(units))
    sizes = _SLICE * np.maximum.reduceat(units[:, 1], places[::_SLICE]).astype(np.int64)
    moved = units.copy()
    moved[:, 0] = (np.cumsum(sizes) - sizes)[places // _SLICE] + places % _SLICE
    sources = np.zeros(sizes.sum(), np.int32)
    _deal(units, moved, sources)
    return moved, sources


@compiled
def _deal(units: Indices, moved: Indices, sources: Indices) -> None:
    for unit in range(len(units)):
        for n in range(units[unit, 1]):
            sources[moved[unit, 0] + n * _SLICE] = units[unit, 0] + n
