"""The plan of a scan, with our kernels and the library controls by name."""

import functools
from collections.abc import Callable, Collection, Iterator
from typing import Any

import msgspec

from verify.backends.base import Backend, Gpu
from verify.backends.cpu import Cpu
from verify.backends.memory import Memory
from verify.checking.cache import NO_CACHE, Cache
from verify.checking.protocol.kernels import Candidate
from verify.checking.protocol.plan import Fault, Probe
from verify.checking.protocol.truth import Truth
from verify.numerics.arrays import DeviceArray
from verify.numerics.formats import Format
from verify.operations.rowwise import bandwidth
from verify.operations.rowwise.controls import controls
from verify.operations.rowwise.planned import Ours, RowPlan
from verify.operations.scan import probes
from verify.operations.scan.kernels import twin
from verify.operations.scan.kernels.dispatch import Dispatcher
from verify.operations.scan.kernels.faults import faults
from verify.operations.scan.plan import planner, presentation
from verify.operations.scan.plan.planner import refusal
from verify.operations.scan.plan.recipes import BY_NAME, CUB, SWEEPS, Recipe, usual_sweep
from verify.operations.scan.problem import Scan
from verify.operations.scan.truth import ScanTruth

# One word errs by up to n^2 2^-53 on n terms of size 1. Up to here that is under 1/32 of the
# sqrt(n) 2^-24 that float32 loses.
_WIDEST_IN_ONE_WORD = 1 << 16


def _in_numpy(problem: Scan, module: Any, sums: Any) -> Callable[[Any], Any]:
    return lambda x: x.cumsum(1, sums).astype(x.dtype, copy=False)


def _in_torch(problem: Scan, module: Any, sums: Any) -> Callable[[Any], Any]:
    return lambda x: x.to(sums).cumsum(1).to(x.dtype)


CONTROLS = controls(_in_numpy, _in_torch)


_OURS = Ours("scan", twin)  # No twin: CUB has its own order, and `auto` may choose it.
OURS = {"auto": _OURS} | dict.fromkeys(("sweep", "general"), _OURS._replace(has_twin=True))
OURS |= {recipe.name: _OURS._replace(backends=("cuda",)) for recipe in CUB}


class Planned(RowPlan):
    problem: Scan
    record: planner.ScanPlan
    controls = CONTROLS

    def __init__(self, problem: Scan, device: str = "") -> None:
        self.problem, self._device = problem, device
        self.record = planner.decide(problem, device)
        self._model = planner.model_for(problem, device)

    def on(self, device: str) -> "Planned":
        return self if self._device else Planned(self.problem, device)

    def headline(self) -> str:
        depths = self.problem.depths.describe()
        return f"{depths}; on a GPU, auto is {self.record.kernel}: {self.record.reason}"

    def explain(self) -> list[str]:
        return presentation.explain(self.record)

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

    def _recipe(self, kernel: str) -> Recipe:
        if kernel != "sweep":
            return BY_NAME[self.record.kernel if kernel == "auto" else kernel]
        scores = self.record.scores
        scored = (recipe for recipe in SWEEPS if recipe.key in scores)
        return min(scored, key=lambda r: scores[r.key], default=usual_sweep(self.problem.width))

    def dispatcher(self, kernel: str, memory: Memory, overlap: bool = True) -> Dispatcher:
        """`kernel` is the name of one of our kernels, or of any recipe."""
        plan = self.on(memory.backend.device)
        model = plan._model if kernel == "auto" else None
        return Dispatcher(self.problem, plan._recipe(kernel), model, memory, overlap)

    def unoverlapped(self, memory: Memory) -> Callable[[], list[DeviceArray]]:
        """Prepare `auto` so that a launch does not overlap the one before it."""
        return self.dispatcher("auto", memory, overlap=False).bind()

    def candidates(self, backend: Backend, by_bound: bool) -> Iterator[Candidate]:
        plan, on_gpu = self.on(backend.device), isinstance(backend, Gpu)
        for name, kernel in OURS.items():
            if backend.name in kernel.backends:
                recipe = plan._recipe(name)
                how = "general, as a fallback" if refusal(self.problem, recipe) else recipe.name
                build = functools.partial(plan.prepare, name)
                yield Candidate(name, how if on_gpu else "the CPU twin", build)
        yield from self._control_candidates(backend)
        if isinstance(backend, Gpu):
            if backend.has_clusters:
                name = "auto, not overlapped"
                yield Candidate(name, plan.record.kernel, plan.unoverlapped, is_aside=True)
            yield from bandwidth.candidates(self.problem, backend)

    def truths(self, backend: Backend, cache: Cache = NO_CACHE) -> Iterator[Truth]:
        """On the CPU, where running sums are exact in two words. A cache would be slower."""
        yield ScanTruth(self.problem, Cpu())

    def brief_truths(self, backend: Backend) -> Iterator[Truth]:
        if self.problem.arithmetic.is_wide or self.problem.width > _WIDEST_IN_ONE_WORD:
            return self.truths(backend)
        return iter([ScanTruth(self.problem, backend, in_two_words=False)])

    def evidence(self, wanted: list[list[int]]) -> tuple[dict[str, Any], list[int]]:
        model = msgspec.json.decode(self._model.frozen()) if self._model else None
        rows, needed = super().evidence(wanted)
        return rows | {"model": model}, needed

    def probes(self, named: Collection[str], result: Format) -> list[Probe]:
        return probes.probes(self.problem, result)

    def faults(self) -> list[Fault]:
        return faults(self.problem.arithmetic)
