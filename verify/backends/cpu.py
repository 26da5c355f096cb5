"""The CPU backend."""

import platform
from types import ModuleType
from typing import Any

import llvmlite.binding
import numpy as np
from numpy.typing import NDArray

from verify.numerics.arrays import DeviceArray, Sparse
from verify.numerics.jit import THREADS
from verify.text import counted


class Cpu:
    name = "cpu"
    xp: ModuleType = np
    flags: tuple[str, ...] = ("fastmath=False",)
    cache_bytes = 1 << 26  # Assumed, not measured: a larger cache is only partly evicted.

    def __init__(self, fallback: str | None = None) -> None:
        self.fallback, model = fallback, llvmlite.binding.get_host_cpu_name()
        self.device = f"{platform.machine()} {model}, {counted(THREADS, 'thread')}"

    def versions(self) -> dict[str, str]:
        return {}

    def upload(self, array: NDArray[Any]) -> DeviceArray:
        return np.ascontiguousarray(array)

    def upload_sparse(self, matrix: Sparse) -> DeviceArray:
        return matrix

    def synchronize(self) -> None:
        """Work on the CPU has ended when its call returns."""
