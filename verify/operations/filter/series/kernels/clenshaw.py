"""What our kernels need to run a series, beyond what a filter in powers needs."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from verify.backends.base import Backend
from verify.backends.memory import Memory
from verify.backends.modes import default_modes
from verify.errors import CannotRunError
from verify.numerics.arrays import DeviceArray, beside, host
from verify.operations.filter.kernels.nearest import BUDGET, nearest_in, with_input
from verify.operations.filter.problem import Filter
from verify.operations.filter.series.plan.planner import Decision, decide
from verify.operations.filter.series.truth import folded
from verify.operations.filter.series.truth.audit import refine
from verify.operations.filter.series.truth.enclosure import prepare_enclosure


def as_horner(decision: Decision) -> Filter:
    """The filter that the kernels' steps see. Its operator is M, with each entry rounded once."""
    problem = decision.problem
    matrix = folded.ScaledOperator(problem, decision.growth.basis)
    terms = problem.with_terms(folded.terms(decision.whole.polynomial, decision.degree))
    operator = matrix.without_zeros(matrix.at(Fraction(0)).high)
    direction = None if problem.direction is None else matrix.without_zeros(matrix.along().high)
    return replace(terms, operator=operator, direction=direction)


@default_modes()
def correctly_rounded(decision: Decision, backend: Backend, x: DeviceArray) -> list[DeviceArray]:
    """Round what the enclosure decides, and the rest by Arb. Another input needs a new plan."""
    if not np.array_equal(given := host(x), decision.problem.input):
        decision = decide(with_input(decision.problem, given))
    outputs = []
    for theta in decision.problem.thetas:
        balls = host(prepare_enclosure(decision, theta, Memory(backend))())
        high, low, radius = balls.reshape(3, -1, *decision.problem.shape)
        y = nearest_in(high, low, radius, decision.scale)
        if len(rows := np.flatnonzero(np.isnan(y).any(axis=(0, 2)))):
            for part, narrower in enumerate(refine(decision, theta, rows, BUDGET) or ()):
                known = y[part, rows]
                y[part, rows] = np.where(np.isnan(known), nearest_in(*narrower), known)
        if left := int(np.isnan(y).sum()):
            raise CannotRunError(
                f"{left:,} elements are ties, or far smaller than the rest, and rounding them "
                "correctly is too much work; the kernel 'compensated' has no such limit"
            )
        outputs += list(beside(y, x))
    return outputs
