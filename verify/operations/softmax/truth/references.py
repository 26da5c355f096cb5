"""The truth of a softmax."""

import bisect
import functools

import numpy as np
import scipy.special

from verify.backends.base import Backend
from verify.checking.protocol.truth import (
    DOWNWARD,
    UPWARD,
    AnyOrder,
    AuditedRows,
    Balls,
    ReferenceOutput,
    Trials,
    Truth,
)
from verify.numerics.arrays import Floats, Indices, beside, host, row_blocks
from verify.numerics.jit import over_blocks
from verify.operations.rowwise.trials import by_rows
from verify.operations.softmax.problem import Order, Softmax
from verify.operations.softmax.truth import allowance
from verify.operations.softmax.truth.allowance import Elements, RowBounds
from verify.operations.softmax.truth.audit import audit, refine
from verify.operations.softmax.truth.enclosure import enclose
from verify.operations.softmax.truth.exponential import SCALE
from verify.operations.softmax.truth.trials import trial_softmax

_COARSE = (
    "the declared arithmetic is too coarse to bound some row's error; declare a tighter "
    "[arithmetic], round the input to its storage type first, or set limits in [accept]"
)


class SoftmaxTruth(Truth):
    def __init__(self, problem: Softmax, backend: Backend) -> None:
        self._problem, x = problem, backend.upload(problem.input)
        self.enclosure = enclose(x, problem.epsilon, backend)
        planes, unshared = self._allowances(x)
        reference = ReferenceOutput(
            self.enclosure.balls,
            planes[0],
            overflow_reason=_COARSE,
            any_order=AnyOrder(planes[1], self._needed) if len(planes) > 1 else None,
            is_distribution=True,
            unshared=unshared,
        )
        if (overflows := allowance.may_overflow(problem, self.enclosure)).any():
            reason = (
                f"in {problem.outputs[0].row_name(int(overflows.argmax()))} a correct kernel's "
                "sums or scale may overflow "
                f"{problem.arithmetic.accumulate.name}, so its error has no bound; no other row "
                "fails; use a wider type, or an input and an epsilon nearer 1"
            )
            both = np.where(overflows, UPWARD | DOWNWARD, 0).astype(np.int8)
            signs = beside(np.repeat(both[:, None], problem.width, axis=1), x)
            reference = reference._replace(overflow_signs=signs, overflow_reason=reason)
        self.references = [reference]

    def row_bounds(self, order: Order) -> RowBounds:
        with np.errstate(all="ignore"):
            return allowance.row_bounds(self._problem, self.enclosure, order)

    def _allowances(self, x: Floats) -> tuple[list[Floats], Floats | None]:
        """The allowance for each of the problem's orders, and a plain softmax's unshared one."""
        problem, (balls, *figures, _) = self._problem, self.enclosure
        maxima, scales = (beside(figure[:, None], x) for figure in figures)
        bounds = [
            RowBounds(*(beside(figure[:, None], x) for figure in self.row_bounds(order)))
            for order in filter(None, problem.orders)
        ]
        planes = [np.empty_like(x) for _ in bounds]
        unshared = None if problem.epsilon else np.empty_like(x)

        def block(rows: slice) -> None:
            parts = (array[rows] for array in (x, maxima, scales, balls.high, balls.radius))
            with np.errstate(all="ignore"):
                elements = Elements.of(*parts)
                for plane, own in zip(planes, bounds, strict=True):
                    apart = unshared is not None and own is bounds[-1]
                    plane[rows], rest = allowance.allowed(problem, elements, own.at(rows), apart)
            if unshared is not None:
                unshared[rows] = rest

        over_blocks(block, row_blocks(x), x)
        return planes, unshared

    def _needed(self, places: Indices, errors: Floats) -> str:
        problem, (balls, maxima, scales, _) = self._problem, self.enclosure
        rows, (passing, outer) = places // problem.width, problem.orders
        high, radius = (host(plane.reshape(-1)[places]) for plane in (balls.high, balls.radius))
        x, outer = problem.input.reshape(-1)[places], outer or passing

        def suffices(depth: int, rescales: int) -> bool:
            bounds = self.row_bounds(Order(depth, rescales)).at(rows)
            with np.errstate(all="ignore"):
                elements = Elements.of(x, maxima[rows], scales[rows], high, radius)
                return bool((errors <= allowance.allowed(problem, elements, bounds).whole).all())

        ways = []
        if suffices(outer.depth, passing.rescales):
            depths = range(outer.depth)
            depth = bisect.bisect_left(depths, True, key=lambda n: suffices(n, passing.rescales))
            ways.append(f"depth {depth}")
        if outer.rescales > passing.rescales:
            deep = passing.depth if suffices(passing.depth, outer.rescales) else outer.depth
            count = bisect.bisect_left(range(outer.rescales), True, key=lambda n: suffices(deep, n))
            ways.append(f"depth {deep} with {count} rescales")
        return (
            f"it needs {', or '.join(ways)}; for a pass or a fail, declare the kernel's depth and "
            'rescales under [arithmetic] (a serial loop\'s depth is "any")'
        )

    def refine(self, rows: Indices, budget: int) -> list[Balls] | None:
        return refine(self._problem.input, self._problem.epsilon, rows, SCALE, budget)

    def audit(self, rows: Indices, columns: Indices, budget: int) -> list[AuditedRows]:
        return [audit(self._problem.input, self._problem.epsilon, rows, columns, budget)]

    def trials(self) -> list[Trials]:
        return [by_rows(self._problem, functools.partial(trial_softmax, self._problem))]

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
