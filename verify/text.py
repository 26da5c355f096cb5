"""Numbers and users' names as text. Nothing heavy is imported."""

import decimal
import math
from collections.abc import Sequence
from fractions import Fraction


def upper(bound: float | Fraction | None) -> str:
    """An upper bound in three digits, rounded up."""
    return (
        "unbounded" if bound is None or bound == math.inf else _digits(bound, decimal.ROUND_CEILING)
    )


def lower(bound: float) -> str:
    """A lower bound in three digits, rounded down."""
    return _digits(bound, decimal.ROUND_FLOOR)


def _digits(value: float | Fraction, rounding: str) -> str:
    context = decimal.Context(3, rounding, decimal.MIN_EMIN, decimal.MAX_EMAX, traps=[])
    if isinstance(value, Fraction):
        short = context.divide(value.numerator, value.denominator)
    else:
        short = context.create_decimal_from_float(value)
    return f"{short:f}" if not short or -3 <= short.adjusted() < 3 else f"{short:.2e}"


def percent(share: float) -> str:
    """A lower bound, rounded down to a tenth."""
    return f"{math.floor(1000 * min(max(share, 0.0), 1.0)) / 10}%"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table, aligned on the left."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def printable(line: str) -> str:
    """With escapes in place of whatever a terminal would obey, line breaks included."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
