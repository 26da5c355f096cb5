"""What runs in a Dask worker's own process. It stays light, and never opens a GPU."""

import contextlib
import importlib.metadata
import multiprocessing
import sys
from typing import NamedTuple

import distributed

from verify import __version__
from verify.resources import code_hash
from verify.runtime.local import VISIBLE, visible_gpus
from verify.runtime.parcels import Parcel, Returned
from verify.runtime.process import Worker

_LIBRARIES = ("numpy", "scipy", "numba", "python-flint", "mpmath", "ml-dtypes", "msgspec")
_LOOKING = 120  # Seconds.


class Gpu(NamedTuple):
    name: str  # In this worker's CUDA_VISIBLE_DEVICES.
    identity: str  # The same for every process that sees it.


def versions() -> dict[str, str]:
    """All that a proof's bits can depend on."""
    return {
        "verify": f"{__version__} with the sources {code_hash()[:12]}",
        "python": "{}.{}".format(*sys.version_info),
        **{name: importlib.metadata.version(name) for name in _LIBRARIES},
    }


def gpus() -> list[Gpu]:
    _allow_children()
    with contextlib.closing(Worker(_LOOKING)) as worker:
        return worker.call(_gpus)


def _gpus() -> list[Gpu]:
    from verify.backends import gpu_identities

    return list(map(Gpu, visible_gpus(), gpu_identities()))


def run(parcel: Parcel, gpu: Gpu | None, timeout: float) -> Returned:
    """The lock keeps out other commands on this cluster. It lapses if its worker dies."""
    _allow_children()
    host = distributed.get_worker()
    state = host.state.tasks[host.get_current_task()]
    with distributed.Lock(f"verify {gpu.identity if gpu else host.address}"):
        process = Worker(timeout, {VISIBLE: gpu.name if gpu else ""})
        # Dask clears a dead worker's folder when the next one starts.
        return parcel.run(process, host.local_directory, lambda: state.state != "cancelled")


def _allow_children() -> None:
    """Dask's workers are daemons, which may start no process. Ours end with their parent."""
    multiprocessing.current_process().daemon = False
