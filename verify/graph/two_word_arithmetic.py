"""Arithmetic on pairs of binary64 words, with no fused product and no care for special values.

A pair (high, low) stands for high + low, with |low| <= u |high| and u = 2^-53. Every result is
normalised: its second word is at most half an ulp of its first. All claims assume round to nearest
and gradual underflow. Overflow at any step leaves an infinity or a NaN in the second word.
"""

from typing import Any, TypeAlias

import numpy as np

# An array or a Python float. An operand's second word may also be None, which is zero.
Word: TypeAlias = Any
Pair = tuple[Word, Word]


def two_sum(a: Word, b: Word) -> Pair:
    """a + b, exactly (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def fast_two_sum(a: Word, b: Word) -> Pair:
    """a + b, exactly, if |a| >= |b| (Dekker)."""
    total = a + b
    return total, b - (total - a)


def halves(x: Word) -> Pair:
    """Two numbers of 26 bits whose sum is x (Veltkamp). This overflows from about 2^997 on."""
    scaled = x * (2.0**27 + 1)
    top = scaled - (scaled - x)
    return top, x - top


def two_product(a: Word, b: Word, halves_of_b: Pair | None = None) -> Pair:
    """a b: exactly if it is above 2^-968 in size, and otherwise within 2^-1072.

    Source: Boldo, Pitfalls of a full floating-point proof: example on the formal proof of the
    Veltkamp/Dekker algorithms (2006).
    """
    product = a * b
    (a_top, a_end), (b_top, b_end) = halves(a), halves_of_b or halves(b)
    return product, (((a_top * b_top - product) + a_top * b_end) + a_end * b_top) + a_end * b_end


def add(a: Pair, b: Pair) -> tuple[Pair, Word]:
    """a + b, and a bound on its error, which is at most 6 u^2 |a + b| + 2 u^3 (|a| + |b|).

    Every step is exact, and the bound is the size of the one or two words that are dropped. If
    the leading words add exactly, the first is 0. If not, their sum s is at least half the larger
    (Sterbenz), so it is at most u (u + 3 u) |s|. The second is at most u (|least| + |low|).
    This is Algorithm 6 of Joldes, Muller and Popescu, ACM TOMS 44 (2017), with its errors kept.
    """
    high, carry = two_sum(a[0], b[0])
    if a[1] is None and b[1] is None:
        return (high, carry), np.zeros_like(high)
    if a[1] is None or b[1] is None:
        carry, first = two_sum(carry, b[1] if a[1] is None else a[1])
        return two_sum(high, carry), np.abs(first)
    lows, least = two_sum(a[1], b[1])
    carry, first = two_sum(carry, lows)
    high, low = two_sum(high, carry)
    low, second = two_sum(low, least)
    return two_sum(high, low), (np.abs(first) + np.abs(second)) * (1 + 2.0**-51)


def multiply(a: Pair, b: Pair) -> Pair:
    """a b, within 9 u^2 |a b| + 2^-1071.

    In units of u^2 |a b|, to first order: the product of the second words is dropped (1), the two
    cross products are rounded (1 each), and so are the two sums (2 and 3).
    """
    high, low = two_product(a[0], b[0])
    if a[1] is not None:
        low = low + a[1] * b[0]
    if b[1] is not None:
        low = low + a[0] * b[1]
    return fast_two_sum(high, low)


def divide(a: Pair, b: Pair) -> Pair:
    """a / b, within 13 u^2 |a / b| + 2^-1071 (1 + 1 / |b|).

    The remainder of a rounded quotient is a binary64 number, so it is found exactly. In units of
    u^2 |a / b|, to first order: the two sums are rounded (2 and 3), as are the product (1) and the
    last quotient (3), whose divisor lacks its second word (3).
    """
    quotient = a[0] / b[0]
    back, back_low = two_product(quotient, b[0])
    remainder = (a[0] - back) - back_low
    if a[1] is not None:
        remainder = remainder + a[1]
    if b[1] is not None:
        remainder = remainder - quotient * b[1]
    return fast_two_sum(quotient, remainder / b[0])


def scale(x: Pair, exponent: Word) -> Pair:
    """x 2^exponent: exactly, or within 2^-1074 if it underflows. Either word may overflow alone."""
    return np.ldexp(x[0], exponent), np.ldexp(x[1], exponent)


def where(condition: Word, a: Pair, b: Pair) -> Pair:
    return np.where(condition, a[0], b[0]), np.where(condition, a[1], b[1])
