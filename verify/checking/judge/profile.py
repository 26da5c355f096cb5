"""How an output's error is spread: over ulps, and along rows and columns. It decides nothing."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from verify import limits
from verify.checking.certificate import Bands, Profile, band_edges
from verify.numerics.arrays import Floats, Indices, host

_BANDS = 32
_BINS = 65  # Up to 1/2 ulp, up to 1, up to 2, and so on. The last has no end.
_EXPONENT_OF_A_QUARTER = 1021  # As binary64 stores it.


class Spread(NamedTuple):
    counts: Indices
    unbounded: int
    # For each band, [0] is the largest error over its limit, and [1] the largest error.
    rows: Floats
    columns: Floats | None  # Only of wide rows.


def spread(
    ulps: Floats,
    unbounded: int,
    ratio: Floats,
    error: Floats,
    scale: int,
    start: int,
    shape: tuple[int, ...],
) -> Spread:
    """Of the block from this flat index. An unbounded error comes as 0 ulps."""
    bins = np.clip((ulps.view(np.int64) >> 52) - _EXPONENT_OF_A_QUARTER, 0, _BINS - 1)
    counts = host(np.bincount(bins, minlength=_BINS))
    counts[0] -= unbounded
    (height, width), planes, units = shape, (ratio, error), np.array([[0], [-scale]], np.int32)
    rows = np.ldexp([_peaks(plane, start, width * _edges(height)) for plane in planes], units)
    if width <= limits.UNSAMPLED_COLUMNS:
        return Spread(counts, unbounded, rows, None)
    columns = np.ldexp([_by_column(plane, start, width) for plane in planes], units)
    return Spread(counts, unbounded, rows, columns)


def joined(blocks: Sequence[Spread]) -> Spread:
    counts, unbounded, rows, columns = zip(*blocks, strict=True)
    widest = None if columns[0] is None else np.max(columns, axis=0)
    return Spread(np.sum(counts, axis=0), sum(unbounded), np.max(rows, axis=0), widest)


@functools.lru_cache(8)
def _edges(length: int) -> Indices:
    return np.array(band_edges(length, min(length, _BANDS)))


def _by_column(values: Floats, start: int, width: int) -> Floats:
    """A block may begin and end within a row."""
    head = min(-start % width, len(values))
    tail = len(values) - (len(values) - head) % width
    pieces = [(values[:head], start % width), (values[tail:], 0)]
    if head < tail:
        pieces.append((values[head:tail].reshape(-1, width).max(axis=0), 0))
    found = [_peaks(piece, first, _edges(width)) for piece, first in pieces if len(piece)]
    return functools.reduce(np.maximum, found)


def _peaks(values: Floats, start: int, edges: Indices) -> Floats:
    """The largest in each band of the values that begin at `start`, or 0 if it has none."""
    cuts = np.minimum(np.maximum(edges - start, 0), len(values))
    met, found = np.flatnonzero(cuts[1:] > cuts[:-1]), np.zeros(len(edges) - 1)
    if isinstance(values, np.ndarray):
        found[met] = np.maximum.reduceat(values, cuts[met])
    else:  # CuPy has no such reduceat. The peaks stay on the device until all are found.
        spans = itertools.pairwise([*cuts[met].tolist(), len(values)])
        found[met] = host(np.concatenate([values[a:b].max(keepdims=True) for a, b in spans]))
    return found


def profile(found: Spread, outside: Indices, shape: tuple[int, ...]) -> Profile:
    rows, columns = np.divmod(outside, shape[1])
    return Profile(
        ulps=_text(np.trim_zeros(found.counts, "b").tolist()),
        unbounded=found.unbounded,
        rows=_bands(found.rows, rows, shape[0]),
        columns=None if found.columns is None else _bands(found.columns, columns, shape[1]),
    )


def _bands(peaks: Floats, failing: Indices, length: int) -> Bands:
    ratios, errors = np.where(np.isnan(peaks), np.inf, np.maximum(peaks, 0.0)).tolist()
    counts = np.histogram(failing, _edges(length))[0].tolist() if len(failing) else []
    return Bands(
        _text(f"{ratio:.{3 if 0.5 < ratio < 2 else 2}g}" for ratio in ratios),
        _text(f"{error:.2g}" for error in errors),
        _text(counts),
    )


def _text(numbers: Iterable[object]) -> str:
    return " ".join(map(str, numbers))
