"""Planted faults of a series: the filter's, on Clenshaw's rule, and those of its conventions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from verify.checking.protocol.plan import Fault
from verify.numerics.arrays import Floats
from verify.operations.filter.handover import planned_coefficients
from verify.operations.filter.kernels import faults as shared
from verify.operations.filter.polynomial import times_coefficient, zeros_like_product
from verify.operations.filter.series.plan.planner import Decision


@dataclass(frozen=True)
class _Clenshaw:
    """Clenshaw's rule in one basis. A case's probes have the case's basis."""

    centre: float
    scale: float
    delta: float
    last: float = 1.0  # The multiple of S in the last step.

    def __call__(
        self,
        a: Any,
        x: Floats,
        c: Floats,
        e: Any,
        theta: float,
        hold: Callable[[Floats], Floats] = np.asarray,
    ) -> shared.Outputs:
        b = a if e is None else a + theta * e
        state = older = [zeros_like_product(x, c.sum(axis=0))] * (1 if e is None else 2)
        for k in range(len(c) - 1, -1, -1):
            state = list(map(hold, state))
            moved = [b @ y - self.centre * y for y in state]
            if e is not None:
                moved[1] += e @ state[0]
            factor = (2 if k else self.last) / self.scale
            moved = [factor * m - self.delta * o for m, o in zip(moved, older, strict=True)]
            moved[0] += times_coefficient(x, c[k])
            older, state = state, moved
        return tuple(state)


def faults(decision: Decision) -> list[Fault]:
    problem, basis = decision.problem, decision.growth.basis
    rule = _Clenshaw(float(basis.centre), float(basis.scale), float(basis.delta))
    doubled = shared.planted("a last step with 2 S", replace(rule, last=2.0))
    if problem.function:  # Its faults use the planner's coefficients, and not a caller's.
        planned = planned_coefficients(decision.whole, decision.degree)
        found = shared.faults(problem, rule, [doubled._replace(cause="")])
        return [fault._replace(function=_built_in(fault.function, planned)) for fault in found]

    halved = shared.with_coefficients(rule, lambda c: np.concatenate([c[:1] / 2, c[1:]]))
    own = [shared.planted("a halved first coefficient, as in PyGSP", halved), doubled]
    if (rule.centre, rule.scale) != (0, 1):
        own.append(shared.planted("an ignored interval", replace(rule, centre=0.0, scale=1.0)))
    own.append(shared.planted("powers in place of Chebyshev polynomials", shared.horner))
    found = shared.faults(problem, rule, own)
    return [fault._replace(function=_with_interval(fault.function)) for fault in found]


def _with_interval(function: Callable[..., shared.Outputs]) -> Callable[..., shared.Outputs]:
    def call(A: Any, X: Any, C: Any, interval: Any, E: Any = None, theta: float = 0.0) -> Any:
        return function(A, X, C, E, theta)

    return call


def _built_in(function: Callable[..., shared.Outputs], c: Floats) -> Callable[..., shared.Outputs]:
    def call(A: Any, X: Any, E: Any = None, theta: float = 0.0, **_: Any) -> Any:
        return function(A, X, c, E, theta)

    return call
