"""What runs in a Dask worker's own process. It stays light, and never opens a GPU."""

import contextlib
import importlib.metadata
import multiprocessing
import sys
from typing import NamedTuple

import distributed

from verify import __version__
from verify.resources import code_hash
from verify.runtime.bundle import Bundle, RemoteResult
from verify.runtime.local import VISIBLE, visible_gpus
from verify.runtime.process import Worker

_LIBRARIES = ("numpy", "scipy", "numba", "python-flint", "mpmath", "ml-dtypes", "msgspec")
_GPU_QUERY_SECONDS = 120


class Gpu(NamedTuple):
    name: str  # In this worker's CUDA_VISIBLE_DEVICES.
    identity: str  # The same for every process that sees it.


def versions() -> dict[str, str]:
    """The versions that can change a proof's bits, so a worker's must equal the user's."""
    return {
        "verify": f"{__version__} with the sources {code_hash()[:12]}",
        "python": "{}.{}".format(*sys.version_info),
        **{name: importlib.metadata.version(name) for name in _LIBRARIES},
    }


def gpus() -> list[Gpu]:
    _allow_children()
    with contextlib.closing(Worker(_GPU_QUERY_SECONDS)) as worker:
        return worker.call(_gpus)


def _gpus() -> list[Gpu]:
    from verify.backends import gpu_identities

    return list(map(Gpu, visible_gpus(), gpu_identities()))


def run(bundle: Bundle, gpu: Gpu | None, timeout: float) -> RemoteResult:
    """Run a task under a lock that keeps other commands off the device, until the worker dies."""
    _allow_children()
    host = distributed.get_worker()
    state = host.state.tasks[host.get_current_task()]
    with distributed.Lock(f"verify {gpu.identity if gpu else host.address}"):
        process = Worker(timeout, {VISIBLE: gpu.name if gpu else ""})
        # Dask clears a dead worker's folder when the next one starts.
        return bundle.run(process, host.local_directory, lambda: state.state != "cancelled")


def _allow_children() -> None:
    """Dask's workers are daemons, which may start no process. Ours end with their parent."""
    multiprocessing.current_process().daemon = False
