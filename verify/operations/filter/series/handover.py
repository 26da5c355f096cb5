"""A series as a user's kernel gets it: as arguments, or as files."""

from fractions import Fraction
from typing import Any

import numpy as np

from verify.checking.protocol.plan import Argument
from verify.numerics.arrays import Floats
from verify.numerics.outward import LARGEST, TINY
from verify.numerics.precise import arb_precision
from verify.operations.filter import handover
from verify.operations.filter.series.functions import ball
from verify.operations.filter.series.plan.planner import Decision


def _planned(decision: Decision) -> tuple[Floats | None, dict[str, tuple[float, float]]]:
    """The coefficients that a user's function gets, if any, and their Chebyshev `interval`."""
    problem, basis = decision.problem, decision.growth.basis
    interval = (float(basis.interval[0]), float(basis.interval[1]))
    if problem.function is None:
        return handover.planned_coefficients(problem, decision.degree), {"interval": interval}
    if basis.focus < 0 or (basis.centre and not basis.focus):
        return None, {}
    whole, found = decision.whole.polynomial, list[float]()
    with arb_precision(128):  # P_k is focus^k T_k, or (2 A / scale)^k / 2.
        ratio, lead = (ball(basis.focus), 1) if basis.focus else (ball(2 / basis.scale), 0.5)
        for k in range(decision.degree + 1):
            exact = ball(Fraction(whole.numerators[k, 0, 0], whole.denominators[k]))
            term = exact * lead * ratio**k if k else exact
            if exact != 0 and not TINY < abs(term) < LARGEST:
                return None, {}
            found.append(float(term))
    c: Floats = np.multiply.outer(found, np.eye(problem.channels)) + 0.0
    return c, {"interval": interval} if basis.focus else {}


def calls(decision: Decision) -> list[dict[str, Argument]]:
    c, planned = _planned(decision)
    return handover.calls(decision.problem, c, **planned)


def export(decision: Decision) -> tuple[dict[str, object], dict[str, Any]]:
    problem, (c, planned) = decision.problem, _planned(decision)
    keys, arrays = handover.exported(problem, c)
    if "interval" in planned:
        arrays["interval.npy"] = np.array(planned["interval"])
    own: dict[str, object] = {}
    if function := problem.function:
        own |= {"function": function.name, function.key: handover.number(function.parameter)}
    else:
        ends = decision.growth.basis.interval
        own |= {"basis": "chebyshev", "interval": list(map(handover.number, ends))}
    return keys | own, arrays
