"""What execution in the declared arithmetic adds to a series' error. Call inside `upward()`.

Clenshaw's rule and the forward recurrence spread a step's error along the same products, in
opposite order, so one bound serves both. Pairs are as in the monomial filter's rounding.
"""

from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from verify.numerics.arrays import Objects
from verify.numerics.outward import ONE, ZERO, root, rounded
from verify.operations.filter.plan.coefficients import Norms
from verify.operations.filter.plan.rounding import Errors, pair, times
from verify.operations.filter.plan.underflow import underflow_gain
from verify.operations.filter.polynomial import Polynomial
from verify.operations.filter.series.plan.growth import Growth
from verify.operations.filter.series.problem import Series

# The roundings that a term meets in a step, beyond those of the sums: its entry, the centre, the
# scale and its reciprocal; their products and differences; and one to spare for the divisions.
_STEP = 10
_DIRECTION_STORES = 4


class Step(NamedTuple):
    """A computed S errs by at most g times `envelope` in norm.

    By element the envelope is (|A| + |theta| |E|) / scale, plus `raised` at each entry, plus
    `diagonal` times I.
    """

    g: Decimal
    raised: Decimal
    diagonal: Decimal
    envelope: Objects  # A pair of bounds on its norm, and on that of its derivative.
    loss: Decimal  # The most that one operation loses to underflow.
    step_loss: Decimal  # The most that one element loses to underflow in a whole step.


def step_of(problem: Series, growth: Growth, width: int) -> Step:
    arithmetic, basis, norm = problem.judged_arithmetic, growth.basis, growth.norm
    sums = int(problem.roundings().max()) + width + 2 + _STEP
    stores = _STEP + (_DIRECTION_STORES if problem.parts == 2 else 0) + problem.stores_of_repeats
    terms, slope = problem.magnitudes, growth.slope
    if problem.has_repeats and terms.direction is not None:
        slope = norm.of_matrix(terms.direction) * rounded(1 / basis.scale)
    g, inverse = arithmetic.gamma(sums, stores), rounded(1 / basis.scale)
    loss = Decimal(arithmetic.worst_underflow)
    gain = max(ONE, 2 * inverse) * underflow_gain(terms)

    # The centre and the scale are made from rounded ends, and 1 / scale may underflow.
    moved = Fraction(0) if problem.function else _moved(problem) + Fraction(loss)
    map_error = rounded(moved / (basis.scale - moved)) + 2 * loss * rounded(basis.scale)
    whole = (1 + g) * (1 + map_error) - 1
    raised = 4 * loss * gain * (1 + whole) / whole
    diagonal = rounded(abs(basis.centre)) * inverse + (1 + whole) * map_error / whole
    cancelled = _cancelled(problem, stores) * (1 + whole)
    pencil = terms.pencil.envelope(problem.reach)
    raised_norm = raised * norm.of_pattern(pencil)
    of_value = norm.of_matrix(pencil) * inverse + diagonal + raised_norm + cancelled / whole
    envelope = pair(of_value, slope + raised_norm if problem.parts == 2 else ZERO)
    # With the series in absolute values P, an element errs by (1 + G) P(envelope + cancelled) -
    # P(envelope), where G >= (degree + 2) g. P is convex, so that is within G P(envelope + this).
    if cancelled:
        diagonal += cancelled + cancelled / whole / (problem.polynomial.degree + 2)
    step_loss = (2 * sums + stores) * loss * gain * (1 + whole)
    return Step(whole, raised, diagonal, envelope, loss, step_loss)


def _cancelled(problem: Series, stores: int) -> Decimal:
    """The extra error on S's diagonal if it is formed as (A - a) / scale - 1.

    The larger terms are added to a finished sum, so they meet only the step's own roundings.
    """
    if not (basis := problem.basis):
        return ZERO
    more = (abs(basis.interval[0]) - abs(basis.centre)) / basis.scale + 1
    return rounded(more) * problem.arithmetic.gamma(_STEP, stores)


def _moved(problem: Series) -> Fraction:
    """Bounds how far rounding the ends moves their mean, and half their difference."""
    assert problem.basis
    kinds, found = problem.arithmetic.formats, Fraction(0)
    for end in problem.basis.interval:
        near = np.array([float(end)])
        if float(end) != end or not all(kind.holds(near) for kind in kinds):
            found += abs(end) * sum(Fraction(kind.unit) for kind in kinds)
        if problem.arithmetic.flush or abs(end) < problem.arithmetic.tiny:
            found += min(abs(end), Fraction(problem.arithmetic.worst_underflow))
    return found / 2 * (1 + Fraction(1, 128))  # One rounding may follow another.


def _drifts(growth: Growth, step: Step, exact: Objects) -> Objects:
    """Bounds on the errors of the computed P_k X, over N(X), given bounds on the exact ones.

    Step j errs by g (2 envelope |T_(j-1)| + |delta| |T_(j-2)|), which reaches step k through
    U_(k-j). Since U_n = 2 P_n + delta U_(n-2), that convolution is three running sums. Where one
    number bounds every U_n, a value's drift is also within that times the sum of the steps' errors.
    """
    r, delta = growth.radius, rounded(abs(growth.basis.delta))
    step_error = 2 * step.g * step.envelope
    found, twice, slope = np.full((2, exact.shape[1] + 1), ZERO), 2 * growth.lead * r, growth.slope
    held = [pair(), exact[:, 0]]  # A column of zeros stands last in `found`, for k = -1.
    once, double, triple, before = pair(), ZERO, ZERO, ZERO
    drifts, level, summed = found[:, :-1].copy(), growth.second_kind(exact.shape[1]), ZERO
    for k in range(1, exact.shape[1]):
        fresh = times(step_error, held[1]) + step.g * delta * held[0]
        found[:, k] = fresh + twice * once + delta * found[:, k - 2]
        found[1, k] += 2 * slope * (triple + r * before)
        once = r * once + fresh
        double = r * double + once[0]
        before, triple = triple, r * triple + double
        summed += fresh[0]
        drifts[:, k] = min(found[0, k], level * summed), found[1, k]
        held = [held[1], exact[:, k] + drifts[:, k]]
    return drifts


def summing(problem: Series, step: Step, polynomial: Polynomial) -> Decimal:
    """The relative error of a term C_k P_k X beyond its P_k's."""
    if problem.order == "horner" or problem.function:
        return step.g
    return (1 + step.g) * (1 + problem.sum_cost(polynomial).gamma) - 1


def execution(
    problem: Series, growth: Growth, step: Step, stages: Sequence[tuple[Polynomial, Norms]]
) -> tuple[Errors, Decimal]:
    """Bound the errors of the stages run in turn, each to the length of its norms or less.

    Also returns the peak: no correct kernel holds a larger number.
    """
    kappa, x = growth.norm.kappa, problem.input_norm.high
    each_part = pair(ONE, ONE if problem.parts == 2 else ZERO)
    ones = kappa * root(Decimal(problem.rows * max(problem.widths))) * each_part
    size, encoding, rounding, underflow, peak = pair(kappa), pair(), pair(), pair(), ZERO
    for polynomial, norms in stages:
        count = len(norms.signed)
        exact, held = growth.bounds(count - 1), size + encoding + rounding
        drifts, term = _drifts(growth, step, exact), summing(problem, step, polynomial)
        computed, absolute = exact + drifts, norms.absolute + norms.encoding
        gain, encoded = exact @ norms.signed, exact @ norms.encoding
        relative = drifts @ (norms.signed + norms.encoding) + term * (computed @ absolute)

        # A computed U_n is at most twice the sum of the computed P_j up to n. So is the exact one,
        # and both drift by one linear rule, which either bound of `_drifts` exceeds.
        reached = np.cumsum(computed, axis=1)
        spread = reached[:, -1] + pair(Decimal(count))
        spread += (1 + term) * (reached @ (absolute * (3 * np.arange(1, count + 1, dtype=object))))
        lost = times(spread, step.step_loss * (1 + term) * ones)
        states = (1 + term) * (1 + absolute.sum()) * times(2 * reached[:, -1], held * x + underflow)
        peak = max(peak, max(states + 2 * count * lost))

        underflow = times(gain + encoded + relative, underflow) + lost
        encoding = times(gain, encoding) + times(encoded, held)
        rounding = times(gain, rounding) + times(relative, held)
        size = times(gain, size)

    if problem.judged_arithmetic != problem.arithmetic:  # The result is rounded to its storage.
        unit = Decimal(problem.storage.unit)
        rounding += unit * (size + encoding + rounding)
        stored = Decimal(problem.arithmetic.underflow(problem.storage))
        underflow = (1 + unit) * underflow + stored * ones
    scale = rounded(growth.basis.scale)
    factors = max(ONE, scale) * (2 + 4 * sum(step.envelope)) * underflow_gain(problem.magnitudes)
    peak = max(max(peak, ONE) * factors, 4 / scale)
    return Errors(encoding, rounding, underflow), peak
