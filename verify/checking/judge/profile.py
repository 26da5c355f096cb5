"""How an output's error is spread: over ulps, and along each axis. It decides nothing."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from verify.checking.certificate import Bands, Profile, band_edges
from verify.numerics.arrays import Floats, Indices, host

_BANDS = 32
_SHORT = 1024
_BINS = 65  # Up to 1/2 ulp, up to 1, up to 2, and so on. The last has no end.
_EXPONENT_OF_A_QUARTER = 1021  # As binary64 stores it.


class Spread(NamedTuple):
    counts: Indices
    unbounded: int
    # For each of `_axes` and each band, [0] is the largest error over its limit, and [1] the
    # largest error.
    peaks: list[Floats]


class _Axis(NamedTuple):
    length: int
    stride: int


def _axes(shape: tuple[int, ...]) -> list[_Axis]:
    """The rows, the columns, and then the axes that make up the rows, if there are several."""
    width = math.prod(shape[-1:])
    leading = range(len(shape) - 1) if len(shape) > 2 else ()
    others = (_Axis(shape[at], math.prod(shape[at + 1 :])) for at in leading)
    return [_Axis(math.prod(shape[:-1]), width), _Axis(width, 1), *others]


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
    units = np.array([[0], [-scale]], np.int32)
    peaks = ([_along(plane, start, axis) for plane in (ratio, error)] for axis in _axes(shape))
    return Spread(counts, unbounded, [np.ldexp(own, units) for own in peaks])


def joined(blocks: Sequence[Spread]) -> Spread:
    counts, unbounded, peaks = zip(*blocks, strict=True)
    largest = [np.max(own, axis=0) for own in zip(*peaks, strict=True)]
    return Spread(np.sum(counts, axis=0), sum(unbounded), largest)


@functools.lru_cache(8)
def _edges(length: int) -> Indices:
    return np.array(band_edges(length, min(length, _BANDS)))


def _along(values: Floats, start: int, axis: _Axis) -> Floats:
    """An index along the axis comes round again after each period of flat indices."""
    period, edges = axis.length * axis.stride, axis.stride * _edges(axis.length)
    # A maximum over very short rows is slow, so they are first folded several at a time.
    pieces = _folded(values, start, period * max(_SHORT // period, 1))
    if period < _SHORT:
        pieces = [own for piece, first in pieces for own in _folded(host(piece), first, period)]
    return functools.reduce(np.maximum, (_peaks(*piece, edges) for piece in pieces))


def _folded(values: Floats, start: int, period: int) -> list[tuple[Floats, int]]:
    """Pieces within one period, each with its start there, that have the same largest values.

    A block may begin and end within a period.
    """
    head = min(-start % period, len(values))
    tail = len(values) - (len(values) - head) % period
    pieces = [(values[:head], start % period), (values[tail:], 0)]
    if head < tail:
        pieces.append((values[head:tail].reshape(-1, period).max(axis=0), 0))
    return [(piece, first) for piece, first in pieces if len(piece)]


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
    rows, columns, *leading = (
        _bands(peaks, outside // axis.stride % axis.length, axis.length)
        for peaks, axis in zip(found.peaks, _axes(shape), strict=True)
    )
    return Profile(
        ulps=_text(np.trim_zeros(found.counts, "b").tolist()),
        unbounded=found.unbounded,
        rows=rows,
        columns=columns if math.prod(shape[-1:]) > 1 else None,
        leading=leading,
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
