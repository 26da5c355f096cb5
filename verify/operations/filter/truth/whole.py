"""Audits rows whose cones are too large for Arb, by a run of the whole graph in many digits.

The run gives Q_k = d^k P_k(B) X / f, where d is the recurrence's divisor and f its first factor. So
Q_(k+1) = (B - c) Q_k - b_k Q_(k-1), with no division. Arb adds the terms on the audited rows, and
Arb and mpmath take some rows' steps again. See docs/error-analysis/truth.md.
"""

import functools
import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import mpmath
import numpy as np
from flint import arb

from verify.backends.base import Backend
from verify.errors import DefectError
from verify.numerics.arrays import Indices, Objects, host
from verify.numerics.precise import BITS, arb_precision, ball, span_of_ball
from verify.operations.filter.problem import Filter, Theta
from verify.operations.filter.truth import digit_sums, digits
from verify.operations.filter.truth.cone import entries_of
from verify.operations.filter.truth.recurrence import Recurrence
from verify.progress import track
from verify.replay.shapes import STEP_BALLS, STEP_DEGREE, STEP_EXPONENT

# Costs, where a multiply-add in Arb is 1: of one digit of a term in the run, and of a ball in Arb.
_DIGIT_COST, _BALL_COST = 1 / 4000, 4
# Of the terms in the steps that Arb takes again, and how many times fewer steps mpmath takes.
_RETAKEN, _IN_MPMATH = 40_000, 8
_WITNESSED, _WITNESSED_BITS = 8, 160  # Steps in a witness, and the bits of its states.
_SLACK = 1 + 2.0**-10  # Arb rounds its radii up too.


class Run(NamedTuple):
    """The states of some rows."""

    rows: Indices  # In ascending order.
    balls: digit_sums.Balls  # By step, part, row and channel.

    def at(self, rows: Indices) -> digit_sums.Balls:
        return self.balls[:, :, np.searchsorted(self.rows, rows)]


def cost(problem: Filter, rows: int, count: int) -> float:
    """Of a run in so many digits, with the sums on so many rows."""
    terms = (3 * problem.parts - 2) * len(problem.pencil.a) + 2 * problem.parts * problem.rows
    sums = problem.parts * rows * (_BALL_COST + problem.polynomial.height)
    return problem.polynomial.degree * problem.widths[0] * (_DIGIT_COST * count * terms + sums)


def back(rule: Recurrence, step: int) -> Fraction:
    """b_k, for the step that makes Q of this number."""
    found = rule.delta * rule.divisor**2
    return Fraction(0) if step == 1 else found / Fraction(rule.first) if step == 2 else found


def run(
    problem: Filter, theta: Theta, rule: Recurrence, rows: Indices, backend: Backend, count: int
) -> Run:
    """In so many digits. It keeps the states of these rows."""
    given = [problem.operator, *([] if problem.direction is None else [problem.direction])]
    a, *along = (digits.Matrix.of(own, backend) for own in given)
    height, parts = max(len(own.begins) for own in (a, *along)), problem.parts
    # Each part has two slots, which take turns. With a direction, E times each part follows.
    states = digits.States(backend, 4 * parts - 2, height, problem.widths[0], count)
    states.pool[0, : problem.rows] = digits.of_floats(backend.upload(problem.aligned_input), count)
    terms, kept = functools.cache(states.terms), backend.upload(rows := np.unique(rows))
    history = [states.pool[:parts].take(kept, axis=1)]
    for step in track(range(1, problem.polynomial.degree + 1), "Auditing the whole graph"):
        new, old = step % 2 * parts, (step - 1) % 2 * parts
        for part in range(parts if along else 0):
            states.step(4 + part, along[0], old + part, terms())
        for part in range(parts):
            others = [(-rule.centre, old + part), (-back(rule, step), new + part)]
            others += [(theta.value, 4 + part), (Fraction(part), 4)] if along else []
            states.step(new + part, a, old + part, terms(*others))
        history.append(states.pool[new : new + parts].take(kept, axis=1))
    return Run(rows, host(np.stack(history)))


def _in_arb(balls: digit_sums.Balls, slack: float = 1) -> Objects:
    def of_integers(centre: int, radius: int, exponent: int) -> Any:
        return arb((centre, exponent), (math.ceil(slack * radius), exponent))

    found: Objects = np.frompyfunc(of_integers, 3, 1)(*digits.as_integers(balls))
    return found


def _precision(found: Run) -> int:
    return max(BITS[1], digit_sums.BITS * found.balls.shape[-1])


def sums(problem: Filter, rule: Recurrence, found: Run, rows: Indices) -> Objects:
    """Spans that hold the polynomial, as parts by rows by channels."""
    polynomial, total = problem.polynomial, np.array(0, object)
    with arb_precision(_precision(found)), np.errstate(all="ignore"):
        for k, state in enumerate(_in_arb(found.at(rows))):
            factor = ball(rule.first) / ball(rule.divisor) ** k if k else arb(1)
            c = polynomial.numerators[k] * np.array(factor / polynomial.denominators[k], object)
            total = total + (state * c if polynomial.is_scalar else state @ c.T)
    spans: Objects = np.frompyfunc(span_of_ball, 1, 1)(total)
    return spans


def retaken(problem: Filter, rows: Indices) -> tuple[Indices, range]:
    """The rows whose steps are taken again, which are the shortest with a sum, and those steps."""
    degree, lengths = problem.polynomial.degree, np.diff(problem.pencil.indptr)[rows]
    order = np.lexsort((lengths, lengths < 2))
    terms = np.cumsum(lengths[order] + 3) * problem.widths[0] * problem.parts * degree
    count = max(int(np.searchsorted(terms, _RETAKEN)), 1)
    return rows[order[:count]], range(1, degree + 1, int(terms[0]) // _RETAKEN + 1)


def neighbours(problem: Filter, rows: Indices) -> Indices:
    return problem.pencil.indices[entries_of(problem.pencil, rows)[0]]


def evidence(problem: Filter, found: Run, row: int, degree: int) -> dict[str, Any] | None:
    """For a replay: the value's states on this row, and at a few steps those of its neighbours."""
    entries = slice(*problem.pencil.indptr[row : row + 2])
    read, columns = problem.pencil.indices[entries], slice(max(problem.polynomial.width, 4))
    steps = sorted({1 + (degree - 1) * n // (_WITNESSED - 1) for n in range(_WITNESSED)})
    own, others = (found.at(rows)[:, 0, :, columns] for rows in (np.array([row]), read))
    if (
        not 0 < degree <= STEP_DEGREE
        or (degree + len(steps) * len(read)) * own.shape[2] > STEP_BALLS
    ):
        return None
    exponents = found.balls[..., 0][found.balls[..., 0] != digit_sums.ZERO]
    if digit_sums.BITS * (np.abs(exponents).max(initial=0) + own.shape[-1]) > STEP_EXPONENT:
        return None
    return {
        "row": row,
        "entries": [weights[entries].tolist() for weights in problem.pencil[2:]],
        "states": _texts(own[: degree + 1, 0]),
        "neighbours": {str(k): _texts(others[k - 1]) for k in steps},
    }


def _texts(balls: digit_sums.Balls) -> Any:
    """Each centre and radius, in hexadecimal, with their power of two. They are cut outward."""

    def text(centre: int, radius: int, exponent: int) -> str:
        cut = max(max(abs(centre), radius).bit_length() - _WITNESSED_BITS, 0)
        return f"{centre >> cut:x} {(radius >> cut) + 2 * bool(cut):x} {exponent + cut}"

    return np.asarray(np.frompyfunc(text, 3, 1)(*digits.as_integers(balls))).tolist()


def require_steps(
    problem: Filter, theta: Theta, rule: Recurrence, found: Run, rows: Indices, steps: range
) -> None:
    """Each new ball must hold what Arb, and mpmath, make of the balls before it."""
    context = mpmath.MPContext()
    context.prec = _precision(found)

    def point(x: Fraction | float) -> Any:
        return context.mpf(x) if isinstance(x, float) else context.mpf(x.numerator) / x.denominator

    def points(balls: digit_sums.Balls) -> Objects:
        centres, _, exponents = digits.as_integers(balls)
        each: Objects = np.frompyfunc(context.ldexp, 2, 1)(centres, exponents)
        return each

    def as_ball(x: Any) -> Any:
        sign, mantissa, exponent, _ = x._mpf_
        return arb((int(-mantissa if sign else mantissa), int(exponent)))

    given, own = (problem, theta, rule, found, rows), found.at(rows)
    with arb_precision(context.prec), np.errstate(all="ignore"):
        second = _steps(*given, steps[::_IN_MPMATH], point, points)
        for name, results in (
            ("Arb", _steps(*given, steps, ball, _in_arb)),
            ("mpmath", ((k, np.frompyfunc(as_ball, 1, 1)(y)) for k, y in second)),
        ):
            for k, y in results:
                if not all(map(arb.contains, _in_arb(own[k], _SLACK).flat, y.flat)):
                    raise DefectError(f"{name} refutes step {k} of the audit of the whole graph")


def _steps(
    problem: Filter,
    theta: Theta,
    rule: Recurrence,
    found: Run,
    rows: Indices,
    steps: range,
    number: Callable[[Fraction | float], Any],
    numbers: Callable[[digit_sums.Balls], Objects],
) -> Iterator[tuple[int, Objects]]:
    """The new state of these rows at each step, in one library's numbers."""

    def array(x: Any) -> Objects:
        return np.asarray(np.frompyfunc(number, 1, 1)(np.asarray(x, object)), object)

    (entries, owners), own = entries_of(problem.pencil, rows), found.at(rows)
    read, weights = (
        found.at(problem.pencil.indices[entries]),
        array(problem.pencil.a[entries, None]),
    )
    if problem.parts == 2:
        along = array(problem.pencil.e[entries, None])
        weights = weights + array([theta.value]) * along
    for k in steps:
        sources, total = numbers(read[k - 1]), numbers(own[k - 1]) * array([-rule.centre])
        if factor := back(rule, k):
            total = total - numbers(own[k - 2]) * array([factor])
        for part in range(problem.parts):
            np.add.at(total[part], owners, weights * sources[part])
        if problem.parts == 2:
            np.add.at(total[1], owners, along * sources[0])
        yield k, total
