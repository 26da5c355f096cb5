"""One output of a reference, as the judge needs it."""

import functools
from typing import Any

import numpy as np

from verify.checking.certificate import Cone
from verify.checking.protocol.problem import OutputSpec
from verify.checking.protocol.truth import (
    DOWNWARD,
    UPWARD,
    AuditedRows,
    Balls,
    Deviations,
    ReferenceOutput,
    Truth,
)
from verify.graph import factors
from verify.graph.audit import Auditor
from verify.graph.values import VAST, up
from verify.numerics.arrays import Floats, Indices
from verify.numerics.formats import INTEGER
from verify.numerics.precise import BITS
from verify.operations.reference.evaluation import Evaluation
from verify.operations.reference.indices import index_deviations

_NO_TRUTH = (
    "the reference has no finite value here that can be proved: it divides by what may be zero, "
    "overflows float64, or reads memory that it never wrote; change the input"
)
_OVERFLOW = (
    "a value is infinite or NaN where the reference's own types may overflow or meet a pole, or "
    "the reference is NaN and the result is not; change the input, or use a wider type"
)


class GraphTruth(Truth):
    def __init__(self, evaluation: Evaluation, number: int, spec: OutputSpec) -> None:
        self._evaluation, self._number, self._spec = evaluation, number, spec
        self.is_estimated = evaluation.is_estimated
        with np.errstate(all="ignore"):
            self.references = [self._reference()]
        self.is_finite = bool(np.isfinite(self.references[0].balls.radius).all())

    def _matrix(self, plane: Any) -> Floats:
        like = self._evaluation.values[self._number].high
        found = np.empty_like(like, order="C")
        found[...] = plane
        return found.reshape(self._spec.matrix)

    def _reference(self) -> ReferenceOutput:
        evaluation = self._evaluation
        high, low, radius, reach, variance = map(
            self._matrix, evaluation.values[self._number].filled()
        )
        own, reason, advice = self._matrix(evaluation.own[self._number]), _OVERFLOW, ""
        if not np.isfinite(radius).all() or np.isnan(high).all():
            radius, reason = np.where(np.isnan(high), np.inf, radius), _NO_TRUTH
        allowance = up(reach + radius)
        for guard, place in zip(evaluation.guards, evaluation.trace.guards, strict=True):
            if guard.reach is not None or guard.high.any():
                allowance[...] = np.inf
                advice = f"rounding could change the path that the reference takes ({place})"
            if guard.radius is not None or guard.high.any():
                radius[...], reason = np.inf, "it may not have taken the true one; change the input"
                break
        if self.is_estimated:
            allowance[...] = np.inf

        is_special = ~np.isfinite(high) & (radius == 0)
        is_unbounded = ~(allowance < np.inf)
        is_excused = is_unbounded & (evaluation.doubts.may_overflow | ~np.isfinite(own))
        error = np.abs(own - high - low)
        is_outside = ~(error <= allowance) & ~is_excused & np.isfinite(high)
        if count := int(np.count_nonzero(is_outside)):
            advice = f"the reference's own run is outside its allowance too, at {count:,} elements"
        deviation = np.where(variance < VAST, np.sqrt(variance), np.inf)
        # The model leaves out an overflow that ends well, as in 1 / (1 + exp(x)).
        deviation = np.where(is_unbounded & (error < np.inf), np.fmax(deviation, error), deviation)
        self._own, self._deviation = None if count else own, np.fmin(deviation, allowance)
        unshared = self._unshared(allowance)
        return ReferenceOutput(
            Balls(np.where(is_special, 0.0, high), low, radius),
            np.where(is_special & (reach == 0), 0.0, allowance),
            overflow_reason=reason,
            overflow_signs=is_excused.astype(np.int8) * (UPWARD | DOWNWARD),
            is_distribution=unshared is not None,
            unshared=unshared,
            advice=advice,
            not_finite=np.where(is_special, high, 0.0) if is_special.any() else None,
        )

    def _unshared(self, allowance: Floats) -> Floats | None:
        if (total := self._evaluation.denominators.get(self._number)) is None:
            return None
        graph, y = self._evaluation.trace.graph, self._evaluation.values[self._number]
        allowance = allowance.reshape(y.high.shape)
        found = factors.of_a_quotient(graph, graph.outputs[self._number], y, total, allowance)
        return self._matrix(found)

    def trials(self) -> list[Deviations]:
        def run(seed: int) -> Floats:
            return self._evaluation.trial(seed)[self._number].reshape(self._spec.matrix)

        def deviation(result: Floats) -> Floats:
            if self._spec.format is not INTEGER:
                return self._deviation
            return index_deviations(self._evaluation, self._number, self._deviation, result)

        has_steps = bool(self._evaluation.doubts.steps)
        return [Deviations(deviation, run, self._own, has_steps, self._evaluation.unit)]

    @functools.cached_property
    def _auditor(self) -> Auditor:
        graph = self._evaluation.trace.graph
        return Auditor(graph, graph.outputs[self._number], self._evaluation.enclose)

    def affordable(
        self, rows: list[int], columns: list[int], budget: int
    ) -> tuple[list[int], list[int]]:
        return self._auditor.affordable(rows, columns, budget)

    def audit(self, rows: Indices, columns: Indices, budget: int) -> list[AuditedRows]:
        found = self._auditor.audit(rows.tolist(), columns.tolist(), budget)
        bounds, proved_bits, difference, mpmath_rows, cut = found
        cone = Cone(cut.depth, False, cut.levels, cut.sha256) if cut else None
        return [AuditedRows(bounds, BITS, proved_bits, difference, mpmath_rows, cone)]
