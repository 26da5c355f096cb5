"""exp(-d) for whole rows, where `Decimal.exp` alone would be the replay's slowest step."""

import decimal
import functools
import math
from decimal import Decimal

ROW_CONTEXT = decimal.Context(44)

_TICKS = 4096
_INVERSE_FACTORIALS = [ROW_CONTEXT.divide(1, math.factorial(k)) for k in range(9, -1, -1)]


@functools.cache
def _decay_at(ticks: int) -> Decimal:
    return ROW_CONTEXT.exp(ROW_CONTEXT.divide(-ticks, _TICKS))


def decay(distance: Decimal) -> Decimal:
    """exp(-distance) within a relative 1e-42, from 0 to 1,100. ROW_CONTEXT must be the current one.

    With u = 5e-44, the distance splits exactly into a whole number, ticks of 2^-12, and a rest r
    of at most a tick in size, if it has at most 44 digits. The first two have correctly rounded
    exponentials (2 u). Taylor's series of degree 9 drops under 1.01 r^10 / 10! < 5 u of the third.
    Horner's rule adds under 2 u, as r damps all but its last rounding, and the two products 2 u.
    """
    ticks = int(distance * _TICKS)
    step, series = Decimal(ticks) / _TICKS - distance, Decimal(0)
    for coefficient in _INVERSE_FACTORIALS:
        series = series * step + coefficient
    part = ticks % _TICKS
    return _decay_at(ticks - part) * _decay_at(part) * series
