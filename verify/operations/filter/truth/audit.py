"""Sampled rows in high precision, within a budget of work. See docs/truth.md."""

import math
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction

import numpy as np

from verify.checking.certificate import Cone
from verify.checking.protocol.truth import AuditedRows, Balls
from verify.numerics.arrays import Floats, Indices, Objects
from verify.numerics.outward import UP, float_above, rounded
from verify.numerics.precise import BITS, Span, difference, proved_bits
from verify.numerics.words import split
from verify.operations.filter.problem import Filter, Theta
from verify.operations.filter.truth.cone import Window, search
from verify.operations.filter.truth.precise import HORNER, Rule, in_arb, in_mpmath

# Costs, where a multiply-add in Arb at the audit's precisions is 1.
_MPMATH_COST = 5
_REFINED_COST = 2
_QUOTIENT_COST = 2
_INTEGER_COST = 1 / 8
_SLOW_BITS = 2048  # This many extra bits of precision double the cost.
_BALL_COST = 40  # Of turning a refined element into words.

# Enough to carry the largest binary64 down to below the least, with a margin for the roundings.
_REFINED_BITS = 2304


def _slowness(rule: Rule, degree: int) -> float:
    """An estimate of what the guard bits cost."""
    return 1 + math.pow(rule.guard(degree) / _SLOW_BITS, 1.5)


def _cone(
    problem: Filter, rows: Indices, depth: int, budget: float, least: int = 0
) -> list[Indices]:
    """The levels up to `depth` that the budget affords, and at least `least` of them."""
    pencil, per_entry = problem.pencil, 2 * problem.parts - 1
    per_row = _QUOTIENT_COST + _INTEGER_COST * problem.polynomial.width
    levels: list[Indices] = []
    step = work = entries = 0.0  # At level d, `work` is that of evaluating to degree d.
    for level in search(pencil, rows):
        step += problem.channels * (per_row * len(level) + per_entry * entries)
        work += step
        if work > budget and len(levels) >= least:
            break
        levels.append(level)
        if len(levels) > depth:
            break
        entries = float((pencil.indptr[level + 1] - pencil.indptr[level]).sum())
    return levels


def audit(
    problem: Filter,
    tails: Objects,
    scale: int,
    theta: Theta,
    rows: Indices,
    magnitudes: Floats,
    budget: float,
    rule: Rule = HORNER,
) -> list[AuditedRows]:
    """Evaluate these rows twice in Arb and once in mpmath, each with a third of the budget.

    `tails` are the planner's. `magnitudes` is the polynomial in absolute values on these rows,
    times 2**scale, and is finite.
    """
    full = problem.polynomial.degree
    budget /= _slowness(rule, full)
    levels = _cone(problem, rows, full + 1, budget / 3, least=2)
    window, depth = Window.checked(problem.pencil, levels), len(levels) - 2
    narrow = in_arb(problem, theta, window, depth, 0, BITS[0], rule)
    wide = in_arb(problem, theta, window, depth, 1, BITS[1], rule)
    second = _second_opinion(problem, theta, rows, depth, budget / 3 / _MPMATH_COST, rule)
    sizes: Objects = np.asarray(np.frompyfunc(Fraction, 1, 1)(magnitudes)) / (1 << scale)
    cone = Cone(depth, depth == full, [len(level) for level in levels[:-1]], window.digest(depth))

    results = []
    for part in range(problem.parts):
        apart = difference(narrow[part], wide[part], sizes[part], "Arb's two windows")
        checked = second.shape[1]
        difference(second[part], wide[part, :checked], sizes[part, :checked], "Arb and mpmath")
        beyond = UP.multiply(tails[part, depth], problem.input_norm.high)
        bounds = [
            [_widened(span, beyond, size) for span, size in zip(*row, strict=True)]
            for row in zip(wide[part], sizes[part], strict=True)
        ]
        bits = proved_bits(bounds, sizes[part])
        results.append(AuditedRows(bounds, list(BITS), bits, apart, checked, cone))
    return results


def _second_opinion(
    problem: Filter, theta: Theta, rows: Indices, degree: int, budget: float, rule: Rule
) -> Objects:
    """Evaluate the leading rows in mpmath, halving their number until the budget suffices."""
    count = len(rows)
    while count:
        levels = _cone(problem, rows[:count], degree, budget)
        if len(levels) > degree:
            window = Window.checked(problem.pencil, levels)
            return in_mpmath(problem, theta, window, degree, BITS[1], rule)
        count //= 2
    return np.empty((problem.parts, 0, problem.channels), dtype=object)


def _widened(span: Span, beyond: Decimal, size: Fraction) -> Span:
    """Add the terms above a cut cone's depth. Their norm bounds them; so does the magnitude."""
    spread = size if math.isinf(bound := float_above(beyond)) else min(Fraction(bound), size)
    return span[0] - spread, span[1] + spread


def affordable_window(problem: Filter, rows: Indices, budget: float) -> Window | None:
    """The rows' whole cone, if one evaluation on it is within the budget."""
    levels = _cone(problem, rows, problem.polynomial.degree, budget)
    whole = len(levels) > problem.polynomial.degree
    return Window.checked(problem.pencil, levels) if whole else None


def refine(
    problem: Filter,
    theta: Theta,
    rows: Indices,
    scale: int,
    budget: int,
    rule: Rule = HORNER,
    beyond: Sequence[Fraction] = (Fraction(0), Fraction(0)),
) -> list[Balls] | None:
    """Narrow balls for these rows, from Arb, or None if over budget. Radii grow by `beyond`."""
    degree = problem.polynomial.degree
    left = budget - _BALL_COST * len(rows) * problem.channels * problem.parts
    window = affordable_window(problem, rows, left / _REFINED_COST / _slowness(rule, degree))
    if window is None:
        return None
    spans = in_arb(problem, theta, window, degree, 0, _REFINED_BITS, rule)

    def words(span: Span, more: Fraction) -> tuple[float, float, float]:
        middle, radius = ((span[1] + sign * span[0]) * (1 << scale) / 2 for sign in (1, -1))
        high, low, rest = split(middle.numerator, middle.denominator)
        return high, low, float_above(rounded(radius + Fraction(rest) + more * (1 << scale)))

    each = np.array(beyond[: problem.parts], object)[:, None, None]
    high, low, radius = np.array(np.frompyfunc(words, 2, 3)(spans, each), dtype=np.float64)
    return [Balls(*planes, scale) for planes in zip(high, low, radius, strict=True)]
