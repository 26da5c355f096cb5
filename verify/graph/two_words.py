"""The centres of balls in two binary64 words: the twin of `one_word`, with the same assumptions.

Each takes exact centres, and returns a normalised centre and a bound on its error. Elements whose
second word cannot be had take the result of `one_word`, with a bound that covers the operands'
second words. Where an operand or the result is not finite, the leading word is that of IEEE 754,
the second is 0, and the bound means nothing.
"""

from collections.abc import Callable

import numpy as np

from verify.graph import one_word, two_word_loops
from verify.graph import two_word_arithmetic as pairs
from verify.graph.one_word import FLOOR, Centre, Rounded, Sum
from verify.graph.two_word_arithmetic import Pair, Word
from verify.graph.two_word_functions import (
    FUNCTIONS,
    PERIODIC_ERROR,
    PERIODIC_LIMIT,
    RELATIVE_ERROR,
)
from verify.graph.two_word_sums import sliced_sum
from verify.numerics.arrays import Floats, block_size
from verify.numerics.outward import UNIT

# 16 u^2, which is above the relative error of a product, a quotient or a square root of pairs.
ARITHMETIC_ERROR = 2.0**-102
_COMPILED = 1 << 12  # Fewer exponentials do not repay the loading of compiled code.


def add(a: Centre, b: Centre) -> Rounded:
    """The bound is the size of what is dropped, so a sum that fits in two words stays exact."""
    value, error = pairs.add(a, b)
    is_usable = np.isfinite(value[1]) & ((a.high != 0) | (b.high != 0))  # Zeros keep their sign.

    def fallback() -> Rounded:
        centre, error = one_word.add(a, b)
        return centre, (error + abs(_low(a)) + abs(_low(b))) * (1 + 8 * UNIT)

    return _choose(is_usable, value, error, fallback)


def multiply(a: Centre, b: Centre) -> Rounded:
    """A product of single words is exact. Above `FLOOR`, underflow costs under u^2 of the size."""
    value, has_low = pairs.multiply(a, b), _has_low(a, b)
    size = np.abs(value[0])
    error = has_low * (ARITHMETIC_ERROR * size + FLOOR)

    def fallback() -> Rounded:
        return _widen(one_word.multiply(a, b), has_low & (a.high != 0) & (b.high != 0))

    return _choose(np.isfinite(value[1]) & (size > FLOOR), value, error, fallback)


def divide(a: Centre, b: Centre) -> Rounded:
    """With the dividend and the quotient above `FLOOR`, underflow costs under u^2 of the size.

    A quotient of single words then has a second word of 0 only if its remainder is 0.
    """
    value, has_low = pairs.divide(a, b), _has_low(a, b)
    size = np.abs(value[0])
    error = np.where(has_low | (value[1] != 0), ARITHMETIC_ERROR * size + FLOOR, 0.0)
    is_usable = np.isfinite(value[1]) & (size > FLOOR) & (np.abs(a.high) > FLOOR)

    def fallback() -> Rounded:
        return _widen(one_word.divide(a, b), has_low & (a.high != 0))

    return _choose(is_usable, value, error, fallback)


def function(name: str, x: Centre) -> Rounded:
    """It takes some hundreds of steps, so it works on blocks that fit in a cache."""
    shape, step = x.high.shape, block_size(x.high)
    high = x.high.ravel()
    low = np.zeros_like(high) if x.low is None else np.broadcast_to(x.low, shape).ravel()
    blocks = [
        _function(name, high[start : start + step], low[start : start + step])
        for start in range(0, high.size, step)
    ]
    parts = zip(*((*centre, error) for centre, error in blocks), strict=True)
    value, value_low, error = (np.concatenate(part).reshape(shape) for part in parts)
    return Centre(value, value_low), error


def _function(name: str, high: Floats, low: Floats) -> Rounded:
    is_periodic = name in ("sin", "cos")
    is_usable = np.abs(high) < (PERIODIC_LIMIT if is_periodic else np.inf)
    is_usable &= (high != (1 if name == "log" else 0)) | (low != 0)  # There one word is exact.
    is_compiled = name == "exp" and isinstance(high, np.ndarray) and high.size >= _COMPILED
    apply = two_word_loops.exp if is_compiled else FUNCTIONS[name]
    value, value_low = apply(pairs.where(is_usable, (high, low), (1.0, 0.0)))
    if name == "sqrt":  # As for a quotient, the second word is 0 only if the remainder is.
        error = np.where((low == 0) & (value_low == 0), 0.0, ARITHMETIC_ERROR * value)
    else:
        error = RELATIVE_ERROR * np.abs(value) + FLOOR
    if is_periodic:
        error = error + PERIODIC_ERROR * np.minimum(np.abs(high), 1.0)

    def fallback() -> Rounded:
        """Only sin and cos come here with a second word. It moves them by its size, or by 2."""
        centre, error = one_word.function(name, Centre(high))
        return centre, (error + np.minimum(np.abs(low), 2.0)) * (1 + 4 * UNIT)

    value_low = np.where(np.isfinite(value), value_low, 0.0)
    return _choose(is_usable, (value, value_low), error, fallback)


def total(form: Sum, operands: list[Centre], mass: Floats) -> Rounded:
    """`mass` is as in `one_word`. Terms far below the largest of their rows get only one word."""
    if form.is_running and isinstance(mass, np.ndarray):
        high, low, error = two_word_loops.running_sums(operands[0], form.axes[0][0])
        value, is_exact = (high, low), error == 0
    else:
        value, error, is_exact = sliced_sum(form, operands)
    is_exact = is_exact | (mass == 0)
    # The comparison is false after an overflow, and where one word is as good.
    is_usable = np.isfinite(value[1]) & (is_exact | (error < form.terms * UNIT * mass))
    error = np.where(is_exact, 0.0, error + form.terms * FLOOR)

    def fallback() -> Rounded:
        """The second words move each term by at most 2 u + u^2 of its size."""
        centre, error = one_word.total(form, operands, mass)
        return centre, error + 4 * UNIT * mass

    return _choose(is_usable, value, error, fallback)


def _low(x: Centre) -> Word:
    return 0.0 if x.low is None else x.low


def _has_low(a: Centre, b: Centre) -> Word:
    """An array, or False if neither has a second word."""
    return (_low(a) != 0) | (_low(b) != 0)


def _widen(result: Rounded, has_low: Word) -> Rounded:
    """Second words move a product or a quotient by under 3 u of its size."""
    centre, error = result
    return centre, error + np.where(has_low, 4 * UNIT * np.abs(centre.high) + FLOOR, 0.0)


def _choose(is_usable: Word, value: Pair, error: Word, fallback: Callable[[], Rounded]) -> Rounded:
    """On a GPU the fallback is always worked out, since asking whether it is needed would wait."""
    if isinstance(is_usable, np.ndarray) and is_usable.all():
        return Centre(*value), error
    centre, wider = fallback()
    chosen = pairs.where(is_usable, value, (centre.high, 0.0))
    return Centre(*chosen), np.where(is_usable, error, wider)
