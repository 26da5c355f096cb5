"""How far a correct binary64 kernel can be from the truth, element by element.

docs/allowance.md states the assumptions and gives the proof. Results are times 2**scale.
"""

import math
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from verify.arithmetic.lanes import WIDTH, fma, item, load, splat, store
from verify.arithmetic.outward import (
    ETA,
    ONE,
    TINY,
    UNIT,
    above,
    float_above,
    gamma,
    two_to,
    upward,
)
from verify.arrays import Floats, Indices
from verify.backends.jit import compiled, over_rows
from verify.operations.filter.layout import coefficient_factor, input_factor, transposed
from verify.operations.filter.plan.coefficients import live_steps, suffix_sums
from verify.operations.filter.plan.planner import Decision
from verify.operations.filter.polynomial import Polynomial
from verify.operations.filter.problem import Filter, Theta
from verify.operations.filter.truth.enclosure import underflow_floor
from verify.operations.filter.truth.system import System
from verify.progress import track


class Allowance(NamedTuple):
    """Arrays over the system's rows."""

    error: Floats
    magnitude: Floats  # The polynomial in absolute values.
    overflow: bool


class _Planes(NamedTuple):
    magnitude: Floats
    error: Floats
    tail: Floats
    overflow: bool


def allowance(problem: Filter, decision: Decision, system: System, theta: Theta) -> Allowance:
    scale, none = decision.scale, np.empty((0, problem.channels))
    with np.errstate(over="ignore", invalid="ignore"), upward():

        def run(polynomial: Polynomial, x: Floats, x_error: Floats) -> _Planes:
            return _evaluate(problem, decision, system, theta, polynomial, x, x_error)

        magnitude, error, tail, overflow = run(problem.polynomial, np.abs(problem.input), none)
        for part, rows in enumerate(np.split(tail, problem.parts)):
            in_norm = decision.tails[part, decision.degree] * problem.input_norm.high
            np.fmin(rows, float_above(in_norm * two_to(scale)), out=rows)
        error += tail

        if len(problem.stages) > 1:
            x, x_error = np.abs(problem.input), none
            for stage in problem.stages:
                planes = run(stage, x, x_error)
                x, x_error = (above(np.ldexp(plane, -scale)) for plane in planes[:2])
                overflow |= planes.overflow
            error = np.maximum(error, planes.error)

        # No binary64 answer can be asked to come closer than half the least subnormal.
        error = above(error + math.ldexp(ETA, scale) / 2)
        error[np.isnan(error)] = np.inf
    return Allowance(error, magnitude.copy(), overflow or not np.isfinite(error).all())


def _evaluate(
    problem: Filter,
    decision: Decision,
    system: System,
    theta: Theta,
    polynomial: Polynomial,
    x: Floats,
    x_error: Floats,
) -> _Planes:
    """One polynomial, on an input that is at most `x` and is held within `x_error`."""
    scale, by_powers = decision.scale, problem.order == "horner-or-powers"
    largest = float(above(x.max() + x_error.max(initial=0.0)))
    live = polynomial.degree + 1
    if math.isfinite(largest):
        live = live_steps(polynomial, Decimal(largest))
    coefficients = transposed(_coefficient_planes(polynomial, scale, live))

    # Gamma(n) times this is at least n ETA, for n operations that each underflow by ETA / 2.
    spill = 2 * Decimal(TINY) * two_to(scale) * max(ONE, Decimal(theta.size()))
    weights = np.array([ONE * (k < live) for k in range(polynomial.degree + 1)], dtype=object)
    if by_powers:  # There, what underflows in B^k X is then multiplied by coefficients.
        sizes = np.abs(polynomial.words.high).max(axis=(1, 2)).tolist()
        weights += polynomial.width * suffix_sums(np.array(list(map(Decimal, sizes))))

    counts = problem.roundings() + (polynomial.width + 2)
    state, out = (np.empty((3, len(counts), problem.channels)) for _ in range(2))
    fixed = (system.indices, system.envelope, counts, x, x_error, 8 * underflow_floor(scale))
    overflow = False
    for k in track(range(polynomial.degree, -1, -1), "Deriving the allowance"):
        flags = (k == polynomial.degree, k > decision.degree)
        varying = (coefficients[k], float_above(spill * weights[k]), state, out, *flags)
        overflow |= any(over_rows(_step, system.indptr, 2 * problem.channels, *fixed, *varying))
        state, out = out, state
    del out

    magnitude, error, tail = state
    if by_powers:
        summed = float_above(gamma((polynomial.degree + 1) * polynomial.width + 2))
        error = above(error + summed * (magnitude + error + float_above(spill)))
    return _Planes(magnitude, error, tail, overflow)


def _coefficient_planes(polynomial: Polynomial, scale: int, live: int) -> Floats:
    """For each coefficient |C|, and the part of its error that is not relative to it."""
    size, words = polynomial.scaled_words(scale).magnitude(), polynomial.words
    subnormal = (np.abs(words.high) <= TINY) & ((words.low != 0) | (words.rest != 0))
    loss = np.where(subnormal, np.minimum(size, max(math.ldexp(ETA, scale) / 2, ETA)), 0.0)
    loss[live:] = size[live:]
    return np.stack([size, loss], axis=1)


@compiled
def _step(
    start: int,
    stop: int,
    indptr: Indices,
    indices: Indices,
    envelope: Floats,
    counts: Indices,
    x: Floats,
    x_error: Floats,
    floor: float,
    c: Floats,
    spill: float,
    state: Floats,
    out: Floats,
    first: bool,
    dropped: bool,
) -> bool:
    """One Horner step on the planes (magnitude, error, tail). Returns whether it overflowed.

    Everything here is a sum of non-negative products. No term meets more than 3 terms + 8
    roundings, which `growth` makes good, and `least` covers the products that underflow.
    """
    channels, width, zero = x.shape[1], c.shape[1], splat(0.0)
    plane, witness = out.shape[1] * channels, zero
    for row in range(start, stop):
        begin = item(indptr, row)
        end = begin if first else item(indptr, row + 1)
        terms, nu = end - begin + width, item(counts, row) * UNIT
        g = splat(nu * (1 + 2 * nu + 4 * UNIT))  # At least nu + nu^2, hence gamma.
        growth, least = splat(1 + (4 * terms + 16) * UNIT), splat((terms + 1) * floor)
        for channel in range(0, channels, WIDTH):
            count = channels - channel
            magnitude, carried, tail, fresh = zero, zero, zero, zero
            for entry in range(begin, end):
                weight, source = (
                    splat(item(envelope, entry)),
                    item(indices, entry) * channels + channel,
                )
                magnitude = fma(weight, load(state, source, count), magnitude)
                carried = fma(weight, load(state, plane + source, count), carried)
                tail = fma(weight, load(state, 2 * plane + source, count), tail)
            for j in range(width if row < len(x) else 0):
                size = coefficient_factor(c, 0, channel, j, width)
                loss = coefficient_factor(c, 1, channel, j, width)
                held = input_factor(x, row, channel, j, width)
                fresh, carried = fma(held, size, fresh), fma(held, loss, carried)
                if len(x_error):
                    off = input_factor(x_error, row, channel, j, width)
                    carried = fma(off, size, fma(off, loss, carried))
            magnitude = magnitude + fresh
            error = fma(g, fma(g, splat(spill), magnitude + carried + splat(spill)), carried)
            magnitude, error = fma(magnitude, growth, least), fma(error, growth, least)
            witness = fma(magnitude + error, zero, witness)  # A NaN, once either is infinite.
            target = row * channels + channel
            store(out, target, count, magnitude)
            store(out, plane + target, count, error)
            store(
                out,
                2 * plane + target,
                count,
                fma(tail + fresh if dropped else tail, growth, least),
            )
    lanes = np.empty(WIDTH)
    store(lanes, 0, WIDTH, witness)
    return bool(np.isnan(lanes).any())
