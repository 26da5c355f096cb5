"""Four functions in two words, on short ranges, from their Taylor series at the points of a grid.

Constants and coefficients are worked out when first needed, with 60 digits. None takes more than a
few thousand operations, and no sum cancels more than a few digits, so each is within 10^-52.
"""

import decimal
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from decimal import Decimal

import numpy as np

from verify.graph.two_word_arithmetic import Pair, halves, two_product, two_sum
from verify.numerics.arrays import Floats, beside
from verify.numerics.outward import NEAREST

POINTS_PER_UNIT = 256
TERMS = 12
LONG_TERMS = 5  # This many leading coefficients have a second word.


def evaluate(name: str, x: Pair) -> Pair:
    """The function, within 2^-84 of its size plus 2^-1068, for x in the range of its series.

    Let d be x less the nearest point, so that |d| is at most 2^-9 and a hair. Every series has
    |a_k| <= 1.5^k for k >= 1, and every function has |f(x)| >= 0.99 |d|, because 0 is a point. So
    the terms' sizes add up to under 5 |f(x)|. The errors are:

    - The terms left out: under 1.01 * 1.5^12 |d|^12 < 2^-91 |d|.
    - The terms from d^5 on, in one word. Rounding a_5 and the last sum costs 2 u 1.5^5, and all
      else is damped by 1.5 |d|: under 16 u |d|^5 <= 1.01 * 2^-85 |d|.
    - Five compensated steps. The second word stays below 20 u times the sizes of the terms so far,
      and a step rounds or drops eight numbers, each at a cost of at most u times that:
      under 800 u^2 * 5 |f(x)| < 2^-94 |f(x)|.
    """
    series = beside(table(name), x[0])
    point = np.rint(x[0] * POINTS_PER_UNIT)
    step, step_low = two_sum(x[0] - point / POINTS_PER_UNIT, x[1])  # The difference is exact.
    index, halves_of_step = point.astype(np.int64) - points(name).start, halves(step)
    high, low = series[TERMS - 1].take(index), 0.0
    for k in reversed(range(LONG_TERMS, TERMS - 1)):
        high = high * step + series[k].take(index)
    for k in reversed(range(LONG_TERMS)):
        product, rest = two_product(high, step, halves_of_step)
        rest = rest + (high * step_low + low * step)
        high, carry = two_sum(product, series[k].take(index))
        low = carry + (rest + series[TERMS + k].take(index))
    return two_sum(high, low)


@functools.cache
def constant(name: str) -> tuple[float, ...]:
    """Three words whose sum is "pi" or "log 2", within 2^-158 of its size."""
    with _sixty_digits():
        return _words(_pi() if name == "pi" else Decimal(2).ln(), 3)


def _sixty_digits() -> AbstractContextManager[decimal.Context]:
    context = NEAREST.copy()
    context.prec = 60
    return decimal.localcontext(context)


def _words(value: Decimal, count: int) -> tuple[float, ...]:
    high = float(value)
    return (high, *_words(value - Decimal(high), count - 1)) if count > 1 else (high,)


def _sum(term: Decimal, ratio: Callable[[int], Decimal]) -> Decimal:
    """The series whose nth term is ratio(n) times the one before it, up to a negligible term.

    In every use the ratios are at most 1/2 in size by then, so the rest is negligible too.
    """
    total, n = Decimal(0), 0
    while total + term != total:
        total, n = total + term, n + 1
        term *= ratio(n)
    return total


@functools.cache
def _pi() -> Decimal:
    """Euler's series: pi / 2 is the sum of n! / (2 n + 1)!!."""
    return _sum(Decimal(2), lambda n: Decimal(n) / (2 * n + 1))


def _expm1_series(x: Decimal) -> Iterator[Decimal]:
    """For x < 0.4 the derivatives are below 1.5."""
    value = x.exp()
    yield value - 1
    yield from (value / math.factorial(k) for k in itertools.count(1))


def _log1p_series(x: Decimal) -> Iterator[Decimal]:
    """For x > -1/3, 1 / (1 + x) is below 1.5."""
    yield (1 + x).ln()
    yield from (-((-1 / (1 + x)) ** k) / k for k in itertools.count(1))


def _sin_series(x: Decimal) -> Iterator[Decimal]:
    sine = _sum(x, lambda n: -x * x / (2 * n * (2 * n + 1)))
    cosine = _sum(Decimal(1), lambda n: -x * x / (2 * n * (2 * n - 1)))
    for k, derivative in enumerate(itertools.cycle((sine, cosine, -sine, -cosine))):
        yield derivative / math.factorial(k)


def _erf_series(x: Decimal) -> Iterator[Decimal]:
    """Abramowitz and Stegun, 7.1.6 and 7.1.19. By 22.14.17, |a_k| <= 1.23 sqrt(2)^(k - 1)."""
    twice_square = 2 * x * x
    before, derivative = Decimal(0), 2 * (-x * x).exp() / _pi().sqrt()
    yield derivative * _sum(x, lambda n: twice_square / (2 * n + 1))
    for k in itertools.count(1):
        yield derivative / math.factorial(k)
        before, derivative = derivative, -2 * (x * derivative + (k - 1) * before)


# Each function's coefficients at a point, and the ends of its range.
_SERIES = {
    "expm1": (_expm1_series, -0.35, 0.35),
    "log1p": (_log1p_series, -0.3, 0.42),
    "sin": (_sin_series, -1.6, 1.6),
    "erf": (_erf_series, 0.0, 8.0),
}


def points(name: str) -> range:
    _, first, last = _SERIES[name]
    return range(math.floor(first * POINTS_PER_UNIT), math.ceil(last * POINTS_PER_UNIT) + 1)


@functools.cache
def table(name: str) -> Floats:
    """A column for each point: the coefficients' leading words, and then their second words."""
    columns = []
    with _sixty_digits():
        for point in points(name):
            series = _SERIES[name][0](Decimal(point) / POINTS_PER_UNIT)
            highs, lows = zip(*(_words(next(series), 2) for _ in range(LONG_TERMS)), strict=True)
            columns.append(
                [*highs, *map(float, itertools.islice(series, TERMS - LONG_TERMS)), *lows]
            )
    return np.ascontiguousarray(np.transpose(columns))
