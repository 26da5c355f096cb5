"""What a softmax's arithmetic may lose. docs/softmax.md has the assumptions and the proof.

Errors are bounded in the logarithm, where they add. Every number here is a sum or a product of
non-negative ones, and between two uses of `_UP` it meets under 30 roundings, which that undoes.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verify.numerics.arrays import Floats, Indices
from verify.operations.softmax.problem import Order, Softmax
from verify.operations.softmax.truth.enclosure import Enclosure
from verify.operations.softmax.truth.exponential import CUT, SCALE

_UP = 1 + 2.0**-47
_EXPONENT_BITS = 0x7FF << 52
_SCALED = math.ldexp(1.0, SCALE)
_LOG_2 = 0.7  # Or less.


def expm1_above(t: Floats) -> Floats:
    """At least exp(t) - 1, for t >= 0. It is t + t^2 up to 1, and then a power of two."""
    found: Floats = (t + t * t) * _UP
    if not t.max() <= 1:
        powers = np.ceil(1.5 * np.minimum(t, 682.5)).astype(np.int64)  # Up to 1024: infinity.
        found = np.where(t <= 1, found, ((powers + 1023) << 52).view(np.float64))
    return found


class RowBounds(NamedTuple):
    """Bounds for each row. An element of true argument z errs by slope |z| + own + shared."""

    slope: Floats
    own: Floats
    shared: Floats  # Of the denominator. It is infinite where there is no bound.
    floor: Floats  # What underflow adds, absolutely; scaled like the balls.
    scale_error: Floats

    def at(self, rows: Indices | slice) -> "RowBounds":
        return RowBounds(*(figure[rows] for figure in self))


def may_overflow(problem: Softmax, found: Enclosure) -> NDArray[np.bool_]:
    """For each row, whether a correct kernel's squares, scale or denominator may overflow."""
    arithmetic, squared = problem.arithmetic, found.scales**2
    vanishes = 4 * problem.width * squared * arithmetic.underflow(arithmetic.accumulate) >= 1
    fits = 4 * problem.width * np.maximum(1 / squared, 1) < arithmetic.accumulate.largest
    risky: NDArray[np.bool_] = ~fits | (vanishes & bool(problem.epsilon))
    return risky


def row_bounds(problem: Softmax, found: Enclosure, order: Order) -> RowBounds:
    arithmetic, width, s = problem.arithmetic, problem.width, found.scales
    sums, (depth, rescales) = arithmetic.accumulate, order
    one = sums.unit / (1 - sums.unit)  # A rounding.
    of_exp = 2 * float(problem.exp_ulps) * sums.unit
    of_exp, underflow = of_exp / (1 - of_exp), arithmetic.underflow(sums)
    # Before its argument is formed, x moves by at most `moved_rel` |x| + `moved_abs`.
    is_held = problem.is_stored and sums.contains(arithmetic.storage)
    moved_rel = 0.0 if is_held else sum(kind.unit / (1 - kind.unit) for kind in arithmetic.formats)
    may_underflow = arithmetic.flush or not is_held
    moved_abs = sum(map(arithmetic.underflow, arithmetic.formats)) if may_underflow else 0.0

    scale_error = np.zeros_like(s)
    if problem.epsilon:
        scale_error += ((depth + 6) / 2 + 8) * one + moved_rel
        scale_error += 2 * s * moved_abs + 2 * (width + 2) * s * s * underflow
        moved_rel += 5 * one
    slope = expm1_above((scale_error + 3 * one + 2 * moved_rel) * _UP)
    offset = 2 * (1 + slope) * s * (moved_rel * np.abs(found.maxima) + moved_abs) + 4 * underflow
    again = min(rescales, 1)
    own = offset + (1 + again) * of_exp + (5 + again) * one

    spread = _LOG_2 * np.frexp(width / found.denominators * _UP)[1]
    shared = offset + slope * spread + (1 + rescales) * of_exp + (depth + rescales) * one
    lost = 2 * (1 + rescales) * width * sums.tiny / found.denominators
    lost = lost * (1 + expm1_above(shared * _UP)) ** 2 * _UP
    is_bounded = (slope <= 1 / 4) & (lost <= 1 / 2) & ~may_overflow(problem, found)
    shared = np.where(is_bounded, shared + 2 * lost, np.inf)
    floor = 4 * sums.tiny * _SCALED / found.denominators + 2 * underflow * _SCALED
    return RowBounds(*(figure * _UP for figure in (slope, own, shared, floor, scale_error)))


class Elements(NamedTuple):
    """Upper bounds, for some elements."""

    size: Floats  # Of the scaled truth.
    distance: Floats  # |z|. Past the cut the bound at the cut holds, since it only falls.

    @classmethod
    def of(
        cls, x: Floats, maxima: Floats, scales: Floats, high: Floats, radius: Floats
    ) -> "Elements":
        return cls((high + radius) * _UP, np.minimum((maxima - x) * scales * _UP, CUT))


class Allowed(NamedTuple):
    """Scaled like the balls."""

    whole: Floats
    unshared: Floats | None  # What is left once the factor that a row shares is taken out.


def allowed(problem: Softmax, elements: Elements, rows: RowBounds, apart: bool = False) -> Allowed:
    """The allowance of these elements. The rows' bounds are broadcast over them."""
    own = (rows.slope * elements.distance + rows.own) * _UP
    relative = expm1_above((own + rows.shared) * _UP)
    floor = rows.floor * (1 + relative)
    error = (elements.size + rows.floor) * relative + rows.floor  # Never zero times infinity.
    step, least = problem.arithmetic.storing()
    if step:
        reach = (elements.size + error) * _UP
        power = (reach.view(np.int64) & _EXPONENT_BITS).view(np.float64)
        stored = np.maximum(step * power, least * _SCALED)
        error, floor = error + stored, floor + stored
    if not apart:
        return Allowed(error * _UP, None)
    unshared = (elements.size * expm1_above(own) * (1 + expm1_above(rows.shared)) + floor) * _UP
    return Allowed(error * _UP, np.where(unshared == unshared, unshared, np.inf))
