"""A library's way to compute an operation, as a careful user writes it: in at least 32 bits."""

import functools
import importlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from verify.backends.base import Backend
from verify.backends.libraries import LIBRARIES, torch_compiled
from verify.backends.memory import Memory
from verify.operations.rowwise.problem import RowProblem

# Given the problem, the library and its type for sums: the operation, as a function of x.
Writer = Callable[[Any, Any, Any], Callable[[Any], Any]]


@dataclass(frozen=True)
class Control:
    is_control, has_twin = True, False

    library: str
    writer: Writer
    mode: str | None = None  # The mode of torch.compile, if it is used.

    @property
    def backends(self) -> tuple[str, ...]:
        return ("cpu",) if self.library == "numpy" else ("cuda",)

    def sources(self, backend: Backend) -> list[Path]:
        return [Path(inspect.getfile(self.writer))]

    def bind(self, problem: RowProblem, memory: Memory) -> Callable[[], list[Any]]:
        library = LIBRARIES[self.library](memory.backend)
        dense = functools.partial(library.dense, "x", memory=memory)
        x = problem.layout.placed(problem.storage.store(problem.input), dense)
        module = importlib.import_module(self.library)
        sums = module.float64 if problem.arithmetic.is_wide else module.float32
        function = self.writer(problem, module, sums)
        if self.library == "numpy":
            function = np.errstate(all="ignore")(function)
        elif self.mode:
            function = torch_compiled(function, self.mode)
        return lambda: [function(x)]


def controls(in_numpy: Writer, in_torch: Writer) -> dict[str, Control]:
    """The controls by name. torch.compile's other modes only add a CUDA graph, as we do."""
    return {
        "numpy": Control("numpy", in_numpy),
        "cupy": Control("cupy", in_numpy),
        "torch": Control("torch", in_torch),
        "torch-compile": Control("torch", in_torch, "default"),
        "torch-max-autotune": Control("torch", in_torch, "max-autotune-no-cudagraphs"),
    }
