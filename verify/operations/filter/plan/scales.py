"""The powers of two by which the truth's states are scaled. Call inside `upward()`.

Each state is brought near 2^800. That keeps low words and radii clear of underflow, whose charge
would otherwise be carried through A^k and could swamp the result of a high degree.
"""

import math
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from verify.numerics.arrays import Indices, Objects
from verify.numerics.outward import ONE, ZERO
from verify.operations.filter.plan.coefficients import Norms
from verify.operations.filter.plan.rounding import inner, pair, times
from verify.operations.filter.plan.underflow import spills
from verify.operations.filter.polynomial import Polynomial
from verify.operations.filter.problem import Filter

_PEAK = 800
_LARGEST_LAST = 900
_LONGEST_STEP = 1000

Way = Sequence[tuple[Polynomial, Norms]]


def schedules(problem: Filter, ways: Sequence[Way], powers: Objects) -> list[Indices]:
    """For each polynomial of each way, the exponent of each Horner step.

    `powers` bounds those of absolute values. Exponents never rise as k falls, and all end at one.
    Any choice gives valid bounds: a poor one can only make them wide or infinite.
    """
    room = [exponents for way in ways for exponents in _room(problem, way, powers)]
    last = min(_LARGEST_LAST, *(int(exponents[0]) for exponents in room))
    for exponents in room:
        exponents[0] = last
        for k in range(1, len(exponents)):
            exponents[k] = min(exponents[k], exponents[k - 1] + _LONGEST_STEP)
    return room


def _room(problem: Filter, way: Way, powers: Objects) -> list[Indices]:
    """How far each step can be scaled, given its coefficient and all the states up to it."""
    size, found = pair(problem.input_norm.high), []
    for polynomial, norms in way:
        count, held = len(norms.absolute), np.maximum(size, pair(ONE))
        spilled = spills(problem, polynomial, max(size))
        sources = np.array([norms.absolute, [ZERO] * count], dtype=object)
        sources[0] += (spilled.horner + spilled.powers) / max(held)
        states = [times(inner(powers[:, : count - k], sources[:, k:]), held) for k in range(count)]
        exponents = np.array([exponent_for(max(state)) for state in states])
        found.append(np.minimum.accumulate(exponents[::-1])[::-1])
        size = states[0]
    return found


def exponent_for(peak: Decimal) -> int:
    return max(_PEAK - math.ceil((peak.adjusted() + 1) * math.log2(10)), 0) if peak else _PEAK
