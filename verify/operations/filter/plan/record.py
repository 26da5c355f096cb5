"""A decision as a certificate holds it, and as a person reads it."""

import math
from typing import Any

from msgspec import Struct, structs

from verify.numerics.arrays import Objects
from verify.numerics.outward import ZERO, published, upward
from verify.operations.filter.plan.planner import Decision
from verify.operations.filter.plan.rounding import Errors
from verify.operations.filter.plan.schedule import Schedule
from verify.operations.filter.problem import Filter
from verify.text import columns, upper

_CURVE_STEPS = 6


class Bound(Struct, frozen=True, omit_defaults=True):
    name: str
    balanced: bool
    degree: int
    truncation: float | None
    derivative_truncation: float | None
    tail_curve: str | None = None
    disc: float | None = None


class Totals(Struct, frozen=True):
    """Upper bounds over the norm of X. None is a bound past the range of binary64."""

    truncation: float | None
    encoding: float | None
    rounding: float | None
    underflow: float | None
    total: float | None


class FilterPlan(Totals, frozen=True):
    degree: int
    full_degree: int
    budget: str
    storage: str
    accumulate: str
    flush: bool
    order: str
    bound: str
    balanced: bool
    kappa: float | None
    derivative: Totals | None
    bounds: list[Bound]
    schedule: str  # How our kernels run on a GPU, and why.


def full_name(name: str, balanced: bool) -> str:
    return f"balanced {name}" if balanced else name


def _totals(problem: Filter, errors: Errors, tails: Objects, part: int) -> Totals:
    norm = problem.input_norm.low
    with upward():
        underflow = errors.underflow[part] / norm if norm else ZERO  # Zeros multiply exactly.
        parts = (tails[part], errors.encoding[part], errors.rounding[part], underflow)
        return Totals(*map(published, (*parts, sum(parts, ZERO))))


def tail_curve(tails: Objects, degree: int) -> str:
    """`degree:tail` to one digit, at a few degrees up to a little past the chosen one."""
    last = min(degree + degree // 4 + 1, tails.shape[1] - 1)
    degrees = sorted({last * step // _CURVE_STEPS for step in range(_CURVE_STEPS + 1)})
    return " ".join(f"{m}:{tail:.0e}" for m in degrees if (tail := max(tails[:, m])))


def common_fields(
    problem: Filter, errors: Errors, tails: Objects, schedule: Schedule
) -> dict[str, Any]:
    """The fields that a filter's record and a series' fill in the same way."""
    return structs.asdict(_totals(problem, errors, tails, 0)) | {
        "derivative": _totals(problem, errors, tails, 1) if problem.parts == 2 else None,
        "budget": str(problem.truncation),
        "storage": problem.storage.name,
        "accumulate": problem.arithmetic.accumulate.name,
        "flush": problem.arithmetic.flush,
        "order": problem.order,
        "schedule": f"{schedule.name}: {schedule.reason}",
    }


def record(decision: Decision, schedule: Schedule) -> FilterPlan:
    problem = decision.problem
    return FilterPlan(
        **common_fields(problem, decision.errors, decision.tails[:, decision.degree], schedule),
        degree=decision.degree,
        full_degree=problem.polynomial.degree,
        bound=decision.chosen.growth.name,
        balanced=decision.chosen.growth.balanced,
        kappa=published(decision.kappa),
        bounds=[
            Bound(
                choice.growth.name,
                choice.growth.balanced,
                choice.degree,
                published(choice.tail[0]),
                published(choice.tail[1]) if problem.parts == 2 else None,
                tail_curve(choice.tails, choice.degree),
                None if choice.growth.disc is None else published(choice.growth.disc),
            )
            for choice in decision.choices
        ],
    )


def headline(problem: Filter, plan: FilterPlan) -> str:
    budget = f"{float(problem.truncation):.3g}"
    if plan.degree == plan.full_degree:
        return f"degree {plan.degree}, every term: no bound drops one within truncation {budget}"
    kept = f"the {full_name(plan.bound, plan.balanced)} bound keeps the tail within {budget}"
    return f"degree {plan.degree} of {plan.full_degree}: {kept}"


def explain(plan: FilterPlan) -> list[str]:
    totals = {"value": plan, "derivative": plan.derivative}
    parts = {name: part for name, part in totals.items() if part is not None}
    choices = [["bound", "coordinates", "degree", *(f"{name} tail" for name in parts), ""]]
    for bound in plan.bounds:
        tails = (bound.truncation, bound.derivative_truncation)[: len(parts)]
        mark = "chosen" if (bound.name, bound.balanced) == (plan.bound, plan.balanced) else ""
        where = f"balanced (kappa {plan.kappa or math.inf:.3g})" if bound.balanced else "as given"
        choices.append([bound.name, where, str(bound.degree), *map(upper, tails), mark])
    errors = explain_totals(plan, plan.derivative)
    lines = [*columns(choices), "", *errors, "", f"On a GPU, {plan.schedule}."]
    if any(part.total is None for part in parts.values()):
        lines += ["", "The bounds on the powers overflow binary64: scale the operator down."]
    return lines


def explain_totals(value: Totals, derivative: Totals | None) -> list[str]:
    parts = [value, derivative] if derivative else [value]
    table = [["error over |X|, at most", *("value", "derivative")[: len(parts)]]]
    table += [
        [kind, *(upper(getattr(part, kind)) for part in parts)] for kind in Totals.__struct_fields__
    ]
    return columns(table)
