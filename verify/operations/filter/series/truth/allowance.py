"""How far each element of a correct series can be from the truth, times 2**scale.

No element errs by more than the norm. At a low degree the series in absolute values can say more:
each term meets a bounded number of roundings, in Clenshaw's rule and in the forward recurrence.
"""

from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from verify.arithmetic.outward import ETA, above, float_above, gamma, power, rounded, two_to, upward
from verify.arrays import Floats, sparse
from verify.operations.filter.problem import Theta
from verify.operations.filter.series.plan.planner import Decision
from verify.operations.filter.series.plan.rounding import summing

_HIGHEST_DEGREE = 16  # Absolute values grow by 1 + sqrt 2 or more at each step.


class ByElement(NamedTuple):
    """A kernel is within `growth` times the series of the step's envelope, |X| and |C| + lifted."""

    growth: Decimal
    lifted: Decimal


def by_element(decision: Decision) -> ByElement | None:
    problem, step = decision.problem, decision.step
    if len(problem.stages) != 1 or problem.polynomial.degree > _HIGHEST_DEGREE:
        return None
    with upward():
        growth = power(1 + step.g, problem.polynomial.degree + 1)
        growth = growth * (1 + summing(problem, step, problem.polynomial)) - 1
        return ByElement(growth, 2 * step.loss / step.g)


def allowance(decision: Decision, theta: Theta) -> Floats:
    """Parts by rows by channels."""
    problem, factors = decision.problem, by_element(decision)
    found = np.empty((problem.parts, *problem.input.shape))
    with upward(), np.errstate(all="ignore"):
        unit, sizes = (
            two_to(decision.scale),
            _magnitudes(decision, theta, factors) if factors else (),
        )
        for part, plane in enumerate(found):
            plane[:] = float_above(decision.norm_allowances[part] * unit)
            if factors:
                rest = decision.tails[part, decision.degree] * problem.input_norm.high
                rest = float_above((rest + decision.errors.underflow[part]) * unit)
                np.fmin(plane, above(float_above(factors.growth) * sizes[part] + rest), out=plane)
    return found


def _magnitudes(decision: Decision, theta: Theta, factors: ByElement) -> list[Floats]:
    """Clenshaw's rule with every sign positive. Each step makes good its own roundings."""
    problem, step, polynomial = decision.problem, decision.step, decision.problem.polynomial
    inverse, pencil = float_above(rounded(1 / decision.growth.basis.scale)), problem.pencil
    raised, diagonal = float_above(step.raised), float_above(step.diagonal + step.raised)
    b, e = (
        sparse(above(sizes * inverse + raised), pencil.indices, pencil.indptr)
        for sizes in (
            pencil.envelope(theta.size()).data,
            np.resize(np.abs(pencil.e), len(pencil.a)),
        )
    )
    terms = 2 * int(np.diff(pencil.indptr).max()) + polynomial.width + 8
    inflation, least = float_above(1 + gamma(2 * terms)), 4 * terms * ETA
    words = polynomial.scaled_words(np.full(polynomial.degree + 1, decision.scale))
    sizes = above(words.magnitude() + float_above(factors.lifted * two_to(decision.scale)))

    x = np.abs(problem.input)
    state: list[Any] = [np.zeros_like(x)] * problem.parts
    older = state
    for k in range(polynomial.degree, -1, -1):
        moved = [b @ y + diagonal * y for y in state]
        fresh = [x * sizes[k, 0, 0] if polynomial.width == 1 else x @ sizes[k].T]
        if problem.parts == 2:
            moved[1] += e @ state[0] + raised * state[0]
            fresh.append(0 * x)
        parts = zip(moved, older, fresh, strict=True)
        older, state = (
            state,
            [((2 if k else 1) * m + o + f) * inflation + least for m, o, f in parts],
        )
    return state
