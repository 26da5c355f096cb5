"""Binary floating-point formats, and the arithmetic that a kernel declares."""

import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verify.numerics.arrays import Floats, host
from verify.numerics.outward import ONE, UP, power, two_to


@dataclass(frozen=True, eq=False)
class Format:
    """A binary format with subnormals, which rounds to nearest."""

    name: str
    precision: int  # The bits of the significand, with the leading one.
    min_exponent: int  # Of a normal number.
    largest: float
    itemsize: int  # In bytes.
    has_infinity: bool = True  # Without one, an overflow gives NaN.
    held_in: str = ""  # The type of an array that holds it, if it has none of its own.

    @property
    def dtype(self) -> np.dtype[Any]:
        name = self.held_in or self.name
        if hasattr(np, name):
            return np.dtype(name)
        import ml_dtypes  # It takes longer to load than NumPy, SciPy and Numba together.

        kind: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
        return kind

    @property
    def top_exponent(self) -> int:
        return math.frexp(self.largest)[1] - 1

    @property
    def unit(self) -> float:
        """The unit roundoff. It also bounds a rounding that passes through wider formats here.

        One rounding errs by at most u / (1 + u), and each wider format's unit is below u^2 / 2.
        """
        return math.ldexp(1.0, -self.precision)

    @property
    def tiny(self) -> float:
        """The least normal number."""
        return math.ldexp(1.0, self.min_exponent)

    @property
    def eta(self) -> float:
        """The least subnormal number."""
        return math.ldexp(1.0, self.min_exponent + 1 - self.precision)

    def contains(self, other: "Format") -> bool:
        """Whether it holds every finite number of the other."""
        is_as_wide = self.eta <= other.eta and self.largest >= other.largest
        return self.precision >= other.precision and is_as_wide

    def round(self, values: Floats) -> Floats:
        """To nearest, ties to even, and once: a cast to bfloat16 passes through float32."""
        if self is FLOAT64:
            return values
        with np.errstate(all="ignore"):
            step = np.maximum(np.frexp(values)[1], self.min_exponent + 1) - self.precision
            near = np.ldexp(np.rint(np.ldexp(values, -step)), step)
            overflow = np.copysign(np.inf, values) if self.has_infinity else np.nan
            return np.where(np.abs(near) > self.largest, overflow, near)

    def store(self, values: Floats) -> NDArray[Any]:
        """Rounded, in an array of this type on the host."""
        with np.errstate(invalid="ignore"):
            return self.round(host(values)).astype(self.dtype, copy=False)

    def holds(self, values: Floats) -> bool:
        with np.errstate(invalid="ignore"):
            return self is FLOAT64 or bool(
                ((self.round(values) == values) | np.isnan(values)).all()
            )


FLOAT64 = Format("float64", 53, -1022, (2 - 2.0**-52) * 2.0**1023, 8)
FLOAT32 = Format("float32", 24, -126, (2 - 2.0**-23) * 2.0**127, 4)
TF32 = Format("TF32", 11, -126, (2 - 2.0**-10) * 2.0**127, 4, held_in="float32")
FLOAT16 = Format("float16", 11, -14, 65504.0, 2)
BFLOAT16 = Format("bfloat16", 8, -126, (2 - 2.0**-7) * 2.0**127, 2)
FLOAT8_E4M3FN = Format("float8_e4m3fn", 4, -6, 448.0, 1, has_infinity=False)
FLOAT8_E5M2 = Format("float8_e5m2", 3, -14, 57344.0, 1)
# Integers and truth values of any type. They are this format's subnormal numbers: its ulp is 1.
INTEGER = Format("integer", 53, 52, 2.0**53 - 1, 8, held_in="int64")
# Those that a case file may name as its storage.
FORMATS = {kind.name: kind for kind in (FLOAT64, FLOAT32, FLOAT16, BFLOAT16)}
# Those that a result may come in.
RESULT_FORMATS = FORMATS | {kind.name: kind for kind in (FLOAT8_E4M3FN, FLOAT8_E5M2, INTEGER)}
# What a file of bfloat16 is read as, so that judging one does not load ml_dtypes.
BFLOAT16_BITS = np.dtype([("bfloat16", np.uint16)])


def format_of(array: NDArray[Any]) -> Format:
    """Integers count as binary64."""
    return BFLOAT16 if array.dtype == BFLOAT16_BITS else FORMATS.get(array.dtype.name, FLOAT64)


class Cost(NamedTuple):
    """Of a sum of products."""

    gamma: Decimal
    spread: Decimal  # Gamma times this, times `underflow_scale`, bounds its underflow.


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
    def unit(self) -> float:
        """The larger unit roundoff of its formats."""
        return max(kind.unit for kind in self.formats)

    @property
    def tiny(self) -> float:
        """The least number that is normal in both of its formats."""
        return max(kind.tiny for kind in self.formats)

    @property
    def worst_underflow(self) -> float:
        """The larger `underflow` of its formats."""
        return max(map(self.underflow, self.formats))

    @property
    def is_wide(self) -> bool:
        """Whether binary32 is too narrow for one of its types."""
        return FLOAT64 in self.formats

    def describe(self) -> str:
        words = self.storage.name
        if self.accumulate is not self.storage:
            words += f" storage with {self.accumulate.name} sums"
        return f"{words}, subnormals flushed" if self.flush else words

    def settings(self) -> dict[str, str]:
        types = {"storage": self.storage.name, "accumulate": self.accumulate.name}
        return types | {"flush": str(self.flush).lower()}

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

    def underflow_scale(self, kind: Format) -> Decimal:
        """`underflow` over the unit roundoff. Gamma for n roundings, times this, bounds what n
        operations can lose to underflow."""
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
