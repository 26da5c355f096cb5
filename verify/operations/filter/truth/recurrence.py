"""The polynomials in which a filter or a series is written."""

from fractions import Fraction
from typing import NamedTuple


class Recurrence(NamedTuple):
    """P_1 = `first` M and P_(k+1) = M P_k - `delta` P_(k-1), of M = (B - centre) / `divisor`."""

    centre: Fraction = Fraction(0)
    divisor: Fraction = Fraction(1)
    delta: Fraction = Fraction(0)
    first: float = 1.0
    ends: tuple[Fraction, Fraction] | None = None  # If a kernel makes the first two from these.
