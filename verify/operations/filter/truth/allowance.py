"""How far a kernel in the declared arithmetic can be from the truth, element by element.

docs/error-analysis/allowance.md states the assumptions and gives the proof. Results are times
2**scale.
"""

import math
from decimal import Decimal
from typing import Any, NamedTuple, cast

import numpy as np

from verify.backends.fusion import fused
from verify.numerics.arrays import Floats, Indices, beside, sparse
from verify.numerics.jit import compiled, over_rows
from verify.numerics.lanes import WIDTH, fma, item, load, splat, store
from verify.numerics.outward import LARGEST, UNIT, above, float_above, two_to, upward
from verify.operations.filter.layout import coefficient_factor, input_factor, transposed
from verify.operations.filter.plan.planner import Decision
from verify.operations.filter.plan.underflow import underflow_charges
from verify.operations.filter.polynomial import Polynomial
from verify.operations.filter.problem import Filter
from verify.operations.filter.sizes import largest_size
from verify.operations.filter.truth.enclosure import shrinks, underflow_floor
from verify.operations.filter.truth.launches import launch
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


def allowance(problem: Filter, decision: Decision, system: System, x: Floats) -> Allowance:
    """On the device that holds the input x."""
    scale, in_x = decision.scale, problem.input_loss
    given = np.abs(x), np.empty((0, x.shape[1])) if in_x is None else beside(in_x, x)
    with np.errstate(over="ignore", invalid="ignore"), upward():
        magnitude, error, tail, overflow = _evaluate(
            problem, decision.degree, system, problem.polynomial, decision.scales[0], *given
        )
        parts = zip(*(np.split(own, problem.parts) for own in (error, tail)), strict=True)
        for part, (rows, of_tail) in enumerate(parts):
            in_norm = decision.tails[part, decision.degree] * problem.input_norm.high
            rows += np.fmin(of_tail, float_above(in_norm * two_to(scale)))

        if len(problem.stages) > 1:
            x, x_error = given
            for stage, scales in zip(problem.stages, decision.scales[1:], strict=True):
                planes = _evaluate(problem, stage.degree, system, stage, scales, x, x_error)
                x, x_error = (above(np.ldexp(plane, -scale)) for plane in planes[:2])
                overflow |= planes.overflow
            error = np.maximum(error, planes.error)

        # No stored answer can be asked to come closer than underflow allows.
        least = math.ldexp(problem.arithmetic.underflow(problem.storage), scale) / 2
        error, is_unbounded = _finished(error, np.float64(least))
    return Allowance(error, magnitude.copy(), overflow or is_unbounded)


@fused
def _finished(error: Floats, least: Any) -> tuple[Floats, Any]:
    error = np.fmin(above(error + least), np.inf)
    return error, (error == np.inf).any()


@fused
def _with_sums(error: Floats, magnitude: Floats, summed: Any, charge: Any) -> Floats:
    return above(error + summed * (magnitude + error + charge))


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
    most = np.float64(largest_size(x)) + (largest_size(x_error) if x_error.size else 0.0)
    largest = float(np.fmin(above(cast(Floats, most)), LARGEST))
    charges = underflow_charges(problem, polynomial, Decimal(largest))
    coefficients = transposed(_coefficient_planes(problem, polynomial, scales, charges.live))

    counts = problem.kept("roundings", lambda: problem.roundings().astype(np.int32))
    distinct = problem.kept("their values", lambda: np.flatnonzero(np.bincount(counts)).tolist())
    costs = np.zeros((distinct[-1] + 1, 2))
    for count in distinct:
        costs[count] = list(map(float_above, problem.step_cost(count, polynomial)))
    floor, factors = 8 * underflow_floor(int(scales[0])), shrinks(scales)
    fixed = (system.indices, system.envelope, system.loss, counts, costs, x, x_error, floor)
    channels, sides = polynomial.channels_from(x.shape[1]), (polynomial.height, polynomial.width)
    state, out = (np.empty_like(x, shape=(3, len(counts), channels)) for _ in range(2))
    overflow, flag, tables = False, np.zeros_like(x, shape=1), beside(coefficients, x)
    for k in track(range(polynomial.degree, -1, -1), "Deriving the allowance"):
        charge = float_above((charges.horner[k] + charges.powers[k]) * two_to(scales[k]))
        numbers = (charge, factors[k], _overflow_factor(problem, int(scales[k])))
        varying = (tables[k], *numbers, state, out, k == polynomial.degree, k > degree)
        if isinstance(x, np.ndarray):
            overflow |= any(over_rows(_step, system.indptr, 2 * channels, *fixed, *varying))
        else:
            launch("allowance", out, len(x), *sides, system.indptr, *fixed, *varying, flag)
        state, out = out, state
    del out

    magnitude, error, tail = state
    if problem.order == "horner-or-powers":
        summed, spread = problem.sum_cost(polynomial)
        charge = float_above((1 + summed) * spread * charges.anywhere * two_to(scales[0]))
        overflow |= _powers_overflow(
            problem, system, polynomial.degree, largest, costs[:, 0], counts
        )
        error = _with_sums(error, magnitude, *map(np.float64, (float_above(summed), charge)))
    return _Planes(magnitude, error, tail, overflow or bool(flag[0]))


def _powers_overflow(
    problem: Filter, system: System, degree: int, x: float, costs: Floats, counts: Indices
) -> bool:
    """Whether B^k X may pass the kernel's range, though small coefficients keep the result in it.

    `x` bounds the input, and `costs[counts]` each row's rounding. This only turns a fail into
    undecided.
    """
    limit = problem.arithmetic.largest

    def step(vector: Floats) -> Floats:
        operator = sparse(system.envelope, system.indices, system.indptr)
        return (1 + costs[counts]) * np.asarray(operator @ vector, np.float64)

    key = "growth", costs.tobytes()
    if (
        x * problem.kept(key, lambda: step(np.ones(len(counts))).max(initial=1.0)) ** degree
        <= limit
    ):
        return False
    size = np.full(len(counts), x)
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
    channels, width, zero = out.shape[2], c.shape[1], splat(0.0)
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
                size = coefficient_factor(c, 0, channel, j, width, channels)
                lost = coefficient_factor(c, 1, channel, j, width, channels)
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
