"""Bounds on a basis' polynomials of A + theta E, for all theta. Call inside `upward()`."""

from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

import numpy as np

from verify.numerics.arrays import Objects
from verify.numerics.outward import DOWN, INFINITY, LARGEST, ONE, ZERO, power, root, rounded
from verify.operations.filter.plan.rounding import pair
from verify.operations.filter.series.basis import Basis, Rectangle
from verify.operations.filter.series.plan.norm import StateNorm


def shown(value: Fraction) -> str:
    """To six digits, for a person."""
    return f"{float(value):.6g}" if abs(value) <= LARGEST else f"{rounded(value):.6g}"


@dataclass(frozen=True, eq=False)
class Growth:
    """A region that proves |P_k| <= lead radius^k in `norm`, for k >= 1. radius^2 >= |delta|."""

    name: str
    basis: Basis
    norm: StateNorm
    radius: Decimal
    lead: Decimal  # 1 by Beckermann's theorem, and 1/2 for powers in a norm.
    along: Decimal  # At least the norm of |E|.
    region: Rectangle | None = None

    @property
    def balanced(self) -> bool:
        return self.norm.weights is not None

    @property
    def slope(self) -> Decimal:
        return self.along * rounded(1 / self.basis.scale)

    def describe(self) -> str:
        """The fact about the operator that this bound rests on, in words."""
        if region := self.region:
            negligible = max(map(abs, region)) / 2**40  # A smaller end is shown as 0.
            low, high, height = (shown(end) if abs(end) > negligible else "0" for end in region)
            is_flat = region.height * 2**40 <= region.high - region.low
            across = "" if is_flat else f" x [-{height}, {height}] i"
            return f"a numerical range in [{low}, {high}]{across}"
        size, centre = Fraction(self.radius) * self.basis.scale / 2, self.basis.centre
        about = f" about {shown(centre)}" if centre else ""
        return f"{'an' if self.name[0] == 'i' else 'a'} {self.name} of {shown(size)}{about}"

    def bounds(self, degree: int) -> Objects:
        """[0, k] >= |P_k| and [1, k] >= |dP_k / dtheta|.

        The derivative is a sum of 2 k - 1 products U_(k-1-j) (E / scale) P_j, where U_n is of the
        second kind, and at most radius^n min(n + 1, 2 / (1 - |delta| / radius^2)).
        """
        found, last, slope = np.full((2, degree + 1), ZERO), ONE, self.slope
        gap = 1 - abs(self.basis.delta) / Fraction(self.radius) ** 2
        level = rounded(2 / gap) if gap > 0 else Decimal(degree)
        found[0, 0] = ONE
        for k in range(1, degree + 1):
            found[1, k] = slope * last * min(Decimal(k * k), (2 * k - 1) * level)
            last *= self.radius
            found[0, k] = self.lead * last
        return found

    def second_kind(self, degree: int) -> Decimal:
        """Bounds every |U_n| up to this degree, if the region keeps clear of Chebyshev's ends.

        Let S = H + K, where H is symmetric with a spectrum in [-x, x]. Since U_n(cos t) is
        sin((n + 1) t) / sin t, |U_n(H)| <= L = 1 / sqrt(1 - x^2). And U_n(S) - U_n(H) is the sum of
        U_(n-1-j)(H) 2 K U_j(S) over j < n, so by induction |U_n(S)| <= L (1 + 2 L |K|)^n.
        """
        if self.region is None or self.basis.delta != 1:
            return INFINITY
        x, y = self.basis.corner(self.region)
        if x >= 1:
            return INFINITY
        level = root(rounded(1 / (1 - x * x)))
        return level * power(1 + 2 * level * rounded(y), degree)

    def beyond(self, degree: int, amplitude: Decimal, ratio: Decimal) -> Objects | None:
        """The sums of amplitude ratio^k times both bounds, over k > degree, if they converge.

        With k = degree + 1 + j, k^2 <= (degree + 1)^2 (j + 1)^2.
        """
        x = ratio * self.radius
        if x >= 1:
            return None
        gap, first = DOWN.subtract(ONE, x), amplitude * ratio * power(x, degree)
        squares = (degree + 1) ** 2 * (1 + x) / gap / gap / gap
        return pair(first * self.radius * self.lead / gap, first * self.slope * squares)
