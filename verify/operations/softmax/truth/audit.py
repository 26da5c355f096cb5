"""Sampled elements in Arb and in mpmath. It shares no arithmetic with the enclosure."""

import functools
import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np
from flint import arb, fmpq
from mpmath import libmp

from verify.checking.protocol.truth import AuditedRows, Balls
from verify.numerics.arrays import Floats, Indices
from verify.numerics.outward import float_above
from verify.numerics.precise import BITS, Span, arb_precision, span_of_ball, span_of_float
from verify.numerics.words import split
from verify.operations.rowwise.audit import Spans, compared

# Of one element, in Arb multiply-adds.
_MPMATH_COST, _REFINED_COST = 40, 40
_LEAST_SIZE = Fraction(1, 2**1500)
_FARTHEST = 3000  # An argument below minus this gives less than any span resolves.


def _in_arb(row: Floats, epsilon: Fraction | None, columns: Iterable[int], bits: int) -> list[Span]:
    with arb_precision(bits):
        x, scale, top = row.tolist(), arb(1), arb(row.max())
        if epsilon:
            squares = sum((ball * ball for ball in map(arb, x)), arb(0))
            scale = (squares / len(x) + fmpq(*epsilon.as_integer_ratio())).rsqrt()
        reach = float(row.max()) - 2 * _FARTHEST / float(scale)
        nothing = arb(0).union(arb(-_FARTHEST).exp())

        def term(value: float) -> Any:
            if value < reach:
                return nothing if value > -math.inf else arb(0)
            return ((value - top) * scale).exp()

        total = sum(map(term, x), arb(0))
        return [span_of_ball(term(x[column]) / total) for column in columns]


def _in_mpmath(row: Floats, epsilon: Fraction | None, columns: Iterable[int]) -> list[Span]:
    """mpmath's exp is slow, so each argument is split into recurring pieces, which are cached."""
    bits, scale, top = BITS[0], libmp.fone, float(row.max())
    if epsilon:
        ratios = list(map(float.as_integer_ratio, row.tolist()))
        common = max(bottom for _, bottom in ratios)
        squares = sum((above * (common // bottom)) ** 2 for above, bottom in ratios)
        mean = Fraction(squares, len(row) * common**2) + epsilon
        scale = libmp.mpf_sqrt(libmp.from_rational(mean.denominator, mean.numerator, bits), bits)

    @functools.cache
    def factor(piece: float, less: float = 0.0) -> Any:
        gap = libmp.mpf_sub(libmp.from_float(piece), libmp.from_float(less))
        return libmp.mpf_exp(libmp.mpf_mul(gap, scale, bits + 64), bits)

    unit = math.ldexp(1.0, -4 - math.frexp(libmp.to_float(scale))[1])
    reach = top - 2 * _FARTHEST / libmp.to_float(scale)

    def term(value: float) -> Any:
        if value < reach:
            return libmp.fzero
        rest = math.fmod(value, unit)
        last = math.fmod(rest, unit / 1024)
        leading = libmp.mpf_mul(factor(value - rest, top), factor(rest - last), bits)
        return libmp.mpf_mul(leading, factor(last), bits)

    terms = list(map(term, row.tolist()))
    total = libmp.mpf_sum(terms, bits)
    return [span_of_float(libmp.mpf_div(terms[column], total, bits)) for column in columns]


def audit(
    x: Floats, epsilon: Fraction | None, rows: Indices, columns: Indices, budget: int
) -> AuditedRows:
    def in_arb(bits: int) -> Spans:
        return [_in_arb(x[row], epsilon, columns, bits) for row in rows]

    narrow, wide = map(in_arb, BITS)
    sizes = [[max(high, _LEAST_SIZE) for _, high in row] for row in wide]
    second = [
        _in_mpmath(x[r], epsilon, columns) for r in rows[: budget // (_MPMATH_COST * x.shape[1])]
    ]
    return compared(narrow, wide, second, sizes)


def refine(
    x: Floats, epsilon: Fraction | None, rows: Indices, scale: int, budget: int
) -> list[Balls] | None:
    """Arb's balls in two words. None if that would exceed the budget."""
    if _REFINED_COST * len(rows) * x.shape[1] > budget:
        return None
    planes = np.empty((3, len(rows), x.shape[1]))
    for index, row in enumerate(rows):
        for column, (low, high) in enumerate(_in_arb(x[row], epsilon, range(x.shape[1]), BITS[0])):
            *words, rest = split(*((low + high) * 2 ** (scale - 1)).as_integer_ratio())
            planes[:, index, column] = *words, float_above((high - low) * 2**scale + Fraction(rest))
    return [Balls(planes[0], planes[1], planes[2], scale)]
