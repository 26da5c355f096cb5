"""Compiled loops for two of `two_words`' slowest steps, on the CPU."""

import math

import numpy as np

from verify.graph.one_word import Centre
from verify.graph.two_word_tables import LONG_TERMS, POINTS_PER_UNIT, TERMS, constant, points, table
from verify.numerics.arrays import Floats
from verify.numerics.balls import two_product, two_sum
from verify.numerics.jit import compiled, inlined
from verify.numerics.outward import UNIT

Pair = tuple[float, float]
_LOG_2 = math.log(2)


@compiled
def _running_sums(x: Floats, x_low: Floats, high: Floats, low: Floats, error: Floats) -> None:
    """The true sum is first + second + all that is lost, exactly, unless one overflows.

    A sum of non-negative numbers is exact below 2^-1021, and above it the factor 1 + 8u undoes its
    two roundings and the product's.
    """
    for row in range(len(x)):
        first = second = spread = also_lost = 0.0
        for column in range(x.shape[1]):
            first, carry = two_sum(first, x[row, column])
            second, lost = two_sum(second, carry)
            if x_low.size:
                second, also_lost = two_sum(second, x_low[row, column])
            if lost != 0 or also_lost != 0:
                spread = (spread + abs(lost) + abs(also_lost)) * (1 + 8 * UNIT)
            high[row, column], low[row, column] = two_sum(first, second)
            error[row, column] = spread


def running_sums(x: Centre, axis: int) -> tuple[Floats, Floats, Floats]:
    """Two words and a bound on their error, which is 0 until a line's sums span over 106 bits.

    Overflow leaves the second word not finite.
    """
    shape = x.high.swapaxes(axis, -1).shape

    def lines(plane: Floats) -> Floats:
        return np.require(plane.swapaxes(axis, -1).reshape(-1, shape[-1]), requirements=["C", "W"])

    terms = lines(x.high)
    found = [np.empty_like(terms) for _ in range(3)]
    _running_sums(terms, np.empty((0, 0)) if x.low is None else lines(x.low), *found)
    high, low, error = (plane.reshape(shape).swapaxes(axis, -1) for plane in found)
    return high, low, error


@inlined
def _plus(a: Pair, b: Pair) -> Pair:
    high, carry = two_sum(a[0], b[0])
    lows, least = two_sum(a[1], b[1])
    high, low = two_sum(high, carry + lows)
    return two_sum(high, low + least)


@compiled
def _exp(
    x: Floats, x_low: Floats, log_2: tuple[float, ...], series: Floats, first_point: int
) -> tuple[Floats, Floats]:
    """The loops are short and apart, so that most of them run on vectors."""
    count, high, low = np.empty_like(x), np.empty_like(x), np.empty_like(x)
    steps, step_lows, index = np.empty_like(x), np.empty_like(x), np.empty(len(x), np.uint32)
    for n in range(len(x)):
        clipped = min(max(x[n], -800.0), 800.0)
        count[n] = k = np.rint(clipped / _LOG_2)
        rest = _plus((clipped, x_low[n] if clipped == x[n] else 0.0), two_product(k, -log_2[0]))
        product, tail = two_product(k, -log_2[1])
        rest = _plus(rest, two_sum(product, tail + k * -log_2[2]))
        point = np.rint(rest[0] * POINTS_PER_UNIT)
        steps[n], step_lows[n] = two_sum(rest[0] - point / POINTS_PER_UNIT, rest[1])
        index[n], high[n], low[n] = int(point) - first_point, 0.0, 0.0
    for term in range(TERMS - 1, LONG_TERMS - 1, -1):
        for n in range(len(x)):
            high[n] = high[n] * steps[n] + series[term, index[n]]
    for term in range(LONG_TERMS - 1, -1, -1):
        for n in range(len(x)):
            product, tail = two_product(high[n], steps[n])
            tail = tail + (high[n] * step_lows[n] + low[n] * steps[n])
            high[n], carry = two_sum(product, series[term, index[n]])
            low[n] = carry + (tail + series[TERMS + term, index[n]])
    for n in range(len(x)):
        less_one = two_sum(high[n], low[n])
        total, carry = two_sum(less_one[0], 1.0)
        total, carry = two_sum(total, carry + less_one[1])
        # 2^k as two factors in range, of which the first multiplies exactly.
        half = np.int64(count[n]) >> 1
        a = np.int64((half + 1023) << 52).view(np.float64)
        b = np.int64((np.int64(count[n]) - half + 1023) << 52).view(np.float64)
        high[n], low[n] = total * a * b, carry * a * b
    return high, low


def exp(x: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    """Of finite vectors. It makes the roundings of `two_word_functions`, so it has their bound,
    and their bits unless a step underflows."""
    return _exp(*x, constant("log 2"), table("expm1"), points("expm1").start)
