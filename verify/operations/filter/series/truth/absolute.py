"""Clenshaw's rule with every sign positive, on the step's envelope. It bounds each element."""

from typing import Any

import numpy as np

from verify.numerics.arrays import Floats, sparse
from verify.numerics.outward import ETA, above, float_above, gamma, rounded, upward
from verify.operations.filter.problem import Pencil, Theta
from verify.operations.filter.series.plan.planner import Decision

_HIGHEST_DEGREE = 16  # Absolute values grow by 1 + sqrt 2 or more at each step.


def is_useful(decision: Decision) -> bool:
    problem = decision.problem
    return len(problem.stages) == 1 and problem.polynomial.degree <= _HIGHEST_DEGREE


class AbsoluteClenshaw:
    """Call `step` from the degree down to 0. Each step is inflated to cover its roundings."""

    def __init__(self, decision: Decision, theta: Theta, pencil: Pencil) -> None:
        problem, step = decision.problem, decision.step
        terms = 2 * int(np.diff(pencil.indptr).max()) + problem.polynomial.width + 8
        with upward():
            inverse = float_above(rounded(1 / decision.growth.basis.scale))
            self._raised = float_above(step.raised)
            self._diagonal = float_above(step.diagonal + step.raised)
            self._inflation, self._least = float_above(1 + gamma(2 * terms)), 4 * terms * ETA
        along = np.resize(np.abs(pencil.e), len(pencil.a))
        with np.errstate(all="ignore"):
            self._b, self._e = (
                sparse(above(sizes * inverse + self._raised), pencil.indices, pencil.indptr)
                for sizes in (pencil.envelope(theta.size()).data, along)
            )
        self._degree = problem.polynomial.degree
        self._zeros = [np.zeros(problem.shape)] * problem.parts
        self.state: list[Any] = self._zeros
        self._older = self._zeros

    def step(self, k: int, terms: list[Floats]) -> None:
        """Advance the state. `terms` has this step's term for each part."""
        if k == self._degree:
            self.state = self._older = self._zeros
        with np.errstate(all="ignore"):
            moved = [self._b @ y + self._diagonal * y for y in self.state]
            if len(moved) == 2:
                moved[1] += self._e @ self.state[0] + self._raised * self.state[0]
            parts = zip(moved, self._older, terms, strict=True)
            factor = 2 if k else 1
            sums = [(factor * m + o + t) * self._inflation + self._least for m, o, t in parts]
        self._older, self.state = self.state, sums
