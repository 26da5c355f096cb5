"""Fixes a series' basis and degree, and bounds the whole error in norm."""

import functools
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from verify.errors import InputError
from verify.numerics.arrays import Objects
from verify.numerics.outward import LARGEST, ONE, rounded, upward
from verify.operations.filter import caps
from verify.operations.filter.plan.coefficients import Norms, coefficient_norms, suffix_sums
from verify.operations.filter.plan.rounding import Errors, pair
from verify.operations.filter.plan.scales import exponent_for
from verify.operations.filter.problem import Filter
from verify.operations.filter.series.plan.expansion import PAST_LIMIT, Expansion, expand
from verify.operations.filter.series.plan.growth import Growth, shown
from verify.operations.filter.series.plan.rectangle import NumericalRange
from verify.operations.filter.series.plan.regions import AMPLIFICATION, regions
from verify.operations.filter.series.plan.rounding import Step, execution, step_of
from verify.operations.filter.series.problem import Series
from verify.progress import working

TRUTH_BITS = 110  # A function's truth leaves out less than its two words can hold.
_LARGEST_SCALE = 900


class Choice(NamedTuple):
    """The degree that one region would choose, with its tails."""

    growth: Growth
    expansion: Expansion
    norms: Norms
    degree: int
    tails: Objects  # [part, m] bounds all that lies above degree m, over the norm of X.
    gain: Objects  # A pair that bounds the whole series likewise.


@dataclass(frozen=True, eq=False)
class Decision:
    problem: Series
    tried: list[tuple[Growth, Choice | str]]  # Each region, and its choice or why it has none.
    chosen: Choice
    plain: NumericalRange  # Of A, without balancing.
    step: Step
    errors: Errors
    norm_allowances: Objects
    may_overflow: bool
    scale: int  # The truth is computed times 2 to this power.

    @property
    def growth(self) -> Growth:
        return self.chosen.growth

    @property
    def degree(self) -> int:
        return self.chosen.degree

    @property
    def tails(self) -> Objects:
        return self.chosen.tails

    @functools.cached_property
    def whole(self) -> Filter:
        """The problem with all the coefficients of the truth, in the chosen basis."""
        return self.problem.with_terms(self.chosen.expansion.polynomial)


def decide(problem: Series) -> Decision:
    with upward(), working("Planning"):
        growths, plain = regions(problem)
        tried = [(growth, _choose(problem, growth)) for growth in growths]
        choices = [choice for _, choice in tried if isinstance(choice, Choice)]
        if not choices:
            raise InputError(_no_bound(problem, tried))
        most = min(choice.gain[0] for choice in choices) * AMPLIFICATION
        chosen = min((c for c in choices if c.gain[0] <= most), key=lambda c: (c.degree, c.gain[0]))
        growth, polynomial = chosen.growth, chosen.expansion.polynomial
        _require_range(problem, growth)

        # A kernel may go beyond the planned degree, but only ours are judged on a function.
        count = chosen.degree + 1 if problem.function else None
        ways = [[(polynomial, Norms(*(kind[:count] for kind in chosen.norms)))]]
        if len(problem.stages) > 1:
            ways.append([(s, coefficient_norms(s, problem.arithmetic)) for s in problem.stages])
        step = step_of(problem, growth, polynomial.width)
        found, peaks = zip(*(execution(problem, growth, step, way) for way in ways), strict=True)
        errors = Errors(*map(np.maximum.reduce, zip(*found, strict=True)))
        relative = chosen.tails[:, chosen.degree] + errors.encoding + errors.rounding
        allowances = relative * problem.input_norm.high + errors.underflow
        may_overflow = max(peaks) > Decimal(problem.arithmetic.largest)

        size = Decimal(np.append(chosen.gain, chosen.norms.absolute.sum()).max())
        states = 4 * (polynomial.degree + 1) ** 2 * size * max(problem.input_norm.high, ONE)
        scale = min(exponent_for(max(*peaks, states)), _LARGEST_SCALE)
    return Decision(problem, tried, chosen, plain, step, errors, allowances, may_overflow, scale)


def _require_range(problem: Series, growth: Growth) -> None:
    centre, scale, _ = growth.basis
    if max(abs(centre) + scale, 2 * Fraction(max(problem.reach, 1.0)) / scale) > LARGEST / 2:
        raise InputError("the series' interval is beyond the range of binary64; scale the operator")


def _choose(problem: Series, growth: Growth) -> Choice | str:
    if problem.function:
        expansion = expand(problem.function, growth, rounded(problem.truncation), TRUTH_BITS)
    else:
        expansion = Expansion(problem.polynomial, pair())
    if isinstance(expansion, str):
        return expansion
    polynomial = expansion.polynomial
    norms, kappa = coefficient_norms(polynomial, problem.judged_arithmetic), growth.norm.kappa
    terms = growth.bounds(polynomial.degree) * norms.signed
    tails = (suffix_sums(terms) + expansion.remainder[:, None]) * kappa
    degree = next(m for m in range(terms.shape[1]) if max(tails[:, m]) <= problem.truncation)
    if problem.function and degree > caps.FUNCTION_DEGREE:
        return PAST_LIMIT
    return Choice(growth, expansion, norms, degree, tails, tails[:, 0] + terms[:, 0] * kappa)


def _no_bound(problem: Series, tried: list[tuple[Growth, Choice | str]]) -> str:
    assert problem.function
    reasons = {reason for _, reason in tried}
    extents = dict.fromkeys(growth.describe() for growth, _ in tried if not growth.balanced)
    where = f"what is proved of the operator is {'; '.join(extents)}"
    if PAST_LIMIT in reasons:
        change = "bring t nearer 0" if problem.function.key == "t" else "move the pole 1/alpha away"
        return (
            "no bound keeps the tail within the truncation at a degree of "
            f"{caps.FUNCTION_DEGREE:,} or less: {where}; raise 'truncation', or {change}"
        )
    if problem.function.key == "t":
        sign = ", or check its sign (heat on a Laplacian has t < 0)"
        advice = "bring t nearer 0" + (sign if problem.function.parameter > 0 else "")
        return f"no bound keeps exp(t A) within the range of binary64: {where}; {advice}"
    pole = shown(1 / problem.function.parameter)
    is_walk = problem.graph and problem.graph.transform == "random-walk"
    walk = ', or normalise the graph, as by transform = "random-walk"'
    return (
        f"no bound applies, since the pole 1/alpha = {pole} lies in every region: {where}; bring "
        "alpha nearer 0" + (" (PageRank's damping is like 0.85)" if is_walk else walk)
    )
