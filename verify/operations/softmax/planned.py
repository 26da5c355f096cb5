"""The plan of a softmax, with our kernels by name."""

import functools
from collections.abc import Callable, Collection, Iterable, Iterator

import numpy as np

from verify.backends.base import Backend, Gpu
from verify.backends.memory import Memory
from verify.checking.cache import NO_CACHE, Cache
from verify.checking.certificate import Inspection
from verify.checking.protocol.kernels import Candidate
from verify.checking.protocol.plan import Fault, Probe
from verify.checking.protocol.truth import Truth
from verify.numerics.formats import Format
from verify.operations.rowwise import bandwidth
from verify.operations.rowwise.planned import Ours, RowPlan
from verify.operations.rowwise.problem import RowProblem
from verify.operations.softmax import probes
from verify.operations.softmax.kernels import controls
from verify.operations.softmax.kernels.controls import CONTROLS
from verify.operations.softmax.kernels.dispatch import Dispatcher
from verify.operations.softmax.kernels.faults import faults
from verify.operations.softmax.plan import record
from verify.operations.softmax.plan.variants import VARIANTS
from verify.operations.softmax.problem import Softmax
from verify.operations.softmax.truth import SoftmaxTruth

_AUTO = Ours("softmax", controls)  # No twin: a GPU's exp has its own bits.
OURS = {"auto": _AUTO} | dict.fromkeys(VARIANTS, _AUTO._replace(backends=("cuda",)))


class Planned(RowPlan):
    problem: Softmax
    record: record.SoftmaxPlan
    controls = CONTROLS

    def __init__(self, problem: Softmax) -> None:
        self.problem, self.record = problem, record.decide(problem)

    def headline(self) -> str:
        return record.claims(self.problem)

    def explain(self) -> list[str]:
        return record.explain(self.record, self.problem.width)

    def assumptions(self) -> list[str]:
        problem = self.problem
        scaled = ", scaled by 1 / sqrt(mean(x^2) + epsilon)" if problem.epsilon else ""
        return [
            f"The truth is the exact softmax of each row as given{scaled}.",
            "The proof ran in IEEE 754 binary64 with FMA, rounding to nearest and gradual "
            "underflow, which were self-tested. Its radii and allowances, and centres of one "
            "word, use an exponential that is taken to err by under 16 ulps.",
            f"The allowance is that of a kernel in {problem.arithmetic.describe()} that subtracts "
            f"a maximum, divides each row by one sum, and stores to nearest: {self.headline()}.",
            f"That the kernel's exp is within {problem.exp_ulps} ulps, or gives zero below the "
            "normal range, is assumed and not proved; so is a division within 2 ulps.",
        ]

    def theorems(self) -> list[str]:
        return [
            "A sum of positive terms, none of which meets more than d additions, errs by a factor "
            "of at most (1 + u)^d (Wilkinson, 1963).",
            "TwoSum and TwoProd are error-free (Knuth, 1969; Dekker, 1971).",
            "Taylor's theorem bounds the exponential's series.",
        ]

    def dispatcher(self, kernel: str, memory: Memory) -> Dispatcher:
        return Dispatcher(self.problem, kernel, memory)

    def candidates(self, backend: Backend, by_bound: bool) -> Iterator[Candidate]:
        how = self.record.kernel if isinstance(backend, Gpu) else "the CPU kernel"
        yield Candidate("auto", how, functools.partial(self.prepare, "auto"))
        for name, variant in VARIANTS.items() if isinstance(backend, Gpu) else ():
            is_switched = variant.is_cooperative and variant.pilot != name
            yield Candidate(
                name,
                "{} threads x {}".format(*self.record.tiles[variant.pilot]),
                functools.partial(self.prepare, name),
                uncapturable="it is a graph already" if variant.is_graph else None,
                baseline=variant.pilot if is_switched else None,
            )
        yield from self._control_candidates(backend)
        if isinstance(backend, Gpu):
            yield from bandwidth.candidates(self.problem, backend)

    def truths(self, backend: Backend, cache: Cache = NO_CACHE) -> Iterator[Truth]:
        yield SoftmaxTruth(self.problem, backend)

    def brief_truths(self, backend: Backend) -> Iterator[Truth]:
        yield SoftmaxTruth(self.problem, backend, self.problem.arithmetic.is_wide)

    def timed_proofs(self, backend: Backend) -> dict[str, Callable[[], object]]:
        return {"enclosure": functools.partial(SoftmaxTruth, self.problem, backend)}

    def inspections(self, backend: Backend, kernels: Collection[str]) -> Iterable[Inspection]:
        from verify.operations.softmax.inspections.suite import inspect

        return inspect(self.problem, backend, kernels) if isinstance(backend, Gpu) else ()

    def probes(self, named: Collection[str], result: Format) -> list[Probe]:
        return probes.probes(self.problem)

    def smaller(self, named: Collection[str]) -> Iterator[RowProblem]:
        parts = super().smaller(named)  # A wholly masked row has no softmax.
        return (part for part in parts if part.input.max(axis=1).min() > -np.inf)

    def faults(self) -> list[Fault]:
        return faults(self.problem)
