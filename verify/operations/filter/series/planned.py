"""The plan of a Chebyshev series, or of a function of the operator."""

import functools
from collections.abc import Callable, Collection, Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from verify.backends.base import Backend
from verify.backends.memory import Memory
from verify.backends.products import Product
from verify.checking.cache import NO_CACHE, Cache
from verify.checking.protocol.plan import Argument, Fault, Probe
from verify.checking.protocol.truth import Truth
from verify.numerics.arrays import DeviceArray, Floats
from verify.numerics.formats import Format
from verify.numerics.outward import LARGEST, TINY, upward
from verify.numerics.precise import arb_precision, ball
from verify.operations.filter import handover
from verify.operations.filter.candidates import RecurrencePlan
from verify.operations.filter.evidence import cones
from verify.operations.filter.kernels.job import Apply, Job
from verify.operations.filter.kernels.profiles import PROFILES
from verify.operations.filter.plan.schedule import tile_costs_of
from verify.operations.filter.planned import ARITHMETIC, COLLATZ, ERROR_FREE, REPEATS
from verify.operations.filter.problem import Filter, Theta
from verify.operations.filter.series import probes
from verify.operations.filter.series.kernels.clenshaw import as_horner, prepare_nearest
from verify.operations.filter.series.kernels.faults import faults
from verify.operations.filter.series.plan import record
from verify.operations.filter.series.plan.expansion import majorant
from verify.operations.filter.series.plan.planner import decide
from verify.operations.filter.series.problem import Series
from verify.operations.filter.series.truth import folded
from verify.operations.filter.series.truth.allowance import by_element
from verify.operations.filter.series.truth.enclosure import prepare_enclosure
from verify.operations.filter.series.truth.references import SeriesTruth, baseline
from verify.replay.shapes import series_slowness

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
        return prepare_nearest(self.decision, memory)

    def truths(self, backend: Backend, cache: Cache = NO_CACHE) -> Iterator[Truth]:
        for theta in self.problem.thetas:
            yield SeriesTruth(self.decision, theta, backend, self.problem.usable(cache))

    def evidence(self, wanted: list[list[int]]) -> tuple[dict[str, Any], list[int]]:
        """The chosen region's terms, and the entries of some rows' cones."""
        decision, growth, step = self.decision, self.decision.growth, self.decision.step
        numbers = {"radius": growth.radius, "kappa": growth.norm.kappa, "along": growth.along}
        degree = decision.whole.polynomial.degree
        with upward():  # The replay's precision rises with what a step can gain.
            digits = degree * float((2 * step.envelope.sum() + 1).log10())
            if function := self.problem.function:
                numbers["ratio"] = majorant(function, growth, degree)[1]
        source = decision.whole if function else self.problem
        table, needed = cones(source, wanted, series_slowness(digits))
        table |= {name: str(number) for name, number in numbers.items()}
        table["norms"] = list(map(str, decision.chosen.norms.signed))
        table["remainder"] = list(map(str, decision.chosen.expansion.remainder))
        table["rectangle"] = growth.region and [
            f"{n:x}" for end in growth.region for n in end.as_integer_ratio()
        ]
        factors = by_element(decision)
        table["by_element"] = factors and list(map(str, (*factors, step.raised, step.diagonal)))
        return table, needed

    def _enclosure(self, theta: Theta, memory: Memory) -> Callable[[], DeviceArray]:
        return prepare_enclosure(self.decision, theta, memory)

    def _baseline(self, theta: Theta, product: Product) -> list[Floats]:
        return baseline(self.decision, theta, product)

    @functools.cached_property
    def _arguments(self) -> tuple[Floats | None, dict[str, tuple[float, float]]]:
        """The coefficients that a user's function gets, if any, and their Chebyshev `interval`."""
        problem, decision, basis = self.problem, self.decision, self.decision.growth.basis
        interval = (float(basis.interval[0]), float(basis.interval[1]))
        if problem.function is None:
            return handover.planned_coefficients(problem, decision.degree), {"interval": interval}
        if basis.focus < 0 or (basis.centre and not basis.focus):
            return None, {}
        whole, found = decision.whole.polynomial, list[float]()
        with arb_precision(128):  # P_k is focus^k T_k, or (2 A / scale)^k / 2.
            ratio, lead = (ball(basis.focus), 1) if basis.focus else (ball(2 / basis.scale), 0.5)
            for k in range(decision.degree + 1):
                exact = ball(Fraction(whole.numerators[k, 0, 0], whole.denominators[k]))
                term = exact * lead * ratio**k if k else exact
                if exact != 0 and not TINY < abs(term) < LARGEST:
                    return None, {}
                found.append(float(term))
        c = handover.scalars_as_handed(problem, np.array(found))
        return c, {"interval": interval} if basis.focus else {}

    def calls(self) -> list[dict[str, Argument]]:
        c, interval = self._arguments
        return handover.calls(self.problem, c, **interval)

    def export(self) -> tuple[dict[str, object], dict[str, Any]]:
        c, interval = self._arguments
        keys, arrays = handover.exported(self.problem, c)
        if interval:
            arrays["interval.npy"] = np.array(interval["interval"])
        if function := self.problem.function:
            keys |= {"function": function.name, function.key: handover.number(function.parameter)}
        else:
            ends = self.decision.growth.basis.interval
            keys |= {"basis": "chebyshev", "interval": list(map(handover.number, ends))}
        return keys, arrays

    def probes(self, named: Collection[str], result: Format) -> list[Probe]:
        return probes.probes(self.decision, named)

    def smaller(self, named: Collection[str]) -> Iterator[Filter]:
        return probes.smaller(self.problem, named)

    def faults(self) -> list[Fault]:
        return faults(self.decision)
