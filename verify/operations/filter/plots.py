"""A filter's or a series' plan, for a report: its budget, its tails and its regions."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import msgspec

from verify.checking.certificate import Certificate, Output
from verify.checking.protocol.plots import Bar, Bars, Curve, Curves, Facts, Plane, PlotData, Shape
from verify.operations.filter.plan.record import Bound, FilterPlan, Totals, full_name
from verify.operations.filter.series.plan.record import Region, SeriesPlan
from verify.text import lower, upper

_RANGE = "Numerical range"


def plot_data(certificate: Certificate[Any]) -> list[PlotData]:
    plan: FilterPlan | SeriesPlan
    if "interval" in certificate.plan:
        plan = msgspec.convert(certificate.plan, SeriesPlan)
        plane = _regions(plan)
    else:
        plan = msgspec.convert(certificate.plan, FilterPlan)
        plane = _discs(plan)
    budgets = [
        _budget(name, totals, [output for output in certificate.outputs if output.name == name])
        for name, totals in (("value", plan), ("derivative", plan.derivative))
        if totals
    ]
    return [*budgets, _tails(plan), plane, _decision(plan, certificate.settings)]


def _budget(name: str, totals: Totals, outputs: list[Output]) -> Bars:
    parts = {part: getattr(totals, part) for part in Totals.__struct_fields__}
    bars = [Bar(part, bound, upper(bound)) for part, bound in parts.items()]
    if errors := [output.frobenius[1] for output in outputs]:
        error = max(math.inf if error is None else error for error in errors)
        bars.append(Bar("this run", error, upper(error), stands_out=True))
    return Bars(
        "Error budget of the derivative" if name == "derivative" else "Error budget",
        "The most that each cause may add to the error's norm, over the norm of X.",
        bars,
    )


def _tails(plan: FilterPlan | SeriesPlan) -> Curves:
    bounds: Sequence[Bound | Region] = plan.bounds
    names, curves = list(dict.fromkeys(bound.name for bound in bounds)), []
    for bound in bounds:
        if bound.degree is None:
            continue
        pairs = (pair.split(":") for pair in (bound.tail_curve or "").split())
        points = {float(degree): float(tail) for degree, tail in pairs}
        tail = max(bound.truncation or 0.0, bound.derivative_truncation or 0.0)
        curves.append(
            Curve(
                f"{full_name(bound.name, bound.balanced)}: {bound.degree}",
                sorted((points | {float(bound.degree): tail}).items()),
                (bound.degree, tail),
                names.index(bound.name),
                bound.balanced,
                (bound.name, bound.balanced) == (plan.bound, plan.balanced),
            )
        )
    caption = "A dot is the least degree whose tail is within the budget."
    if all(bound.tail_curve is None for bound in bounds):
        caption += " This certificate does not hold the tails at other degrees."
    elif plan.derivative:
        caption += " A tail is the larger of the value's and the derivative's."
    budget = float(Fraction(plan.budget))
    return Curves("Tail against degree", caption, "degree", curves, budget, "budget")


def _discs(plan: FilterPlan) -> Plane:
    shapes = []
    for bound in plan.bounds:
        if (radius := bound.disc) is not None:
            is_norm = bound.name == "norm"
            name = full_name("norm" if is_norm else "numerical radius", bound.balanced)
            label, family = f"{name} ≤ {upper(radius)}", 0 if is_norm else 2
            shapes.append(Shape(label, True, 0.0, radius, radius, family, bound.balanced))
    caption = "Each disc holds the numerical range of the operator, as given or once balanced."
    return Plane(_RANGE, caption if shapes else "This certificate does not hold it.", shapes)


def _regions(plan: SeriesPlan) -> Plane:
    names = list(dict.fromkeys(region.name for region in plan.bounds))
    shapes = [
        shape for region in plan.bounds for shape in _shapes(region, names.index(region.name))
    ]
    caption = (
        "A rectangle holds the operator's numerical range. The series is bounded on an ellipse "
        "around it, or on a disc in a norm."
    )
    return Plane(_RANGE, caption, list(dict.fromkeys(shapes)))


def _shapes(region: Region, family: int) -> Iterator[Shape]:
    low, high, height = region.rectangle or (None, None, None)
    if low is not None and high is not None and height is not None:
        centre, half = high / 2 + low / 2, high / 2 - low / 2
        label = full_name(f"range in [{lower(low)}, {upper(high)}]", region.balanced)
        label += f" ± {upper(height)}i" if height else ""
        yield Shape(label, False, centre, half, height, -1, region.balanced)
    if region.degree is not None and (radius := region.radius):
        centre, scale, delta = (
            float(Fraction(number)) for number in (region.centre, region.scale, region.delta)
        )
        width, tall = (abs(scale * (radius + sign * delta / radius) / 2) for sign in (1, -1))
        label = full_name(region.name, region.balanced)
        yield Shape(label, True, centre, width, tall, family, region.balanced)


def _decision(plan: FilterPlan | SeriesPlan, settings: dict[str, str]) -> Facts:
    keys = ("transform", "basis", "interval", "function", "t", "alpha")
    facts = [(key, settings[key]) for key in keys if key in settings]
    of = "" if "function" in settings else f" of {plan.full_degree}"
    facts += [("degree", f"{plan.degree}{of}"), ("bound", full_name(plan.bound, plan.balanced))]
    facts.append(("on a GPU", plan.schedule))
    if isinstance(plan, SeriesPlan):
        unbounded = (region for region in plan.bounds if region.degree is None)
        facts += [(full_name(r.name, r.balanced), f"no bound: {r.reason}") for r in unbounded]
        facts += [("warning", plan.warning)] if plan.warning else []
    return Facts("Plan", "", facts)
