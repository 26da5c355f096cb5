"""Sampled sums in Arb and in mpmath. It shares no arithmetic with the enclosure."""

import itertools
from fractions import Fraction

import numpy as np
from flint import arb
from mpmath import libmp

from verify.checking.protocol.truth import AuditedRows
from verify.numerics.arrays import Floats, Indices
from verify.numerics.outward import ETA
from verify.numerics.precise import BITS, arb_precision, span_of_ball, span_of_float
from verify.operations.rowwise.audit import Spans, compared

_MPMATH_COST = 15  # Of one element, in Arb multiply-adds, so that it has a third of the budget.


def audit(x: Floats, rows: Indices, columns: Indices, budget: int) -> AuditedRows:
    ends = list(itertools.pairwise([0, *(columns + 1).tolist()]))

    def pieces(row: int) -> list[list[float]]:
        return [x[row, start:stop].tolist() for start, stop in ends]

    def in_arb(bits: int) -> Spans:
        with arb_precision(bits):
            sums = (itertools.accumulate(sum(p, arb(0)) for p in pieces(row)) for row in rows)
            return [list(map(span_of_ball, row)) for row in sums]

    def in_mpmath(row: int) -> list[tuple[Fraction, Fraction]]:
        total, found = libmp.fzero, []
        for piece in pieces(row):
            total = libmp.mpf_sum([total, *map(libmp.from_float, piece)], BITS[1], "n")
            found.append(span_of_float(total))
        return found

    # At least the sum of |x| so far, which binary64 may not hold.
    peaks = np.maximum.accumulate(np.abs(x[rows]), axis=1, dtype=float)[:, columns].clip(ETA)
    sizes = [
        [Fraction(p) * stop for p, (_, stop) in zip(row, ends, strict=True)]
        for row in peaks.tolist()
    ]
    second = list(map(in_mpmath, rows[: budget // (_MPMATH_COST * x.shape[1])]))
    return compared(in_arb(BITS[0]), in_arb(BITS[1]), second, sizes)
