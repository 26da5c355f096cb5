"""The filter behind the protocol of `verify.protocol`."""

from collections.abc import Mapping

from verify.operations.filter.casefile import KEYS, NESTED_KEYS, load
from verify.operations.filter.entrants import OURS
from verify.operations.filter.evidence import labels
from verify.operations.filter.kernels.controls import CONTROLS
from verify.operations.filter.plan import record
from verify.operations.filter.planned import Planned
from verify.operations.filter.problem import Filter
from verify.operations.filter.series.plan.record import SeriesPlan
from verify.operations.filter.series.planned import PlannedSeries
from verify.operations.filter.series.problem import Series
from verify.operations.filter.sketches import sketches
from verify.protocol import Fields, Kernel

__all__ = [
    "BATCHES",
    "FIELDS",
    "KERNELS",
    "KEYS",
    "NESTED_KEYS",
    "RECORDS",
    "ROWS_SHARE_ERRORS",
    "labels",
    "load",
    "models",
    "plan",
    "sketches",
]

KERNELS: Mapping[str, Kernel] = {**OURS, **CONTROLS}
RECORDS = (record.FilterPlan, SeriesPlan)
BATCHES = ()
FIELDS = Fields(exact=("operator", "direction", "polynomials"), estimated=("tail_curve", "disc"))
ROWS_SHARE_ERRORS = False


def models() -> None:
    """Schedules follow from the pattern alone."""


def plan(problem: Filter) -> Planned | PlannedSeries:
    return PlannedSeries(problem) if isinstance(problem, Series) else Planned(problem)
