"""The influence cone of some rows, and their truth.

A node is one part (value or derivative) of one row.
"""

import decimal
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from operator import mul
from typing import NamedTuple, TypeVar

from verify.replay.filter.exact import PRECISE, UPWARD, Coefficients, as_decimal
from verify.replay.formats import FORMATS
from verify.replay.intervals import TINY_SLACK
from verify.replay.log import Json
from verify.replay.shapes import CONE_PRODUCTS, input_columns

_MOST_PRODUCTS = 8 * CONE_PRODUCTS

Vector = list[Decimal]
T = TypeVar("T")


def cone_levels(evidence: Json, rows: list[int], depth: int) -> list[list[int]]:
    """The rows at each distance, along stored entries. A row that the witness lacks raises."""
    matrices = [m for m in (evidence["operator"], evidence["direction"]) if m is not None]
    levels, seen = [rows], set(rows)
    for _ in range(depth):
        reached = {j for row in levels[-1] for m in matrices for j in m[str(row)][0]}
        levels.append(sorted(reached - seen))
        seen |= reached
    return levels


class _Node(NamedTuple):
    roundings: int  # The most that its sparse products can add to a term.
    links: list[tuple[int, Decimal, Decimal, Decimal]]  # Source, weight, envelope, underflow.


class Cone:
    """The nodes that some rows depend on at one theta, nearest first."""

    def __init__(
        self,
        settings: Json,
        witness: Json,
        rows: list[int],
        theta: Fraction,
        depth: int,
        context: decimal.Context = PRECISE,
    ) -> None:
        evidence, self._context = witness["evidence"], context
        self.parts = 1 if evidence["direction"] is None else 2
        self.channels = len(input_columns(settings, witness))  # Of the input.
        self._sample = witness.get("columns") if "input_columns" in settings else None
        flush, kinds = settings["flush"] == "true", (settings["storage"], settings["accumulate"])
        underflow = max(FORMATS[kind].underflow(flush) for kind in kinds)
        with decimal.localcontext(UPWARD):  # More than one operation can lose to underflow.
            self.loss = as_decimal(underflow + TINY_SLACK)
        levels = cone_levels(evidence, rows, depth)
        order = [row for level in levels for row in level]
        self.ends = [0]  # The nodes within distance d are the first ends[d + 1].
        for level in levels:
            self.ends.append(self.ends[-1] + self.parts * len(level))
        places = {row: self.parts * place for place, row in enumerate(order)}
        self.nodes = [node for row in order for node in self._row(evidence, row, theta, places)]
        self.x = [[Decimal(float(x)) for x in witness["input"][str(row)]] for row in order]
        if any(len(row) != self.channels for row in self.x):
            raise ValueError("a row of the input has the wrong length")

    def _row(
        self, evidence: Json, row: int, theta: Fraction, places: dict[int, int]
    ) -> list[_Node]:
        a, e = (
            {} if matrix is None else dict(zip(*matrix[str(row)], strict=True))
            for matrix in (evidence["operator"], evidence["direction"])
        )
        value, along = [], []
        with decimal.localcontext(self._context):
            at = as_decimal(theta)
            for column in (a.keys() | e.keys()) & places.keys():  # The last level reads nothing.
                own, moved = Decimal(float(a.get(column, 0))), Decimal(float(e.get(column, 0)))
                envelope = UPWARD.next_plus(abs(own) + abs(at * moved))
                loss = self.loss * (4 + 3 * abs(at) + 2 * abs(moved))
                weight = own + at * moved if moved else own  # Without a direction, exact.
                value.append((places[column], weight, envelope, UPWARD.plus(loss)))
                if moved:
                    along.append((places[column], moved, UPWARD.abs(moved), 2 * self.loss))
        if self.parts == 1:
            return [_Node(len(a), value)]
        slope = [(source + 1, weight, size, lost) for source, weight, size, lost in value]
        return [_Node(len(a) + len(e) + 3, value), _Node(len(a) + 2 * len(e) + 3, slope + along)]

    def witnessed(self, row: list[T]) -> list[T]:
        """Of the channels that were recomputed."""
        return [row[column] for column in self._sample] if self._sample else row

    def require_affordable(
        self, polynomial: Coefficients, offset: int, slowness: float = 1
    ) -> None:
        work, channels = [0], self.channels if polynomial.is_scalar else polynomial.height
        for node in self.nodes:
            work.append(work[-1] + (len(node.links) + polynomial.width) * channels)
        steps = self.ends[offset + 1 : offset + polynomial.degree + 2]
        if sum(work[end] for end in steps) * slowness > _MOST_PRODUCTS:
            raise ValueError("the witness asks for more work than any that verify writes")

    def centres(self, polynomial: Coefficients) -> tuple[list[Vector], Fraction]:
        """The truth of the nearest nodes, and a bound on its error over the magnitude.

        A term meets at most n roundings on its way, each of a relative u = 1e-94 at most, so the
        error is at most 2 n u M. It is zero if nothing was rounded.
        """
        state: list[Vector] = []
        zeros = [Decimal(0)] * polynomial.channels_from(self.channels)
        with decimal.localcontext(PRECISE) as context:
            for k in range(polynomial.degree, -1, -1):
                term, out = times_coefficient(polynomial, k, Decimal), []
                for index in range(self.ends[k + 1]):
                    total = zeros if index % self.parts else term(self.x[index // self.parts])
                    for source, weight, _, _ in self.nodes[index].links if state else ():
                        total = [t + weight * y for t, y in zip(total, state[source])]  # noqa: B905
                    out.append(total)
                state = out
            rounded = context.flags[decimal.Inexact] or self.parts == 2
        if not rounded:
            return state, Fraction(0)
        longest = max(len(node.links) for node in self.nodes) + polynomial.width
        return state, Fraction(2 * (polynomial.degree + 1) * (longest + 8), 10**94)


def times_coefficient(
    polynomial: Coefficients, k: int, number: Callable[[int], Decimal]
) -> Callable[[Vector], Vector]:
    """x -> x C_k^T, in the current context."""
    matrix = [[number(n) / polynomial.denominators[k] for n in r] for r in polynomial.numerators[k]]
    if polynomial.is_scalar:
        return lambda x: [matrix[0][0] * y for y in x]
    return lambda x: [sum(map(mul, row, x), Decimal(0)) for row in matrix]
