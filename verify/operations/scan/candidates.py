"""Our kernels and the library controls by name, and what a benchmark of a scan tries."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from verify.backends.base import Backend, Gpu
from verify.backends.memory import Memory
from verify.checking.protocol.kernels import Candidate
from verify.operations.rowwise import bandwidth
from verify.operations.rowwise.controls import control_candidates, controls
from verify.operations.scan.kernels import twin
from verify.operations.scan.kernels.dispatch import Dispatcher
from verify.operations.scan.plan.model import Model
from verify.operations.scan.plan.planner import ScanPlan, refusal
from verify.operations.scan.plan.recipes import BY_NAME, CUB, SWEEPS, Recipe, usual_sweep
from verify.operations.scan.problem import Scan
from verify.resources import data_folder

UNOVERLAPPED = "auto, not overlapped"


def _in_numpy(problem: Scan, module: Any, sums: Any) -> Callable[[Any], Any]:
    return lambda x: x.cumsum(1, sums).astype(x.dtype, copy=False)


def _in_torch(problem: Scan, module: Any, sums: Any) -> Callable[[Any], Any]:
    return lambda x: x.to(sums).cumsum(1).to(x.dtype)


CONTROLS = controls(_in_numpy, _in_torch)


class Ours(NamedTuple):
    has_twin: bool  # CUB has an order of its own, and `auto` may choose it.
    backends: tuple[str, ...] = ("cpu", "cuda")
    is_control: bool = False

    def sources(self, backend: Backend) -> list[Path]:
        if not isinstance(backend, Gpu):
            return [Path(twin.__file__)]
        folder = data_folder("kernels")
        return [folder / "overlap.cuh", folder / "storage.cuh", *sorted(folder.glob("scan/*"))]


OURS = {"auto": Ours(False), "sweep": Ours(True), "general": Ours(True)}
OURS |= {recipe.name: Ours(False, ("cuda",)) for recipe in CUB}


class Job(NamedTuple):
    problem: Scan
    record: ScanPlan
    model: Model | None

    def recipe(self, kernel: str) -> Recipe:
        if kernel != "sweep":
            return BY_NAME[self.record.kernel if kernel == "auto" else kernel]
        scores = self.record.scores
        scored = (recipe for recipe in SWEEPS if recipe.key in scores)
        return min(scored, key=lambda r: scores[r.key], default=usual_sweep(self.problem.width))

    def dispatcher(self, kernel: str, memory: Memory, overlap: bool = True) -> Dispatcher:
        """`kernel` is the name of one of our kernels, or of any recipe."""
        model = self.model if kernel == "auto" else None
        return Dispatcher(self.problem, self.recipe(kernel), model, memory, overlap)

    def bind(self, kernel: str, memory: Memory, overlap: bool = True) -> Callable[[], list[Any]]:
        """Bind one of our kernels, or a control, to the problem's own input."""
        if kernel in CONTROLS:
            return CONTROLS[kernel].bind(self.problem, memory)
        return self.dispatcher(kernel, memory, overlap).bind()


def candidates(job: Job, backend: Backend) -> Iterator[Candidate]:
    on_gpu = isinstance(backend, Gpu)
    for name, kernel in OURS.items():
        if backend.name in kernel.backends:
            recipe = job.recipe(name)
            how = "general, as a fallback" if refusal(job.problem, recipe) else recipe.name
            build = functools.partial(job.bind, name)
            yield Candidate(name, how if on_gpu else "the CPU twin", build)
    yield from control_candidates(CONTROLS, job.problem, backend)
    if isinstance(backend, Gpu):
        if backend.has_clusters:
            build = functools.partial(job.bind, "auto", overlap=False)
            yield Candidate(UNOVERLAPPED, job.record.kernel, build, is_aside=True)
        yield from bandwidth.candidates(job.problem, backend)
