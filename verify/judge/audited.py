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
from verify.arrays import Floats, Indices, host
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
    sampled = np.stack([host(plane[rows]) for plane in (output, *balls[:3])], axis=-1).tolist()
    for row, spans, elements in zip(rows.tolist(), found.bounds, sampled, strict=True):
        for column, (span, (value, *ball)) in enumerate(zip(spans, elements, strict=True)):
            low, high = _overlap(span, ball, balls.scale)
            if low > high:
                raise DefectError(
                    f"Arb and the enclosure are disjoint at row {row}, column {column}"
                )
            errors.append(_distance(value, low, high))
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
    span: tuple[Fraction, Fraction], ball: list[float], scale: int
) -> tuple[Fraction, Fraction]:
    high, low, radius = (Fraction(word) / (1 << scale) for word in ball)
    return max(span[0], high + low - radius), min(span[1], high + low + radius)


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
