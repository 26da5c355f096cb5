"""The CPU backend."""

import platform
from types import ModuleType

import llvmlite.binding
import numpy as np

from verify.numerics.arrays import DeviceArray, Sparse, host
from verify.numerics.jit import THREADS
from verify.text import counted

_MODEL = f"{platform.machine()} {llvmlite.binding.get_host_cpu_name()}"
_DEVICE = f"{_MODEL}, {counted(THREADS, 'thread')}"


class Cpu:
    name = "cpu"
    xp: ModuleType = np
    flags: tuple[str, ...] = ("fastmath=False",)
    cache_bytes = 1 << 26  # Assumed, not measured: a larger cache is only partly evicted.
    least_elements = 0

    def __init__(self, fallback: str | None = None) -> None:
        self.fallback, self.device = fallback, _DEVICE

    def versions(self) -> dict[str, str]:
        return {}

    def upload(self, array: DeviceArray) -> DeviceArray:
        return np.ascontiguousarray(host(array))

    def upload_sparse(self, matrix: Sparse) -> DeviceArray:
        return matrix

    def synchronize(self) -> None:
        """Work on the CPU has ended when its call returns."""
