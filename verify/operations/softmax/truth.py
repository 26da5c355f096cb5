"""The truth of a softmax, and its two limits. See docs/error-analysis/softmax.md."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.special
from numpy.typing import NDArray

from verify.backends.base import Backend
from verify.backends.fusion import fused
from verify.checking.protocol.truth import DOWNWARD, UPWARD, AnyOrder, Balls, ReferenceOutput
from verify.graph import factors
from verify.graph.nodes import Graph
from verify.graph.values import Plane, Value, or_zero
from verify.numerics.arrays import Floats, Indices, beside, host, row_blocks
from verify.numerics.jit import over_blocks
from verify.operations.rowwise.truth import RowTruth, allowance_of, planes_of
from verify.operations.softmax import drift
from verify.operations.softmax.graph import graph_of, lowered, needs_lifting, softmax
from verify.operations.softmax.problem import Order, Softmax

_COARSE = (
    "the declared arithmetic is too coarse to bound some row's error; declare a tighter "
    "[arithmetic], round the input to its storage type first, or set limits in [accept]"
)
_OFFSET = 32  # About the roundings of a softmax, beside those of its sum.
_BY_LOGSUMEXP = (
    "exp(x - logsumexp(x)) also loses digits on so large a maximum, so subtract it first"
)


class RowFigures(NamedTuple):
    """Columns on the host, with the allowances of the passing order."""

    scales: Floats
    scale_allowances: Floats
    reciprocals: Floats  # Of the sum of the exponentials less the maximum, unless it is lifted.
    reciprocal_allowances: Floats


@fused
def _of_rows(scale: Value, reciprocal: Value) -> tuple[Plane, ...]:
    return scale.high, allowance_of(scale), reciprocal.high, allowance_of(reciprocal)


@fused
def _of_elements(y: Value, widest: Value | None, shared: Value | None) -> tuple[Any, ...]:
    """`planes_of`; the outer allowance and its unshared part, where those are wanted; and whether
    the allowance is finite."""
    found = planes_of(y)
    most, is_bounded = found[3], (found[3] < np.inf).all()
    if widest:
        most = allowance_of(widest)
        found = *found, most
    if shared:
        share = or_zero(shared.reach) / shared.high
        found = *found, factors.unshared(y.high, or_zero(y.radius), most, share)
    return *found, is_bounded


class SoftmaxTruth(RowTruth):
    def __init__(self, problem: Softmax, backend: Backend, in_two_words: bool = True) -> None:
        super().__init__(problem, backend, in_two_words)
        self._problem, (passing, outer) = problem, problem.orders
        orders = passing, outer or passing

        def block(rows: slice) -> list[Plane]:
            graph, is_lifted = graph_of(problem, x := self._x[rows]), needs_lifting(problem, x)
            first, last = (softmax(graph, problem, own, is_lifted) for own in orders)
            y, reciprocal, scale, widest, shared = self._enclose(graph.finish(*first, *last[:2]))
            if is_lifted:
                y, widest = lowered(y), lowered(widest)
            # With an epsilon, the scale's error is no common factor.
            others = widest if outer else None, None if problem.epsilon else shared
            *planes, is_bounded = _of_elements(y, *others)
            bounded.append(is_bounded)
            return [*_of_rows(scale, reciprocal), *planes]

        count, bounded = 5 + bool(outer) + (not problem.epsilon), list[bool]()
        found = self._by_blocks(block, [1] * 4 + [problem.width] * count)
        self._columns = found[:4]
        high, low, radius, allowance, self._deviation, *others = found[4:]
        reference = ReferenceOutput(
            Balls(high, low, radius),
            allowance,
            any_order=AnyOrder(others[0], self._needed) if outer else None,
            is_distribution=True,
            unshared=None if problem.epsilon else others[-1],
            advice="" if all(bounded) else _COARSE,
        )
        if (overflows := self._may_overflow()).any():
            advice = (
                f"in {problem.outputs[0].row_name(int(overflows.argmax()))} a correct kernel's "
                f"sums or scale may overflow {problem.arithmetic.accumulate.name}, so its error "
                "has no bound (use a wider type, or an input and an epsilon nearer 1)"
            )
            risky = beside(np.repeat(overflows, problem.width, axis=1), high)
            for plane in (allowance, self._deviation, *others):
                plane[risky] = np.inf
            reference = reference._replace(
                overflow_signs=risky.astype(np.int8) * (UPWARD | DOWNWARD),
                overflow_reason="no other row fails",
                advice=advice,
            )
        self.references = [reference]

    @property
    def rows(self) -> RowFigures:
        return RowFigures(*map(host, self._columns))

    def _graph(self, x: Floats, order: Order | None = None) -> Graph:
        graph = graph_of(self._problem, x)
        return graph.finish(softmax(graph, self._problem, order or self._problem.orders[0]).result)

    def _may_overflow(self) -> NDArray[np.bool_]:
        """For each row, whether a correct kernel's squares, scale or denominator may overflow."""
        arithmetic, width, squared = (
            self._arithmetic,
            self._problem.width,
            host(self._columns[0]) ** 2,
        )
        vanishes = 4 * width * squared * arithmetic.underflow(arithmetic.accumulate) >= 1
        fits = 4 * width * np.maximum(1 / squared, 1) < arithmetic.accumulate.largest
        risky: NDArray[np.bool_] = ~fits | (vanishes & bool(self._problem.epsilon))
        return risky

    def _needed(self, places: Indices, errors: Floats) -> str:
        problem, (passing, outer) = self._problem, self._problem.orders
        outer, ways = outer or passing, []

        def least(order: Callable[[int], Order], start: int, most: int) -> int:
            counts = range(start, most + 1)
            return self._least(places, errors, lambda x, n: self._graph(x, order(n)), counts)

        def rescales_at(depth: int) -> int:
            return least(lambda n: Order(depth, n), passing.rescales, outer.rescales)

        depth = least(lambda n: Order(n, passing.rescales), passing.depth, outer.depth)
        if depth <= outer.depth:
            ways.append(f"depth {depth}")
        if outer.rescales > passing.rescales:
            depth, count = passing.depth, rescales_at(passing.depth)
            if count > outer.rescales:
                depth, count = outer.depth, rescales_at(outer.depth)
            ways.append(f"depth {depth} with {count} rescales")
        advice = (
            f"it needs {', or '.join(ways)}; for a pass or a fail, declare the kernel's depth and "
            'rescales under [arithmetic] (a serial loop\'s depth is "any")'
        )
        offset = abs(float(self._x[int(places[0]) // problem.width].max()))
        is_offset = not problem.epsilon and offset > passing.depth + _OFFSET
        return f"{advice}; {_BY_LOGSUMEXP}" if is_offset else advice

    def _explained(self, rows: slice, error: Floats) -> Floats:
        """Where there is no bound, any error may be a correct kernel's."""
        (high, *_), allowance = self.references[0][:2]
        found = drift.explained(self._problem, self._x[rows], high[rows], error)
        return np.where(allowance[rows] < np.inf, found, error)

    def baseline(self) -> list[Floats]:
        x, epsilon = self._problem.input, self._problem.epsilon
        found = np.empty_like(x)

        def block(rows: slice) -> None:
            with np.errstate(all="ignore"):
                mean = np.square(x[rows]).mean(axis=1, keepdims=True) + float(epsilon or 0)
                scaled = x[rows] / np.sqrt(mean) if epsilon else x[rows]
                found[rows] = scipy.special.softmax(scaled, 1)

        over_blocks(block, row_blocks(x), x)
        return [found]
