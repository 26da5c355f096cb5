"""How far a kernel in the declared arithmetic can be from the truth, element by element.

docs/allowance.md states the assumptions and gives the proof. Results are times 2**scale.
"""

import math
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from verify.numerics.arrays import Floats, Indices, sparse
from verify.numerics.jit import compiled, over_rows
from verify.numerics.lanes import WIDTH, fma, item, load, splat, store
from verify.numerics.outward import LARGEST, UNIT, above, float_above, two_to, upward
from verify.operations.filter.layout import coefficient_factor, input_factor, transposed
from verify.operations.filter.plan.planner import Decision
from verify.operations.filter.plan.underflow import underflow_charges
from verify.operations.filter.polynomial import Polynomial
from verify.operations.filter.problem import Filter
from verify.operations.filter.truth.enclosure import shrinks, underflow_floor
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


def allowance(problem: Filter, decision: Decision, system: System) -> Allowance:
    scale, in_x = decision.scale, problem.arithmetic.loss(problem.input)
    given = np.abs(problem.input), np.empty((0, problem.channels)) if in_x is None else in_x
    with np.errstate(over="ignore", invalid="ignore"), upward():
        magnitude, error, tail, overflow = _evaluate(
            problem, decision.degree, system, problem.polynomial, decision.scales[0], *given
        )
        for part, rows in enumerate(np.split(tail, problem.parts)):
            in_norm = decision.tails[part, decision.degree] * problem.input_norm.high
            np.fmin(rows, float_above(in_norm * two_to(scale)), out=rows)
        error += tail

        if len(problem.stages) > 1:
            x, x_error = given
            for stage, scales in zip(problem.stages, decision.scales[1:], strict=True):
                planes = _evaluate(problem, stage.degree, system, stage, scales, x, x_error)
                x, x_error = (above(np.ldexp(plane, -scale)) for plane in planes[:2])
                overflow |= planes.overflow
            error = np.maximum(error, planes.error)

        # No stored answer can be asked to come closer than underflow allows.
        error = above(error + math.ldexp(problem.arithmetic.underflow(problem.storage), scale) / 2)
        error[np.isnan(error)] = np.inf
    return Allowance(error, magnitude.copy(), overflow or not np.isfinite(error).all())


def _evaluate(
    problem: Filter,
    degree: int,
    system: System,
    polynomial: Polynomial,
    scales: Indices,
    x: Floats,
    x_error: Floats,
) -> _Planes:
    """Bound one polynomial, cut at `degree`, for an input of at most `x` +- `x_error`."""
    largest = float(np.fmin(above(x.max() + x_error.max(initial=0.0)), LARGEST))
    charges = underflow_charges(problem, polynomial, Decimal(largest))
    coefficients = transposed(_coefficient_planes(problem, polynomial, scales, charges.live))

    counts = problem.roundings()
    costs = np.zeros((counts.max() + 1, 2))
    for count in np.flatnonzero(np.bincount(counts)).tolist():
        costs[count] = list(map(float_above, problem.step_cost(count, polynomial)))
    floor, factors = 8 * underflow_floor(int(scales[0])), shrinks(scales)
    fixed = (system.indices, system.envelope, system.loss, counts, costs, x, x_error, floor)
    state, out = (np.empty((3, len(counts), problem.channels)) for _ in range(2))
    overflow = False
    for k in track(range(polynomial.degree, -1, -1), "Deriving the allowance"):
        charge = float_above((charges.horner[k] + charges.powers[k]) * two_to(scales[k]))
        numbers = (charge, factors[k], _overflow_factor(problem, int(scales[k])))
        varying = (coefficients[k], *numbers, state, out, k == polynomial.degree, k > degree)
        overflow |= any(over_rows(_step, system.indptr, 2 * problem.channels, *fixed, *varying))
        state, out = out, state
    del out

    magnitude, error, tail = state
    if problem.order == "horner-or-powers":
        summed, spread = problem.sum_cost(polynomial)
        charge = float_above((1 + summed) * spread * charges.anywhere * two_to(scales[0]))
        overflow |= _powers_overflow(problem, system, polynomial.degree, largest, costs[counts, 0])
        error = above(error + float_above(summed) * (magnitude + error + charge))
    return _Planes(magnitude, error, tail, overflow)


def _powers_overflow(problem: Filter, system: System, degree: int, x: float, g: Floats) -> bool:
    """Whether B^k X may pass the kernel's range, though small coefficients keep the result in it.

    `x` bounds the input, and `g` each row's rounding. This only turns a fail into undecided.
    """
    operator = sparse(system.envelope, system.indices, system.indptr)
    size, limit = np.full(len(g), x), problem.arithmetic.largest

    def step(vector: Floats) -> Floats:
        return (1 + g) * np.asarray(operator @ vector, np.float64)

    if x * step(np.ones(len(g))).max(initial=1.0) ** degree <= limit:
        return False
    for _ in range(degree):
        size = step(size)
        if not size.max() <= limit:
            return True
    return False


def _overflow_factor(problem: Filter, scale: int) -> float:
    """A scaled state times this overflows binary64 if the state is past the kernel's range."""
    return max(math.ldexp(LARGEST / problem.arithmetic.largest, -scale), 1.0)


def _coefficient_planes(
    problem: Filter, polynomial: Polynomial, scales: Indices, live: int
) -> Floats:
    """For each coefficient |C|, and the part of its error that is not relative to it."""
    size, (high, low, rest) = polynomial.scaled_words(scales).magnitude(), polynomial.words
    exposure = problem.arithmetic.exposure(high, (low != 0) | (rest != 0))
    loss = np.minimum(size, np.ldexp(exposure, scales[:, None, None]))
    loss[live:] = size[live:]
    return np.stack([size, loss], axis=1)


@compiled
def _step(
    start: int,
    stop: int,
    indptr: Indices,
    indices: Indices,
    envelope: Floats,
    loss: Floats,
    counts: Indices,
    costs: Floats,
    x: Floats,
    x_error: Floats,
    floor: float,
    c: Floats,
    charge: float,
    shrink: float,
    overflow_factor: float,
    state: Floats,
    out: Floats,
    first: bool,
    dropped: bool,
) -> bool:
    """One Horner step on the planes (magnitude, error, tail). Returns whether it overflowed.

    Everything here is a sum of non-negative products. No term meets more than 4 terms + 9
    roundings, which `growth` makes good, and `least` covers the products that underflow.
    """
    channels, width, zero = x.shape[1], c.shape[1], splat(0.0)
    plane, sentinel = out.shape[1] * channels, zero
    for row in range(start, stop):
        begin = item(indptr, row)
        end = begin if first else item(indptr, row + 1)
        terms, cost = end - begin + width, 2 * item(counts, row)
        g, underflow = splat(item(costs, cost)), splat(charge * item(costs, cost + 1))
        growth, least = splat((1 + (6 * terms + 16) * UNIT) * shrink), splat((terms + 1) * floor)
        for channel in range(0, channels, WIDTH):
            count = channels - channel
            magnitude, carried, tail, fresh = zero, zero, zero, zero
            for entry in range(begin, end):
                weight = splat(item(envelope, entry))
                source = item(indices, entry) * channels + channel
                size, off = load(state, source, count), load(state, plane + source, count)
                magnitude, carried = fma(weight, size, magnitude), fma(weight, off, carried)
                if len(loss):
                    carried = fma(splat(item(loss, entry)), size + off, carried)
                tail = fma(weight, load(state, 2 * plane + source, count), tail)
            for j in range(width if row < len(x) else 0):
                size = coefficient_factor(c, 0, channel, j, width)
                lost = coefficient_factor(c, 1, channel, j, width)
                held = input_factor(x, row, channel, j, width)
                fresh, carried = fma(held, size, fresh), fma(held, lost, carried)
                if len(x_error):
                    off = input_factor(x_error, row, channel, j, width)
                    carried = fma(off, size, fma(off, lost, carried))
            magnitude = magnitude + fresh
            error = fma(g, fma(g, underflow, magnitude + carried + underflow), carried)
            # Infinity times zero makes this NaN once a sum is past the kernel's range.
            sentinel = fma((magnitude + error) * splat(overflow_factor), zero, sentinel)
            magnitude, error = fma(magnitude, growth, least), fma(error, growth, least)
            target = row * channels + channel
            store(out, target, count, magnitude)
            store(out, plane + target, count, error)
            tail = fma(tail + fresh if dropped else tail, growth, least)
            store(out, 2 * plane + target, count, tail)
    lanes = np.empty(WIDTH)
    store(lanes, 0, WIDTH, sentinel)
    return bool(np.isnan(lanes).any())
