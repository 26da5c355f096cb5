"""Bounds in the Frobenius norm on what execution in the declared arithmetic adds to the error.

A pair holds a bound for the value and one for the derivative. Pairs multiply like the blocks of
[[B, 0], [E, B]]. docs/error-analysis/allowance.md has the proofs. Call inside `upward()`.
"""

import functools
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from verify.numerics.arrays import Objects, sparse
from verify.numerics.outward import ONE, ZERO, frobenius, root
from verify.operations.filter.plan.coefficients import Norms
from verify.operations.filter.plan.majorant import Majorant
from verify.operations.filter.plan.underflow import (
    UnderflowCharges,
    entry_losses,
    underflow_charges,
)
from verify.operations.filter.polynomial import Polynomial
from verify.operations.filter.problem import Filter


def pair(value: Decimal = ZERO, derivative: Decimal = ZERO) -> Objects:
    return np.array([value, derivative], dtype=object)


def times(a: Objects, b: Objects) -> Objects:
    return pair(a[0] * b[0], a[1] * b[0] + a[0] * b[1])


def inner(a: Objects, b: Objects) -> Objects:
    """The sum of the products of two rows of pairs, which are not empty."""
    return pair(a[0] @ b[0], a[1] @ b[0] + a[0] @ b[1])


class Errors(NamedTuple):
    """Each is a pair: a bound for the value, and one for the derivative."""

    encoding: Objects  # Over the norm of X.
    rounding: Objects  # Over the norm of X.
    underflow: Objects  # Absolute.


class _Stage(NamedTuple):
    """What one polynomial's evaluation depends on."""

    powers: Objects
    product_error: Objects  # Of a product with the operator, over the norm of the other factor.
    signed: Objects  # These two bound the exact coefficients and the rounded ones.
    absolute: Objects
    g: Decimal
    summed: Decimal  # Gamma of the sum over all powers.
    charges: UnderflowCharges


def execution_errors(
    problem: Filter, stages: Sequence[tuple[Polynomial, Norms]], powers: Objects, step: Objects
) -> Errors:
    """Bound the errors of the stages run in turn, to any degree and in any allowed order."""
    x = problem.input_norm.high
    longest = problem.kept("most roundings", lambda: int(problem.roundings().max()))
    each_part = pair(ONE, ONE if problem.parts == 2 else ZERO)
    each_element = root(Decimal(problem.rows * max(problem.widths))) * each_part
    stored = each_element * Decimal(problem.arithmetic.underflow(problem.storage))
    in_x, in_operator = problem.input_loss, problem.kept("loss", lambda: _operator_loss(problem))
    size, encoding, rounding = pair(ONE), pair(), pair()
    underflow = pair(ZERO if in_x is None else frobenius(in_x).high)
    for number, (polynomial, norms) in enumerate(stages):
        own, held = powers[:, : polynomial.degree + 1], size + encoding + rounding
        (g, spread), summed = problem.step_cost(longest, polynomial), problem.sum_cost(polynomial)
        stage = _Stage(
            own,
            g * step + (1 + g) * in_operator,
            norms.signed + norms.encoding,
            norms.absolute + norms.encoding,
            g,
            summed.gamma,
            underflow_charges(problem, polynomial, max(held * x + underflow)),
        )
        key = number, len(stages), g, spread, summed, tuple(stage.charges.horner)
        make = functools.partial(_of_a_stage, problem, stage, spread, summed.spread, each_element)
        relative, absolute = problem.kept_last("roundings of a stage", key, make)
        gain, encoded = own @ norms.signed, own @ norms.encoding
        lost = pair() + (own * stage.signed)[:, stage.charges.live :].sum(axis=1)

        carried = times(gain + encoded + relative + lost, underflow)
        underflow = carried + times(lost, held * x) + absolute + stored
        encoding = times(gain, encoding) + times(encoded, held)
        rounding = times(gain, rounding) + times(relative, held)
        size = times(gain, size)
    return Errors(encoding, rounding, underflow)


def _of_a_stage(
    problem: Filter, stage: _Stage, spread: Decimal, of_the_sum: Decimal, elements: Objects
) -> tuple[Objects, Objects]:
    """Its error over the norm of its input, and what underflow adds."""
    relative, absolute = _horner(stage, ONE, pair()), spread * _horner(stage, ZERO, elements)
    if problem.order == "horner":
        return relative, absolute
    in_powers = max(spread, of_the_sum) * _ascending(stage, ZERO, elements)
    return np.maximum(relative, _ascending(stage, ONE, pair())), np.maximum(absolute, in_powers)


def _operator_loss(problem: Filter) -> Objects:
    """Bounds the norms of what the entries of A + theta E and of E lose to underflow."""
    losses, (indptr, indices, _, _) = pair(), problem.pencil
    for theta in problem.thetas:
        for part, data in enumerate((entry_losses(problem, theta) or ())[: problem.parts]):
            losses[part] = max(losses[part], Majorant.of(sparse(data, indices, indptr)).norm())
    return losses


def _horner(stage: _Stage, x: Decimal, elements: Objects) -> Objects:
    """Step k adds an error delta_k, which reaches the result through B^k."""
    count = len(stage.signed)
    deltas, sources = np.full((2, count), ZERO), np.full((2, count), ZERO)
    state = pair()
    for k in reversed(range(count)):
        fresh = pair(stage.absolute[k] * x) + (1 + stage.g) * stage.charges.horner[k] * elements
        deltas[:, k] = times(stage.product_error, state) + stage.g * fresh
        sources[:, k] = pair(stage.signed[k] * x) + deltas[:, k]
        state = inner(stage.powers[:, : count - k], sources[:, k:])
    return inner(stage.powers, deltas)


def _ascending(stage: _Stage, x: Decimal, elements: Objects) -> Objects:
    """Forming B^k X adds an error delta_k, which reaches B^j X through B^(j - k)."""
    deltas, power = np.full((2, len(stage.signed)), ZERO), pair(x)
    charge = stage.charges.anywhere * elements
    total = stage.summed * (stage.absolute[0] * power + (1 + stage.summed) * charge)
    for k in range(1, len(stage.signed)):
        deltas[:, k] = times(stage.product_error, power) + stage.g * (1 + stage.g) * charge
        error = inner(stage.powers[:, :k], deltas[:, k:0:-1])
        power = stage.powers[:, k] * x + error
        total += stage.signed[k] * error + stage.summed * stage.absolute[k] * power
    result: Objects = total
    return result
