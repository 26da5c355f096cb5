"""Library scans, as a careful user writes them: with sums of at least 32 bits."""

import functools
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from verify.backends.base import Backend
from verify.backends.libraries import LIBRARIES, torch_compiled
from verify.backends.memory import Memory
from verify.operations.scan.plan.recipes import has_wide_sums
from verify.operations.scan.problem import Scan


class Control(NamedTuple):
    library: str
    mode: str | None = None  # Of torch.compile.

    @property
    def backends(self) -> tuple[str, ...]:
        return ("cpu",) if self.library == "numpy" else ("cuda",)

    @property
    def is_control(self) -> bool:
        return True

    @property
    def has_twin(self) -> bool:
        return False

    def sources(self, backend: Backend) -> list[Path]:
        return [Path(__file__)]

    def bound(self, problem: Scan, memory: Memory) -> Callable[[], list[Any]]:
        library = LIBRARIES[self.library](memory.backend)
        dense = functools.partial(library.dense, "x", memory=memory)
        x = problem.layout.placed(problem.storage.store(problem.input), dense)
        module = importlib.import_module(self.library)
        sums = module.float64 if has_wide_sums(problem.arithmetic) else module.float32

        def in_torch(x: Any) -> Any:
            return x.to(sums).cumsum(1).to(x.dtype)

        def in_numpy() -> list[Any]:
            with np.errstate(all="ignore"):
                return [x.cumsum(1, sums).astype(x.dtype, copy=False)]

        if self.library != "torch":
            return in_numpy
        function = torch_compiled(in_torch, self.mode) if self.mode else in_torch
        return lambda: [function(x)]


# torch.compile's other modes add only a CUDA graph, which the benchmarks give to every candidate.
CONTROLS = {
    "numpy": Control("numpy"),
    "cupy": Control("cupy"),
    "torch": Control("torch"),
    "torch-compile": Control("torch", "default"),
    "torch-max-autotune": Control("torch", "max-autotune-no-cudagraphs"),
}
