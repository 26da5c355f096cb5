"""A series' decision as a certificate holds it, and as a person reads it."""

from decimal import Decimal
from fractions import Fraction

from msgspec import Struct

from verify.numerics.outward import LARGEST, float_above, float_below, power, published
from verify.operations.filter.plan import record as shared
from verify.operations.filter.plan.schedule import Schedule
from verify.operations.filter.series.plan.growth import Growth, shown
from verify.operations.filter.series.plan.planner import Choice, Decision
from verify.text import columns, upper

_HARMLESS = 1000  # T_k may grow by this factor without a warning.
_COARSE = Decimal("0.01")  # Rounding errors may reach this share of the series without one.


class Region(Struct, frozen=True):
    """P_(k+1) = 2 S P_k - delta P_(k-1), of S = (B - centre) / scale, is within kappa radius^k."""

    name: str
    balanced: bool
    degree: int | None  # None if it gives no bound,
    reason: str  # and this is why.
    truncation: float | None
    derivative_truncation: float | None
    centre: str
    scale: str
    delta: str
    radius: float | None
    kappa: float | None
    # Bounds on the numerical range: its least and greatest real part, and its imaginary part.
    rectangle: tuple[float | None, float | None, float | None] | None
    tail_curve: str | None = None


class SeriesPlan(shared.Totals, frozen=True):
    degree: int
    full_degree: int  # For a function, the degree of the truth's polynomial.
    function: str | None
    interval: tuple[float, float] | None  # If the planned series is Chebyshev's.
    budget: str
    storage: str
    accumulate: str
    flush: bool
    order: str
    bound: str
    balanced: bool
    kappa: float | None
    derivative: shared.Totals | None
    bounds: list[Region]
    warning: str
    schedule: str


def _above(value: Fraction) -> float | None:
    if abs(value) > LARGEST:
        return None
    return float_above(value) if value >= 0 else -float_below(-value)


def _region(growth: Growth, found: Choice | str, parts: int) -> Region:
    rectangle, basis = None, growth.basis
    if growth.region:
        low = _above(-growth.region.low)
        rectangle = low and -low, _above(growth.region.high), _above(growth.region.height)
    numbers = (str(basis.centre), str(basis.scale), str(basis.delta))
    shape = (*numbers, published(growth.radius), published(growth.norm.kappa), rectangle)
    if isinstance(found, str):
        return Region(growth.name, growth.balanced, None, found, None, None, *shape)
    value, slope = map(published, found.tails[:, found.degree])
    slope = slope if parts == 2 else None
    curve = shared.tail_curve(found.tails, found.degree)
    return Region(growth.name, growth.balanced, found.degree, "", value, slope, *shape, curve)


def record(decision: Decision, schedule: Schedule) -> SeriesPlan:
    problem, growth = decision.problem, decision.growth
    tails = decision.tails[:, decision.degree]
    low, high = map(float, growth.basis.interval)
    return SeriesPlan(
        **shared.common_fields(problem, decision.errors, tails, schedule),
        degree=decision.degree,
        full_degree=decision.whole.polynomial.degree,
        function=problem.function.name if problem.function else None,
        interval=(low, high) if growth.basis.focus > 0 else None,
        bound=growth.name,
        balanced=growth.balanced,
        kappa=published(growth.norm.kappa),
        bounds=[_region(*tried, problem.parts) for tried in decision.tried],
        warning=warning(decision),
    )


def warning(decision: Decision) -> str:
    """Why the bounds are weak, if they are."""
    problem, growth, plain = decision.problem, decision.growth, decision.plain
    if problem.basis is None:
        is_cut = decision.tails[0, decision.degree] * 4 > decision.chosen.gain[0]
        return "the result is no larger than the truncation, so lower that" if is_cut else ""
    size: Decimal = power(growth.radius, problem.polynomial.degree)
    if size <= _HARMLESS:
        return _coarseness(decision)
    (low, high), (least, most, _) = problem.basis.interval, plain.rectangle
    harmless = problem.basis.harmless_excess(problem.polynomial.degree)
    interval, grows = f"[{shown(low)}, {shown(high)}]", f"may reach {size:.2g}"
    if least >= low - harmless and most <= high + harmless:
        cause = "the operator is not symmetric" if problem.direction is None else "at some theta"
        return f"{cause}, with {growth.describe()}, so T_k on {interval} {grows}"
    first, last = plain.estimated()
    if first < low - harmless or last > high + harmless:
        what = "spectrum" if plain.is_symmetric else "numerical range"
        return (
            f"the interval {interval} misses the {what}, which an estimate puts at [{shown(first)},"
            f" {shown(last)}], so T_k {grows}; widen the interval"
        )
    why = "" if plain.is_affordable else ", and a Cholesky factorisation is too costly"
    return (
        f"the interval {interval} is not proved to hold the spectrum{why}, so T_k {grows}; widen "
        f"it to the proved [{shown(min(low, least))}, {shown(max(high, most))}]"
    )


def _coarseness(decision: Decision) -> str:
    lost, size = decision.errors.rounding[0], decision.chosen.gain[0]
    if lost <= _COARSE * size or not size:
        return ""
    return (
        f"in {decision.problem.arithmetic.describe()} roundings may add up to {lost / size:.0%} of "
        "the series' size, so a wrong result may be only suspect; declare a wider storage if the "
        "kernel keeps its states in one"
    )


def headline(decision: Decision, plan: SeriesPlan) -> str:
    growth, budget = decision.growth, f"{float(decision.problem.truncation):.3g}"
    if plan.function or plan.degree < plan.full_degree:
        of = "" if plan.function else f" of {plan.full_degree}"
        found = f"degree {plan.degree}{of} keeps the tail within {budget}"
    else:
        found = f"degree {plan.degree}, every term"
    found += f", by {growth.describe()}" + (" after balancing" if growth.balanced else "")
    return f"{found}; {plan.warning}" if plan.warning else found


def explain(decision: Decision, plan: SeriesPlan) -> list[str]:
    table = [["region", "rests on", "kappa", "degree", "tail", ""]]
    for (growth, _), region in zip(decision.tried, plan.bounds, strict=True):
        name = shared.full_name(region.name, region.balanced)
        mark = "chosen" if growth is decision.growth else ""
        cells = [str(region.degree), upper(region.truncation), mark]
        if region.degree is None:
            cells = ["", "", f"no bound: {region.reason}"]
        table.append([name, growth.describe(), upper(region.kappa), *cells])
    basis = decision.growth.basis
    if plan.interval:
        kind = "Chebyshev polynomials on [{:.6g}, {:.6g}]".format(*plan.interval)
    elif basis.focus:
        ends = f"{shown(basis.centre)} +- {shown(-basis.focus * basis.scale)} i"
        kind = f"Chebyshev polynomials between {ends}"
    else:
        kind = f"powers about {shown(basis.centre)}"
    totals = shared.explain_totals(plan, plan.derivative)
    series, schedule = f"The series is in {kind}.", f"On a GPU, {plan.schedule}."
    return [*columns(table), "", series, "", *totals, "", schedule]
