"""The memory that a kernel works in: plain when it is timed, guarded when it is judged."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from verify.backends.base import Backend, Launch
from verify.numerics.arrays import DeviceArray, host
from verify.numerics.kept import kept_beside

_BAND = 4096  # Bytes on each side; this keeps the allocator's alignment.
# All ones is a NaN as a float of any width, and -1 as an index: a stray read spoils the result.
_POISON = 0xFF


class Memory:
    def __init__(self, backend: Backend) -> None:
        self.backend, self.launches = backend, list[Launch]()
        self.dispatch: str | None = None  # A kernel that chooses what to run says so here.

    def kernel(self, launch: Launch) -> Launch:
        """Record a kernel that works in this memory, so that its resources can be reported."""
        self.launches.append(launch)
        return launch

    def input(self, name: str, array: NDArray[Any]) -> DeviceArray:
        """The array, where the kernel can read it."""
        return self.backend.upload(array)

    def output(
        self, name: str, shape: tuple[int, ...], dtype: DTypeLike = np.float64
    ) -> DeviceArray:
        """Storage that the kernel must write before it reads."""
        return self.backend.xp.ndarray(shape, dtype)


class Resident(Memory):
    """For inputs that never change. Each is copied to a GPU once, and stays while it lives."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        self._like = backend.xp.empty(0)

    def input(self, name: str, array: NDArray[Any]) -> DeviceArray:
        return self.backend.upload(kept_beside(array, self._like))


class GuardedMemory(Memory):
    """Every array is a private copy between two guard bands. Bands and outputs start as NaN."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        self._blocks: list[tuple[str, DeviceArray, NDArray[Any] | None]] = []

    def _block(self, name: str, size: int, content: NDArray[Any] | None) -> DeviceArray:
        block = self.backend.xp.full(size + 2 * _BAND, _POISON, np.uint8)
        self._blocks.append((name, block, content))
        return block[_BAND : _BAND + size]

    def input(self, name: str, array: NDArray[Any]) -> DeviceArray:
        content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        inside = self._block(name, content.size, content)
        inside[:] = self.backend.upload(content)
        return inside.view(array.dtype).reshape(array.shape)

    def output(
        self, name: str, shape: tuple[int, ...], dtype: DTypeLike = np.float64
    ) -> DeviceArray:
        size = np.dtype(dtype).itemsize * math.prod(shape)
        return self._block(name, size, None).view(dtype).reshape(shape)

    def breaches(self) -> list[str]:
        """What the kernel wrote that it should not have."""
        found = []
        for name, block, content in self._blocks:
            for side, band in (("before", block[:_BAND]), ("past", block[-_BAND:])):
                if (host(band) != _POISON).any():
                    found.append(f"wrote {side} {name}")
            if content is not None:
                inside = host(block[_BAND:-_BAND])
                if not np.array_equal(inside, content):
                    found.append(f"changed its input {name}")
        return found
