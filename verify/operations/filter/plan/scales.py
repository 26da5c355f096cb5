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
from verify.operations.filter.plan.underflow import underflow_charges
from verify.operations.filter.polynomial import Polynomial
from verify.operations.filter.problem import Filter

_PEAK = 800
_LARGEST_LAST = 900
_LONGEST_STEP = 1000

# One way to evaluate a filter: its whole polynomial alone, or its stages in turn.
Way = Sequence[tuple[Polynomial, Norms]]


def schedules(problem: Filter, ways: Sequence[Way], powers: Objects) -> list[Indices]:
    """Choose the exponent of each Horner step, for each polynomial of each way.

    `powers` bounds those of absolute values. Exponents never rise as k falls, and all end at one.
    Any choice gives valid bounds: a poor one can only make them wide or infinite.
    """
    found = [exponents for way in ways for exponents in _headroom(problem, way, powers)]
    last = min(_LARGEST_LAST, *(int(exponents[0]) for exponents in found))
    for exponents in found:
        exponents[0] = last
        for k in range(1, len(exponents)):
            exponents[k] = min(exponents[k], exponents[k - 1] + _LONGEST_STEP)
    return found


def _headroom(problem: Filter, way: Way, powers: Objects) -> list[Indices]:
    """The largest exponent for each step that keeps its coefficient and its states in range."""
    size, found = pair(problem.input_norm.high), []
    for polynomial, norms in way:
        count, held = len(norms.absolute), np.maximum(size, pair(ONE))
        charges = underflow_charges(problem, polynomial, max(size))
        sources = np.array([norms.absolute, [ZERO] * count], dtype=object)
        sources[0] += (charges.horner + charges.powers) / max(held)
        states = [times(inner(powers[:, : count - k], sources[:, k:]), held) for k in range(count)]
        exponents = np.array([exponent_for(max(state)) for state in states])
        found.append(np.minimum.accumulate(exponents[::-1])[::-1])
        size = states[0]
    return found


def exponent_for(peak: Decimal) -> int:
    return max(_PEAK - math.ceil((peak.adjusted() + 1) * math.log2(10)), 0) if peak else _PEAK
