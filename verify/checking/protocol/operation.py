"""The record by which the registry knows an operation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from verify.checking.certificate import Certificate
from verify.checking.protocol.kernels import Batch, Kernel, Models
from verify.checking.protocol.plan import Plan
from verify.checking.protocol.plots import PlotData
from verify.checking.protocol.problem import Problem
from verify.io.sources import Sources

if TYPE_CHECKING:
    from verify.checking.case import CaseKeys


def _outputs_in_settings(certificate: Certificate[Any]) -> list[str]:
    """As `Problem.settings` lists them by default."""
    return [k.removesuffix(".storage") for k in certificate.settings if k.endswith(".storage")]


@dataclass(frozen=True)
class Operation:
    """A kind of problem, which a case file names by its key `operation`."""

    name: str
    keys: "type[CaseKeys]"  # Declares the keys of its case files.
    load: Callable[[Any, Sources], Problem]  # It gets an instance of `keys`.
    plan: Callable[[Any], Plan]

    # The rest is optional.
    kernels: Mapping[str, Kernel] = field(default_factory=dict)  # The first is the default.
    records: tuple[type[Struct], ...] = ()  # The types of its plans' records, for the schema.
    batches: tuple[Batch, ...] = ()
    models: Models | None = None
    # Keys of records and evidence that have the same bits on every machine, and that are estimates.
    exact_fields: tuple[str, ...] = ()
    estimated_fields: tuple[str, ...] = ()
    rows_share_errors: bool = False  # As the elements of a row do through a common sum.
    allows_any_algorithm: bool = False  # So the errors of right kernels differ in size.
    takes_solutions: bool = False  # Its kernels are generated files, named with no function.
    # The labels of the outputs that a case with this certificate's inputs and settings has.
    labels: Callable[[Certificate[Any]], list[str]] = _outputs_in_settings
    # Its figures for a report. The plan is a table as it was read, so it may be malformed.
    plot_data: Callable[[Certificate[Any]], list[PlotData]] = lambda _: []
