"""Our kernels by name, and what a benchmark of a softmax tries."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from verify.backends.base import Backend, Gpu
from verify.backends.memory import Memory
from verify.checking.protocol.kernels import Candidate
from verify.numerics.arrays import Resident
from verify.operations.rowwise import bandwidth
from verify.operations.rowwise.controls import control_candidates
from verify.operations.softmax.kernels import controls
from verify.operations.softmax.kernels.controls import CONTROLS
from verify.operations.softmax.kernels.dispatch import Dispatcher
from verify.operations.softmax.plan.record import SoftmaxPlan
from verify.operations.softmax.plan.variants import VARIANTS
from verify.operations.softmax.problem import Softmax
from verify.resources import data_folder


class Ours(NamedTuple):
    backends: tuple[str, ...]
    is_control: bool = False
    has_twin: bool = False  # A GPU's exp has its own bits.

    def sources(self, backend: Backend) -> list[Path]:
        if not isinstance(backend, Gpu):
            return [Path(controls.__file__)]
        folder = data_folder("kernels")
        own = sorted(path for path in folder.glob("softmax/*") if path.stem != "enclose")
        return [folder / "overlap.cuh", folder / "storage.cuh", *own]


OURS = {"auto": Ours(("cpu", "cuda"))} | dict.fromkeys(VARIANTS, Ours(("cuda",)))


def bind(problem: Softmax, kernel: str, memory: Memory) -> Callable[[], list[Resident]]:
    """Bind one of our kernels, or a control, to the problem's own input."""
    if kernel in CONTROLS:
        return CONTROLS[kernel].bind(problem, memory)
    return Dispatcher(problem, kernel, memory).bind()


def candidates(problem: Softmax, plan: SoftmaxPlan, backend: Backend) -> Iterator[Candidate]:
    how = plan.kernel if isinstance(backend, Gpu) else "the CPU kernel"
    yield Candidate("auto", how, functools.partial(bind, problem, "auto"))
    for name, variant in VARIANTS.items() if isinstance(backend, Gpu) else ():
        yield Candidate(
            name,
            "{} threads x {}".format(*plan.tiles[variant.pilot]),
            functools.partial(bind, problem, name),
            uncapturable="it is a graph already" if variant.is_graph else None,
            baseline=variant.pilot if variant.is_cooperative and variant.pilot != name else None,
        )
    yield from control_candidates(CONTROLS, problem, backend)
    if isinstance(backend, Gpu):
        yield from bandwidth.candidates(problem, backend)
