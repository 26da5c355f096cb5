"""The two limits on a user's result for exp or a resolvent, whose algorithm may be anything.

Both are the case's truncation, which is what was asked of the solver, plus what rounding loses.
"""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np

from verify.numerics.arrays import Floats, Objects
from verify.numerics.formats import FLOAT64
from verify.numerics.outward import rounded, upward
from verify.numerics.precise import arb_precision
from verify.operations.filter.plan.coefficients import Norms, coefficient_norms
from verify.operations.filter.series.functions import Exp
from verify.operations.filter.series.plan.planner import Decision
from verify.operations.filter.series.plan.rounding import execution, step_of

# On the worst case of the planned series, for other stable algorithms. Like the truncation, it is
# part of what `fail` means.
MARGIN = 64
# The expected loss, in units of u: for the solver's own sums, and for each unit of the problem's
# condition. Dense factorisations need the first.
_OF_SUMS, _OF_CONDITION = 32, 4
# An eigensolver's vectors are orthogonal only to some n u, and none is run on more rows than this.
# Below float64 that would hide plain faults, so there it is not expected.
_OF_EIGENVECTORS, _DENSE_ROWS = 4, 1 << 14
# Taylor's series is summed in steps of up to this norm (Al-Mohy and Higham, SIAM J. Sci. Comput.
# 33, 2011). Where the solution oscillates, its terms cancel.
_TAYLOR_STEP = 9.9


def norm_allowances(decision: Decision) -> Objects:
    """For each part. The planned series is taken to run in the case's own arithmetic."""
    problem, growth = replace(decision.problem, is_users=True), decision.growth
    polynomial = decision.whole.polynomial
    with upward():
        norms = coefficient_norms(polynomial, problem.arithmetic)
        planned = Norms(*(kind[: decision.degree + 1] for kind in norms))
        errors, _ = execution(problem, growth, step_of(problem, growth, 1), [(polynomial, planned)])
        relative = rounded(problem.truncation) + MARGIN * (errors.encoding + errors.rounding)
        found: Objects = relative * problem.input_norm.high + MARGIN * errors.underflow
    return found


def expected_norms(decision: Decision, part: int, truth: Floats) -> Floats:
    """An estimate for each channel. A row counts by the root of its length, as its sums err so."""
    problem, (peak, condition) = decision.problem, _sensitivity(decision)
    if part and decision.chosen.gain[0]:
        peak *= float(decision.chosen.gain[1] / decision.chosen.gain[0])
    weights = np.sqrt(np.maximum(problem.roundings()[-problem.rows :], 1))[:, None]
    x, y = (np.hypot.reduce(weights * np.abs(own)) for own in (problem.input, truth))
    sums, kind = _OF_SUMS, problem.arithmetic.accumulate
    if kind is FLOAT64 and isinstance(problem.function, Exp) and problem.rows <= _DENSE_ROWS:
        sums += _OF_EIGENVECTORS * problem.rows
    lost = kind.unit * (sums * peak * x + _OF_CONDITION * condition * y)
    found: Floats = float(problem.truncation) * float(problem.input_norm.high) + lost
    return found


def _sensitivity(decision: Decision) -> tuple[float, float]:
    """The function's largest modulus, and its condition for a relative change of the operator."""
    basis, function = decision.growth.basis, decision.problem.function
    assert function
    radius, parameter = Fraction(decision.growth.radius), abs(float(function.parameter))
    size = float(abs(basis.centre) + basis.scale * (radius + abs(basis.delta) / radius) / 2)
    with arb_precision(64):
        peak = float(function.peak(basis, radius) or 0)
    if not isinstance(function, Exp):
        return peak, peak and (1 + parameter * size) * peak / abs(1 - float(function.parameter))
    turn = parameter * float(decision.plain.rectangle.height)
    cancelled = math.expm1(min(turn, _TAYLOR_STEP)) / 8 * max(turn / _TAYLOR_STEP, 1)
    return peak, parameter * size + cancelled
