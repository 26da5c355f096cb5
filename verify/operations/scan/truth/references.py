"""The truth of a scan."""

import bisect
import math

import numpy as np
from numpy.typing import NDArray

from verify.checking.protocol.truth import (
    AnyOrder,
    AuditedRows,
    Balls,
    ReferenceOutput,
    Trials,
    Truth,
)
from verify.numerics.arrays import Floats, Indices
from verify.operations.rowwise.trials import by_rows
from verify.operations.scan.problem import Scan
from verify.operations.scan.truth.allowance import allowance, input_losses
from verify.operations.scan.truth.audit import audit
from verify.operations.scan.truth.enclosure import enclose, refine
from verify.operations.scan.truth.trials import trial_scan


class ScanTruth(Truth):
    def __init__(self, problem: Scan) -> None:
        self._problem, self._balls = problem, enclose(problem.input)
        self._losses = input_losses(problem.input, problem.arithmetic, problem.is_stored)
        # An overflow stays to the end of its row.
        self.is_finite = all(np.isfinite(plane[:, -1]).all() for plane in self._balls[:3])
        depths, any_order = problem.depths, None
        inner, overflow_signs = self._allowance(slice(None), depths.passing)
        if depths.outer is not None:
            outer, overflow_signs = self._allowance(slice(None), depths.outer)
            any_order = AnyOrder(outer, self._needed)
        reference = ReferenceOutput(self._balls, inner, any_order=any_order)
        if overflow_signs.any():
            reason = self._overflow(overflow_signs)
            reference = reference._replace(overflow_signs=overflow_signs, overflow_reason=reason)
            self.is_finite &= bool(np.isfinite(self._balls.high).all())
        self.references = [reference]

    def _allowance(self, rows: Indices | slice, depth: int) -> tuple[Floats, NDArray[np.int8]]:
        high, low, radius, scale = self._balls
        balls, problem = Balls(high[rows], low[rows], radius[rows], scale), self._problem
        return allowance(problem.input[rows], self._losses[rows], balls, problem.arithmetic, depth)

    def _needed(self, places: Indices, errors: Floats) -> str:
        rows, columns = np.divmod(places, self._problem.width)
        distinct, rows = np.unique(rows, return_inverse=True)

        def suffices(depth: int) -> bool:
            return bool((errors <= self._allowance(distinct, depth)[0][rows, columns]).all())

        depth = bisect.bisect_left(range(self._problem.width - 1), True, key=suffices)
        return (
            f"it needs depth {depth}: if the kernel's is that large, declare it under "
            '[arithmetic] (a serial loop\'s is "any"), and if it is not, declaring it gives a fail'
        )

    def _overflow(self, overflow_signs: NDArray[np.int8]) -> str:
        storage, sums = self._problem.storage, self._problem.arithmetic.accumulate
        beyond = ~(np.abs(self._balls.high) <= storage.largest)
        first = int((beyond if beyond.any() else overflow_signs > 0).argmax())
        place, truth = self._problem.outputs[0].place(first), float(self._balls.high.flat[first])
        if beyond.any():
            value = f"is {truth:.6g}," if math.isfinite(truth) else "is"
            cause = f"the true sum at {place} {value} beyond {storage.name}'s {storage.largest:.6g}"
        else:
            cause = f"at {place}, a correct kernel's sums in {sums.name} may round to infinity"
        return (
            f"{cause}, so an infinity there is no fault, and its error has no bound; no other "
            "element fails; scale the input down, or use a wider type"
        )

    def refine(self, rows: Indices, budget: int) -> list[Balls] | None:
        return refine(self._problem.input, rows, budget)

    def audit(self, rows: Indices, columns: Indices, budget: int) -> list[AuditedRows]:
        return [audit(self._problem.input, rows, columns, budget)]

    def trials(self) -> list[Trials]:
        return [by_rows(self._problem, trial_scan)]

    def baseline(self) -> list[Floats]:
        with np.errstate(all="ignore"):
            return [np.cumsum(self._problem.input, axis=1)]
