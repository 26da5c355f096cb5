import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from verify import text
from verify.numerics import outward
from verify.numerics.outward import DOWN, ETA, UNIT, UP, Interval
from verify.numerics.words import split

finite = st.floats(allow_nan=False, allow_infinity=False)
sizes = st.floats(0, 1e150)


@given(st.integers(-3000, 3000))
def test_powers_of_two(exponent):
    low, high = (Fraction(outward.two_to(exponent, way)) for way in (DOWN, UP))
    assert low <= Fraction(2) ** exponent <= high <= low * (1 + Fraction(1, 10**34))


@given(finite)
def test_roots(value):
    square = Decimal(abs(value))
    low, high = (Fraction(outward.root(square, way)) for way in (DOWN, UP))
    assert low**2 <= square <= high**2
    assert high <= low * (1 + Fraction(1, 10**38))


@pytest.mark.parametrize("count", [0, 1, 2, 100, 5000])
def test_gamma(count):
    exact = (1 + Fraction(UNIT)) ** count - 1
    assert exact <= outward.gamma(count) <= exact * (1 + Fraction(1, 10**12))


@given(st.fractions(0, 10), st.integers(-340, 300))
def test_a_decimal_lies_between_adjacent_floats(mantissa, exponent):
    value = outward.rounded(mantissa).scaleb(exponent)
    low, high = outward.float_below(value), outward.float_above(value)
    assert Fraction(low) <= Fraction(value) <= Fraction(high)
    assert high <= math.nextafter(low, math.inf)


@given(sizes, sizes, sizes, sizes)
@example(ETA, 0.5, ETA, 0.5)
@example(1.0, 1.0, UNIT, 1.0)
def test_above_and_below_make_good_three_roundings(a, b, c, d):
    computed, exact = (
        np.array([a * b + c * d]),
        Fraction(a) * Fraction(b) + Fraction(c) * Fraction(d),
    )
    low, high = Fraction(outward.below(computed)[0]), Fraction(outward.above(computed)[0])
    assert low <= exact <= high <= low + 20 * Fraction(UNIT) * exact + 10 * Fraction(ETA)


@given(st.lists(finite, min_size=1, max_size=40))
@example([ETA, ETA])
@example([1.7e308] * 3)
def test_sums_of_squares(values):
    low, high = map(Fraction, outward.sum_of_squares(np.array(values)))
    assert low <= sum(Fraction(value) ** 2 for value in values) <= high <= low * Fraction(1 + 1e-13)


def test_a_quotient_by_what_may_be_zero_is_unbounded():
    assert Interval.of(1, 2).over(Interval.of(0, 4)).published() == (0.25, None)
    assert Interval.of(0, 0).over(Interval.of(0, 0)).published() == (0.0, 0.0)


@given(st.fractions(-10, 10), st.integers(-1200, 1000))
def test_words(mantissa, exponent):
    value = mantissa * Fraction(2) ** exponent
    high, low, rest = map(Fraction, split(value.numerator, value.denominator))
    assert high == float(value)
    assert abs(value - high - low) <= rest <= abs(value) / 2**105 + 2 * Fraction(ETA)


@given(st.floats(0, allow_infinity=False))
def test_printed_bounds_are_rounded_outward(value):
    low, high = Fraction(text.lower(value)), Fraction(text.upper(value))
    assert low <= Fraction(value) <= high <= low * Fraction(101, 100)
