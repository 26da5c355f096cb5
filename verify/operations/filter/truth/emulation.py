"""A declared arithmetic, imitated in binary64 for trial runs. Nothing here is a bound.

Every number is rounded to nearest, with gradual underflow or flushing as declared. Nothing
overflows below the range of binary64.
"""

from typing import Any, TypeAlias

import numpy as np

from verify.backends.fusion import fused
from verify.numerics.arrays import Floats, Indices, Sparse, in_c_order, power_of
from verify.numerics.formats import FLOAT64, Arithmetic, Format
from verify.numerics.jit import compiled, inlined, over_rows
from verify.numerics.lanes import (
    WIDTH,
    Lanes,
    item,
    load,
    magnitude,
    power_below,
    splat,
    store,
    zero_if_less,
)
from verify.operations.filter.truth.launches import launch

_GOLDEN = (5**0.5 - 1) / 2

# (shift, least normal number, threshold for flushing). Adding and subtracting shift * 2^exponent
# rounds a binary64 to the narrower format. For binary64 itself the shift is 0.
_Rounding: TypeAlias = tuple[float, float, float]


def scattered(run: Any) -> Any:
    """The golden-ratio sequence: well-spread numbers in [0, 1), starting at 0."""
    return run * _GOLDEN % 1


class Emulation:
    def __init__(self, arithmetic: Arithmetic) -> None:
        def rounding(kind: Format) -> _Rounding:
            shift = 0.0 if kind is FLOAT64 else 1.5 * 2.0 ** (FLOAT64.precision - kind.precision)
            return shift, kind.tiny, kind.tiny if arithmetic.flush else 0.0

        self._storage, self._sums = rounding(arithmetic.storage), rounding(arithmetic.accumulate)

    def stored(self, values: Any) -> Floats:
        return _stored(np.asarray(values) if isinstance(values, float) else values, self._storage)

    def plus_multiple(self, start: Floats, x: Floats, factor: float) -> Floats:
        """start + factor x. The product is stored, and so is the sum."""
        return _plus_multiple(start, x, np.float64(factor), self._storage)

    def plus_product(self, start: Floats, matrix: Sparse, y: Floats, run: int) -> Floats:
        """start + matrix @ y, stored. Each product is stored, and added serially to `start`.

        The run's number decides at which entry a row begins, and in which direction it goes.
        """
        out, y = np.empty_like(start, order="C"), in_c_order(y)
        order, roundings = (scattered(run // 2), run % 2 == 1), (self._sums, self._storage)
        given = (matrix.indices, matrix.data, y, in_c_order(start), out, *order)
        if isinstance(out, np.ndarray):
            over_rows(_add_products, matrix.indptr, 4 * y.shape[1], *given, *roundings)
        else:
            launch("add_products", out, matrix.indptr, *given, *self._sums, *self._storage)
        return out


@inlined
def _rounded(x: Lanes, rounding: _Rounding) -> Lanes:
    shift, tiny, flushed = rounding
    if shift:
        offset = splat(shift) * power_below(x, splat(tiny))
        x = (x + offset) - offset
    return zero_if_less(x, magnitude(x), splat(flushed)) if flushed else x


@fused
def _stored(x: Floats, rounding: _Rounding) -> Floats:
    """As `_rounded`."""
    shift, tiny, flushed = rounding
    if shift:
        offset = shift * np.maximum(power_of(x), tiny)
        x = (x + offset) - offset
    return np.where(np.abs(x) < flushed, 0.0, x)


@fused
def _plus_multiple(start: Floats, x: Floats, factor: Any, rounding: _Rounding) -> Floats:
    return _stored(start + _stored(x * factor, rounding), rounding)


@compiled
def _add_products(
    start: int,
    stop: int,
    indptr: Indices,
    indices: Indices,
    data: Floats,
    y: Floats,
    addend: Floats,
    out: Floats,
    first: float,
    backward: bool,
    sums: _Rounding,
    storage: _Rounding,
) -> None:
    channels = y.shape[1]
    for row in range(start, stop):
        begin = item(indptr, row)
        length = item(indptr, row + 1) - begin
        skipped = int(first * length)
        for channel in range(0, channels, WIDTH):
            target, count = row * channels + channel, channels - channel
            total = load(addend, target, count)
            for turn in range(skipped, skipped + length):
                place = turn if turn < length else turn - length
                entry = begin + (length - 1 - place if backward else place)
                factor = load(y, item(indices, entry) * channels + channel, count)
                product = _rounded(_rounded(splat(item(data, entry)) * factor, sums), storage)
                total = _rounded(total + product, sums)
            store(out, target, count, _rounded(total, storage))
