"""The truth of a scan, and its two limits. See docs/error-analysis/scan.md."""

import math

import numpy as np
from numpy.typing import NDArray

from verify.backends.base import Backend
from verify.backends.rows import running_sums, serial_drift
from verify.checking.protocol.truth import DOWNWARD, UPWARD, AnyOrder, Balls, ReferenceOutput
from verify.graph.nodes import Graph, Roundings
from verify.graph.rounding import RMS
from verify.graph.values import Plane
from verify.numerics.arrays import Floats, Indices, beside, finite_or_zero, host
from verify.numerics.outward import UNIT
from verify.operations.rowwise.graphs import RowGraph
from verify.operations.rowwise.truth import RowTruth, allowance_of, planes_of
from verify.operations.scan.problem import Scan

_LARGEST_STEP = 8  # In deviations, from one column's error to the next in a serial loop.


def _sums(graph: RowGraph, depth: int, is_modelled: bool = False) -> int:
    arithmetic = graph.problem.arithmetic
    flushed = arithmetic.accumulate.tiny if arithmetic.flush else 0.0
    return graph.step("cumsum", graph.loaded(), roundings=Roundings(depth, is_modelled, flushed))


class ScanTruth(RowTruth):
    def __init__(self, problem: Scan, backend: Backend, in_two_words: bool = True) -> None:
        super().__init__(problem, backend, in_two_words)
        self._problem, (passing, outer) = problem, problem.depths
        signs = np.zeros_like(self._x, np.int8)

        def block(rows: slice) -> list[Plane]:
            graph = RowGraph(problem, self._x[rows])
            sums = [_sums(graph, passing, True), *([_sums(graph, outer)] if outer else [])]
            y, *deeper, unstored = self._enclose(graph.finish(*map(graph.stored, sums), sums[-1]))
            self._mark_overflow(self._x[rows], y.high, allowance_of(unstored), signs[rows])
            return [*planes_of(y), *map(allowance_of, deeper)]

        found = self._by_blocks(block, [problem.width] * (6 if outer else 5))
        high, low, radius, allowance, self._deviation, *deeper = found
        self.is_finite = bool(np.isfinite(high).all() and np.isfinite(radius).all())
        reference = ReferenceOutput(
            Balls(high, low, radius),
            allowance,
            any_order=AnyOrder(deeper[0], self._needed) if outer else None,
        )
        if signs.any():
            reason = self._overflow(host(high), host(signs))
            reference = reference._replace(overflow_signs=signs, overflow_reason=reason)
        self.references = [reference]

    def _graph(self, x: Floats, depth: int | None = None) -> Graph:
        graph = RowGraph(self._problem, x)
        sums = _sums(graph, depth or self._problem.depths.passing, is_modelled=not depth)
        return graph.finish(graph.stored(sums))

    def _mark_overflow(
        self, x: Floats, total: Floats, error: Floats, signs: NDArray[np.int8]
    ) -> None:
        """A partial sum is at most that of the terms of its sign, and their error. A number of
        less size than a limit here does not round to infinity."""
        kinds = self._arithmetic.accumulate, self._arithmetic.storage
        sum_limit, store_limit = (kind.largest * (1 + kind.unit / 4) for kind in kinds)
        if 4 * (np.abs(x).sum(axis=1).max() + error.max()) < min(sum_limit, store_limit):
            return
        growth = beside(1 + (2 * np.arange(x.shape[1]) + 8) * UNIT, x)
        slack = error * growth + np.abs(total) * (growth - 1)
        for bit, sign in ((UPWARD, 1), (DOWNWARD, -1)):
            peak = (running_sums(np.maximum(sign * x, 0), 1) + error) * growth
            signs |= ~((peak < sum_limit) & (sign * total + slack < store_limit)) * np.int8(bit)

    def _overflow(self, truth: Floats, signs: NDArray[np.int8]) -> str:
        storage, sums = self._problem.storage, self._arithmetic.accumulate
        beyond = ~(np.abs(truth) <= storage.largest)
        first = int((beyond if beyond.any() else signs > 0).argmax())
        place, total = self._problem.outputs[0].place(first), float(truth.flat[first])
        if beyond.any():
            value = f"is {total:.6g}," if math.isfinite(total) else "is"
            cause = f"the true sum at {place} {value} beyond {storage.name}'s {storage.largest:.6g}"
        else:
            cause = f"at {place}, a correct kernel's sums in {sums.name} may round to infinity"
        return (
            f"{cause}, so an infinity there is no fault, and its error has no bound; no other "
            "element fails; scale the input down, or use a wider type"
        )

    def _needed(self, places: Indices, errors: Floats) -> str:
        depths = range(self._problem.depths.passing, self._problem.width - 1)
        depth = self._least(places, errors, self._graph, depths)
        return (
            f"it needs depth {depth}: if the kernel's is that large, declare it under "
            '[arithmetic] (a serial loop\'s is "any"), and if it is not, declaring it gives a fail'
        )

    def _explained(self, rows: slice, error: Floats) -> Floats:
        """Terms that are alike, or small, round the same way. A real serial loop shows that drift,
        and a sum of less depth has its share of it.

        With no depth declared, the kernel may be such a loop. Its error then grows in small steps,
        unlike that of a term that is lost or misplaced.
        """
        x, sums, total = self._x[rows], self._arithmetic.accumulate, self.references[0].balls.high
        drift = serial_drift(x, total[rows], sums)
        passing, outer = self._problem.depths
        bound = drift * beside(np.minimum(passing / np.arange(1, x.shape[1] + 1), 1), x)
        if outer and (np.abs(error) > bound).any():
            deviation = np.maximum(self._deviation[rows][:, 1:], self._deviation[rows][:, :-1])
            is_smooth = (np.abs(np.diff(error)) <= _LARGEST_STEP * deviation).all(
                axis=1, keepdims=True
            )
            scale = np.abs(total[rows]).max(axis=1, keepdims=True)
            walk = (
                RMS * sums.unit * scale * np.sqrt(running_sums(np.square(total[rows] / scale), 1))
            )
            bound = np.where(is_smooth, drift + 2 * finite_or_zero(walk), bound)
        return np.clip(error, -bound, bound)

    def baseline(self) -> list[Floats]:
        with np.errstate(all="ignore"):
            return [np.cumsum(self._problem.input, axis=1)]
