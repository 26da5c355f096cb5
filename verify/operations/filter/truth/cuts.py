"""Where the enclosure's steps may be in one word, and where they may end.

See docs/error-analysis/truth.md.
"""

from decimal import Decimal
from typing import NamedTuple

import numpy as np

from verify.numerics.arrays import Floats
from verify.numerics.outward import UNIT, float_above, two_to, upward
from verify.operations.filter.plan.planner import Decision
from verify.operations.filter.sizes import largest_size, least_size

# Each cut may widen a ball by this share of the least magnitude, about as two words do.
_SHARE = two_to(-100)


class Cuts(NamedTuple):
    degree: int  # The terms above it are left out.
    fine: int  # The steps from this degree up are in one word. It is at least 1.
    tail: float  # Bounds what is left out of any element, at the truth's scale.


def cuts_for(decision: Decision, x: Floats, magnitude: Floats) -> Cuts | None:
    """`magnitude` is the polynomial in absolute values, at the truth's scale.

    Any choice gives a valid enclosure, since no element exceeds the norm of the tail.
    """
    problem, least = decision.problem, least_size(magnitude)
    if not 0 < least < np.inf:
        return None
    with upward():
        aim, unit = _SHARE * Decimal(least), two_to(decision.scale)
        tails = decision.tails[: problem.parts].max(axis=0) * problem.input_norm.high * unit
        degree = next(m for m, tail in enumerate(tails) if tail <= aim)
        # An estimate: radii grow as the powers in absolute values do.
        powers = [c.tails[: problem.parts] for c in decision.choices if c.growth.name == "power"]
        each = Decimal(UNIT * largest_size(x)) * unit * (degree + 1)
        errors = np.min(powers, axis=0).max(axis=0) * each
        fine = next(m for m, error in enumerate(errors) if error <= aim) + 1
        return Cuts(degree, fine, float_above(tails[degree]))
