"""The binary formats."""

from fractions import Fraction
from typing import NamedTuple

from verify.replay.intervals import exponent_of, power_of_two


class Format(NamedTuple):
    precision: int
    top: int  # The largest exponent.
    bottom: int  # That of the least normal number.
    reserved: int = 0  # How many of the largest numbers' codes stand for NaN.

    @property
    def unit(self) -> Fraction:
        return power_of_two(-self.precision)

    @property
    def eta(self) -> Fraction:
        """The least subnormal number."""
        return power_of_two(self.bottom + 1 - self.precision)

    @property
    def largest(self) -> Fraction:
        gap = power_of_two(self.top + 1 - self.precision)
        return power_of_two(self.top + 1) - (1 + self.reserved) * gap

    def underflow(self, flush: bool) -> Fraction:
        """Twice the most that one operation can lose to underflow."""
        return power_of_two(self.bottom + 1) if flush else self.eta

    def contains(self, other: "Format") -> bool:
        is_as_wide = self.top >= other.top and self.eta <= other.eta
        return self.precision >= other.precision and is_as_wide

    def ulp(self, size: Fraction) -> Fraction:
        least = self.bottom
        return power_of_two(max(exponent_of(size) if size else least, least) + 1 - self.precision)

    def miss(self, value: Fraction) -> Fraction:
        """The distance to the nearest finite number of the format."""
        size, largest = abs(value), self.largest
        ulp = self.ulp(size)
        return size - largest if size > largest else min(size % ulp, -size % ulp)


FORMATS = {
    "float64": Format(53, 1023, -1022),
    "float32": Format(24, 127, -126),
    "float16": Format(11, 15, -14),
    "bfloat16": Format(8, 127, -126),
}
# Only a reference has the last three. Integers are that format's subnormal numbers.
REFERENCE_FORMATS = FORMATS | {
    "float8_e4m3fn": Format(4, 8, -6, reserved=1),
    "float8_e5m2": Format(3, 15, -14),
    "integer": Format(53, 52, 52),
}
