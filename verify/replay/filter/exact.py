"""A filter's exact coefficients, and the decimal arithmetic that the replay works in."""

import decimal
import hashlib
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from verify.replay.intervals import bound
from verify.replay.log import Json


def decimals(digits: int, rounding: str) -> decimal.Context:
    return decimal.Context(digits, rounding, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)


PRECISE = decimals(95, decimal.ROUND_HALF_EVEN)
UPWARD = decimals(38, decimal.ROUND_CEILING)
FINELY_UPWARD = decimals(95, decimal.ROUND_CEILING)


def as_decimal(value: Fraction) -> Decimal:
    """Rounded in the current context."""
    return Decimal(value.numerator) / value.denominator


def signed(value: Decimal) -> Fraction:
    return bound(value.copy_abs()) * (-1 if value < 0 else 1)


class Coefficients(NamedTuple):
    """C_k is numerators[k] over denominators[k]. If 1 by 1, it is that multiple of I."""

    width: int
    denominators: list[int]
    numerators: list[list[list[int]]]

    @property
    def degree(self) -> int:
        return len(self.denominators) - 1

    @property
    def height(self) -> int:
        return len(self.numerators[0])

    @property
    def is_scalar(self) -> bool:
        return self.height == self.width == 1

    def channels_from(self, given: int) -> int:
        if not self.is_scalar and self.width != given:
            raise ValueError("the coefficients do not fit the input")
        return given if self.is_scalar else self.height


def read_coefficients(lines: Json) -> tuple[Coefficients, str]:
    """Read and hash hexadecimal lines: the shape, then each denominator with its numerators."""
    shape, *rows = ([int(word, 16) for word in line.split()] for line in lines)
    height, width = shape * 2 if len(shape) == 1 else shape
    if min(*shape, len(rows)) < 1 or any(len(r) != 1 + height * width or r[0] < 1 for r in rows):
        raise ValueError("the coefficients have the wrong shape")
    matrices = [[row[at : at + width] for at in range(1, len(row), width)] for row in rows]
    digest = hashlib.sha256("".join(f"{line}\n" for line in lines).encode()).hexdigest()
    return Coefficients(width, [row[0] for row in rows], matrices), digest
