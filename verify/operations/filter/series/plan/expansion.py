"""A function as a polynomial with exact coefficients, and a bound on all that this leaves out.

Call inside `upward()`.
"""

import bisect
import math
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from flint import arb

from verify.errors import DefectError
from verify.numerics.arrays import Objects
from verify.numerics.outward import INFINITY, LARGEST, two_to
from verify.numerics.precise import arb_precision
from verify.operations.filter import caps
from verify.operations.filter.plan.rounding import pair
from verify.operations.filter.polynomial import Polynomial
from verify.operations.filter.series.functions import Ball, Function
from verify.operations.filter.series.plan.growth import Growth

_BITS = 128  # For bounds.
_EXPONENT_LIMIT = 1 << 26  # Bounds are kept between 2 to this power and its inverse.
_FINEST = 1400  # Bits after the point. What is smaller vanishes from any binary64 result.
_MOST_BITS = 1 << 18
PAST_LIMIT = "the degree is past its limit"


class Expansion(NamedTuple):
    polynomial: Polynomial
    remainder: Objects  # Bounds what it leaves out of value and derivative: N of that, over N(X).


def _upper(number: Ball) -> Decimal:
    if not number < arb(2) ** _EXPONENT_LIMIT:
        return INFINITY
    if number < arb(2) ** -_EXPONENT_LIMIT:
        return two_to(-_EXPONENT_LIMIT)
    mantissa, exponent = number.upper().man_exp()
    return int(mantissa) * two_to(int(exponent))


def peak(function: Function, growth: Growth) -> Decimal | None:
    """About the function's largest modulus in the region. None if that holds the pole."""
    with arb_precision(_BITS):
        found = function.peak(growth.basis, Fraction(growth.radius))
        return None if found is None else _upper(found)


def majorant(function: Function, growth: Growth, degree: int) -> tuple[Decimal, Decimal]:
    """(m, q) with |C_k| <= m q^k."""
    with arb_precision(_BITS):
        amplitude, ratio = function.majorant(growth.basis, Fraction(growth.radius), degree)
        return _upper(amplitude), _upper(ratio)


def _beyond(function: Function, growth: Growth, degree: int) -> Objects:
    amplitude, ratio = majorant(function, growth, degree)
    is_finite = amplitude.is_finite() and ratio.is_finite()
    found = growth.beyond(degree, amplitude, ratio) if is_finite else None
    return pair(INFINITY, INFINITY) if found is None else found


def degree_for(function: Function, growth: Growth, goal: Decimal, most: int) -> int | None:
    """A degree up to `most` at which the majorant's tails, over |X|, are within the goal."""

    def suffices(degree: int) -> bool:
        return bool(max(_beyond(function, growth, degree)) * growth.norm.kappa <= goal)

    return bisect.bisect(range(most), False, key=suffices) if suffices(most) else None


def expand(function: Function, growth: Growth, budget: Decimal, bits: int) -> Expansion | str:
    """Expand to far within the budget, and to 2^-bits of the peak if the degree's cap allows.

    If the function has no bound in the region, or needs too high a degree, return the reason.
    """
    if (top := peak(function, growth)) is None:
        return "it holds the pole"
    if top > Decimal(LARGEST) / 4:
        return "the function overflows there"
    goal = min(budget * two_to(-20), max(top * two_to(-bits), two_to(-_FINEST)))
    degree = degree_for(function, growth, goal, caps.TRUTH_DEGREE)
    if degree is None:
        if degree_for(function, growth, budget * two_to(-20), caps.TRUTH_DEGREE) is None:
            return PAST_LIMIT
        degree = caps.TRUTH_DEGREE
    weight = growth.bounds(degree).sum(axis=1)
    finest = goal / (max(weight) * growth.norm.kappa)
    shift = max(8 - math.floor(finest.adjusted() * math.log2(10)), 0)
    exact = [Fraction(n, 1 << shift) for n in _numerators(function, growth, degree, shift)]
    tops = np.array([c.numerator for c in exact], object)
    bottoms = np.array([c.denominator for c in exact], object)
    remainder = weight * two_to(-shift) + _beyond(function, growth, degree)
    return Expansion(Polynomial(tops[:, None, None], bottoms), remainder)


def _numerators(function: Function, growth: Growth, degree: int, shift: int) -> list[int]:
    """Integers that are each within 1 of a coefficient times 2^shift."""
    precision = 256
    while precision <= _MOST_BITS:
        with arb_precision(precision):
            scaled = [c * arb(2) ** shift for c in function.coefficients(growth.basis, degree)]
            whole = [(c.mid() + 0.5).mid().floor() for c in scaled]
            if all(abs(c - n) < 1 for c, n in zip(scaled, whole, strict=True)):
                return [int(n.unique_fmpz()) for n in whole]
        precision *= 2
    raise DefectError("Arb cannot narrow the function's coefficients")
