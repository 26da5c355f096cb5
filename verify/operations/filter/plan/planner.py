"""Fixes the degree, and bounds the whole error in norm."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from verify.numerics.arrays import Indices, Objects
from verify.numerics.outward import upward
from verify.operations.filter.plan.coefficients import coefficient_norms, suffix_sums
from verify.operations.filter.plan.growth import Growth, PowerBounds, bound_powers, step_norms
from verify.operations.filter.plan.rounding import Errors, execution_errors
from verify.operations.filter.plan.scales import Way, schedules
from verify.operations.filter.problem import Filter


@dataclass(frozen=True, eq=False)
class Choice:
    """The degree that one bound on the powers would choose, with its tails."""

    growth: Growth
    degree: int
    tails: Objects  # [part, m] bounds the terms above degree m, over the norm of X.

    @property
    def tail(self) -> Objects:
        return self.tails[:, self.degree]


@dataclass(frozen=True, eq=False)
class Decision:
    problem: Filter
    choices: list[Choice]
    chosen: Choice
    kappa: Decimal
    sizes: Objects  # Bounds on the coefficients' norms.
    tails: Objects  # By the best bound on each power.
    errors: Errors
    norm_allowances: Objects  # The total for value and derivative, not divided by the norm of X.
    scales: list[Indices]  # The truth's exponent at each step: of the product, then of each stage.

    @property
    def scale(self) -> int:
        """The truth is computed times 2 to this power."""
        return int(self.scales[0][0])

    @property
    def degree(self) -> int:
        return self.chosen.degree


def decide(problem: Filter) -> Decision:
    with upward():
        ways, bounds, choices, tails = problem.kept_last("choices", (), lambda: _choices(problem))
        sizes, least = ways[0][0][1].signed, bounds.least()
        chosen = min(choices, key=lambda choice: (choice.degree, max(choice.tail)))

        terms = problem.magnitudes
        step = step_norms(terms) if problem.has_repeats else bounds.step
        found = [execution_errors(terms, way, least, step) for way in ways]
        errors = Errors(*(np.maximum.reduce(kind) for kind in zip(*found, strict=True)))
        relative = tails[:, chosen.degree] + errors.encoding + errors.rounding
        allowances = relative * problem.input_norm.high + errors.underflow
        scales = schedules(problem, ways, bounds.least("power"))
    return Decision(
        problem, choices, chosen, bounds.kappa, sizes, tails, errors, allowances, scales
    )


def _choices(problem: Filter) -> tuple[list[Way], PowerBounds, list[Choice], Objects]:
    """All that is decided without the input."""
    product = problem.polynomial
    ways: list[Way] = [[(product, coefficient_norms(product, problem.arithmetic))]]
    if len(problem.stages) > 1:
        ways.append([(s, coefficient_norms(s, problem.arithmetic)) for s in problem.stages])
    # A stage of zeros leaves a product of lower degree than the other stages.
    degree = max(p.degree for way in ways for p, _ in way)
    bounds = problem.kept(("powers", degree), lambda: bound_powers(problem, degree))
    sizes = ways[0][0][1].signed
    choices = [_choose(problem, growth, sizes) for growth in bounds.growths]
    return ways, bounds, choices, suffix_sums(bounds.least()[:, : len(sizes)] * sizes)


def _choose(problem: Filter, growth: Growth, sizes: Objects) -> Choice:
    """The least degree whose tail is within the budget, for value and derivative alike."""
    tails = suffix_sums(growth.powers[:, : len(sizes)] * sizes)
    degree = next(m for m in range(len(sizes)) if max(tails[:, m]) <= problem.truncation)
    return Choice(growth, degree, tails)
