"""What every audit shares: Arb's and mpmath's numbers as rational intervals, to be compared."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

from flint import arb, ctx, fmpq

from verify.errors import DefectError
from verify.numerics.forks import fork_safe_lock
from verify.numerics.outward import float_above, rounded

BITS = (256, 384)
# How closely two evaluations must agree, relative to the magnitude. Within the limits on input,
# roundings at 256 bits (1e-77 each) add up to less.
_AGREEMENT = Fraction(1, 10**65)
# Far below any binary64: ends are rounded outward to this many bits after the point.
_FINEST = 4000

Span = tuple[Fraction, Fraction]
# Rows by columns.
Spans = Iterable[Iterable[Span]]
Sizes = Iterable[Iterable[Fraction]]

_flat = itertools.chain.from_iterable
_ARB = fork_safe_lock()


@contextmanager
def arb_precision(bits: int) -> Iterator[None]:
    """All work in Arb goes inside this. python-flint has one precision for every thread."""
    with _ARB, ctx.workprec(bits):
        yield


def _span(mantissa: int, exponent: int) -> Span:
    """Enclose mantissa * 2^exponent: exactly, unless it has bits below 2^-_FINEST."""
    if exponent >= -_FINEST:
        exact = mantissa * Fraction(2) ** exponent
        return exact, exact
    floor = mantissa >> (-_FINEST - exponent)
    return Fraction(floor, 1 << _FINEST), Fraction(floor + 1, 1 << _FINEST)


def span_of_ball(ball: Any) -> Span:
    (low, high), (_, radius) = (_span(*map(int, end.man_exp())) for end in (ball.mid(), ball.rad()))
    return low - radius, high + radius


def span_of_float(number: Any) -> Span:
    """Enclose a number in mpmath's raw form, (sign, mantissa, exponent, bits)."""
    sign, mantissa, exponent, _ = number
    return _span(int(-mantissa if sign else mantissa), int(exponent))


def difference(these: Spans, those: Spans, sizes: Sizes, who: str) -> float:
    """The farthest that two evaluations can lie apart, over the magnitude."""
    spans = zip(_flat(these), _flat(those), _flat(sizes), strict=True)
    largest = max((max(a[1] - b[0], b[1] - a[0]) / size for a, b, size in spans), default=0)
    if not largest < _AGREEMENT:
        raise DefectError(f"{who} differ by {rounded(largest):.2e} of the magnitude")
    return float_above(rounded(largest))


def proved_bits(bounds: Spans, sizes: Sizes) -> int:
    """The most bits for which every interval is no wider than 2^-bits of its magnitude."""
    spans = zip(_flat(bounds), _flat(sizes), strict=True)
    widest = max((high - low) / size for (low, high), size in spans)
    bits = (widest.denominator // widest.numerator).bit_length() - 1 if widest else BITS[1]
    return int(min(max(bits, 0), BITS[1]))


def ball(value: Fraction | float) -> Any:
    """In Arb, at its current precision. A float is exact."""
    return arb(value) if isinstance(value, float) else arb(fmpq(value.numerator, value.denominator))
