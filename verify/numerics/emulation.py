"""A declared arithmetic, imitated in binary64 for trial runs. Nothing here is a bound.

Every number is rounded to nearest, with gradual underflow or flushing as declared. Nothing
overflows below the range of binary64.
"""

from typing import Any, TypeAlias

import numpy as np

from verify.numerics.arrays import Floats, Indices, Sparse
from verify.numerics.formats import FLOAT64, Arithmetic, Format
from verify.numerics.jit import compiled, inlined, over_rows

_EXPONENT_BITS = 0x7FF << 52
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

    def stored(self, values: Floats | float) -> Floats:
        return _each_rounded(np.ravel(values), self._storage).reshape(np.shape(values))

    def plus_product(self, start: Floats, matrix: Sparse, y: Floats, run: int) -> Floats:
        """start + matrix @ y, stored. Each product is stored, and added serially to `start`.

        The run's number decides at which entry a row begins, and in which direction it goes.
        """
        out, y = np.array(start, order="C"), np.ascontiguousarray(y)
        order, roundings = (scattered(run // 2), run % 2 == 1), (self._sums, self._storage)
        given = (matrix.indices, matrix.data, y, out, *order, *roundings)
        over_rows(_add_products, matrix.indptr, 4 * y.shape[1], *given)
        return out


@inlined
def _rounded(value: float, rounding: _Rounding) -> float:
    shift, tiny, flushed = rounding
    if shift:
        power = np.int64(np.float64(value).view(np.int64) & _EXPONENT_BITS).view(np.float64)
        offset = shift * max(float(power), tiny)
        value = (value + offset) - offset
    return 0.0 if abs(value) < flushed else value


@compiled
def _each_rounded(values: Floats, rounding: _Rounding) -> Floats:
    out = np.empty(len(values))
    for at in range(len(values)):
        out[at] = _rounded(values[at], rounding)
    return out


@compiled
def _add_products(
    start: int,
    stop: int,
    indptr: Indices,
    indices: Indices,
    data: Floats,
    y: Floats,
    out: Floats,
    first: float,
    backward: bool,
    sums: _Rounding,
    storage: _Rounding,
) -> None:
    for row in range(start, stop):
        begin, length = indptr[row], indptr[row + 1] - indptr[row]
        skipped = int(first * length)
        for count in range(skipped, skipped + length):
            place = count if count < length else count - length
            entry = begin + (length - 1 - place if backward else place)
            weight, source = data[entry], indices[entry]
            for channel in range(y.shape[1]):
                product = _rounded(_rounded(weight * y[source, channel], sums), storage)
                out[row, channel] = _rounded(out[row, channel] + product, sums)
        for channel in range(y.shape[1]):
            out[row, channel] = _rounded(out[row, channel], storage)
