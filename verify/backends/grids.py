"""Launches with attributes that CuPy does not pass on, through the driver's cuLaunchKernelEx."""

import ctypes
import functools
import os
import struct
from collections.abc import Callable
from typing import Any

import cupy

from verify.backends.base import Grid
from verify.errors import CannotRunError

# Values of the driver's CUlaunchAttributeID.
_COOPERATIVE, _CLUSTER, _OVERLAP = 2, 4, 6
_LARGE_CLUSTERS = 14  # The function attribute that permits clusters beyond the portable size.
_PORTABLE = 8  # That size, in blocks.
_ATTRIBUTE = struct.Struct("=q3I52x")  # CUlaunchAttribute.
_CONFIGURATION = struct.Struct("7IPPI4x")  # CUlaunchConfig.
_Arguments = ctypes.c_char_p * 1


@functools.cache
def _driver() -> Any:
    library = ctypes.PyDLL("libcuda.so.1" if os.name == "posix" else "nvcuda.dll")
    pointers: list[Any] = [ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p]
    library.cuLaunchKernelEx.argtypes = pointers
    library.cuOccupancyMaxActiveClusters.argtypes = [ctypes.c_void_p, *pointers[1::-1]]
    library.cuFuncSetAttribute.argtypes = [ctypes.c_void_p, ctypes.c_int, ctypes.c_int]
    return library


def enter_context() -> None:
    """Makes the current device's context this thread's, as calls of the driver need."""
    cupy.cuda.runtime.free(0)


def _failure(status: int) -> CannotRunError:
    name = ctypes.c_char_p()
    _driver().cuGetErrorName(status, ctypes.byref(name))
    return CannotRunError(f"the GPU refused a launch: {(name.value or b'').decode()}")


class Launcher:
    """Launches a kernel whose one argument is a structure of 8-byte integers and pointers.

    The driver refuses a grid that does not fit. It never shrinks one, as CuPy does.
    """

    def __init__(self, function: int, threads: int, shared: int, grid: Grid) -> None:
        attributes = (
            (_COOPERATIVE, int(grid.cooperative), 0, 0),
            (_OVERLAP, int(grid.overlap), 0, 0),
            (_CLUSTER, grid.cluster, 1, 1),
        )
        listed = [attribute for attribute in attributes if attribute[1]]
        self._attributes = ctypes.create_string_buffer(
            b"".join(_ATTRIBUTE.pack(*attribute) for attribute in listed)
        )
        self._function, self._launch = function, _driver().cuLaunchKernelEx
        self._sizes = (grid.blocks, 1, 1, threads, 1, 1, shared)
        self._rest = (ctypes.addressof(self._attributes), len(listed))
        if grid.cluster > _PORTABLE:  # If this call fails, `resident_clusters` returns 0.
            _driver().cuFuncSetAttribute(function, _LARGE_CLUSTERS, 1)

    def resident_clusters(self) -> int:
        count, configuration = ctypes.c_int(), _CONFIGURATION.pack(*self._sizes, 0, *self._rest)
        status = _driver().cuOccupancyMaxActiveClusters(
            ctypes.byref(count), self._function, configuration
        )
        return 0 if status else count.value

    def __call__(self, *members: int) -> None:
        self.bound(*members)()

    def bound(self, *members: int) -> Callable[[], None]:
        stream = cupy.cuda.get_current_stream().ptr
        configuration = _CONFIGURATION.pack(*self._sizes, stream, *self._rest)
        arguments = _Arguments(struct.pack(f"{len(members)}q", *members))

        def launch() -> None:
            if self._launch(configuration, self._function, arguments, None):
                enter_context()  # A new thread has no context, so its first launch fails.
                if status := self._launch(configuration, self._function, arguments, None):
                    raise _failure(status)

        return launch
