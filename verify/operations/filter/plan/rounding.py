"""Bounds in the Frobenius norm on what binary64 execution adds to the error.

A pair holds a bound for the value and one for the derivative. Pairs multiply like the blocks of
[[B, 0], [E, B]]. docs/allowance.md has the proofs. Call inside `upward()`.
"""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from verify.arithmetic.outward import ETA, ONE, ZERO, gamma, root
from verify.arrays import Objects
from verify.operations.filter.plan.coefficients import Norms, live_steps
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
    """Pairs."""

    encoding: Objects  # Over the norm of X.
    rounding: Objects  # Over the norm of X.
    underflow: Objects  # Absolute.


class _Stage(NamedTuple):
    """What one polynomial's evaluation depends on."""

    powers: Objects
    step: Objects
    signed: Objects  # These two bound the exact coefficients and the rounded ones.
    absolute: Objects
    g: Decimal
    summed: Decimal  # Gamma of the sum over all powers.
    live: int


def execution_errors(
    problem: Filter, stages: Sequence[tuple[Polynomial, Norms]], powers: Objects, step: Objects
) -> Errors:
    """For the stages run in turn, each to any degree and in any order that the problem allows."""
    x, longest = problem.input_norm.high, int(problem.roundings().max())
    each_element = (
        root(Decimal(problem.input.size)) * Decimal(ETA) * max(ONE, Decimal(problem.reach))
    )
    size, encoding, rounding, underflow = pair(ONE), pair(), pair(), pair()
    for polynomial, norms in stages:
        count, terms = longest + polynomial.width + 2, polynomial.numerators[:, 0].size + 2
        own = powers[:, : polynomial.degree + 1]
        held = size + encoding + rounding
        stage = _Stage(
            own,
            step,
            norms.signed + norms.encoding,
            norms.absolute + norms.encoding,
            gamma(count),
            gamma(terms),
            live_steps(polynomial, max(held * x + underflow)),
        )
        spill = pair(each_element, each_element * (problem.parts - 1))
        relative, absolute = _horner(stage, ONE, pair()), _horner(stage, ZERO, spill * count)
        if problem.order == "horner-or-powers":
            relative = np.maximum(relative, _ascending(stage, ONE, pair()))
            absolute = np.maximum(absolute, _ascending(stage, ZERO, spill * count) + spill * terms)
        gain, encoded = own @ norms.signed, own @ norms.encoding
        lost = pair() + (own * stage.signed)[:, stage.live :].sum(axis=1)

        carried = times(gain + encoded + relative + lost, underflow)
        underflow = carried + times(lost, held * x) + absolute + spill
        encoding = times(gain, encoding) + times(encoded, held)
        rounding = times(gain, rounding) + times(relative, held)
        size = times(gain, size)
    return Errors(encoding, rounding, underflow)


def _horner(stage: _Stage, x: Decimal, spill: Objects) -> Objects:
    """Step k adds an error delta_k, which reaches the result through B^k."""
    count = len(stage.signed)
    deltas, sources = np.full((2, count), ZERO), np.full((2, count), ZERO)
    state = pair()
    for k in reversed(range(count)):
        deltas[:, k] = stage.g * (times(stage.step, state) + pair(stage.absolute[k] * x))
        if k < stage.live:
            deltas[:, k] += spill
        sources[:, k] = pair(stage.signed[k] * x) + deltas[:, k]
        state = inner(stage.powers[:, : count - k], sources[:, k:])
    return inner(stage.powers, deltas)


def _ascending(stage: _Stage, x: Decimal, spill: Objects) -> Objects:
    """Forming B^k X adds an error delta_k, which reaches B^j X through B^(j - k)."""
    deltas, power = np.full((2, len(stage.signed)), ZERO), pair(x)
    total = stage.summed * stage.absolute[0] * power
    for k in range(1, len(stage.signed)):
        deltas[:, k] = stage.g * times(stage.step, power) + spill
        error = inner(stage.powers[:, :k], deltas[:, k:0:-1])
        power = stage.powers[:, k] * x + error
        total += stage.signed[k] * error + stage.summed * stage.absolute[k] * power
    result: Objects = total
    return result
