"""How far each element of a correct series can be from the truth, times 2**scale.

No element errs by more than the norm. At a low degree the series in absolute values can say more:
each term meets a bounded number of roundings, in Clenshaw's rule and in the forward recurrence.
"""

from decimal import Decimal
from typing import NamedTuple

import numpy as np

from verify.numerics.arrays import Floats
from verify.numerics.outward import above, float_above, power, two_to, upward
from verify.operations.filter.polynomial import times_coefficient
from verify.operations.filter.problem import Theta
from verify.operations.filter.series.plan.planner import Decision
from verify.operations.filter.series.plan.rounding import summing
from verify.operations.filter.series.truth import absolute


class ByElement(NamedTuple):
    """A kernel is within `growth` times the series of the step's envelope, |X| and |C| + lifted."""

    growth: Decimal
    lifted: Decimal


def by_element(decision: Decision) -> ByElement | None:
    problem, step = decision.problem, decision.step
    if not absolute.is_useful(decision):
        return None
    with upward():
        growth = power(1 + step.g, problem.polynomial.degree + 1)
        growth = growth * (1 + summing(problem, step, problem.polynomial)) - 1
        return ByElement(growth, 2 * step.loss / step.g)


def allowance(decision: Decision, theta: Theta) -> Floats:
    """The allowance of each element, as parts by rows by channels."""
    problem, factors = decision.problem, by_element(decision)
    found = np.empty((problem.parts, *problem.shape))
    with upward(), np.errstate(all="ignore"):
        unit = two_to(decision.scale)
        sizes = _magnitudes(decision, theta, factors) if factors else []
        for part, plane in enumerate(found):
            plane[:] = float_above(decision.norm_allowances[part] * unit)
            if factors:
                rest = decision.tails[part, decision.degree] * problem.input_norm.high
                rest = float_above((rest + decision.errors.underflow[part]) * unit)
                np.fmin(plane, above(float_above(factors.growth) * sizes[part] + rest), out=plane)
    return found


def _magnitudes(decision: Decision, theta: Theta, factors: ByElement) -> list[Floats]:
    problem, polynomial = decision.problem, decision.problem.polynomial
    words = polynomial.scaled_words(np.full(polynomial.degree + 1, decision.scale))
    sizes = above(words.magnitude() + float_above(factors.lifted * two_to(decision.scale)))
    x = np.abs(problem.input)
    sums = absolute.AbsoluteClenshaw(decision, theta, problem.magnitudes.pencil)
    for k in range(polynomial.degree, -1, -1):
        term = times_coefficient(x, sizes[k])
        sums.step(k, [term, np.zeros_like(term)][: problem.parts])
    return sums.state
