"""What underflow can cost in the declared arithmetic. See docs/error-analysis/allowance.md."""

from decimal import Decimal
from typing import NamedTuple

import numpy as np

from verify.numerics.arrays import Floats, Objects
from verify.numerics.formats import Format
from verify.numerics.outward import ONE, ZERO, above, upward
from verify.operations.filter.plan.coefficients import suffix_sums
from verify.operations.filter.polynomial import Polynomial
from verify.operations.filter.problem import Filter, Theta


class UnderflowCharges(NamedTuple):
    """A step's underflow is at most one of these, times both factors of the step's `Cost`."""

    horner: Objects  # For each step.
    powers: Objects  # For forming each power, times the coefficients that then multiply it.
    anywhere: Decimal
    live: int  # The terms from this degree up may underflow to zero entirely.


def underflow_charges(
    problem: Filter, polynomial: Polynomial, largest_input: Decimal
) -> UnderflowCharges:
    """Above some step, a whole row of products |C| |X| stays under half the least subnormal.

    There a state in that format holds only zeros. Those terms are lost whole, which is far less
    than a charge for underflow carried through A^k. A rounded number is at most twice the true.
    """
    arithmetic = problem.arithmetic
    with upward():
        rows = polynomial.sizes * (2 * polynomial.width)

        def live_in(kind: Format) -> int:
            alive = np.flatnonzero(rows * (8 * largest_input) > Decimal(kind.eta))
            return int(alive[-1]) + 1 if len(alive) else 0

        gain = underflow_gain(problem)
        horner, anywhere = np.full(len(rows), ZERO), ZERO
        for kind in arithmetic.formats:
            charge, live = arithmetic.underflow_scale(kind) * gain, slice(live_in(kind))
            horner[live] = [max(charged, charge) for charged in horner[live]]
            anywhere = max(anywhere, charge)
        powers = suffix_sums(rows) * (ZERO if problem.order == "horner" else anywhere)
    return UnderflowCharges(horner, powers, anywhere, min(map(live_in, arithmetic.formats)))


def underflow_gain(problem: Filter) -> Decimal:
    """Bound what later multiplies an underflow: theta for one in E Y, and E in theta Y."""
    if not problem.reach:
        return ONE
    return max(ONE, Decimal(problem.reach), Decimal(np.abs(problem.pencil.e).max(initial=0)))


def entry_losses(problem: Filter, theta: Theta) -> tuple[Floats, Floats] | None:
    """Bound the absolute part of the error of each entry of A + theta E, and of E."""
    arithmetic, (_, _, a, e) = problem.arithmetic, problem.pencil
    in_b, in_e = (np.zeros(len(v)) if (x := arithmetic.loss(v)) is None else x for v in (a, e))
    if theta.value and len(e):
        (high, low, rest), size = theta.words(), theta.size()
        in_theta = min(size, arithmetic.exposure(np.array([high]), bool(low or rest))[0])
        with np.errstate(over="ignore"):
            # The product and the sum may underflow. Where theta e is large, u times it covers them.
            product, formed = size * np.abs(e), np.zeros(len(e))
            for kind in arithmetic.formats:
                exposed = (e != 0) & (product <= 2 * float(arithmetic.underflow_scale(kind)))
                np.maximum(formed, 2 * arithmetic.underflow(kind), out=formed, where=exposed)
            moved = (e != 0) & ((in_e != 0) | (formed != 0) | (in_theta != 0))
            extra = above(2 * size * in_e[moved] + in_theta * np.abs(e[moved]))
            in_b[moved] = above(in_b[moved] + extra + formed[moved])
    return (in_b, in_e) if in_b.any() or in_e.any() else None
