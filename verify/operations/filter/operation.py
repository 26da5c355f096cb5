"""The registry's entry for filters and series."""

from verify.checking.protocol.operation import Operation
from verify.operations.filter.candidates import OURS
from verify.operations.filter.casefile import FilterKeys, load
from verify.operations.filter.evidence import labels
from verify.operations.filter.kernels.controls import CONTROLS
from verify.operations.filter.plan import record
from verify.operations.filter.planned import Planned
from verify.operations.filter.plots import plot_data
from verify.operations.filter.problem import Filter
from verify.operations.filter.series.plan.record import SeriesPlan
from verify.operations.filter.series.planned import PlannedSeries
from verify.operations.filter.series.problem import Series


def _plan(problem: Filter) -> Planned | PlannedSeries:
    return PlannedSeries(problem) if isinstance(problem, Series) else Planned(problem)


OPERATION = Operation(
    "filter",
    FilterKeys,
    load,
    _plan,
    kernels={**OURS, **CONTROLS},
    records=(record.FilterPlan, SeriesPlan),
    exact_fields=("operator", "direction", "polynomials", "low"),
    estimated_fields=("tail_curve", "disc"),
    labels=labels,
    plot_data=plot_data,
)
