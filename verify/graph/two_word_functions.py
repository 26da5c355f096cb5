"""The elementary functions of finite pairs: each reduces its argument to the range of a table.

Each is within `RELATIVE_ERROR` of its size, plus 2^-1060 for underflow, and sin and cos err by
`PERIODIC_ERROR` min(|x|, 1) more. Where the result is not finite, the leading word is that of
IEEE 754 and the second means nothing. Below, T = 2^-84 is the relative error of a table. Arithmetic
on pairs adds under 2^-102 a step, and all of it fits in the margin between 2 T and the claim.
"""

import math
from collections.abc import Callable

import numpy as np

from verify.graph.two_word_arithmetic import (
    Pair,
    Word,
    add,
    divide,
    fast_two_sum,
    multiply,
    scale,
    two_product,
    two_sum,
    where,
)
from verify.graph.two_word_tables import constant, evaluate

RELATIVE_ERROR = 2.0**-82
PERIODIC_ERROR = 2.0**-99
PERIODIC_LIMIT = 2.0**44  # The largest argument of sin and cos.


def _plus(a: Pair, b: Pair) -> Pair:
    return add(a, b)[0]


def _clip(x: Pair, least: float, most: float) -> Pair:
    high = np.clip(x[0], least, most)
    return high, np.where(high == x[0], x[1], 0.0)


def _reduce(x: Pair, count: Word, name: str) -> Pair:
    """x less `count` times a constant: exactly if the count is 0, and otherwise within 2^-101.

    Assumes |x| <= 2^44 and a result below 1.6 in size. The leading product is exact, each sum errs
    by under 10 u^2, and all else by under 32 u^3 |x|.
    """
    first, second, third = constant(name)
    return _plus(_plus(x, two_product(count, -first)), multiply((count, None), (-second, -third)))


def _exponential(x: Pair) -> tuple[Pair, Word]:
    """(m, k) with e^x = (1 + m) 2^k and -0.3 < m < 0.42. If k = 0, the table's m is e^x - 1."""
    count = np.rint(x[0] / math.log(2))
    return evaluate("expm1", _reduce(x, count, "log 2")), count.astype(np.int32)


def _exp(x: Pair) -> Pair:
    """Within T, as |m| < 1 + m. Beyond 800 in size, the result overflows or is below 2^-1150."""
    m, k = _exponential(_clip(x, -800.0, 800.0))
    return scale(_plus(m, (1.0, None)), k)


def _expm1(x: Pair) -> Pair:
    """2^k (m + (1 - 2^-k)), within 1.5 T: the sum is m, or at least 0.2 and 0.7 |m| in size.

    Clipping at -100 moves the result by under 2^-144.
    """
    m, k = _exponential(_clip(x, -100.0, 800.0))
    return scale(_plus(m, two_sum(1.0, np.ldexp(np.full_like(x[0], -1.0), -k))), k)


def _tanh(x: Pair) -> Pair:
    """m / (m + 2) with m = e^(2 |x|) - 1, which passes on no more than m's relative error.

    Clipping at 50 moves the result by under 2^-143.
    """
    sign = np.where(x[0] < 0, -1.0, 1.0)
    m = _expm1(_clip(_times(x, 2 * sign), 0.0, 100.0))
    return _times(divide(m, _plus(m, (2.0, None))), sign)


def _sigmoid(x: Pair) -> Pair:
    """s / (1 + s) or 1 / (1 + s) with s = e^-|x|. Neither amplifies the relative error of s."""
    is_negative = x[0] < 0
    small = _exp(_times(x, np.where(is_negative, 1.0, -1.0)))
    return divide(where(is_negative, small, (1.0, 0.0)), _plus(small, (1.0, None)))


def _erf(x: Pair) -> Pair:
    """Within T. Clipping at 8 moves the result by under e^-64 < 2^-92."""
    sign = np.where(x[0] < 0, -1.0, 1.0)
    return _times(evaluate("erf", _clip(_times(x, sign), 0.0, 8.0)), sign)


def _log(x: Pair, less_one: Pair | None = None) -> Pair:
    """k log 2 + log(1 + t), where x = (1 + t) 2^k and 1 + t is within sqrt(2) of 1, as a ratio.

    The first term is 0 or about twice the second at least, so the result is within 1.1 T. Finding
    t is exact (Sterbenz). If x is a rounded 1 + `less_one`, that serves as t where k = 0; elsewhere
    the result is above 0.34 in size, so the rounding does no harm.
    """
    is_positive = x[0] > 0
    inside = where(is_positive, x, (1.0, 0.0))
    fraction, k = np.frexp(inside[0])
    k = np.where(fraction < math.sqrt(0.5), k - 1, k)
    high, low = scale(inside, -k)
    t = two_sum(high - 1, low)
    if less_one is not None:
        t = where(is_positive & (k == 0), less_one, t)
    first, second, _ = constant("log 2")
    value = _plus(evaluate("log1p", t), multiply((k.astype(np.float64), None), (first, second)))
    return where(is_positive, value, (np.where(x[0] == 0, -np.inf, np.nan), 0.0))


def _log1p(x: Pair) -> Pair:
    """Near -1 the sum is exact. Above 2^200 it is left out, lest it overflow."""
    return _log(where(x[0] > 2.0**200, x, _plus(x, (1.0, None))), x)


def _sqrt(x: Pair) -> Pair:
    """One Newton step, after scaling into [1/2, 2). It is exact if x and its root are one word.

    The remainder of a rounded root is a binary64 number, so it is found exactly. The step is under
    1.6 u of the root, and is rounded twice; the method leaves half its square. That is under 5 u^2.
    """
    k = np.frexp(x[0])[1] >> 1
    high, low = scale(x, -2 * k)
    root = np.sqrt(high)
    square, square_low = two_product(root, root)
    step = (((high - square) - square_low) + low) / (2 * root)
    return scale(fast_two_sum(root, np.where(high == 0, 0.0, step)), k)


def _sine(x: Pair, half_turns: float) -> Pair:
    """sin(x + half_turns pi) is (-1)^k sin(x - (k - half_turns) pi).

    Up to `PERIODIC_LIMIT`, rounding in the choice of k leaves an argument within pi / 2 + 2^-7.
    For |x| < 1, the reduction is exact for the sine, and small beside T for the cosine.
    """
    k = np.rint(x[0] / math.pi + half_turns)
    sign = np.where(k == 2 * np.floor(k / 2), 1.0, -1.0)
    return _times(evaluate("sin", _reduce(x, k - half_turns, "pi")), sign)


def _times(x: Pair, power_of_two: Word) -> Pair:
    return x[0] * power_of_two, x[1] * power_of_two


FUNCTIONS: dict[str, Callable[[Pair], Pair]] = {
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "sqrt": _sqrt,
    "tanh": _tanh,
    "sigmoid": _sigmoid,
    "erf": _erf,
    "sin": lambda x: _sine(x, 0.0),
    "cos": lambda x: _sine(x, 0.5),
}
