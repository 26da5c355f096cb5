"""What a series' replay needs: the chosen region's terms, and the entries of some rows' cones."""

from typing import Any

from verify.operations.filter.evidence import cones
from verify.operations.filter.series.plan.planner import Decision
from verify.operations.filter.series.truth.allowance import by_element


def evidence(decision: Decision, wanted: list[list[int]]) -> tuple[dict[str, Any], list[int]]:
    growth, step, factors = decision.growth, decision.step, by_element(decision)
    table, needed = cones(decision.whole, wanted)
    numbers = {"radius": growth.radius, "kappa": growth.gauge.kappa, "along": growth.along}
    table |= {name: str(number) for name, number in numbers.items()}
    table["norms"] = list(map(str, decision.chosen.norms.signed))
    table["remainder"] = list(map(str, decision.chosen.expansion.remainder))
    table["rectangle"] = growth.region and [
        f"{n:x}" for end in growth.region for n in end.as_integer_ratio()
    ]
    table["by_element"] = factors and list(map(str, (*factors, step.raised, step.diagonal)))
    return table, needed
