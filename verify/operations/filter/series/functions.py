"""exp and the resolvent as series in a basis. All numbers here are Arb's balls."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

from flint import arb

from verify.numerics.precise import ball
from verify.operations.filter.series.basis import Basis

Ball: TypeAlias = Any


@dataclass(frozen=True)
class Exp:
    """exp(t B). With tau = t scale, it is exp(t centre) exp(tau (w + delta / w) / 2)."""

    name, key = "exp", "t"  # In a case file.
    parameter: Fraction

    def peak(self, basis: Basis, radius: Fraction) -> Ball:
        """The largest modulus on the ellipse of this r."""
        t = self.parameter
        return ball(t * basis.centre + abs(t) * basis.reach(radius)).exp()

    def majorant(self, basis: Basis, radius: Fraction, degree: int) -> tuple[Ball, Ball]:
        """(m, q) with |C_k| <= m q^k for all k, and q r < 1. It is near its best above the degree.

        That is Cauchy's estimate on a wider ellipse, so any choice of that is valid.
        """
        tau, k = abs(self.parameter) * basis.scale, degree + 1
        best = Fraction(0)
        if tau and (square := k * k + basis.delta * tau * tau) >= 0:
            best = (k + math.isqrt(math.floor(square))) / tau
        wider = max(best, radius * (1 + Fraction(1, k))) if tau else radius * 2**2000
        return 2 * self.peak(basis, wider), 1 / ball(wider)

    def coefficients(self, basis: Basis, degree: int) -> list[Ball]:
        """The coefficient of w^k is (tau / 2)^k 0F1(k + 1; delta tau^2 / 4) / k!.

        These are Bessel functions. Their recurrence runs downward, and widens balls if delta < 0.
        """
        tau, delta = ball(self.parameter * basis.scale), ball(basis.delta)
        found = [arb(0)] * (degree + 1) + [arb(1)]
        if self.parameter:
            argument = delta * tau * tau / 4
            found = [
                (tau / 2) ** k * argument.hypgeom_0f1(k + 1, regularized=True)
                for k in (degree + 1, degree)
            ]
            for k in range(degree, 0, -1):
                found.append(2 * k * found[-1] / tau + delta * found[-2])
        factor = ball(self.parameter * basis.centre).exp()
        return [factor * found[-1], *(2 * factor * term for term in found[-2:0:-1])]


@dataclass(frozen=True)
class Resolvent:
    """(1 - alpha) (I - alpha B)^-1. The divisor is a multiple of (1 - v w) (1 - v delta / w)."""

    name, key = "resolvent", "alpha"  # In a case file.
    parameter: Fraction

    def peak(self, basis: Basis, radius: Fraction) -> Ball | None:
        """The modulus at the ellipse's real end, or None if that reaches the pole."""
        alpha = self.parameter
        gap = abs(1 - alpha * basis.centre) - abs(alpha) * basis.reach(radius)
        return ball(abs(1 - alpha) / gap) if gap > 0 else None

    def _geometric(self, basis: Basis) -> tuple[Ball, Ball]:
        """C_0 and v. The other coefficients are 2 C_0 v^k."""
        alpha = self.parameter
        middle, side = 1 - alpha * basis.centre, alpha * basis.scale
        root = ball(middle**2 - basis.delta * side**2).sqrt() * (1 if middle > 0 else -1)
        return ball(1 - alpha) / root, ball(side) / (ball(middle) + root)

    def majorant(self, basis: Basis, radius: Fraction, degree: int) -> tuple[Ball, Ball]:
        first, ratio = self._geometric(basis)
        return 2 * abs(first), abs(ratio)

    def coefficients(self, basis: Basis, degree: int) -> list[Ball]:
        first, ratio = self._geometric(basis)
        return [first, *(2 * first * ratio**k for k in range(1, degree + 1))]


Function: TypeAlias = Exp | Resolvent
FUNCTIONS: dict[str, type[Function]] = {"exp": Exp, "resolvent": Resolvent}
