"""The filter behind the protocol of `verify.protocol`."""

from collections.abc import Callable, Iterator, Mapping

from verify.arrays import Resident
from verify.backends.base import Backend
from verify.backends.memory import Memory
from verify.operations.filter.casefile import KEYS, read_filter
from verify.operations.filter.kernels.controls import CONTROLS, Control
from verify.operations.filter.kernels.profiles import PROFILES, Profile
from verify.operations.filter.plan import record
from verify.operations.filter.plan.growth import THEOREMS
from verify.operations.filter.plan.planner import decide
from verify.operations.filter.problem import Filter
from verify.operations.filter.truth.baseline import baseline
from verify.operations.filter.truth.enclosure import prepare_enclosure
from verify.operations.filter.truth.references import FilterTruth
from verify.operations.filter.truth.system import system
from verify.protocol import Files, Loaded, Truth

__all__ = ["KERNELS", "KEYS", "load"]

KERNELS: Mapping[str, Profile | Control] = {**PROFILES, **CONTROLS}

_ORDERS = {
    "horner": "by Horner's rule",
    "horner-or-powers": "by Horner's rule or by ascending powers B^k X",
}


class Planned:
    def __init__(self, problem: Filter) -> None:
        self.problem, self.decision = problem, decide(problem)
        self.record = record.record(problem, self.decision)

    def headline(self) -> str:
        return record.headline(self.problem, self.record)

    def explain(self) -> list[str]:
        return record.explain(self.record)

    def assumptions(self) -> list[str]:
        return [
            "The truth is the whole polynomial, on the stored binary64 data and the exact "
            "coefficients and theta.",
            "The proof ran in IEEE 754 binary64 with FMA, rounding to nearest and gradual "
            "underflow, which were self-tested.",
            f"The allowance is that of a binary64 kernel that evaluates "
            f"{_ORDERS[self.problem.order]}, to the planned degree or beyond, with sums in any "
            "order.",
        ]

    def theorems(self) -> list[str]:
        return [
            *THEOREMS.values(),
            "The spectral radius of P >= 0 is at most max (P v)_i / v_i for any v > 0 "
            "(Collatz, 1942; Wielandt, 1950).",
            "TwoSum and TwoProduct are error-free (Knuth, 1969; Ogita, Rump and Oishi, 2005).",
        ]

    def prepare(self, kernel: str, memory: Memory) -> Callable[[], list[Resident]]:
        return KERNELS[kernel].prepare(self.problem, self.decision.degree, memory)

    def truths(self, backend: Backend) -> Iterator[Truth]:
        for theta in self.problem.thetas:
            yield FilterTruth(self.problem, self.decision, theta, backend)

    def timed_proofs(self, backend: Backend) -> dict[str, Callable[[], object]]:
        problem, scale = self.problem, self.decision.scale
        enclosures = [
            prepare_enclosure(problem, system(problem, theta), scale, Memory(backend))
            for theta in problem.thetas
        ]
        return {
            "enclosure": lambda: [enclose() for enclose in enclosures],
            "baseline": lambda: [baseline(problem, theta) for theta in problem.thetas],
        }


def load(table: Mapping[str, object], files: Files) -> Loaded:
    problem = read_filter(table, files)
    return Loaded(problem, lambda: Planned(problem))
