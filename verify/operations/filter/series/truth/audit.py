"""Sampled rows of a series, by the forward recurrence in Arb and mpmath.

Arb's radii grow like the series in absolute values, so the precision is raised by that growth. So
on a whole cone a polynomial's audit rests on none of the planner's bounds.
"""

import functools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from flint import arb, arb_mat

from verify.backends.base import Backend
from verify.checking.protocol.truth import AuditedRows, Balls
from verify.errors import DefectError
from verify.numerics.arrays import Indices, Objects, beside, host
from verify.numerics.outward import ETA, ZERO, float_above, rounded, two_to, upward
from verify.numerics.precise import BITS, arb_precision, ball
from verify.operations.filter.problem import Filter, Theta
from verify.operations.filter.series.basis import Basis
from verify.operations.filter.series.functions import Ball
from verify.operations.filter.series.plan.expansion import expand
from verify.operations.filter.series.plan.planner import Decision
from verify.operations.filter.truth import audit as audits
from verify.operations.filter.truth.cone import Window
from verify.operations.filter.truth.precise import Library, Rule, weights_of
from verify.operations.filter.truth.recurrence import Recurrence
from verify.progress import track

_REFINED_BITS = (1200, 300)  # Accuracies to try, below a function's peak, best first.
_SPARE_BITS = 4
# Below any binary64 at any scale. A far smaller remainder would be a fraction of millions of bits.
_NEGLIGIBLE = two_to(-2400)
_MOST_TERMS = 400_000  # For `require_solved`: about a second. It skips rows that would exceed this.


def recurrence_of(basis: Basis) -> Recurrence:
    return Recurrence(basis.centre, basis.scale / 2, basis.delta, 0.5)


def _rule(decision: Decision) -> Rule:
    basis = decision.growth.basis
    with upward():
        step = 2 * decision.step.envelope[0] + rounded(abs(basis.delta))
        bits = max(float(step.ln()) / math.log(2), 0.0)
    return Rule(functools.partial(_forward, basis), bits, recurrence_of(basis))


def audit(
    decision: Decision, theta: Theta, sample: audits.Sample, backend: Backend, budget: int
) -> list[AuditedRows]:
    problem, count = decision.problem, decision.whole.polynomial.degree + 1
    with upward():  # Of every term, even where the basis' polynomials shrink.
        chosen = decision.chosen
        size = chosen.gain[0] + chosen.norms.absolute.sum() * decision.growth.norm.kappa
        sizes = [size, chosen.gain[1] + size * count**2 * decision.step.envelope[1]]
        unit = problem.input_norm.high * two_to(decision.scale)
        scaled = [min(max(float_above(s * unit), ETA), np.finfo(float).max) for s in sizes]
    magnitudes = np.ones((len(sample[0]), problem.channels)) * np.c_[scaled][: problem.parts, None]
    cut = functools.partial(audits.cut_terms, decision.whole, decision.tails)
    terms = _terms(decision, audits.WANTED_BITS + _SPARE_BITS)
    given = audits.as_sizes(magnitudes, decision.scale), theta, sample, backend, budget
    return audits.audit(terms, cut, *given, _rule(decision))


def _terms(decision: Decision, bits: int) -> audits.Terms:
    """Of a function, to so many bits below its peak."""
    problem = decision.problem
    if problem.function is None:
        return audits.Terms(decision.whole, [ZERO] * problem.parts)
    with upward():
        longer = expand(problem.function, decision.growth, rounded(problem.truncation), bits)
        assert not isinstance(longer, str)
        size = decision.growth.norm.kappa * problem.input_norm.high
        # At a parameter of 0 the function is the constant 1, which the series holds exactly.
        rests = longer.remainder * (size if problem.function.parameter else 0)
        beyond = [rest and max(rest, _NEGLIGIBLE) for rest in rests]
    return audits.Terms(problem.with_terms(longer.polynomial), beyond)


def refine(decision: Decision, theta: Theta, rows: Indices, budget: int) -> list[Balls] | None:
    for bits in _REFINED_BITS if decision.problem.function else _REFINED_BITS[:1]:
        whole, beyond = _terms(decision, bits)
        given = theta, rows, decision.scale, budget, _rule(decision), list(map(Fraction, beyond))
        if found := audits.refine(whole, *given):
            return found
    return None


def _forward(
    basis: Basis,
    problem: Filter,
    theta: Theta,
    window: Window,
    degree: int,
    extra: int,
    library: Library,
) -> Objects:
    """The forward recurrence. P_k X is computed only on the levels that later steps read."""
    polynomial, add, multiply = problem.polynomial, library.add, library.multiply
    constants = (2 / basis.scale, -2 * basis.centre / basis.scale, -basis.delta, Fraction(1, 2))
    factor, shift, back, half = (
        library.quotients(np.array([[c.numerator]], object), c.denominator) for c in constants
    )
    with np.errstate(all="ignore"):
        given = weights_of(problem, theta, window, degree, extra, library)
        weights, *along = (multiply(factor, part) for part in given)
        x = library.floats(problem.input[window.rows[: window.row_ends[degree + extra]]])
        zero, first = library.floats(np.zeros((1, 1))), window.row_ends[0]
        state = older = [x, np.tile(zero, x.shape)][: problem.parts]
        totals = [np.tile(zero, (first, problem.channels)) for _ in state]
        for k in track(range(degree + 1), f"Auditing in {library.name}"):
            if k:
                level = degree + extra - k
                rows, live = window.row_ends[level], slice(window.entry_ends[level])
                owners, sources = window.owners[live], window.sources[live]
                moved = [multiply(shift, y[:rows]) for y in state]
                for total, y in zip(moved, state, strict=True):
                    add.at(total, owners, multiply(weights[live], y[sources]))
                for matrix in along:
                    add.at(moved[1], owners, multiply(matrix[live], state[0][sources]))
                if k == 1:
                    moved = [multiply(half, y) for y in moved]
                elif basis.delta:
                    pairs = zip(moved, older, strict=True)
                    moved = [add(y, multiply(back, o[:rows])) for y, o in pairs]
                older, state = state, moved
            c = library.quotients(polynomial.numerators[k], polynomial.denominators[k])
            for part, y in enumerate(state):
                for j in range(polynomial.width):
                    own = y[:first] if polynomial.is_scalar else y[:first, j : j + 1]
                    totals[part] = add(totals[part], multiply(own, c[None, :, j]))
    return np.stack(totals)


def require_solved(
    problem: Filter, alpha: Fraction, theta: Theta, parts: Sequence[Balls], rows: Indices
) -> None:
    """Test the enclosure by the resolvent's equation, which needs no influence cone.

    The balls must admit Y = (1 - alpha) X + alpha B Y, and Y' = alpha (B Y' + E Y).
    """
    (indptr, indices, a, e), left = problem.pencil, _MOST_TERMS
    with arb_precision(BITS[0]):
        for row in rows.tolist():
            span = slice(*indptr[row : row + 2])
            places = np.append(indices[span], row)
            if (cost := len(places) * problem.channels * problem.parts) > left:
                continue
            left -= cost
            along = arb_mat([[*np.resize(e[span], len(places) - 1).tolist(), 0]]) * ball(alpha)
            own = arb_mat([[*a[span].tolist(), 0]]) * ball(alpha) + along * ball(theta.value)
            own[0, len(places) - 1] = -1
            y = [_gathered(balls, places) for balls in parts]
            rests = [own * y[0] + arb_mat([problem.input[row].tolist()]) * ball(1 - alpha)]
            rests += [own * slope + along * y[0] for slope in y[1:]]
            if not all(entry.contains(0) for rest in rests for entry in rest.entries()):
                raise DefectError(f"the enclosure breaks the resolvent's equation at row {row}")


def _gathered(balls: Balls, rows: Indices) -> Ball:
    planes = (host(plane[beside(rows, plane)]) for plane in balls[:3])
    each = np.frompyfunc(lambda high, low, radius: arb(high) + arb(low, radius), 3, 1)
    with np.errstate(all="ignore"):
        return arb_mat(each(*planes).tolist()) / arb(2) ** balls.scale
