"""Holds three evaluations of some elements against each other."""

from fractions import Fraction
from typing import TypeAlias

from verify.checking.protocol.truth import AuditedRows
from verify.numerics.precise import BITS, Span, difference, proved_bits

Spans: TypeAlias = list[list[Span]]


def compared(narrow: Spans, wide: Spans, second: Spans, sizes: list[list[Fraction]]) -> AuditedRows:
    """Arb's at both precisions, and mpmath's of the leading rows."""
    apart = difference(narrow, wide, sizes, "Arb's two precisions")
    difference(second, wide[: len(second)], sizes[: len(second)], "Arb and mpmath")
    return AuditedRows(wide, list(BITS), proved_bits(wide, sizes), apart, len(second))
