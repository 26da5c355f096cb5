"""The CUDA backend, through CuPy."""

import functools
from types import ModuleType
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from verify.arrays import Resident, Sparse
from verify.backends import nvrtc
from verify.backends.base import Launch, definitions


class Cuda:
    name = "cuda"
    xp: ModuleType = cupy
    flags: tuple[str, ...] = nvrtc.FLAGS

    def __init__(self) -> None:
        device = cupy.cuda.Device()
        self.device: str = cupy.cuda.runtime.getDeviceProperties(device.id)["name"].decode()
        self._architecture: str = device.compute_capability
        self.flags = (*nvrtc.FLAGS, f"--gpu-architecture=sm_{self._architecture}")

    def versions(self) -> dict[str, str]:
        driver = cupy.cuda.runtime.driverGetVersion()
        return {
            "cupy": cupy.__version__,
            "nvrtc": nvrtc.version(),
            "cuda-driver": f"{driver // 1000}.{driver % 1000 // 10}",
        }

    def upload(self, array: NDArray[Any]) -> Resident:
        return cupy.asarray(np.ascontiguousarray(array))

    def upload_sparse(self, matrix: Sparse) -> Resident:
        from cupyx.scipy.sparse import csr_matrix

        parts = (self.upload(matrix.data), self.upload(matrix.indices), self.upload(matrix.indptr))
        return csr_matrix(parts, shape=matrix.shape)

    def synchronize(self) -> None:
        """Await every stream."""
        cupy.cuda.runtime.deviceSynchronize()

    def kernel(self, source: str, function: str, threads: int, **parameters: int) -> Launch:
        macros = tuple(definitions(threads, parameters).items())
        entry = _load(source, function, macros, self._architecture)

        def launch(total: int, *arguments: Any) -> None:
            entry((-(-total // threads),), (threads,), arguments)

        return launch


@functools.cache
def _load(source: str, function: str, macros: tuple[tuple[str, int], ...], target: str) -> Any:
    path = nvrtc.cached_cubin(source, dict(macros), target)
    return cupy.RawModule(path=str(path)).get_function(function)
