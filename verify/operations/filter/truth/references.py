"""The truth of a filter at one theta."""

import numpy as np

from verify.arrays import Floats, Indices
from verify.backends.base import Backend
from verify.backends.memory import Memory
from verify.operations.filter.plan.planner import Decision
from verify.operations.filter.problem import Filter, Theta
from verify.operations.filter.truth.allowance import allowance
from verify.operations.filter.truth.audit import audit, refine
from verify.operations.filter.truth.baseline import baseline
from verify.operations.filter.truth.enclosure import prepare_enclosure
from verify.operations.filter.truth.system import system
from verify.protocol import AuditedRows, Balls, Reference


class FilterTruth:
    def __init__(self, problem: Filter, decision: Decision, theta: Theta, backend: Backend) -> None:
        self._problem, self._decision, self._theta = problem, decision, theta
        shape, stacked = (problem.parts, *problem.input.shape), system(problem, theta)
        allowed = allowance(problem, decision, stacked)
        self._magnitude, errors = (
            allowed.magnitude.reshape(shape),
            backend.upload(allowed.error.reshape(shape)),
        )
        enclose = prepare_enclosure(problem, stacked, decision.scales[0], Memory(backend))
        high, low, radius = enclose().reshape(3, *shape)
        self.is_finite = all(np.isfinite(p).all() for p in (high, low, radius, self._magnitude))
        overflow = allowed.overflow or not self.is_finite
        self.references = [
            Reference(
                Balls(high[part], low[part], radius[part], decision.scale),
                errors[part],
                decision.norm_allowances[part],
                overflow,
            )
            for part in range(problem.parts)
        ]

    def refine(self, rows: Indices, budget: int) -> list[Balls] | None:
        return refine(self._problem, self._theta, rows, self._decision.scale, budget)

    def audit(self, rows: Indices, budget: int) -> list[AuditedRows]:
        magnitudes = self._magnitude[:, rows]
        return audit(self._problem, self._decision, self._theta, rows, magnitudes, budget)

    def baseline(self) -> list[Floats]:
        return baseline(self._problem, self._theta)
