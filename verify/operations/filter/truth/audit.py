"""Sampled rows in high precision, within a budget of work. See docs/error-analysis/truth.md."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from verify.backends.base import Backend
from verify.checking.certificate import Cone, WholeGraph
from verify.checking.protocol.truth import AuditedRows, Balls
from verify.numerics.arrays import Floats, Indices, Objects
from verify.numerics.outward import UP, float_above, rounded
from verify.numerics.precise import BITS, Span, difference, proved_bits
from verify.numerics.words import split
from verify.operations.filter.problem import Filter, Theta
from verify.operations.filter.truth import digit_sums, whole
from verify.operations.filter.truth.cone import Window, search
from verify.operations.filter.truth.precise import HORNER, Rule, in_arb, in_mpmath

# Costs, where a multiply-add in Arb at the audit's precisions is 1.
_MPMATH_COST = 5
_REFINED_COST = 2
_QUOTIENT_COST = 2
_INTEGER_COST = 1 / 8
_SLOW_BITS = 2048  # This many extra bits of precision double the cost.
_BALL_COST = 40  # Of turning a refined element into words.

Sample = tuple[Indices, Indices]  # Rows and columns.

WANTED_BITS, _DIGITS = 200, 10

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
    channels = max(problem.widths[0], problem.channels)
    per_row = _QUOTIENT_COST + _INTEGER_COST * min(problem.polynomial.numerators.shape[1:])
    levels: list[Indices] = []
    step = work = entries = 0.0  # At level d, `work` is that of evaluating to degree d.
    for level in search(pencil, rows):
        step += channels * (per_row * len(level) + per_entry * entries)
        work += step
        if work > budget and len(levels) >= least:
            break
        levels.append(level)
        if len(levels) > depth:
            break
        entries = float((pencil.indptr[level + 1] - pencil.indptr[level]).sum())
    return levels


class Terms(NamedTuple):
    """A polynomial for the truth."""

    problem: Filter
    beyond: Sequence[Decimal]  # For each part, what it leaves out of any element.


def audit(
    whole_terms: Terms,
    cut: Callable[[int], Terms],
    sizes: Objects,
    theta: Theta,
    sample: Sample,
    backend: Backend,
    budget: float,
    rule: Rule = HORNER,
) -> list[AuditedRows]:
    """`cut` gives the terms for a depth. Bits are counted against `sizes`, which bound each part's
    elements on the sampled rows.
    """
    (rows, columns), problem = sample, whole_terms.problem
    given = theta, rows, backend, budget, rule
    if not problem.polynomial.is_scalar or len(columns) == problem.channels:
        parts = _audit(whole_terms, cut, sizes, *given)
        return [p._replace(bounds=[[row[n] for n in columns] for row in p.bounds]) for p in parts]

    def narrowed(terms: Terms) -> Terms:
        """Scalars keep the channels apart."""
        return terms._replace(problem=replace(terms.problem, values=problem.input.take(columns, 1)))

    return _audit(narrowed(whole_terms), lambda m: narrowed(cut(m)), sizes[..., columns], *given)


def _audit(
    whole_terms: Terms,
    cut: Callable[[int], Terms],
    sizes: Objects,
    theta: Theta,
    rows: Indices,
    backend: Backend,
    budget: float,
    rule: Rule,
) -> list[AuditedRows]:
    """In Arb if the rows' cones are affordable, or else in digits, or else on cut cones."""
    problem = whole_terms.problem
    degree = problem.polynomial.degree
    share = budget / 3 / _slowness(rule, degree)
    levels = _cone(problem, rows, degree + 1, share, least=2)
    if len(levels) == degree + 2:
        return _on_cones(whole_terms, sizes, theta, levels, share, rule)
    usual = cut(0).problem.polynomial.degree
    found = _in_digits(whole_terms, usual, sizes, theta, rows, backend, budget, rule)
    if found and all(own.proved_bits for own in found):
        return found
    levels = levels[: usual + 2]
    return _on_cones(cut(len(levels) - 2), sizes, theta, levels, share, rule)


def cut_terms(problem: Filter, tails: Objects, depth: int) -> Terms:
    """`tails` are the planner's."""
    return Terms(problem, [UP.multiply(own, problem.input_norm.high) for own in tails[:, depth]])


def as_sizes(magnitudes: Floats, scale: int) -> Objects:
    """From finite numbers that are times 2**scale."""
    found: Objects = np.asarray(np.frompyfunc(Fraction, 1, 1)(magnitudes)) / (1 << scale)
    return found


def _on_cones(
    terms: Terms, sizes: Objects, theta: Theta, levels: list[Indices], share: float, rule: Rule
) -> list[AuditedRows]:
    """Twice in Arb and once in mpmath, each with this share of the budget."""
    problem, depth = terms.problem, len(levels) - 2
    window, is_whole = Window.checked(problem.pencil, levels), depth == problem.polynomial.degree
    narrow = in_arb(problem, theta, window, depth, 0, BITS[0], rule)
    wide = in_arb(problem, theta, window, depth, 1, BITS[1], rule)
    second = _second_opinion(problem, theta, levels[0], depth, share / _MPMATH_COST, rule)
    cone = Cone(depth, is_whole, [len(level) for level in levels[:-1]], window.digest(depth))

    results = []
    for part in range(problem.parts):
        apart = difference(narrow[part], wide[part], sizes[part], "Arb's two windows")
        checked = second.shape[1]
        difference(second[part], wide[part, :checked], sizes[part, :checked], "Arb and mpmath")
        bounds, bits = _bounds(wide[part], terms.beyond[part], sizes[part])
        results.append(AuditedRows(bounds, list(BITS), bits, apart, checked, cone))
    return results


def _in_digits(
    terms: Terms,
    witnessed: int,
    sizes: Objects,
    theta: Theta,
    rows: Indices,
    backend: Backend,
    budget: float,
    rule: Rule,
) -> list[AuditedRows]:
    """Radii grow as the recurrence in absolute values does, so a second run may need more digits.

    It is empty if the budget affords none. A witness gets the states up to that degree.
    """
    problem, count, found = terms.problem, _DIGITS, list[AuditedRows]()
    again, steps = whole.retaken(problem, rows)
    kept = np.concatenate([rows, whole.neighbours(problem, again)])
    while count <= digit_sums.MOST_DIGITS:
        if (budget := budget - whole.cost(problem, len(rows), count)) < 0:
            break
        run = whole.run(problem, theta, rule.recurrence, kept, backend, count)
        whole.require_steps(problem, theta, rule.recurrence, run, again, steps)
        spans = whole.sums(problem, rule.recurrence, run, rows)
        record = WholeGraph(count * digit_sums.BITS, len(again), len(steps))
        found = [
            AuditedRows(bounds, BITS[1:], bits, 0.0, len(again), None, record)
            for bounds, bits in map(_bounds, spans, terms.beyond, sizes)
        ]
        found[0] = found[0]._replace(steps=whole.evidence(problem, run, int(again[0]), witnessed))
        widest = max((high - low) / size for (low, high), size in zip(spans.flat, sizes.flat))  # noqa: B905
        if (lacking := int(widest * 2**WANTED_BITS).bit_length()) == 0:
            break
        count += -(-lacking // digit_sums.BITS) + 1
    return found


def _bounds(spans: Objects, beyond: Decimal, sizes: Objects) -> tuple[list[list[Span]], int]:
    """With the terms that are left out, and the bits that they prove."""
    rows = zip(spans, sizes, strict=True)
    found = [list(map(_widened, own, itertools.repeat(beyond), most)) for own, most in rows]
    return found, proved_bits(found, sizes)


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
    """The terms that are left out are bounded by their norm, and by the magnitude."""
    spread = size if math.isinf(bound := float_above(beyond)) else min(Fraction(bound), size)
    return span[0] - spread, span[1] + spread


def affordable_window(problem: Filter, rows: Indices, budget: float) -> Window | None:
    """The rows' whole cone, if one evaluation on it is within the budget."""
    levels = _cone(problem, rows, problem.polynomial.degree, budget)
    is_whole = len(levels) > problem.polynomial.degree
    return Window.checked(problem.pencil, levels) if is_whole else None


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
