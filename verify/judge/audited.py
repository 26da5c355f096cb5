"""Chooses the rows to audit, holds the enclosure against them, and measures the floor there."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction

import numpy as np

from verify.arithmetic.formats import Format
from verify.arithmetic.outward import (
    DOWN,
    INFINITY,
    UP,
    ZERO,
    Interval,
    frobenius,
    published,
    rounded,
)
from verify.arrays import Floats, Indices
from verify.certificate import Audit, Floor
from verify.errors import DefectError
from verify.protocol import AuditedRows, Balls

_FIRST, _LAST, _RANDOM = 16, 4, 4


def sample(count: int, wanted: Iterable[int]) -> Indices:
    """The first rows, the last, a few drawn with the count as their seed, and the wanted ones."""
    drawn = np.random.default_rng(count).integers(count, size=_RANDOM).tolist()
    ends = [*range(min(_FIRST, count)), *range(max(count - _LAST, 0), count)]
    return np.unique([*ends, *drawn, *wanted])


def measure(
    x: Floats, output: Floats, grid: Format, balls: Balls, rows: Indices, found: AuditedRows
) -> Audit:
    """Every figure rests on the overlap of the two proofs, in exact arithmetic."""
    errors, floors, top = [], [], Fraction(grid.largest)
    for row, spans in zip(rows.tolist(), found.bounds, strict=True):
        for column, span in enumerate(spans):
            low, high = _overlap(span, balls, row, column)
            errors.append(_distance(output[row, column], low, high))
            # The grid's nearest number to the truth is no farther from it than this one.
            middle = float(min(max((low + high) / 2, -top), top))
            floors.append(_distance(grid.round(np.array([middle]))[0], low, high))
    size = frobenius(x[rows])
    return Audit(
        rows=rows.tolist(),
        bits=found.bits,
        proved_bits=found.proved_bits,
        frobenius=_norm(errors).over(size).published(),
        max_abs=Interval.largest(errors).published(),
        floor=Floor(
            published(_norm(floors).over(size).high), published(Interval.largest(floors).high)
        ),
        window_difference=found.window_difference,
        mpmath_rows=found.mpmath_rows,
        cone=found.cone,
    )


def _overlap(
    span: tuple[Fraction, Fraction], balls: Balls, row: int, column: int
) -> tuple[Fraction, Fraction]:
    high, low, radius = (Fraction(plane[row, column]) / (1 << balls.scale) for plane in balls[:3])
    ends = max(span[0], high + low - radius), min(span[1], high + low + radius)
    if ends[0] > ends[1]:
        raise DefectError(f"Arb and the enclosure are disjoint at row {row}, column {column}")
    return ends


def _distance(value: float, low: Fraction, high: Fraction) -> Interval:
    if not math.isfinite(value):
        return Interval(INFINITY, INFINITY)
    under, over = low - Fraction(value), Fraction(value) - high
    return Interval(rounded(max(under, over, Fraction(0)), DOWN), rounded(-min(under, over)))


def _norm(parts: Sequence[Interval]) -> Interval:
    low = high = ZERO
    for part in parts:
        low, high = DOWN.fma(part.low, part.low, low), UP.fma(part.high, part.high, high)
    return Interval(low, high).root()
