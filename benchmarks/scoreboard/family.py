"""One operation on the scoreboard: its reference, its real kernels and its planted faults."""

import importlib
import runpy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor

from benchmarks.scoreboard.data import Draw
from benchmarks.scoreboard.flaws import Flaw

Kernel = Callable[..., Any]


class Family(ABC):
    faults: ClassVar[tuple[str, ...]]
    backward: ClassVar[bool] = True
    # Library kernels that are truly at fault: a pattern for device/kernel/type, and how.
    at_fault: ClassVar[Sequence[tuple[str, str]]] = ()

    @abstractmethod
    def arguments(self, draw: Draw) -> tuple[Tensor, ...]: ...

    # Written as a test would write it. Given float64, it works in float64.
    reference: Kernel
    # A kernel in PyTorch's operators, which takes a `Flaw` first, and then float32 arguments.
    planted: Kernel

    def kernels(self) -> dict[str, Kernel]:
        """Those that run on a CPU too."""
        return {}

    def gpu_kernels(self) -> dict[str, Kernel]:
        return {"Inductor": lambda *args: torch.compile(self.reference)(*args)}

    def with_fault(self, name: str) -> Kernel:
        def kernel(*args: Tensor) -> Any:
            return self.planted(Flaw(name, args[0].dtype), *map(wide, args))

        return kernel


class LateFamily(Family):
    """It was written after the judge's rules were frozen, and is reported apart too."""


def wide(x: Tensor) -> Tensor:
    """In at least float32."""
    return x.to(torch.promote_types(x.dtype, torch.float32)) if x.is_floating_point() else x


def widened(kernel: Kernel) -> Kernel:
    """As autocast runs it."""
    return lambda *args: kernel(*map(wide, args)).to(args[0].dtype)


def liger(module: str, name: str, *args: object) -> Any:
    """Some of its kernels work in place, so they get copies."""
    function = getattr(importlib.import_module(f"liger_kernel.ops.{module}"), name)
    return function.apply(*(own.clone() if isinstance(own, Tensor) else own for own in args))


def triton_example(name: str) -> Kernel:
    loaded: dict[str, Any] = {}

    def kernel(*args: Tensor) -> Any:
        if not loaded:
            loaded.update(
                runpy.run_path(str(Path(__file__).parents[2] / "examples/triton_rows.py"))
            )
        return loaded[name].apply(*args)

    return kernel
