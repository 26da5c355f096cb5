"""The plan of a filter that is a polynomial in powers of the operator."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from verify.backends.base import Backend, Gpu
from verify.backends.memory import Memory
from verify.backends.products import Product
from verify.checking.cache import NO_CACHE, Cache
from verify.checking.protocol.kernels import Candidate
from verify.checking.protocol.plan import Argument, Fault, Probe
from verify.checking.protocol.truth import Truth
from verify.numerics.arrays import DeviceArray, Floats
from verify.numerics.formats import Format
from verify.operations.filter import handover, probes, shrinking
from verify.operations.filter.candidates import OURS, RecurrencePlan
from verify.operations.filter.evidence import evidence
from verify.operations.filter.kernels.faults import faults
from verify.operations.filter.kernels.job import Job
from verify.operations.filter.plan import record
from verify.operations.filter.plan.growth import THEOREMS
from verify.operations.filter.plan.planner import decide
from verify.operations.filter.plan.schedule import UNTILED, tile_costs_of
from verify.operations.filter.plan.tiling import Tiling
from verify.operations.filter.problem import Filter, Theta
from verify.operations.filter.truth.allowance import allowance
from verify.operations.filter.truth.references import (
    LEAST_TUNED,
    FilterTruth,
    baseline,
    enclosure_of,
)
from verify.operations.filter.truth.system import system

_ORDERS = {
    "horner": "by Horner's rule",
    "horner-or-powers": "by Horner's rule or by ascending powers B^k X",
}
# What the certificate of every filter and series rests on, as it is stored.
ARITHMETIC = (
    "The proof ran in IEEE 754 binary64 with FMA, rounding to nearest and gradual underflow, "
    "which were self-tested."
)
COLLATZ = (
    "The spectral radius of P >= 0 is at most max (P v)_i / v_i for any v > 0 "
    "(Collatz, 1942; Wielandt, 1950)."
)
ERROR_FREE = "TwoSum and TwoProduct are error-free (Knuth, 1969; Ogita, Rump and Oishi, 2005)."
REPEATS = (
    "Some entries are stored more than once. The truth is of their sums, rounded once, and the "
    "allowance covers a kernel that rounds and adds each stored term."
)


class Planned(RecurrencePlan):
    record: record.FilterPlan

    def __init__(self, problem: Filter) -> None:
        self.problem, self.decision = problem, decide(problem)
        key = (degree := self.decision.degree), *problem.widths
        self.tile_costs = problem.kept(("tiles", key), lambda: tile_costs_of(problem, degree))
        schedule = problem.kept(("schedule", key), self.tile_costs.best)
        self.job = Job(problem, degree, schedule, self.decision)
        self.record = record.record(self.decision, self.job.schedule)

    def headline(self) -> str:
        return record.headline(self.problem, self.record)

    def explain(self) -> list[str]:
        return record.explain(self.record)

    def assumptions(self) -> list[str]:
        return [
            "The truth is the whole polynomial, on the stored binary64 data and the exact "
            "coefficients and theta.",
            ARITHMETIC,
            f"The allowance is that of a kernel in {self.problem.arithmetic.describe()} that "
            f"evaluates {_ORDERS[self.problem.order]}, to the planned degree or beyond, with "
            "sums in any order and no overflow.",
            *([REPEATS] if self.problem.has_repeats else []),
        ]

    def theorems(self) -> list[str]:
        return [*THEOREMS.values(), COLLATZ, ERROR_FREE]

    def candidates(self, backend: Backend, by_bound: bool) -> Iterator[Candidate]:
        yield from super().candidates(backend, by_bound)
        kernel, chosen_by = next(iter(OURS)), dict[int, list[str]]()
        for choice in self.decision.choices if by_bound else ():
            name = record.full_name(choice.growth.name, choice.growth.balanced)
            chosen_by.setdefault(choice.degree, []).append(name)
        for degree, names in sorted(chosen_by.items(), reverse=True):
            row = f"{kernel} at degree {degree} ({', '.join(names)})"
            schedules = {row: tile_costs_of(self.problem, degree).best()}
            if isinstance(backend, Gpu) and schedules[row].tiling:
                schedules[f"{row}, unfused"] = UNTILED
            for name, schedule in schedules.items():
                job = self.job._replace(degree=degree, schedule=schedule)
                yield self._candidate(kernel, job, backend)._replace(kernel=name, is_aside=True)

    def _truth_tiling(self) -> Tiling | None:
        return self.job.schedule.tiling if self.problem.values.size >= LEAST_TUNED else None

    def truths(self, backend: Backend, cache: Cache = NO_CACHE) -> Iterator[Truth]:
        tiling = self._truth_tiling()
        for theta in self.problem.thetas:
            yield FilterTruth(self.decision, theta, backend, cache, tiling)

    def evidence(self, wanted: list[list[int]]) -> tuple[dict[str, Any], list[int]]:
        return evidence(self.decision, wanted)

    def _enclosure(self, theta: Theta, memory: Memory) -> Callable[[], DeviceArray]:
        stacked, x = system(self.problem, theta), memory.backend.upload(self.problem.aligned_input)
        magnitude = allowance(self.problem, self.decision, stacked, x).magnitude
        return enclosure_of(self.decision, stacked, x, magnitude, memory, self._truth_tiling())

    def _baseline(self, theta: Theta, product: Product) -> list[Floats]:
        return baseline(self.problem, theta, product)

    def _coefficients(self) -> Floats:
        return handover.planned_coefficients(self.problem, self.decision.degree)

    def calls(self) -> list[dict[str, Argument]]:
        return handover.calls(self.problem, self._coefficients())

    def export(self) -> tuple[dict[str, object], dict[str, Any]]:
        return handover.exported(self.problem, self._coefficients())

    def probes(self, named: Collection[str], result: Format) -> list[Probe]:
        return probes.probes(self.decision, named, result)

    def smaller(self, named: Collection[str]) -> Iterator[Filter]:
        return shrinking.smaller(self.problem, named)

    def faults(self) -> list[Fault]:
        return faults(self.problem)
