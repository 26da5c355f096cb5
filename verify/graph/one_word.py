"""The centres of balls in binary64. `two_words` has the same functions, with a second word.

Each takes exact centres, and returns the result's centre and a bound on its error. Where an operand
or the result is not finite, the leading word is that of IEEE 754 and the bound means nothing.
Arrays are NumPy's or CuPy's, and have at least one axis.

Assumes that +, -, *, / and sqrt round to nearest, that a library's product of matrices is a sum of
rounded or fused products in some order, and that its other functions err by under `LIBRARY_ULPS`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.special

from verify.numerics.arrays import Floats
from verify.numerics.outward import UNIT

# Added to the bound of every result that may underflow. It is far above the subnormal range, so
# that it also pays for underflow in working out a bound, and in a second word.
FLOOR = 2.0**-960
# CUDA documents at most 2 for these functions in binary64, and NumPy at most 4.
LIBRARY_ULPS = 16


class Centre(NamedTuple):
    high: Floats
    low: Floats | None = None  # None is zero. Otherwise it is at most half an ulp of `high`.


Rounded = tuple[Centre, Floats]


class Sum(NamedTuple):
    """A map that is linear in each of its one or two operands, and adds their terms as they are."""

    apply: Callable[..., Floats]
    terms: int  # The most that one element adds up.
    # For each operand, the axes along which its elements may meet in one element of the result.
    axes: tuple[tuple[int, ...], ...]
    is_running: bool = False  # Whether it is a scan along that one axis.


def _sigmoid(x: Floats) -> Floats:
    small = np.exp(-np.abs(x))
    found: Floats = np.where(x < 0, small, 1.0) / (1 + small)
    return found


FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "sigmoid": _sigmoid,
    "erf": scipy.special.erf,
    "sin": np.sin,
    "cos": np.cos,
}


def add(a: Centre, b: Centre) -> Rounded:
    """The error is exact (Knuth's two-sum), so that sums of integers stay exact.

    Its steps can overflow if b is the largest finite number. The usual bound then takes its place.
    """
    total = a.high + b.high
    from_b = total - a.high
    error = np.abs((a.high - (total - from_b)) + (b.high - from_b))
    return Centre(total), np.fmin(error, UNIT * np.abs(total))


def multiply(a: Centre, b: Centre) -> Rounded:
    """Two factors of 26 bits each have an exact product, unless it underflows."""
    product = a.high * b.high
    size, is_short = np.abs(product), _is_short(a.high) & _is_short(b.high)
    is_exact = (is_short & (size > FLOOR)) | (a.high == 0) | (b.high == 0)
    return Centre(product), np.where(is_exact, 0.0, UNIT * size + FLOOR)


def divide(a: Centre, b: Centre) -> Rounded:
    """A quotient is exact if its exact product with the divisor is the dividend."""
    quotient = a.high / b.high
    back, error = multiply(Centre(quotient), b)
    is_exact = (error == 0) & (back.high == a.high)
    return Centre(quotient), np.where(is_exact, 0.0, UNIT * np.abs(quotient) + FLOOR)


def function(name: str, x: Centre) -> Rounded:
    """An ulp is at most 2u of its number. The sigmoid has three steps, and none amplifies."""
    value = FUNCTIONS[name](x.high)
    error = (4 * LIBRARY_ULPS + 4) * UNIT * np.abs(value) + FLOOR
    return Centre(value), np.where(x.high == (1 if name == "log" else 0), 0.0, error)


def total(form: Sum, operands: list[Centre], mass: Floats) -> Rounded:
    """`mass` bounds the sum of the terms' sizes, and is 0 only where every term is."""
    return Centre(form.apply(*(x.high for x in operands))), error_of_a_sum(form.terms, mass)


def error_of_a_sum(terms: Any, mass: Floats) -> Floats:
    """Any order errs by at most n u / (1 - n u) times the mass (Higham, Accuracy and Stability of
    Numerical Algorithms, 2nd ed., section 3.1). The limit on elements keeps n u below 2^-20."""
    return np.where(mass == 0, 0.0, terms * UNIT * (1 + 2.0**-19) * mass + terms * FLOOR)


def _is_short(x: Floats) -> Any:
    return x.view(np.int64) & ((1 << 27) - 1) == 0
