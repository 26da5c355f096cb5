"""A ball around every element of a series. See docs/error-analysis/series-bounds.md.

Clenshaw's rule runs in two words. A step's error is a change of that coefficient's term, so it is
bounded on its own, and carried to the result in norm. At a low degree it is carried element by
element too, as the allowance is.
"""

from collections.abc import Callable

import numpy as np

from verify.backends.memory import Memory
from verify.numerics.arrays import DeviceArray, beside, host
from verify.numerics.outward import ZERO, float_above, two_to, upward
from verify.numerics.words import Words
from verify.operations.filter.dispatch import Program
from verify.operations.filter.plan.rounding import inner, pair
from verify.operations.filter.problem import Theta
from verify.operations.filter.series.plan.planner import Decision
from verify.operations.filter.series.truth import absolute, folded
from verify.operations.filter.truth import enclosure
from verify.operations.filter.truth.system import System, arrangement


def program(decision: Decision, theta: Theta) -> Program:
    problem, basis, none = decision.problem, decision.growth.basis, np.empty(0)
    matrix, degree = folded.ScaledOperator(problem, basis), decision.whole.polynomial.degree
    (indptr, indices, _, e), entries = matrix.pencil, matrix.at(theta.value)
    if problem.direction is not None:
        moved = e != 0
        indptr, indices, source = arrangement(indptr, indices, matrix.without_zeros(e))
        pairs = zip(entries, matrix.along(), strict=True)
        entries = Words(*(np.concatenate([own, along[moved]])[source] for own, along in pairs))
    return enclosure.program(
        problem.with_terms(folded.terms(decision.whole.polynomial, degree)),
        System(indptr, indices, entries, none, none),
        np.full(degree + 1, decision.scale),
    )._replace(numbers=folded.numbers(basis, degree), recurrent=True)


def prepare_enclosure(
    decision: Decision, theta: Theta, memory: Memory
) -> Callable[[], DeviceArray]:
    """Return a function that gives (high, low, radius) around the truth times 2**scale."""
    problem, growth, balls = decision.problem, decision.growth, program(decision, theta)
    shape, local = (problem.parts, *problem.shape), np.full((2, balls.degree + 1), ZERO)
    sums = None
    if absolute.is_useful(decision):
        sums = absolute.AbsoluteClenshaw(decision, theta, problem.pencil)

    def watch(k: int, state: DeviceArray) -> None:
        errors = state[2].reshape(shape)
        with upward():
            local[: problem.parts, k] = list(map(growth.norm.of_array, errors))
        if sums:
            sums.step(k, list(host(errors)))

    floor = enclosure.underflow_floor(decision.scale)
    run = enclosure.prepare_balls(balls, problem.input, floor, memory, watch=watch)
    with upward():
        bounds, size = growth.bounds(balls.degree), problem.input_norm.high * growth.norm.kappa
        left_out = decision.chosen.expansion.remainder * size * two_to(decision.scale)

    def enclose() -> DeviceArray:
        state = run()
        with upward():
            is_finite = all(error.is_finite() for error in local.flat)
            radii = inner(bounds, local) + left_out if is_finite else pair() + local.max()
        for part, plane in enumerate(state[2].reshape(shape)):
            radius = float_above(radii[part])
            plane[...] = beside(np.fmin(sums.state[part], radius), plane) if sums else radius
        return state

    return enclose
