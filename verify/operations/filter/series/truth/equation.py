"""The resolvent's own equation, which tests the enclosure on rows whose cones nothing affords."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from flint import arb, arb_mat

from verify.checking.protocol.truth import Balls
from verify.errors import DefectError
from verify.numerics.arrays import Indices, beside, host
from verify.numerics.precise import BITS, arb_precision
from verify.operations.filter.problem import Filter, Theta
from verify.operations.filter.series.functions import Ball, ball

_MOST_TERMS = 400_000  # About a second. Rows that would pass it are left out.


def require_solved(
    problem: Filter, alpha: Fraction, theta: Theta, parts: Sequence[Balls], rows: Indices
) -> None:
    """Y = (1 - alpha) X + alpha B Y, and Y' = alpha (B Y' + E Y), within the balls."""
    (indptr, indices, a, e), left = problem.pencil, _MOST_TERMS
    with arb_precision(BITS[0]):
        for row in rows.tolist():
            span = slice(*indptr[row : row + 2])
            places = np.append(indices[span], row)
            if (cost := len(places) * problem.channels * problem.parts) > left:
                continue
            left -= cost
            along = arb_mat([[*np.resize(e[span], len(places) - 1).tolist(), 0]]) * ball(alpha)
            own = arb_mat([[*a[span].tolist(), 0]]) * ball(alpha) + along * ball(theta.value)
            own[0, len(places) - 1] = -1
            y = [_gathered(balls, places) for balls in parts]
            rests = [own * y[0] + arb_mat([problem.input[row].tolist()]) * ball(1 - alpha)]
            rests += [own * slope + along * y[0] for slope in y[1:]]
            if not all(entry.contains(0) for rest in rests for entry in rest.entries()):
                raise DefectError(f"the enclosure breaks the resolvent's equation at row {row}")


def _gathered(balls: Balls, rows: Indices) -> Ball:
    planes = (host(plane[beside(rows, plane)]) for plane in balls[:3])
    each = np.frompyfunc(lambda high, low, radius: arb(high) + arb(low, radius), 3, 1)
    with np.errstate(all="ignore"):
        return arb_mat(each(*planes).tolist()) / arb(2) ** balls.scale
