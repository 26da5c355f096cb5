"""A ball around every running sum. Its radius is 0 wherever two binary64 words hold the sum."""

import numpy as np

from verify.checking.protocol.truth import Balls
from verify.numerics.arrays import Floats, Indices
from verify.numerics.balls import two_sum
from verify.numerics.jit import compiled, over_range
from verify.numerics.outward import UNIT
from verify.numerics.words import split

_FINEST = 1074  # Every binary64 is a whole multiple of 2 to minus this.
_REFINED_COST = 10  # Of one element, in Arb multiply-adds.


@compiled
def _enclose(start: int, stop: int, x: Floats, high: Floats, low: Floats, radius: Floats) -> None:
    """The true sum is first + second + the sum of every `lost`, exactly, unless one overflows.

    A sum of non-negative numbers is exact below 2^-1021, and above it the factor 1 + 4u undoes its
    rounding and the product's. Zeros are not written, so their pages are never touched.
    """
    for row in range(start, stop):
        first = second = spread = 0.0
        for column in range(x.shape[1]):
            first, error = two_sum(first, x[row, column])
            second, lost = two_sum(second, error)
            if lost != 0:
                spread = (spread + abs(lost)) * (1 + 4 * UNIT)
            high[row, column], rest = two_sum(first, second)
            if rest != 0 or spread != 0:
                low[row, column], radius[row, column] = rest, spread


def enclose(x: Floats) -> Balls:
    high, low, radius = np.empty(x.shape), np.zeros(x.shape), np.zeros(x.shape)
    over_range(_enclose, len(x), x, high, low, radius)
    return Balls(high, low, radius, 0)


def refine(x: Floats, rows: Indices, budget: int) -> list[Balls] | None:
    """Balls for these rows, from exact integers. None if that would exceed the budget."""
    if _REFINED_COST * len(rows) * x.shape[1] > budget:
        return None
    planes = np.empty((3, len(rows), x.shape[1]))
    for index, row in enumerate(rows):
        total = 0
        for column, value in enumerate(x[row].tolist()):
            top, bottom = value.as_integer_ratio()
            total += (top << _FINEST) // bottom
            planes[:, index, column] = split(total, 1 << _FINEST)
    return [Balls(planes[0], planes[1], planes[2], 0)]
