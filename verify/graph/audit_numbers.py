"""Arb's balls and mpmath's numbers, as the steps of a cone use them.

Use both only inside `arb_precision`. Its lock also guards mpmath's context, whose functions change
its precision while they work.
"""

import functools
import math
import operator
from fractions import Fraction
from typing import Any

import mpmath
from flint import arb

from verify.numerics.precise import BITS, Span, span_of_ball, span_of_float

_VAST_BITS = 1024  # Binary64's range ends here. A larger number may take any time and memory.


class _Operators:
    add, negate = staticmethod(operator.add), staticmethod(operator.neg)
    multiply, divide = staticmethod(operator.mul), staticmethod(operator.truediv)


class ArbBalls(_Operators):
    """Every result holds the true one."""

    kind: type = arb

    def exact(self, number: float) -> Any:
        return arb(number)

    def ball(self, high: float, low: float, radius: float) -> Any:
        return arb(high, radius) + low

    def ends(self, x: Any) -> tuple[Any, Any]:
        return x.lower(), x.upper()

    def between(self, low: Any, high: Any) -> Any:
        return arb(low).union(arb(high))

    def span(self, x: Any) -> Span | None:
        return span_of_ball(x) if abs(x) < 1 << _VAST_BITS else None

    def sum(self, terms: list[Any]) -> Any:
        return sum(terms, arb(0))

    def dot(self, these: list[Any], those: list[Any]) -> Any:
        return sum(map(operator.mul, these, those), arb(0))

    def function(self, name: str, x: Any) -> Any:
        if name == "sigmoid":
            found = 1 / (1 + (-x).exp()) if x.mid() > 0 else x.exp() / (1 + x.exp())
        elif name == "sqrt" and not x >= 0:
            return math.nan if x < 0 else self.between(0, x.upper().sqrt())
        else:
            found = getattr(x, name)()
        return found if found.is_finite() else None


@functools.cache
def _context() -> Any:
    context = mpmath.MPContext()
    context.prec = BITS[1]
    return context


class MpmathPoints(_Operators):
    """A second opinion, rounded to nearest and with no radius. It cannot hold an interval."""

    def __init__(self) -> None:
        self._context = _context()
        self.kind: type = self._context.mpf

    def exact(self, number: float) -> Any:
        return self._context.make_mpf(mpmath.libmp.from_float(number))

    def ball(self, high: float, low: float, _radius: float) -> Any:
        return self.kind(high) + low

    def ends(self, x: Any) -> tuple[Any, Any]:
        return x, x

    def between(self, low: Any, high: Any) -> Any:
        return self.kind(low) if low == high else None

    def span(self, x: Any) -> tuple[Fraction, Fraction] | None:
        return span_of_float(x._mpf_) if self._context.mag(x) <= _VAST_BITS else None

    def sum(self, terms: list[Any]) -> Any:
        return self._context.fsum(terms)

    def dot(self, these: list[Any], those: list[Any]) -> Any:
        return self._context.fdot(these, those)

    def function(self, name: str, x: Any) -> Any:
        """A root's operand may be negative only by rounding, so that root is unknown, not NaN."""
        if self._context.mag(x) > _VAST_BITS or (name == "sqrt" and x < 0):
            return None
        return getattr(self._context, name)(x)
