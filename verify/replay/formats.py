"""The binary formats."""

from fractions import Fraction
from typing import NamedTuple

from verify.replay.intervals import exponent_of, power_of_two


class Format(NamedTuple):
    precision: int
    top: int  # The largest exponent.

    @property
    def unit(self) -> Fraction:
        return power_of_two(-self.precision)

    @property
    def eta(self) -> Fraction:
        """The least subnormal number."""
        return power_of_two(2 - self.top - self.precision)

    @property
    def largest(self) -> Fraction:
        return power_of_two(self.top + 1) - power_of_two(self.top + 1 - self.precision)

    def underflow(self, flush: bool) -> Fraction:
        """Twice the most that one operation can lose to underflow."""
        return power_of_two(2 - self.top) if flush else self.eta

    def contains(self, other: "Format") -> bool:
        return self.precision >= other.precision and self.top >= other.top

    def ulp(self, size: Fraction) -> Fraction:
        least = 1 - self.top
        return power_of_two(max(exponent_of(size) if size else least, least) + 1 - self.precision)

    def miss(self, value: Fraction) -> Fraction:
        """The distance to the nearest finite number of the format."""
        size, largest = abs(value), self.largest
        ulp = self.ulp(size)
        return size - largest if size > largest else min(size % ulp, -size % ulp)


FORMATS = {
    "float64": Format(53, 1023),
    "float32": Format(24, 127),
    "float16": Format(11, 15),
    "bfloat16": Format(8, 127),
}
