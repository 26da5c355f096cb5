"""Sampled elements of an output, in Arb and in mpmath. See docs/error-analysis/reference-audit.md.

It shares no arithmetic with the enclosure. A cone that is cut starts from the enclosure's balls.
"""

import hashlib
import itertools
import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from verify.errors import DefectError
from verify.graph.audit_cones import AffordableCones, Enclose
from verify.graph.audit_numbers import ArbBalls, MpmathPoints
from verify.graph.nodes import Graph
from verify.numerics.outward import float_above, rounded
from verify.numerics.precise import BITS, Span, arb_precision, proved_bits

_MULTIPLY_ADDS = 8  # They take Arb as long as one unit of `walk`, with its three evaluations.
_SAMPLE_SHARE = 4  # A sample grows to this part of the budget, or to twice its first cone.
_ELEMENT_COST = 20_000  # In multiply-adds: each sampled element is compared in exact rationals.
_ANYTHING = (-Fraction(2**2000), Fraction(2**2000))  # It holds every finite ball.
_SLACK = Fraction(1, 2**300)  # Relative. mpmath may round where Arb is exact.


class Cut(NamedTuple):
    depth: int  # In steps other than moves.
    levels: list[int]  # How many rows of the graph's nodes were reached at each depth.
    sha256: str  # Of the nodes and flat indices of the balls at the cut.


class Audited(NamedTuple):
    bounds: list[list[Span]]  # By row and column. A truth that is infinite or NaN counts as 0.
    proved_bits: int  # With a cut, on the condition that the enclosure is right there.
    window_difference: float
    mpmath_rows: int
    cut: Cut | None


class Auditor:
    """Of one node, as a matrix whose columns are its last axis. A budget counts multiply-adds."""

    def __init__(self, graph: Graph, output: int, enclose: Enclose) -> None:
        self._graph, self._output, self._enclose = graph, output, enclose
        self._kept: tuple[set[int], AffordableCones] | None = None  # The last affordable sample.

    def _width(self, node: int) -> int:
        return math.prod(self._graph.nodes[node].shape[-1:])

    def _flats(self, rows: Sequence[int], columns: Sequence[int]) -> list[int]:
        width = self._width(self._output)
        return [row * width + column for row in rows for column in columns]

    def _cones(self, flats: list[int], budget: int) -> AffordableCones:
        limit = budget // _MULTIPLY_ADDS
        return AffordableCones(self._graph, self._output, flats, limit, self._enclose)

    def affordable(
        self, rows: list[int], columns: list[int], budget: int
    ) -> tuple[list[int], list[int]]:
        """The leading rows and columns whose cones fit, and always the first of each."""
        elements = max(budget // _ELEMENT_COST, 1)
        with arb_precision(BITS[0]):
            found = self._cones(self._flats(rows[:1], columns[:1]), budget)
            cones = found.cones

            def count(batches: Iterable[list[int]], limit: int) -> int:
                cones.limit = limit if found.depth != 0 else 0
                fitting = itertools.takewhile(lambda own: cones.fits(self._output, own), batches)
                return 1 + sum(1 for _ in fitting)

            most = min(max(cones.limit // _SAMPLE_SHARE, 2 * cones.work), cones.limit)
            half = (cones.work + most) // 2 if len(rows) > 1 else most
            further = (self._flats(rows[:1], [column]) for column in columns[1:elements])
            columns = columns[: count(further, half)]
            further = (self._flats([row], columns) for row in rows[1 : elements // len(columns)])
            rows = rows[: count(further, most)]
        self._kept = set(self._flats(rows, columns)), found
        return rows, columns

    def audit(self, rows: list[int], columns: list[int], budget: int) -> Audited:
        flats, kept, self._kept = self._flats(rows, columns), self._kept, None
        with arb_precision(BITS[0]):
            found = kept[1] if kept and kept[0] == set(flats) else self._cones(flats, budget)
        if found.depth == 0:
            nothing = [[_ANYTHING] * len(columns) for _ in rows]
            return Audited(nothing, 0, 0.0, 0, self._record(found, 0, rows, []))
        cut = found.depth and self._record(found, found.depth, rows, found.fetch_cut())
        slots, results = found.cones.reached[self._output], []
        for numbers, bits in (
            (ArbBalls(), BITS[0]),
            (ArbBalls(), BITS[1]),
            (MpmathPoints(), BITS[1]),
        ):
            with arb_precision(bits):
                values = found.values(numbers)
                values.run(found.cones.steps)
                results.append([values.truth(slots[flat]) for flat in flats])
        return _compared(results, len(columns), cut or None)

    def everything(self, budget: int) -> list[Span | None] | None:
        """Every element, in Arb alone. None if their whole cones do not fit."""
        flats = list(range(size)) if (size := self._graph.nodes[self._output].size) < budget else []
        with arb_precision(BITS[1]):
            found = AffordableCones(self._graph, self._output, flats, budget // 2, self._enclose)
            if not flats or found.depth is not None:
                return None
            values, slots = found.values(ArbBalls()), found.cones.reached[self._output]
            values.run(found.cones.steps)
            return [values.truth(slots[flat]) for flat in flats]

    def _record(
        self, found: AffordableCones, depth: int, rows: list[int], balls: list[tuple[int, int]]
    ) -> Cut:
        levels = [len(rows)] + [0] * depth
        for node, slots in found.cones.reached.items():
            if 0 < (distance := found.distances[node]) <= depth:
                width = self._width(node)
                levels[distance] += len({flat // width for flat in slots})
        return Cut(depth, levels, hashlib.sha256(repr(balls).encode()).hexdigest())


def _compared(results: list[list[Span | None]], width: int, cut: Cut | None) -> Audited:
    """Both of Arb's balls hold the truth. mpmath has 128 more bits than the first, so its result
    lies in that one too, or within its width of it: rounding can double a distance from the centre,
    where a ball is finer than its precision, as for erf near 1.

    The magnitude is the largest in the sample, or 1 if all may be zero."""
    narrow, wide, second = results
    for those, widths, who in ((wide, 0, "Arb's two precisions"), (second, 1, "Arb and mpmath")):
        for a, b in zip(narrow, those, strict=True):
            if not (a and b):
                continue
            if max(a[0] - b[1], b[0] - a[1]) > widths * (a[1] - a[0]) + _SLACK * max(map(abs, b)):
                raise DefectError(f"{who} disagree on an element of the reference")
    known = [(a, b) for a, b in zip(narrow, wide, strict=True) if a and b]
    size = max([Fraction(0), *(max(low, -high) for _, (low, high) in known)]) or Fraction(1)
    apart = max((max(a[1] - b[0], b[1] - a[0]) for a, b in known), default=0) / size
    starts, spans = range(0, len(wide), width), [span or _ANYTHING for span in wide]
    return Audited(
        bounds=[spans[start : start + width] for start in starts],
        proved_bits=proved_bits([spans], [[size] * len(spans)]),
        window_difference=float_above(rounded(min(apart, Fraction(1)))),
        mpmath_rows=sum(all(second[start : start + width]) for start in starts),
        cut=cut,
    )
