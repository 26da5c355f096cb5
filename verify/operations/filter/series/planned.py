"""The plan of a Chebyshev series, or of a function of the operator."""

import functools
from collections.abc import Callable, Collection, Iterator
from typing import Any

from verify.backends.base import Backend
from verify.backends.memory import Memory
from verify.backends.products import Product
from verify.checking.cache import NO_CACHE, Cache
from verify.checking.protocol.plan import Argument, Fault, Probe
from verify.checking.protocol.truth import Truth
from verify.numerics.arrays import DeviceArray, Floats
from verify.numerics.formats import Format
from verify.operations.filter.candidates import RecurrencePlan
from verify.operations.filter.kernels.job import Apply, Job
from verify.operations.filter.kernels.profiles import PROFILES
from verify.operations.filter.plan.schedule import tile_costs_of
from verify.operations.filter.planned import ARITHMETIC, COLLATZ, ERROR_FREE, REPEATS
from verify.operations.filter.problem import Filter, Theta
from verify.operations.filter.series import handover, probes
from verify.operations.filter.series.evidence import evidence
from verify.operations.filter.series.kernels.clenshaw import as_horner, correctly_rounded
from verify.operations.filter.series.kernels.faults import faults
from verify.operations.filter.series.plan import record
from verify.operations.filter.series.plan.planner import decide
from verify.operations.filter.series.problem import Series
from verify.operations.filter.series.truth import folded
from verify.operations.filter.series.truth.enclosure import prepare_enclosure
from verify.operations.filter.series.truth.references import SeriesTruth, baseline

_ORDERS = {
    "horner": "by Clenshaw's rule",
    "horner-or-powers": "by Clenshaw's rule or by the forward recurrence",
}
_INDUCED_NORM = "An induced norm is submultiplicative."
_RANGE = (
    "A Faber polynomial of a convex set that holds the numerical range has a norm of at most 2 "
    "(Beckermann, C. R. Math. 340, 2005).",
    "Each eigenvalue lies in a weighted disc about a diagonal entry (Gershgorin, 1931).",
    "A Cholesky factorisation that ends is that of a nearby matrix (Higham, Accuracy and Stability "
    "of Numerical Algorithms, theorem 10.3).",
)


class PlannedSeries(RecurrencePlan):
    problem: Series
    record: record.SeriesPlan

    def __init__(self, problem: Series) -> None:
        self.problem, self.decision = problem, decide(problem)
        terms, degree = as_horner(self.decision), self.decision.degree
        numbers = folded.numbers(self.decision.growth.basis, degree)
        self.tile_costs = tile_costs_of(terms, degree)
        self.job = Job(terms, degree, self.tile_costs.best(), numbers=numbers)
        self.record = record.record(self.decision, self.job.schedule)

    def headline(self) -> str:
        return record.headline(self.decision, self.record)

    def explain(self) -> list[str]:
        return record.explain(self.decision, self.record)

    def assumptions(self) -> list[str]:
        problem = self.problem
        if problem.function:
            truth = f"the function itself, with the exact {problem.function.key}"
            kernel = "one of the built-in kernels, in float64. Any other result has none"
        else:
            truth = "the whole polynomial, with the exact coefficients and interval"
            kernel = (
                f"a kernel in {problem.arithmetic.describe()} that evaluates "
                f"{_ORDERS[problem.order]}, to the planned degree or beyond, with sums in any "
                "order and no overflow"
            )
        return [
            f"The truth is {truth}, on the stored binary64 data and the exact theta.",
            ARITHMETIC,
            f"The allowance is that of {kernel}.",
            *([REPEATS] if problem.has_repeats else []),
        ]

    def theorems(self) -> list[str]:
        found = [*_RANGE] if self.decision.growth.region else [_INDUCED_NORM]
        if self.problem.function:
            found.append("Cauchy's estimate bounds the coefficients of the tail.")
        return [*found, COLLATZ, ERROR_FREE]

    def _compile(self, kernel: str, job: Job, memory: Memory) -> Apply:
        if kernel in PROFILES:
            return super()._compile(kernel, job, memory)
        return functools.partial(correctly_rounded, self.decision, memory.backend)

    def truths(self, backend: Backend, cache: Cache = NO_CACHE) -> Iterator[Truth]:
        return (
            SeriesTruth(self.decision, theta, backend, self.problem.usable(cache))
            for theta in self.problem.thetas
        )

    def evidence(self, wanted: list[list[int]]) -> tuple[dict[str, Any], list[int]]:
        return evidence(self.decision, wanted)

    def _enclosure(self, theta: Theta, memory: Memory) -> Callable[[], DeviceArray]:
        return prepare_enclosure(self.decision, theta, memory)

    def _baseline(self, theta: Theta, product: Product) -> list[Floats]:
        return baseline(self.decision, theta, product)

    @functools.cached_property
    def _calls(self) -> list[dict[str, Argument]]:
        return handover.calls(self.decision)

    def calls(self) -> list[dict[str, Argument]]:
        return self._calls

    def export(self) -> tuple[dict[str, object], dict[str, Any]]:
        return handover.export(self.decision)

    def probes(self, named: Collection[str], result: Format) -> list[Probe]:
        return probes.probes(self.decision, named)

    def smaller(self, named: Collection[str]) -> Iterator[Filter]:
        return probes.smaller(self.problem, named)

    def faults(self) -> list[Fault]:
        return faults(self.decision)
