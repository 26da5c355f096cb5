"""Holds three evaluations of some elements against each other."""

from fractions import Fraction
from typing import TypeAlias

from verify.checking.certificate import Cone
from verify.checking.protocol import AuditedRows
from verify.numerics.arrays import Indices, digest
from verify.numerics.precise import BITS, Span, difference, proved_bits

Spans: TypeAlias = list[list[Span]]


def compared(
    rows: Indices, narrow: Spans, wide: Spans, second: Spans, sizes: list[list[Fraction]]
) -> AuditedRows:
    """Arb's at both precisions, and mpmath's of the leading rows. A row's cone is that row."""
    apart = difference(narrow, wide, sizes, "Arb's two precisions")
    difference(second, wide[: len(second)], sizes[: len(second)], "Arb and mpmath")
    cone = Cone(0, True, [len(rows)], digest(rows.astype("<i8")))
    return AuditedRows(wide, list(BITS), proved_bits(wide, sizes), apart, len(second), cone)
