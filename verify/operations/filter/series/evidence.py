"""What a series' replay needs: the chosen region's terms, and the entries of some rows' cones."""

from typing import Any

from verify.numerics.outward import upward
from verify.operations.filter.evidence import cones
from verify.operations.filter.series.plan.expansion import majorant
from verify.operations.filter.series.plan.planner import Decision
from verify.operations.filter.series.truth.allowance import by_element
from verify.replay.shapes import series_slowness


def evidence(decision: Decision, wanted: list[list[int]]) -> tuple[dict[str, Any], list[int]]:
    growth, step, factors = decision.growth, decision.step, by_element(decision)
    numbers = {"radius": growth.radius, "kappa": growth.norm.kappa, "along": growth.along}
    degree = decision.whole.polynomial.degree
    with upward():  # The replay's precision rises with what a step can gain.
        digits = degree * float((2 * step.envelope.sum() + 1).log10())
        if function := decision.problem.function:
            numbers["ratio"] = majorant(function, growth, degree)[1]
    source = decision.whole if function else decision.problem
    table, needed = cones(source, wanted, series_slowness(digits))
    table |= {name: str(number) for name, number in numbers.items()}
    table["norms"] = list(map(str, decision.chosen.norms.signed))
    table["remainder"] = list(map(str, decision.chosen.expansion.remainder))
    table["rectangle"] = growth.region and [
        f"{n:x}" for end in growth.region for n in end.as_integer_ratio()
    ]
    table["by_element"] = factors and list(map(str, (*factors, step.raised, step.diagonal)))
    return table, needed
