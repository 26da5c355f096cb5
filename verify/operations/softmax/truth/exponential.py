"""Pairs of binary64 words, and their exponential with a proved error.

kernels/softmax/enclose.cu has the twins. A pair (high, low) has |low| <= u |high|, with u = 2^-53.
Errors are relative, and assume that nothing underflows by more than 2^-110 of the result.
"""

import functools
from fractions import Fraction

import numpy as np
from flint import arb

from verify.numerics.arrays import Floats
from verify.numerics.balls import two_product, two_sum
from verify.numerics.jit import inlined
from verify.numerics.lanes import fma
from verify.numerics.precise import BITS, arb_precision, span_of_ball
from verify.numerics.words import split

SCALE = 512  # Exponentials are held times 2 to this, so that none above the cut is subnormal.
CUT = 1000  # Arguments reach down to minus this. Below it, exp is less than 2^-1442.
EXP_ERROR = 2.0**-80
_STEPS = 256
_STEPS_IN_ONE = float.fromhex("0x1.71547652b82fep8")  # 256 / log(2), rounded.

Pair = tuple[float, float]


def pair_of(number: Fraction) -> Pair:
    """The pair that is within a relative u^2 of this number."""
    return split(*number.as_integer_ratio())[:2]


@functools.cache
def exp_table() -> Floats:
    """Pairs of 2^(i / 256) for i < 256, and then of log(2) / 256."""
    with arb_precision(BITS[0]):
        step = arb(2).log() / _STEPS
        balls = [*((step * i).exp() for i in range(_STEPS)), step]
    return np.array([pair_of(span_of_ball(ball)[0]) for ball in balls])


@inlined
def pair_sum(a: Pair, b: Pair) -> Pair:
    """Add two non-negative pairs, within 4 u^2: the two roundings cost u^2 and 2 u^2."""
    high, low = two_sum(a[0], b[0])
    return two_sum(high, (a[1] + b[1]) + low)


@inlined
def pair_product(a: Pair, b: Pair) -> Pair:
    """Within 8 u^2: the low words' product is dropped, and two roundings cost 2 u^2 and 3 u^2."""
    high, low = two_product(a[0], b[0])
    return two_sum(high, fma(a[0], b[1], fma(a[1], b[0], low)))


@inlined
def pair_reciprocal(a: Pair) -> Pair:
    """Within 2^-101. One Newton step from a guess within 2 u leaves 4 u^2, and adds 13 u^2."""
    guess = 1 / a[0]
    high, low = pair_product(a, (guess, 0.0))
    return two_sum(guess, guess * ((1 - high) - low))


@inlined
def pair_reciprocal_root(a: Pair) -> Pair:
    """Within 2^-100. One Newton step from a guess within 3 u leaves 14 u^2, and adds 11 u^2."""
    guess = 1 / np.sqrt(a[0])
    high, low = pair_product(a, two_product(guess, guess))
    return two_sum(guess, guess * 0.5 * ((1 - high) - low))


@inlined
def scaled_exp(z: Pair, table: Floats) -> Pair:
    """2^SCALE exp(z) within EXP_ERROR, for -CUT - 1 <= z <= 0.

    With z = k log(2) / 256 + r, it is 2^(k // 256) times a table's entry times exp(r).
    Here |k| < 2^19 and |r| < 2^-9.5. The absolute errors in exp(r), which is above 0.998:
    """
    k = np.rint(z[0] * _STEPS_IN_ONE)
    # The first is exact: unless k is 0, it is a multiple of 2^-62 and below 2^-9. The second is
    # below 2^-42, so it rounds by 2^-96; the constant's third word costs as much.          2^-95
    r, r_low = two_sum(fma(-k, table[_STEPS, 0], z[0]), fma(-k, table[_STEPS, 1], z[1]))
    # Taylor's series stops at degree 7.                                                    2^-91
    q = fma(r, fma(r, fma(r, fma(r, 1 / 5040, 1 / 720), 1 / 120), 1 / 24), 1 / 6)
    square, square_low = two_product(r, r)
    least = fma(r, r_low, fma(0.5, square_low, r_low))  # Two roundings below 2^-61.        2^-112
    # r^3 q is below 2^-31. It loses 3 u to r_low, 2.1 u in q, and 3 u in three roundings.  2^-80.9
    small = fma(square * r, q, least)
    a, a_low = two_sum(r, 0.5 * square)
    b, b_low = two_sum(1.0, a)
    near_one = two_sum(b, (b_low + a_low) + small)  # Its last rounding.                    2^-83.9
    steps = np.int64(k)
    entry = table[steps & (_STEPS - 1), 0], table[steps & (_STEPS - 1), 1]
    high, low = pair_product(near_one, entry)  # With the entry's own error.                2^-102
    power = np.int64(((steps >> 8) + SCALE + 1023) << 52).view(np.float64)
    return high * power, low * power  # In all, under 2^-80.6 of the result.
