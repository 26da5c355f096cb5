"""Planted faults of a series: the filter's, on Clenshaw's rule, and those of its conventions."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from verify.checking.protocol.plan import Fault
from verify.numerics.arrays import Floats
from verify.operations.filter.kernels import faults as shared
from verify.operations.filter.series.plan.planner import Decision


class _Clenshaw:
    """In the case's basis, which its probes keep."""

    def __init__(self, decision: Decision) -> None:
        basis = decision.growth.basis
        self.centre, self.scale, self.delta = map(float, (basis.centre, basis.scale, basis.delta))

    def __call__(
        self,
        a: Any,
        x: Floats,
        c: Floats,
        e: Any,
        theta: float,
        hold: Callable[[Floats], Floats] = np.asarray,
        last: float = 1.0,
    ) -> shared.Outputs:
        b = a if e is None else a + theta * e
        state = older = [np.zeros(x.shape)] * (1 if e is None else 2)
        for k in range(len(c) - 1, -1, -1):
            state = list(map(hold, state))
            moved = [b @ y - self.centre * y for y in state]
            if e is not None:
                moved[1] += e @ state[0]
            factor = (2 if k else last) / self.scale
            moved = [factor * m - self.delta * o for m, o in zip(moved, older, strict=True)]
            moved[0] += x @ c[k].T
            older, state = state, moved
        return tuple(state)


def faults(decision: Decision, planned: Floats) -> list[Fault]:
    """`planned` has the coefficients in the chosen basis. A function's faults keep to those."""
    rule, problem = _Clenshaw(decision), decision.problem

    def halved(a: Any, x: Floats, c: Floats, e: Any, theta: float) -> shared.Outputs:
        return rule(a, x, np.concatenate([c[:1] / 2, c[1:]]), e, theta)

    def unshifted(a: Any, x: Floats, c: Floats, e: Any, theta: float) -> shared.Outputs:
        plain = _Clenshaw(decision)
        plain.centre, plain.scale = 0.0, 1.0
        return plain(a, x, c, e, theta)

    is_chebyshev = problem.function is None
    own: list[shared.Listed] = [
        ("a halved first coefficient, as in PyGSP", halved, is_chebyshev, True),
        ("a last step with 2 S", functools.partial(rule, last=2.0), True, is_chebyshev),
        (
            "an ignored interval",
            unshifted,
            is_chebyshev and (rule.centre, rule.scale) != (0, 1),
            True,
        ),
        ("powers in place of Chebyshev polynomials", shared.horner, is_chebyshev, True),
    ]
    found = shared.faults(problem, rule, own)
    if is_chebyshev:
        return [fault._replace(function=_with_interval(fault.function)) for fault in found]
    return [fault._replace(function=_built_in(fault.function, planned)) for fault in found]


def _with_interval(function: Callable[..., shared.Outputs]) -> Callable[..., shared.Outputs]:
    def call(A: Any, X: Any, C: Any, interval: Any, E: Any = None, theta: float = 0.0) -> Any:
        return function(A, X, C, E, theta)

    return call


def _built_in(function: Callable[..., shared.Outputs], c: Floats) -> Callable[..., shared.Outputs]:
    def call(A: Any, X: Any, E: Any = None, theta: float = 0.0, **_: Any) -> Any:
        return function(A, X, c, E, theta)

    return call
