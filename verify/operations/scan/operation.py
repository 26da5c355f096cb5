"""The plan of a scan, and the registry's entry for it."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import msgspec

from verify.backends.base import Backend
from verify.backends.memory import Memory
from verify.checking.cache import NO_CACHE, Cache
from verify.checking.protocol.kernels import Applier, Batch, Candidate
from verify.checking.protocol.operation import Operation
from verify.checking.protocol.plan import Fault, Probe
from verify.checking.protocol.truth import Truth
from verify.numerics.arrays import Resident
from verify.numerics.formats import Format
from verify.operations.rowwise import casefile
from verify.operations.rowwise.planned import RowPlan
from verify.operations.scan import probes
from verify.operations.scan.candidates import CONTROLS, OURS, Job, candidates
from verify.operations.scan.kernels.faults import faults
from verify.operations.scan.plan import planner
from verify.operations.scan.plan.planner import plot_data
from verify.operations.scan.problem import Scan, ScanKeys, load
from verify.operations.scan.truth.references import ScanTruth
from verify.operations.scan.tuning import commands


class Planned(RowPlan):
    problem: Scan
    record: planner.ScanPlan

    def __init__(self, problem: Scan, device: str = "") -> None:
        self.problem, self._device = problem, device
        self.record = planner.decide(problem, device)
        self.job = Job(problem, self.record, planner.model_for(problem, device))

    def on(self, device: str) -> "Planned":
        return self if self._device else Planned(self.problem, device)

    def headline(self) -> str:
        depths = self.problem.depths.describe()
        return f"{depths}; on a GPU, auto is {self.record.kernel}: {self.record.reason}"

    def explain(self) -> list[str]:
        return planner.explain(self.record)

    def assumptions(self) -> list[str]:
        return [
            "The truth is the exact running sum of the input as given.",
            "The proof ran in IEEE 754 binary64, rounding to nearest with gradual underflow, "
            "which were self-tested.",
            f"The allowance is that of a kernel in {self.problem.arithmetic.describe()} that adds "
            f"each term once, with {self.problem.depths.describe()}, and stores to nearest.",
        ]

    def theorems(self) -> list[str]:
        return [
            "A sum in which no term meets more than d additions errs by at most "
            "((1 + u)^d - 1) times the sum of the terms' sizes (Wilkinson, 1963).",
            "TwoSum is error-free (Knuth, 1969).",
        ]

    def prepare(self, kernel: str, memory: Memory) -> Callable[[], list[Resident]]:
        return self.on(memory.backend.device).job.bind(kernel, memory)

    def applier(self, kernel: str, backend: Backend) -> Applier:
        return self.on(backend.device).job.dispatcher(kernel, Memory(backend))

    def candidates(self, backend: Backend, by_bound: bool) -> Iterator[Candidate]:
        return candidates(self.on(backend.device).job, backend)

    def truths(self, backend: Backend, cache: Cache = NO_CACHE) -> Iterator[Truth]:
        """The truth is computed on the CPU. That takes less time than reading a cache would."""
        yield ScanTruth(self.problem)

    def evidence(self, wanted: list[list[int]]) -> tuple[dict[str, Any], list[int]]:
        model = msgspec.json.decode(self.job.model.frozen()) if self.job.model else None
        rows, needed = super().evidence(wanted)
        return rows | {"model": model}, needed

    def export(self) -> tuple[dict[str, object], dict[str, Any]]:
        return casefile.exported(self.problem)

    def probes(self, named: Collection[str], result: Format) -> list[Probe]:
        return probes.probes(self.problem, result)

    def faults(self) -> list[Fault]:
        return faults(self.problem.arithmetic)


OPERATION = Operation(
    "scan",
    ScanKeys,
    load,
    Planned,
    kernels={**OURS, **CONTROLS},
    records=(planner.ScanPlan,),
    batches=(Batch(100, in_one_graph=True),),
    models=commands,
    rows_share_errors=True,
    labels=lambda _: ["value"],
    plot_data=plot_data,
)
