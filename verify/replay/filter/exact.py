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
    """C_k is numerators[k] over denominators[k]. Of width 1, it is that multiple of I."""

    width: int
    denominators: list[int]
    numerators: list[list[list[int]]]

    @property
    def degree(self) -> int:
        return len(self.denominators) - 1


def read_coefficients(lines: Json) -> tuple[Coefficients, str]:
    """Read and hash hexadecimal lines: the width, then each denominator with its numerators."""
    (width,), *rows = ([int(word, 16) for word in line.split()] for line in lines)
    if not rows or any(len(row) != 1 + width**2 or row[0] < 1 for row in rows):
        raise ValueError("the coefficients have the wrong shape")
    matrices = [[row[at : at + width] for at in range(1, len(row), width)] for row in rows]
    digest = hashlib.sha256("".join(f"{line}\n" for line in lines).encode()).hexdigest()
    return Coefficients(width, [row[0] for row in rows], matrices), digest
