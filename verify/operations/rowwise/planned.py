"""What the plans of all operations along rows have in common."""

import base64
import functools
import inspect
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

import numpy as np

from verify.backends.base import Backend, Gpu
from verify.backends.memory import Memory
from verify.checking.protocol.kernels import Candidate, KernelPlan
from verify.numerics.arrays import DeviceArray
from verify.numerics.formats import BFLOAT16, FLOAT64
from verify.operations.rowwise import shrinking
from verify.operations.rowwise.controls import Control
from verify.operations.rowwise.problem import RowProblem
from verify.operations.rowwise.routing import Router
from verify.replay.shapes import packed_room
from verify.resources import data_folder


class Ours(NamedTuple):
    """One of our kernels."""

    folder: str  # Of its CUDA sources, in kernels/.
    on_cpu: ModuleType
    backends: tuple[str, ...] = ("cpu", "cuda")
    has_twin: bool = False
    is_control: bool = False

    def sources(self, backend: Backend) -> list[Path]:
        if not isinstance(backend, Gpu):
            return [Path(inspect.getfile(self.on_cpu))]
        root = data_folder("kernels")
        own = sorted(root.glob(f"{self.folder}/*"))
        return [root / "overlap.cuh", root / "storage.cuh", *own]


class RowPlan(KernelPlan):
    problem: RowProblem
    controls: ClassVar[Mapping[str, Control]]

    @abstractmethod
    def dispatcher(self, kernel: str, memory: Memory) -> Router:
        """Make one of our kernels a function of any input."""

    def applier(self, kernel: str, backend: Backend) -> Router:
        return self.dispatcher(kernel, Memory(backend))

    def prepare(self, kernel: str, memory: Memory) -> Callable[[], list[DeviceArray]]:
        if kernel in self.controls:
            return self.controls[kernel].bind(self.problem, memory)
        return self.dispatcher(kernel, memory).bind()

    def _control_candidates(self, backend: Backend) -> Iterator[Candidate]:
        for name, own in self.controls.items():
            if backend.name in own.backends:
                build = functools.partial(self.prepare, name)
                yield Candidate(name, own.mode or "eager", build, own.library, is_control=True)

    def least_bytes(self) -> int:
        return 2 * self.problem.input.size * self.problem.storage.itemsize

    def export(self) -> tuple[dict[str, object], dict[str, Any]]:
        return self.problem.exported()

    def smaller(self, named: Collection[str]) -> Iterator[RowProblem]:
        return shrinking.smaller(self.problem)

    def evidence(self, wanted: list[list[int]]) -> tuple[dict[str, Any], list[int]]:
        """Whole rows of the input, each as the Base64 of its little-endian numbers."""
        problem = self.problem
        kind = problem.storage if problem.is_stored else FLOAT64
        rows = sorted(wanted[0][: packed_room(problem.width)]) if wanted else []
        stored = problem.input[rows].astype("<f4" if kind is BFLOAT16 else kind.dtype)
        if kind is BFLOAT16:
            stored = stored.view("<u2")[:, 1::2]
        texts = (base64.b64encode(np.ascontiguousarray(row).data).decode() for row in stored)
        return {"type": kind.name, "rows": dict(zip(map(str, rows), texts, strict=True))}, []
