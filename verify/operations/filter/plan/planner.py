"""Fixes the degree, and bounds the whole error in norm."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from verify.arithmetic.outward import ONE, ZERO, upward
from verify.arrays import Objects
from verify.operations.filter.plan.coefficients import Norms, coefficient_norms, suffix_sums
from verify.operations.filter.plan.growth import Geometry, Growth, survey
from verify.operations.filter.plan.rounding import Errors, execution_errors, inner, pair, times
from verify.operations.filter.polynomial import Polynomial
from verify.operations.filter.problem import Filter

# The truth is computed times a power of two that brings its largest state near 2^800. That keeps
# second words and radii clear of underflow, for all but the widest ranges.
_PEAK_EXPONENT = 800
_LARGEST_SCALE = 900


@dataclass(frozen=True, eq=False)
class Choice:
    """What one bound alone would choose."""

    growth: Growth
    degree: int
    tail: Objects  # A pair.


@dataclass(frozen=True, eq=False)
class Decision:
    choices: list[Choice]
    chosen: Choice
    kappa: Decimal
    tails: Objects  # [part, m] bounds the terms above degree m, over the norm of X.
    errors: Errors
    norm_allowances: Objects  # A pair: the total, not divided by the norm of X.
    scale: int

    @property
    def degree(self) -> int:
        return self.chosen.degree


def decide(problem: Filter) -> Decision:
    with upward():
        product = problem.polynomial
        ways = [[(product, coefficient_norms(product))]]
        if len(problem.stages) > 1:
            ways.append([(stage, coefficient_norms(stage)) for stage in problem.stages])
        # A stage of zeros leaves a product of lower degree than the other stages.
        geometry = survey(problem, max(p.degree for way in ways for p, _ in way))
        sizes, least = ways[0][0][1].signed, geometry.least()

        choices = [_choose(problem, growth, sizes) for growth in geometry.growths]
        chosen = min(choices, key=lambda choice: (choice.degree, max(choice.tail)))
        tails = suffix_sums(least[:, : len(sizes)] * sizes)

        found = [execution_errors(problem, way, least, geometry.step) for way in ways]
        errors = Errors(*(np.maximum.reduce(kind) for kind in zip(*found, strict=True)))
        relative = tails[:, chosen.degree] + errors.encoding + errors.rounding
        allowances = relative * problem.input_norm.high + errors.underflow
        peak = max(_peak(problem, way, geometry) for way in ways)
    return Decision(choices, chosen, geometry.kappa, tails, errors, allowances, _scale(peak))


def _choose(problem: Filter, growth: Growth, sizes: Objects) -> Choice:
    """The least degree whose tail is within the budget, for value and derivative alike."""
    tails = suffix_sums(growth.powers[:, : len(sizes)] * sizes)
    degree = next(m for m in range(len(sizes)) if max(tails[:, m]) <= problem.truncation)
    return Choice(growth, degree, tails[:, degree])


def _peak(problem: Filter, way: Sequence[tuple[Polynomial, Norms]], geometry: Geometry) -> Decimal:
    """A bound on every coefficient, and on every Horner state of absolute values."""
    powers = geometry.least("power")
    size, peak = pair(problem.input_norm.high), ZERO
    for _, norms in way:
        count = len(norms.absolute)
        sources = np.array([norms.absolute, [ZERO] * count], dtype=object)
        states = [inner(powers[:, : count - k], sources[:, k:]) for k in range(count)]
        size = times(np.maximum.reduce(states), np.maximum(size, pair(ONE)))
        peak = max(peak, *size)
    return peak


def _scale(peak: Decimal) -> int:
    exponent = math.ceil((peak.adjusted() + 1) * math.log2(10)) if peak else 0
    return min(max(_PEAK_EXPONENT - exponent, 0), _LARGEST_SCALE)
