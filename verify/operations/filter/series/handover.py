"""A series as a user's kernel gets it: as arguments, or as files."""

from fractions import Fraction
from typing import Any

import numpy as np

from verify.checking.protocol import Argument
from verify.numerics.arrays import Floats
from verify.numerics.outward import LARGEST, TINY
from verify.numerics.precise import arb_precision
from verify.operations.filter import handover
from verify.operations.filter.series.functions import ball
from verify.operations.filter.series.plan.planner import Decision


def _planned(decision: Decision) -> dict[str, Argument]:
    """`C` with its `interval`, or `C` for powers of A. Other series have no such form."""
    problem, basis = decision.problem, decision.growth.basis
    interval = (float(basis.interval[0]), float(basis.interval[1]))
    if problem.function is None:
        return {"C": handover.planned_coefficients(problem, decision.degree), "interval": interval}
    if basis.focus < 0 or (basis.centre and not basis.focus):
        return {}
    whole, found = decision.whole.polynomial, list[float]()
    with arb_precision(128):  # P_k is focus^k T_k, or (2 A / scale)^k / 2.
        ratio, lead = (ball(basis.focus), 1) if basis.focus else (ball(2 / basis.scale), 0.5)
        for k in range(decision.degree + 1):
            exact = ball(Fraction(whole.numerators[k, 0, 0], whole.denominators[k]))
            term = exact * lead * ratio**k if k else exact
            if exact != 0 and not TINY < abs(term) < LARGEST:
                return {}
            found.append(float(term))
    c: Floats = np.multiply.outer(found, np.eye(problem.channels)) + 0.0
    return {"C": c, "interval": interval} if basis.focus else {"C": c}


def calls(decision: Decision) -> list[dict[str, Argument]]:
    return handover.with_operands(decision.problem, _planned(decision))


def export(decision: Decision) -> tuple[dict[str, object], dict[str, Any]]:
    problem, planned = decision.problem, _planned(decision)
    keys, arrays = handover.exported(problem, planned.get("C"))
    if "interval" in planned:
        arrays["interval.npy"] = np.array(planned["interval"])
    own: dict[str, object] = {}
    if function := problem.function:
        own |= {"function": function.name, function.key: handover.number(function.parameter)}
    else:
        ends = decision.growth.basis.interval
        own |= {"basis": "chebyshev", "interval": list(map(handover.number, ends))}
    return keys | own, arrays
