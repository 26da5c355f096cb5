"""One output of a reference, as the judge needs it."""

import functools
from typing import Any, NamedTuple

import numpy as np

from verify.backends.fusion import fused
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
from verify.graph.values import VAST, Value, up
from verify.numerics.arrays import Floats, Indices, in_c_order, number_beside, strided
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


class _Limits(NamedTuple):
    high: Floats
    allowance: Floats
    deviation: Floats
    is_excused: Any  # Where a correct kernel may overflow. None for nowhere.
    not_finite: Floats | None
    outside: Any  # How many elements of the reference's own run are.
    is_proved: Any  # Whether every radius is finite.
    has_numbers: Any


@fused
def _limits(value: Value, own: Floats, is_limited: bool, may_overflow: bool) -> _Limits:
    high, low, radius, reach, variance = value.filled()
    facts = np.isfinite(radius).all(), (high == high).any()
    allowance = up(reach + radius) if is_limited else np.zeros_like(high) + np.inf
    is_special, is_unbounded = ~np.isfinite(high) & (radius == 0), ~(allowance < np.inf)
    is_excused = is_unbounded & (may_overflow | ~np.isfinite(own))
    error = np.abs(own - high - low)
    outside = np.count_nonzero(~(error <= allowance) & ~is_excused & np.isfinite(high))
    deviation = np.where(variance < VAST, np.sqrt(variance), np.inf)
    # The model leaves out an overflow that ends well, as in 1 / (1 + exp(x)).
    deviation = np.where(is_unbounded & (error < np.inf), np.fmax(deviation, error), deviation)
    deviation, not_finite = np.fmin(deviation, allowance), None
    if is_special.any():
        allowance = np.where(is_special & (reach == 0), 0.0, allowance)
        high, not_finite = np.where(is_special, 0.0, high), np.where(is_special, high, 0.0)
    excused = is_excused if is_excused.any() else None
    return _Limits(high, allowance, deviation, excused, not_finite, outside, *facts)


class GraphTruth(Truth):
    def __init__(self, evaluation: Evaluation, number: int, spec: OutputSpec) -> None:
        self._evaluation, self._number, self._spec = evaluation, number, spec
        self.is_estimated = evaluation.is_estimated
        with np.errstate(all="ignore"):
            self.references = [self._reference()]

    def _matrix(self, plane: Any) -> Floats:
        like, matrix = self._evaluation.values[self._number].high, self._spec.matrix
        if isinstance(plane, float):
            same: Floats = strided(number_beside(plane, like), matrix, (0, 0))
            return same
        whole = plane if plane.shape == like.shape else np.broadcast_to(plane, like.shape)
        return in_c_order(whole).reshape(matrix)

    def _reference(self) -> ReferenceOutput:
        evaluation, reason, advice = self._evaluation, _OVERFLOW, ""
        value = Value(*map(self._matrix, evaluation.values[self._number].filled()))
        high, low, radius, *_ = value.filled()
        own, is_limited = self._matrix(evaluation.own[self._number]), not self.is_estimated
        is_lost = False
        for guard, place in zip(evaluation.guards, evaluation.trace.guards, strict=True):
            if guard.reach is not None or guard.high.any():
                is_limited = False
                advice = f"rounding could change the path that the reference takes ({place})"
            if guard.radius is not None or guard.high.any():
                radius, is_limited, is_lost = self._matrix(np.inf), False, True
                reason = "it may not have taken the true one; change the input"
                break
        facts = is_limited, evaluation.doubts.may_overflow
        found = _limits(value._replace(radius=radius), own, *facts)
        self.is_finite = found.is_proved and found.has_numbers
        if not (self.is_finite or is_lost):
            radius, reason = np.where(np.isnan(high), np.inf, radius), _NO_TRUTH
            found = _limits(value._replace(radius=radius), own, *facts)
        signs: Any = np.int8(0)
        if found.is_excused is not None:
            signs = found.is_excused.view(np.int8) * np.int8(UPWARD | DOWNWARD)
        if count := int(found.outside):
            advice = f"the reference's own run is outside its allowance too, at {count:,} elements"
        self._own, self._deviation = None if count else own, found.deviation
        unshared = self._unshared(found.allowance)
        return ReferenceOutput(
            Balls(found.high, low, radius),
            found.allowance,
            overflow_reason=reason,
            overflow_signs=signs,
            is_distribution=unshared is not None,
            unshared=unshared,
            advice=advice,
            not_finite=found.not_finite,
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

        def unturned(seed: int) -> Floats:
            return self._evaluation.unturned_trial(seed)[self._number].reshape(self._spec.matrix)

        def deviation(result: Floats) -> Floats:
            if self._spec.format is not INTEGER:
                return self._deviation
            return index_deviations(self._evaluation, self._number, self._deviation, result)

        held = unturned if self._evaluation.doubts.steps else None
        return [Deviations(deviation, run, self._own, held, self._evaluation.unit)]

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
