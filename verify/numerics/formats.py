"""Binary floating-point formats, and the arithmetic that a kernel declares."""

import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verify.numerics.arrays import Floats, host
from verify.numerics.outward import ONE, UP, power, two_to


@dataclass(frozen=True)
class Format:
    name: str
    precision: int
    top_exponent: int

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.name != "bfloat16":
            return np.dtype(self.name)
        import ml_dtypes  # It takes longer to load than NumPy, SciPy and Numba together.

        kind: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return kind

    @property
    def itemsize(self) -> int:
        return (self.precision + self.top_exponent.bit_length() + 1) // 8

    @property
    def unit(self) -> float:
        """The unit roundoff. It also bounds a rounding that passes through wider formats here.

        One rounding errs by at most u / (1 + u), and each wider format's unit is below u^2 / 2.
        """
        return math.ldexp(1.0, -self.precision)

    @property
    def tiny(self) -> float:
        """The least normal number."""
        return math.ldexp(1.0, 1 - self.top_exponent)

    @property
    def eta(self) -> float:
        """The least subnormal number."""
        return math.ldexp(1.0, 2 - self.top_exponent - self.precision)

    @property
    def largest(self) -> float:
        return math.ldexp(2 - 2 * self.unit, self.top_exponent)

    def contains(self, other: "Format") -> bool:
        return self.precision >= other.precision and self.top_exponent >= other.top_exponent

    def round(self, values: Floats) -> Floats:
        """To nearest, ties to even, and once: a cast to bfloat16 passes through float32."""
        if self is FLOAT64:
            return values
        with np.errstate(all="ignore"):
            step = np.maximum(np.frexp(values)[1], 2 - self.top_exponent) - self.precision
            near = np.ldexp(np.rint(np.ldexp(values, -step)), step)
            return np.where(np.abs(near) > self.largest, np.copysign(np.inf, values), near)

    def store(self, values: Floats) -> NDArray[Any]:
        """Rounded, in an array of this type on the host."""
        with np.errstate(invalid="ignore"):
            return self.round(host(values)).astype(self.dtype, copy=False)

    def holds(self, values: Floats) -> bool:
        with np.errstate(invalid="ignore"):
            return self is FLOAT64 or not (np.abs(self.round(values) - values) > 0).any()


FLOAT64 = Format("float64", 53, 1023)
FLOAT32 = Format("float32", 24, 127)
FLOAT16 = Format("float16", 11, 15)
BFLOAT16 = Format("bfloat16", 8, 127)
FORMATS = {kind.name: kind for kind in (FLOAT64, FLOAT32, FLOAT16, BFLOAT16)}
# What a file of bfloat16 is read as, so that judging one does not load ml_dtypes.
BFLOAT16_BITS = np.dtype([("bfloat16", np.uint16)])


def format_of(array: NDArray[Any]) -> Format:
    """Integers count as binary64."""
    return BFLOAT16 if array.dtype == BFLOAT16_BITS else FORMATS.get(array.dtype.name, FLOAT64)


class Cost(NamedTuple):
    """Of a sum of products."""

    gamma: Decimal
    spread: Decimal  # Gamma times this, times a spill, bounds its underflow.


@dataclass(frozen=True)
class Arithmetic:
    storage: Format = FLOAT64
    accumulate: Format = FLOAT64
    flush: bool = False  # Subnormal operands and results may become zero.

    @property
    def formats(self) -> tuple[Format, ...]:
        return tuple(dict.fromkeys((self.storage, self.accumulate)))

    @property
    def largest(self) -> float:
        return min(kind.largest for kind in self.formats)

    @property
    def is_wide(self) -> bool:
        """Whether binary32 is too narrow for one of its types."""
        return FLOAT64 in self.formats

    def storing(self) -> tuple[float, float]:
        """The most that storing a sum to nearest moves it: over the power of two below it, and
        below the normal range. From binary64 to 16 bits it may pass through binary32."""
        storage, sums = self.storage, self.accumulate
        twice = 1 + FLOAT32.unit / storage.unit * (sums is FLOAT64 and storage.itemsize == 2)
        least = storage.tiny if self.flush else twice * storage.eta / 2
        return (0.0, 0.0) if storage.contains(sums) else (twice * storage.unit, least)

    def describe(self) -> str:
        words = self.storage.name
        if self.accumulate is not self.storage:
            words += f" storage with {self.accumulate.name} sums"
        return words + ", subnormals flushed" * self.flush

    def gamma(self, sums: int, stores: int) -> Decimal:
        """A bound on the relative error after so many roundings to each of the two formats.

        Where the formats are one, `sums` already counts every rounding. Where the accumulator
        cannot hold a stored number, the two factors of a product are rounded to it as well.
        """
        sums += 0 if self.accumulate.contains(self.storage) else 2
        growth = power(UP.add(ONE, Decimal(self.accumulate.unit)), sums)
        if self.storage is not self.accumulate:
            growth = UP.multiply(growth, power(UP.add(ONE, Decimal(self.storage.unit)), stores))
        return UP.subtract(growth, ONE)

    def underflow(self, kind: Format) -> float:
        """Twice the most that one operation in this format can lose to underflow."""
        return 2 * kind.tiny if self.flush else kind.eta

    def spill(self, kind: Format) -> Decimal:
        """`underflow` over the unit: gamma times this bounds as many operations' underflow."""
        return UP.multiply(Decimal(self.underflow(kind)), two_to(kind.precision))

    def cost(self, sums: int, stores: int) -> Cost:
        """A term meets few stores, and gamma counts only those. But each product may be stored,
        and underflow there."""
        gamma = self.gamma(sums, stores)
        each = UP.multiply(sums, Decimal(self.storage.unit))
        return Cost(gamma, max(ONE, UP.divide(each, gamma)))

    def exposure(self, values: Floats, inexact: NDArray[np.bool_] | bool = False) -> Floats:
        """Bounds the part of each number's rounding that is not relative to it.

        `inexact` marks values that stand for nearby numbers which binary64 does not hold.
        """
        found = np.zeros(values.shape)
        for kind in self.formats:
            if kind is not FLOAT64 or self.flush or inexact is not False:
                moved = inexact | (values != 0 if self.flush else kind.round(values) != values)
                exposed = moved & (np.abs(values) <= kind.tiny)
                np.maximum(found, self.underflow(kind), out=found, where=exposed)
        return found

    def loss(self, values: Floats) -> Floats | None:
        """The same for binary64 data; no rounding errs by more than its number. None for none."""
        if self == Arithmetic():
            return None
        loss = np.minimum(np.abs(values), self.exposure(values))
        return loss if loss.any() else None
