"""What our kernels need to run a series, beyond what a filter in powers needs."""

import functools
import threading
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

import numpy as np

from verify.backends.memory import Memory
from verify.backends.modes import default_modes
from verify.errors import CannotRunError
from verify.numerics.arrays import DeviceArray, beside, host
from verify.operations.filter.kernels.job import Apply
from verify.operations.filter.kernels.nearest import BUDGET, nearest_in, with_input
from verify.operations.filter.problem import Filter, Theta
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


def prepare_nearest(planned: Decision, memory: Memory) -> Apply:
    """Round what the enclosure decides, and the rest by Arb. Another input needs a new plan."""
    known, thetas = memory.input("X", planned.problem.input), planned.problem.thetas
    lock = threading.Lock()  # A prepared enclosure keeps the errors of its steps.

    @functools.lru_cache(len(thetas))
    def enclosure(decision: Decision, theta: Theta) -> Callable[[], DeviceArray]:
        return prepare_enclosure(decision, theta, Memory(memory.backend))

    @default_modes()
    def apply(x: DeviceArray) -> list[DeviceArray]:
        decision = planned if (x == known).all() else decide(with_input(planned.problem, host(x)))
        with lock:
            return [y for t in thetas for y in _rounded(decision, t, enclosure(decision, t)())]

    return apply


def _rounded(decision: Decision, theta: Theta, balls: DeviceArray) -> DeviceArray:
    high, low, radius = balls.reshape(3, -1, *decision.problem.shape)
    y = nearest_in(high, low, radius, decision.scale)
    if not np.isnan(y).any():
        return y
    rows = np.flatnonzero(np.isnan(y).any(axis=(0, 2)))
    for part, narrower in enumerate(refine(decision, theta, host(rows), BUDGET) or ()):
        known = y[part, rows]
        y[part, rows] = np.where(np.isnan(known), beside(nearest_in(*narrower), y), known)
    if left := int(np.isnan(y).sum()):
        raise CannotRunError(
            f"{left:,} elements are ties, or far smaller than the rest, and rounding them "
            "correctly is too much work; the kernel 'compensated' has no such limit"
        )
    return y
