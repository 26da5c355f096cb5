"""Checks that three high-precision evaluations of some elements agree."""

from fractions import Fraction
from typing import TypeAlias

from verify.checking.protocol.truth import AuditedRows
from verify.numerics.precise import BITS, Span, difference, proved_bits

Spans: TypeAlias = list[list[Span]]


def compared(narrow: Spans, wide: Spans, second: Spans, sizes: list[list[Fraction]]) -> AuditedRows:
    """Compare Arb's results at both precisions with mpmath's, which has the leading rows."""
    apart = difference(narrow, wide, sizes, "Arb's two precisions")
    difference(second, wide[: len(second)], sizes[: len(second)], "Arb and mpmath")
    return AuditedRows(wide, list(BITS), proved_bits(wide, sizes), apart, len(second))
