"""Outward rounding: of scalars in `decimal`, and of binary64 arrays by inflation.

Scalar bounds are Decimals, since that type rounds in a chosen direction and has an exponent
range that no power of a binary64 matrix can leave.
"""

import decimal
import functools
import math
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple, Self, SupportsFloat

import numpy as np

from verify.numerics.arrays import Floats, block_size

UNIT = 2.0**-53  # The unit roundoff, u.
TINY = 2.0**-1022  # The least normal number.
LARGEST = sys.float_info.max
ETA = 2.0**-1074  # The least subnormal number; underflow errs by at most half of it.

ZERO = Decimal(0)
ONE = Decimal(1)
INFINITY = Decimal("Infinity")
_LARGEST = Decimal.from_float(LARGEST)


def _context(rounding: str) -> decimal.Context:
    """Every field is given, since one that is left out comes from the program's own defaults."""
    traps: list[Any] = [decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow]
    return decimal.Context(40, rounding, decimal.MIN_EMIN, decimal.MAX_EMAX, 1, 0, [], traps)


UP = _context(decimal.ROUND_CEILING)
DOWN = _context(decimal.ROUND_FLOOR)
NEAREST = _context(decimal.ROUND_HALF_EVEN)


def upward() -> AbstractContextManager[decimal.Context]:
    """Inside this, +, * and / on Decimals round up. `**` and `sqrt` do not: see below."""
    return decimal.localcontext(UP)


def rounded(value: Fraction | float, context: decimal.Context = UP) -> Decimal:
    """A finite value, rounded in the context's direction."""
    numerator, denominator = value.as_integer_ratio()
    return context.divide(Decimal(numerator), Decimal(denominator))


def quotient_above(numerator: int, denominator: int) -> Decimal:
    """An upper bound on the quotient. It keeps 140 bits, so it is fast for very long integers."""
    shift = 140 - numerator.bit_length() + denominator.bit_length()
    top, bottom = numerator << max(shift, 0), denominator << max(-shift, 0)
    return UP.multiply(Decimal(-(-top // bottom)), two_to(-shift))


def power(base: Decimal, exponent: int, context: decimal.Context = UP) -> Decimal:
    """A power of a positive base, with every product rounded in the context's direction."""
    result, left = ONE, int(exponent)
    while left:
        if left & 1:
            result = context.multiply(result, base)
        base, left = context.multiply(base, base), left >> 1
    return result


def two_to(exponent: int, context: decimal.Context = UP) -> Decimal:
    return _two_to(int(exponent), context is UP)


@functools.lru_cache(4096)
def _two_to(exponent: int, is_upward: bool) -> Decimal:
    return power(Decimal(2 if exponent > 0 else "0.5"), abs(exponent), UP if is_upward else DOWN)


def root(square: Decimal, context: decimal.Context = UP) -> Decimal:
    """A square root in the context's direction; `decimal` itself rounds roots to nearest."""
    nearest = context.sqrt(square)
    if context is UP:
        return nearest if DOWN.multiply(nearest, nearest) >= square else UP.next_plus(nearest)
    return nearest if UP.multiply(nearest, nearest) <= square else DOWN.next_minus(nearest)


@functools.lru_cache(256)
def gamma(roundings: int) -> Decimal:
    """An upper bound on (1 + u)^n - 1, as e^x - 1 <= x + x^2 for x = n u <= 1."""
    x = Fraction(int(roundings), 2**53)
    return rounded(x + x * x)


def float_above(value: Decimal | Fraction) -> float:
    """The least binary64 that is not below the value."""
    nearest = float(value) if value <= _LARGEST else math.inf
    return nearest if Decimal(nearest) >= value else math.nextafter(nearest, math.inf)


def float_below(value: Decimal | Fraction) -> float:
    """The greatest finite binary64 that is not above a non-negative value."""
    nearest = float(value) if value <= _LARGEST else LARGEST
    return nearest if Decimal(nearest) <= value else math.nextafter(nearest, -math.inf)


def float_nearest(value: Fraction) -> float:
    """The nearest binary64, or +inf if that overflows in either direction."""
    return float(value) if abs(value) < 2**1024 - 2**970 else math.inf


def published(bound: Decimal) -> float | None:
    """An upper bound as a certificate holds it: None if binary64 cannot."""
    above = float_above(bound)
    return above if math.isfinite(above) else None


class Interval(NamedTuple):
    """An enclosure of a non-negative number."""

    low: Decimal
    high: Decimal

    @classmethod
    def of(cls, low: SupportsFloat, high: SupportsFloat) -> Self:
        return cls(Decimal(float(low)), Decimal(float(high)))

    @classmethod
    def sum(cls, parts: Iterable["Interval"]) -> Self:
        lows, highs = zip(*parts, strict=True)
        return cls(functools.reduce(DOWN.add, lows), functools.reduce(UP.add, highs))

    @classmethod
    def largest(cls, parts: Iterable["Interval"]) -> Self:
        return cls(*map(max, zip(*parts, strict=True)))

    def scaled(self, exponent: int) -> "Interval":
        """This times 2**exponent."""
        if not exponent:
            return self
        return Interval(
            DOWN.multiply(self.low, two_to(exponent, DOWN)),
            UP.multiply(self.high, two_to(exponent)),
        )

    def over(self, divisor: "Interval") -> "Interval":
        """A quotient: unbounded above if the divisor may be zero and this may not be."""
        if divisor.high.is_infinite() or not self.low:
            low = ZERO
        else:
            low = DOWN.divide(self.low, divisor.high) if divisor.high else INFINITY
        if not self.high:
            return Interval(ZERO, ZERO)
        return Interval(low, UP.divide(self.high, divisor.low) if divisor.low else INFINITY)

    def root(self) -> "Interval":
        return Interval(root(self.low, DOWN), root(self.high))

    def published(self) -> tuple[float, float | None]:
        """The two ends as a certificate stores them, rounded outward to binary64."""
        return float_below(self.low), published(self.high)


def above(computed: Floats) -> Floats:
    """Bound a non-negative quantity from above, given its value after at most four roundings.

    Each rounding loses a factor 1 - u or, in underflow, ETA / 2; so do the two made here. An
    underflowed intermediate must not have been multiplied by more than 1.
    """
    return computed * (1 + 8 * UNIT) + 4 * ETA


def below(computed: Floats) -> Floats:
    """The counterpart of `above`: a lower bound that is finite and not negative."""
    finite = np.minimum(computed, LARGEST)
    return np.maximum(finite * (1 - 8 * UNIT) - 4 * ETA, 0.0)


def is_moderate(largest: float, scale: int = 0) -> bool:
    """Whether numbers up to this size, over 2^scale, may be squared and summed as they are."""
    return not largest or 2.0**-400 < math.ldexp(largest, -scale) < 2.0**400


def summed_squares(total: float, count: int) -> Interval:
    """Enclose a sum of so many squares, from its value in any order, if the largest is moderate.

    Each term meets at most n roundings. What underflow loses is below n ETA, far less than the one
    more rounding that is allowed.
    """
    slack = UP.multiply(found := Decimal(total), gamma(count + 2))
    return Interval(DOWN.subtract(found, slack), UP.add(found, slack))


def sum_of_squares(values: Floats) -> Interval:
    """Enclose it at any scale: each block is scaled to a largest magnitude in [1/2, 1)."""
    flat, low, high = values.reshape(-1), ZERO, ZERO
    for start in range(0, flat.size, size := block_size(flat)):
        block = flat[start : start + size]
        largest = float(np.abs(block).max())
        if not math.isfinite(largest):
            return Interval(INFINITY, INFINITY)
        if not largest:
            continue
        exponent = math.frexp(largest)[1]
        total = float(np.square(np.ldexp(block, -exponent)).sum())
        part = summed_squares(total, block.size).scaled(2 * exponent)
        low, high = DOWN.add(low, part.low), UP.add(high, part.high)
    return Interval(low, high)


def frobenius(values: Floats) -> Interval:
    """Enclose the Frobenius norm."""
    return sum_of_squares(values).root()
