"""The polynomials P_0 = 1, P_1 = S, P_(k+1) = 2 S P_k - delta P_(k-1), of S = (B - centre) / scale.

At S = (w + delta / w) / 2, P_k is (w^k + (delta / w)^k) / 2. So they are the Faber polynomials of
the ellipses |w| = r: Chebyshev's for delta = 1, and powers for delta = 0.
"""

from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple, Self

from verify.numerics.outward import DOWN, ZERO, root, rounded, upward


class Rectangle(NamedTuple):
    """The complex numbers with a real part in [low, high], and an imaginary part within height."""

    low: Fraction
    high: Fraction
    height: Fraction


class Basis(NamedTuple):
    centre: Fraction
    scale: Fraction
    # The foci lie so many scales from the centre: along the real axis, or across it if negative.
    focus: Fraction

    @classmethod
    def chebyshev(cls, low: Fraction, high: Fraction) -> Self:
        return cls((low + high) / 2, (high - low) / 2, Fraction(1))

    @property
    def delta(self) -> Fraction:
        return self.focus * abs(self.focus)

    @property
    def interval(self) -> tuple[Fraction, Fraction]:
        """The interval between real foci. P_k is focus^k times its Chebyshev polynomial."""
        return self.centre - self.scale * self.focus, self.centre + self.scale * self.focus

    def harmless_excess(self, degree: int) -> Fraction:
        """A spectrum that sticks out of the interval by this costs only a factor of 1.3."""
        return self.scale / (32 * max(degree, 1) ** 2)

    def reach(self, radius: Fraction) -> Fraction:
        """How far the ellipse of this r extends along the real axis, from its centre."""
        return self.scale * (radius + self.delta / radius) / 2

    def corner(self, region: Rectangle) -> tuple[Fraction, Fraction]:
        """The region's far corner, in scales from the centre."""
        across = max(region.high - self.centre, self.centre - region.low)
        return across / self.scale, region.height / self.scale

    def radius(self, region: Rectangle) -> Decimal:
        """An r, just above the least, whose ellipse holds the region.

        The far corner's distances to the foci add up to the major axis, and r is the sum of the
        two half axes.
        """
        (x, y), focus = self.corner(region), abs(self.focus)
        x, y = (x, y) if self.focus > 0 else (y, x)
        with upward():
            if not y and x <= focus:
                return rounded(focus)
            ends = (root(rounded((x + side) ** 2 + y**2)) for side in (focus, -focus))
            major = sum(ends, ZERO) / 2
            return major + root(max(major * major - rounded(focus**2, DOWN), ZERO))
