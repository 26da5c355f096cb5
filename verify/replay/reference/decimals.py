"""Intervals of decimals. Each lower end is rounded down, and each upper end up."""

import decimal
import functools
import math
import sys
from collections.abc import Callable
from decimal import Context, Decimal
from fractions import Fraction

from verify.replay.reference.steps import Span

Pair = tuple[Decimal, Decimal]

_DIGITS = 80  # The prover's two words have 32.
# No operation traps: one that overflows gives an infinite end, and so a value that is unknown.
_DOWN, _UP = (
    Context(_DIGITS, way, decimal.MIN_EMIN, decimal.MAX_EMAX, traps=[])
    for way in (decimal.ROUND_FLOOR, decimal.ROUND_CEILING)
)
# With a short range, so that an end makes a fraction of bounded size.
_SHORT = [
    Context(800, way, -400, 308, traps=[]) for way in (decimal.ROUND_FLOOR, decimal.ROUND_CEILING)
]
_ZERO, _ONE, _LARGEST = Decimal(0), Decimal(1), Decimal.from_float(sys.float_info.max)
_SMALL, _NEGLIGIBLE = Decimal(10) ** -(_DIGITS // 2), Decimal(10) ** -_DIGITS

# In the units of `walk`.
FUNCTION_COSTS = {
    **dict.fromkeys(["exp", "expm1", "tanh", "sigmoid"], 200),
    **dict.fromkeys(["log", "log1p", "sin", "cos"], 500),
    "sqrt": 50,
    "erf": 1500,
}


def _add(a: Pair, b: Pair) -> Pair:
    return _DOWN.add(a[0], b[0]), _UP.add(a[1], b[1])


def _negate(x: Pair) -> Pair:
    return x[1].copy_negate(), x[0].copy_negate()


def _multiply(a: Pair, b: Pair) -> Pair:
    if a[0] < 0 < a[1] or b[0] < 0 < b[1]:
        pairs = [(x, y) for x in a for y in b]
        return min(_DOWN.multiply(*p) for p in pairs), max(_UP.multiply(*p) for p in pairs)
    a_is_negative, b_is_negative = a[0] < 0, b[0] < 0
    low = _DOWN.multiply(a[b_is_negative], b[a_is_negative])
    return low, _UP.multiply(a[not b_is_negative], b[not a_is_negative])


def _divide(a: Pair, b: Pair) -> Pair:
    """The divisor does not hold zero."""
    if b[0] < 0:
        a, b = _negate(a), _negate(b)
    return _DOWN.divide(a[0], b[a[0] >= 0]), _UP.divide(a[1], b[a[1] < 0])


def _point(x: Decimal | int) -> Pair:
    return Decimal(x), Decimal(x)


def _around(nearest: Decimal) -> Pair:
    """`decimal` rounds exp, ln and sqrt correctly, and always to nearest."""
    return _DOWN.next_minus(nearest), _UP.next_plus(nearest)


def _exp(x: Decimal) -> Pair:
    low, high = _around(_UP.exp(x)) if x else _point(1)
    return max(low, _ZERO), high


def _log(x: Decimal) -> Pair:
    return _point(0) if x == 1 else _around(_UP.ln(x))


def _sqrt(x: Decimal) -> Pair:
    root = _point(_UP.sqrt(max(x, _ZERO)))
    return root if x <= 0 or _multiply(root, root) == (x, x) else _around(root[0])


def _increasing(function: Callable[[Decimal], Pair], x: Pair) -> Pair:
    low, high = function(x[0])
    return low, high if x[0] == x[1] else function(x[1])[1]


def _near_identity(function: Callable[[Decimal], Pair]) -> Callable[[Decimal], Pair]:
    """For |x| below 1/2, each of expm1, log1p and tanh lies within x^2 of x."""

    def enclose(x: Decimal) -> Pair:
        if x.copy_abs() > _SMALL:
            return function(x)
        square = _UP.multiply(x, x)
        return _DOWN.subtract(x, square), _UP.add(x, square)

    return enclose


def _sigmoid(x: Decimal) -> Pair:
    small = _exp(x.copy_abs().copy_negate())
    return _divide(small if x < 0 else _point(1), _add(_point(1), small))


def _tanh(x: Decimal) -> Pair:
    small = _exp(x.copy_abs().copy_negate())
    square = _multiply(small, small)
    size = _divide(_add(_point(1), _negate(square)), _add(_point(1), square))
    return _negate(size) if x < 0 else size


@functools.cache
def _pi() -> Pair:
    """Euler's series 2 (1 + 1/3 + 1 2 / (3 5) + ...). Each term is under half the one before."""
    return _series(_point(2), lambda n: _divide(_point(n), _point(2 * n + 1)))


def _series(first: Pair, ratio: Callable[[int], Pair]) -> Pair:
    """Term n is `ratio(n)` times the one before. Once a ratio is at most 1/2 in size, all later
    ones must be too, so that the terms after one add up to no more than its size."""
    total = term = first
    least, n = _DOWN.multiply(_size(first), _NEGLIGIBLE), 0
    while True:
        factor = ratio(n := n + 1)
        term = _multiply(term, factor)
        total = _add(total, term)
        if _UP.multiply(2, _size(factor)) <= 1 and _size(term) <= max(least, _UP.next_plus(_ZERO)):
            return _add(total, (_size(term).copy_negate(), _size(term)))


def _size(x: Pair) -> Decimal:
    return max(x[0].copy_abs(), x[1].copy_abs())


def _erf(x: Decimal) -> Pair:
    """2 / sqrt(pi) exp(-x^2) times the sum of 2^n x^(2n + 1) / (1 3 ... (2n + 1)): DLMF 7.6.2.

    From 10 on, 1 - erf(x) < exp(-x^2) < 1e-43.
    """
    if x.copy_abs() >= 10:
        near_one = _DOWN.subtract(1, Decimal("1e-43")), _ONE
        return near_one if x > 0 else _negate(near_one)
    square = _multiply(_point(x), _point(x))
    twice = _add(square, square)
    total = _series(_point(x), lambda n: _divide(twice, _point(2 * n + 1)))
    factor = _divide(_increasing(_exp, _negate(square)), _increasing(_sqrt, _pi()))
    return _multiply(_add(total, total), factor)


def _wave(x: Pair, is_sine: bool) -> Pair:
    """Taylor's series, after whole turns are taken away. Any integer would do for their number."""
    turn = _add(_pi(), _pi())
    turns = _UP.divide(x[0], turn[0]).to_integral_value(decimal.ROUND_HALF_EVEN)
    x = _add(x, _negate(_multiply(_point(turns), turn)))
    if _size(x) > 4:
        return _ONE.copy_negate(), _ONE
    square = _negate(_multiply(x, x))

    def ratio(n: int) -> Pair:
        return _divide(square, _point((2 * n + is_sine) * (2 * n + is_sine - 1)))

    return _series(x if is_sine else _point(1), ratio)


_INCREASING: dict[str, Callable[[Decimal], Pair]] = {
    "exp": _exp,
    "expm1": _near_identity(lambda x: _add(_exp(x), _point(-1))),
    "log": _log,
    "log1p": _near_identity(lambda x: _increasing(_log, _add(_point(x), _point(1)))),
    "sqrt": _sqrt,
    "tanh": _near_identity(_tanh),
    "sigmoid": _sigmoid,
    "erf": _erf,
}


def _held(x: Pair) -> Pair | None:
    return x if x[0].is_finite() and x[1].is_finite() else None


class Decimals:
    """The `Numbers` of the replay. A number is the pair of its ends."""

    kind: type = tuple

    def exact(self, number: float) -> Pair:
        end = Decimal.from_float(number)
        return end, end

    def ends(self, x: Pair) -> Pair:
        return x

    def between(self, low: Decimal | int, high: Decimal | int) -> Pair:
        return Decimal(low), Decimal(high)

    def span(self, x: Pair) -> Span | None:
        if _size(x) > _LARGEST:
            return None
        return Fraction(_SHORT[0].plus(x[0])), Fraction(_SHORT[1].plus(x[1]))

    def add(self, a: Pair, b: Pair) -> Pair | None:
        return _held(_add(a, b))

    def negate(self, x: Pair) -> Pair:
        return _negate(x)

    def multiply(self, a: Pair, b: Pair) -> Pair | None:
        return _held(_multiply(a, b))

    def divide(self, a: Pair, b: Pair) -> Pair | None:
        return _held(_divide(a, b))

    def sum(self, terms: list[Pair]) -> Pair | None:
        return _held(functools.reduce(_add, terms, _point(0)))

    def dot(self, these: list[Pair], those: list[Pair]) -> Pair | None:
        return self.sum(list(map(_multiply, these, those)))

    def function(self, name: str, x: Pair) -> Pair | float | None:
        if name == "sqrt" and x[1] < 0:
            return math.nan
        if name in _INCREASING:
            return _held(_increasing(_INCREASING[name], x))
        return _wave(x, name == "sin")
