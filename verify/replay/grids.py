"""The binary formats."""

from fractions import Fraction
from typing import NamedTuple

from verify.replay.spans import TWO, exponent_of


class Grid(NamedTuple):
    precision: int
    top: int  # The largest exponent.

    @property
    def unit(self) -> Fraction:
        return TWO**-self.precision

    @property
    def eta(self) -> Fraction:
        """The least subnormal number."""
        return TWO ** (2 - self.top - self.precision)

    def underflow(self, flush: bool) -> Fraction:
        """Twice the most that one operation can lose to underflow."""
        return TWO ** (2 - self.top) if flush else self.eta

    def contains(self, other: "Grid") -> bool:
        return self.precision >= other.precision and self.top >= other.top

    def ulp(self, size: Fraction) -> Fraction:
        spacing = TWO ** (exponent_of(size) + 1 - self.precision) if size else self.eta
        return max(spacing, self.eta)

    def miss(self, value: Fraction) -> Fraction:
        """The distance to the nearest finite number of the format."""
        size, largest = abs(value), (2 - 2 * self.unit) * TWO**self.top
        ulp = self.ulp(size)
        return size - largest if size > largest else min(size % ulp, -size % ulp)


GRIDS = {
    "float64": Grid(53, 1023),
    "float32": Grid(24, 127),
    "float16": Grid(11, 15),
    "bfloat16": Grid(8, 127),
}
