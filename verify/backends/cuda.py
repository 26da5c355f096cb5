"""The CUDA backend, through CuPy."""

import functools
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import cupy
import numpy as np
from cupy.cuda import driver

from verify.backends import nvrtc
from verify.backends.base import Grid, Launch, Resources, definitions
from verify.backends.grids import Launcher, enter_context
from verify.errors import CannotRunError
from verify.numerics.arrays import DeviceArray, Sparse


@functools.cache
def _facts(number: int) -> tuple[str, str, dict[str, int]]:
    """Its name, architecture and attributes. The driver takes milliseconds to give them."""
    device, properties = cupy.cuda.Device(number), cupy.cuda.runtime.getDeviceProperties(number)
    attributes = device.attributes | {"TotalMemory": properties["totalGlobalMem"]}
    return properties["name"].decode(), device.compute_capability, attributes


class Cuda:
    name = "cuda"
    xp: ModuleType = cupy
    flags: tuple[str, ...] = nvrtc.FLAGS
    fallback: str | None = None
    least_elements = 0

    def __init__(self) -> None:
        self.device, architecture, attributes = _facts(cupy.cuda.Device().id)
        self.cache_bytes = attributes["L2CacheSize"]
        self.shared_bytes = attributes["MaxSharedMemoryPerBlockOptin"]
        self.memory_bytes = attributes["TotalMemory"]
        self.multiprocessors = attributes["MultiProcessorCount"]
        self.has_clusters = int(architecture) >= 90
        # Other GPUs have the instruction too, but no faster than their few binary64 units.
        self.has_fp64_tensor_cores = architecture in ("80", "90", "100")
        self.flags = (*nvrtc.FLAGS, f"--gpu-architecture=sm_{architecture}")

    def versions(self) -> dict[str, str]:
        number = cupy.cuda.runtime.driverGetVersion()
        return {
            "cupy": cupy.__version__,
            "nvrtc": nvrtc.version(),
            "cuda-driver": f"{number // 1000}.{number % 1000 // 10}",
        }

    def upload(self, array: DeviceArray) -> DeviceArray:
        is_on_gpu = isinstance(array, cupy.ndarray)
        return cupy.asarray(array if is_on_gpu else np.ascontiguousarray(array), order="C")

    def upload_sparse(self, matrix: Sparse) -> DeviceArray:
        from cupyx.scipy.sparse import csr_matrix

        parts = (self.upload(matrix.data), self.upload(matrix.indices), self.upload(matrix.indptr))
        return csr_matrix(parts, shape=matrix.shape)

    def synchronize(self) -> None:
        """Wait for every stream."""
        cupy.cuda.runtime.deviceSynchronize()

    def kernel(
        self, source: str, function: str, threads: int, shared: int = 0, /, **parameters: int
    ) -> Launch:
        module = loaded(f'#include "{source}"', definitions(threads, parameters))
        return _Launch(function, module.get_function(function), threads, shared)

    def packed(self, *members: DeviceArray | int) -> object:
        words = np.array([m.data.ptr if isinstance(m, cupy.ndarray) else m for m in members], "u8")
        return words.view(f"V{words.nbytes}")

    def stream(self) -> int:
        pointer: int = cupy.cuda.get_current_stream().ptr
        return pointer

    def graph(self, launches: Callable[[], object]) -> Callable[[], object]:
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                launches()
            finally:
                replay: Callable[[], object] = stream.end_capture().launch
        return replay

    def interval(self, work: Callable[[], object]) -> int:
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        _kept = work()  # Freeing the result is not part of the time.
        end.record()
        end.synchronize()
        return round(1e6 * float(cupy.cuda.get_elapsed_time(start, end)))


@functools.cache
def obstacle(device: int) -> str | None:
    """Why nothing can be compiled for this GPU, as when NVRTC is missing or does not know it."""
    with cupy.cuda.Device(device):
        gpu = Cuda()
        try:
            gpu.kernel("widen.cu", "widen", 256, precision=53)  # The smallest source.
        except (CannotRunError, ImportError, OSError, RuntimeError) as error:
            cause = " ".join(str(error).split())[:300]
            return (
                f"NVRTC is missing or cannot compile for the {gpu.device} ({cause}); install "
                "verify's extra cuda12 or cuda13, whichever matches the driver"
            )
    return None


class _Launch:
    def __init__(self, name: str, function: Any, threads: int, shared: int) -> None:
        self._name, self._function, self._threads, self._shared = name, function, threads, shared
        if shared:
            limit = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            driver.funcSetAttribute(
                function.ptr, limit, max(shared, driver.funcGetAttribute(limit, function.ptr))
            )
        device = _facts(cupy.cuda.Device().id)[2]
        self.resident_blocks: int = driver.occupancyMaxActiveBlocksPerMultiprocessor(
            function.ptr, threads, shared
        )
        self._occupancy = self.resident_blocks * threads / device["MaxThreadsPerMultiProcessor"]

    def __call__(self, threads: int, /, *arguments: Any) -> None:
        self._function((-(-threads // self._threads),), (self._threads,), arguments, self._shared)

    def over(self, grid: Grid) -> Launcher:
        return Launcher(self._function.ptr, self._threads, self._shared, grid)

    def holds_cluster(self, blocks: int) -> bool:
        return self.over(Grid(blocks, cluster=blocks)).resident_clusters() > 0

    def resources(self) -> Resources:
        pointer = self._function.ptr
        return Resources(
            function=self._name,
            threads=self._threads,
            registers=driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_NUM_REGS, pointer),
            shared_bytes=self._shared,
            local_bytes=driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, pointer),
            occupancy=self._occupancy,
        )


def loaded(text: str, macros: Mapping[str, int]) -> Any:
    """As a module on the current GPU."""
    enter_context()
    return _module(text, tuple(macros.items()), cupy.cuda.Device().id)


@functools.cache
def _module(text: str, macros: tuple[tuple[str, int], ...], device: int) -> Any:
    module = cupy.cuda.Module()
    module.load_file(str(nvrtc.cached_cubin(text, dict(macros), _facts(device)[1])))
    return module
