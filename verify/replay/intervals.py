"""Intervals of exact rationals, and how a certificate's numbers are held against them."""

import functools
import math
import sys
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from verify.replay.log import Json

TWO = Fraction(2)
ZERO = Fraction(0)
LARGEST = Fraction(sys.float_info.max)
_REACH = 4000
INF = Fraction(10) ** _REACH  # Stands for infinity: every finite figure lies far below it.

# A bound is never accepted on the wrong side of its number. These limit only how much wider than
# necessary it may be, relatively: once rounded to binary64, and once summed over many elements.
ROUNDED = TWO**-50
SUMMED = TWO**-26
TINY_SLACK = TWO**-1068  # The same, absolutely, for underflow in the prover.


class Interval(NamedTuple):
    low: Fraction
    high: Fraction

    def meets(self, other: "Interval") -> bool:
        return self.low <= other.high and other.low <= self.high

    def padded(self, relative: Fraction, absolute: Fraction = ZERO) -> "Interval":
        """Of a number that is not negative, as are all below."""
        low, high = self
        if relative:
            low, high = low * (1 - relative), high * (1 + relative)
        if absolute:
            low, high = low - absolute, high + absolute
        return Interval(max(low, ZERO), high)

    def over(self, other: "Interval") -> "Interval":
        def quotient(top: Fraction, bottom: Fraction) -> Fraction:
            return top / bottom if bottom else INF if top else ZERO

        low = ZERO if self.low < INF <= other.high else quotient(self.low, other.high)
        return Interval(low, quotient(self.high, other.low))

    def squared(self) -> "Interval":
        return Interval(self.low**2, self.high**2)

    def root(self) -> "Interval":
        return Interval(_roots(self.low).low, _roots(self.high).high)


def _roots(square: Fraction) -> Interval:
    unit = TWO ** (exponent_of(square) // 2 - 200) if square else ZERO
    whole = math.isqrt(square // unit**2) if square else 0
    return Interval(whole * unit, (whole + ((whole * unit) ** 2 != square)) * unit)


def point(value: Fraction) -> Interval:
    return Interval(value, value)


def distance(value: Fraction, interval: Interval) -> Interval:
    """From the value to any number in the interval."""
    under, over = interval.low - value, value - interval.high
    return Interval(max(under, over, ZERO), -min(under, over))


def exact_sum(numbers: Iterable[Fraction]) -> Fraction:
    """Few denominators differ, and each sum of two fractions costs a gcd."""
    tops: dict[int, int] = {}
    for number in numbers:
        top, bottom = number.as_integer_ratio()
        tops[bottom] = tops.get(bottom, 0) + top
    return sum((Fraction(top, bottom) for bottom, top in tops.items()), ZERO)


def interval_sum(intervals: Iterable[Interval]) -> Interval:
    lows, highs = zip(point(ZERO), *intervals, strict=True)
    return Interval(exact_sum(lows), exact_sum(highs))


def interval_max(intervals: Iterable[Interval]) -> Interval:
    return Interval(*map(max, zip(point(ZERO), *intervals, strict=True)))


@functools.lru_cache(maxsize=4096)
def power_of_two(exponent: int) -> Fraction:
    return TWO**exponent


def exponent_of(size: Fraction) -> int:
    """The floor of the binary logarithm of a positive number."""
    guess = size.numerator.bit_length() - size.denominator.bit_length()
    return guess - (size < power_of_two(guess))


def bound(value: Json) -> Fraction:
    """A float, a decimal, or a decimal's text. None is unbounded."""
    number = Decimal("Infinity" if value is None else value)
    if number.is_nan() or number < 0 or isinstance(value, bool):
        raise ValueError(f"{value!r} is no bound")
    if number.is_infinite() or (number and number.adjusted() >= _REACH):
        return INF
    return Fraction(number) if number.adjusted() > -_REACH else 1 / INF if number else ZERO


def bounds(pair: Json) -> Interval:
    low, high = map(bound, pair)
    if low > high:
        raise ValueError(f"the ends of {pair!r} are in the wrong order")
    return Interval(low, high)


def rational(text: str) -> Fraction:
    """An exact number as a case file writes it."""
    if abs(int(text.lower().partition("e")[2] or 0)) > 2 * _REACH:
        raise ValueError(f"the exponent of {text!r} is too large")
    return Fraction(text)


def is_upper(
    claim: Json, sharp: Interval, loose: Interval | None = None, slack: Fraction = ROUNDED
) -> bool:
    """Whether the claim can bound a number in `sharp`, and is no wider than `loose` explains."""
    most = (loose or sharp).padded(slack, TINY_SLACK).high
    return most > LARGEST if claim is None else sharp.low <= bound(claim) <= most


def is_enclosure(
    claim: Json, sharp: Interval, loose: Interval | None = None, slack: Fraction = ROUNDED
) -> bool:
    """The same for a pair of bounds."""
    least = min((loose or sharp).padded(slack, TINY_SLACK).low, LARGEST * (1 - slack))
    return least <= bounds(claim).low <= sharp.high and is_upper(claim[1], sharp, loose, slack)
