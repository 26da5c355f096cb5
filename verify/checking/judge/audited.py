"""Chooses the rows to audit, holds the enclosure against them, and measures the floor there."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction

import numpy as np

from verify import limits
from verify.checking.certificate import Audit, Floor
from verify.checking.protocol.truth import AuditedRows, Balls, Truth
from verify.errors import DefectError
from verify.numerics.arrays import Floats, Indices, host
from verify.numerics.formats import Format
from verify.numerics.outward import DOWN, INFINITY, UP, ZERO, Interval, published, rounded

_FIRST, _LAST, _RANDOM = 16, 4, 4
_ELEMENT_COST = 75  # In Arb multiply-adds, for each element of a wide row: three evaluations.


class DisjointError(DefectError):
    """A defect, unless the enclosure is only an estimate."""


def sample_rows(shape: tuple[int, ...], wanted: Sequence[int], budget: int) -> Indices:
    """The wanted ones, the first, the last, and a few drawn with the count as their seed.

    Of wide rows there are only as many as the budget affords, and at least the first wanted.
    """
    count, width = shape
    drawn = np.random.default_rng(count).integers(count, size=_RANDOM).tolist()
    ends = [*range(min(_FIRST, count)), *range(max(count - _LAST, 0), count)]
    rows = list(dict.fromkeys([*wanted, 0, count - 1, *drawn, *ends]))
    if width > limits.UNSAMPLED_COLUMNS:
        del rows[max(budget // (_ELEMENT_COST * width), 1) :]
    return np.sort(rows)


def sample_columns(width: int, wanted: Iterable[int]) -> Indices:
    """All of a narrow row. Of a wide one its ends, both sides of tile edges, and a few drawn."""
    if width <= limits.UNSAMPLED_COLUMNS:
        return np.arange(width)
    drawn = np.random.default_rng(width).integers(width, size=2 * _RANDOM).tolist()
    edges = [(1 << n) - side for n in range(3, width.bit_length() - 1, 2) for side in (0, 1)]
    return np.unique([*range(_LAST), *range(width - _LAST, width), *edges, *drawn, *wanted])


def affordable(
    truth: Truth, sample: tuple[Indices, Indices], worst: tuple[int, int], budget: int
) -> tuple[Indices, Indices]:
    """What the truth can afford of a sample: its worst element first, then its two ends."""

    def ranked(numbers: Indices, first: int) -> list[int]:
        drawn = np.random.default_rng(len(numbers)).permutation(numbers).tolist()
        leading = [first] if first in drawn else []
        return list(dict.fromkeys([*leading, max(drawn), min(drawn), *drawn]))

    rows, columns = truth.affordable(
        ranked(sample[0], worst[0]), ranked(sample[1], worst[1]), budget
    )
    return np.sort(rows), np.sort(columns)


def measure(
    size: Interval,
    output: Floats,
    kind: Format,
    balls: Balls,
    rows: Indices,
    columns: Indices,
    found: AuditedRows,
) -> Audit:
    """Every figure rests on the overlap of the two proofs, in exact arithmetic.

    Norms are given over `size`.
    """
    errors, floors, top = [], [], Fraction(kind.largest)
    sampled = np.stack([host(p[rows])[:, columns] for p in (output, *balls[:3])], axis=-1).tolist()
    for row, spans, elements in zip(rows.tolist(), found.bounds, sampled, strict=True):
        for column, span, (value, *ball) in zip(columns.tolist(), spans, elements, strict=True):
            if not all(map(math.isfinite, ball)):  # The enclosure claims no number here.
                errors.append(Interval(ZERO, INFINITY))
                floors.append(Interval(ZERO, INFINITY))
                continue
            low, high = _overlap(span, ball, balls.scale)
            if low > high:
                raise DisjointError(
                    f"Arb and the enclosure are disjoint at row {row}, column {column}"
                )
            errors.append(_distance(value, low, high))
            # The format's nearest number to the truth is no farther from it than this one.
            middle = float(min(max((low + high) / 2, -top), top))
            floors.append(_distance(kind.round(np.array([middle]))[0], low, high))
    return Audit(
        rows=rows.tolist(),
        bits=list(found.bits),
        proved_bits=found.proved_bits,
        frobenius=_norm(errors).over(size).published(),
        max_abs=Interval.largest(errors).published(),
        floor=Floor(
            published(_norm(floors).over(size).high), published(Interval.largest(floors).high)
        ),
        window_difference=found.window_difference,
        mpmath_rows=found.mpmath_rows,
        cone=found.cone,
        columns=None if len(columns) == output.shape[1] else columns.tolist(),
        whole_graph=found.whole_graph,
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
