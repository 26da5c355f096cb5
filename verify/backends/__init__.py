"""Where code runs. Only this package compiles kernels, launches them and guards their memory."""

import importlib.util

from verify.backends.base import Backend
from verify.backends.cpu import Cpu
from verify.backends.selftest import failures
from verify.choices import BackendChoice
from verify.errors import CannotRunError
from verify.numerics.arrays import WORTH_A_LAUNCH


class _UnusableGpuError(CannotRunError):
    """A GPU is present but cannot be used, so a fallback to the CPU must say why."""


def open_cuda() -> Backend:
    """The current CUDA device. Raises `CannotRunError`, with the reason, if there is none."""
    if importlib.util.find_spec("cupy") is None:
        raise CannotRunError("no GPU: CuPy is not installed (it comes with extra cuda12 or cuda13)")
    try:
        from verify.backends import cuda

        gpu = cuda.Cuda()
        reason = cuda.obstacle(gpu.xp.cuda.Device().id)
    except (ImportError, RuntimeError) as error:
        raise CannotRunError(f"no GPU: {error}") from error
    if reason:
        raise _UnusableGpuError(reason)
    return gpu


def count_gpus() -> int:
    try:
        return int(open_cuda().xp.cuda.runtime.getDeviceCount())
    except CannotRunError:
        return 0


def gpu_identities() -> list[str]:
    """Each GPU's UUID and PCI address. CuPy cuts a UUID at a zero byte, so it may not be unique."""
    if not (count := count_gpus()):
        return []
    runtime = open_cuda().xp.cuda.runtime
    return [
        f"{runtime.getDeviceProperties(n)['uuid'].hex()} {runtime.deviceGetPCIBusId(n)}"
        for n in range(count)
    ]


def open_backend(choice: BackendChoice) -> Backend:
    """The chosen backend, once it and the CPU, which judges, have passed their self-tests."""
    backend: Backend = Cpu()
    require_ieee(backend)
    if choice != "cpu":
        try:
            backend = open_cuda()
        except CannotRunError as error:
            if choice == "cuda":
                raise
            if isinstance(error, _UnusableGpuError):
                backend = Cpu(f"on the CPU, since {error}")
        else:
            require_ieee(backend)
            backend.least_elements = WORTH_A_LAUNCH if choice == "auto" else 0
    return backend


def require_ieee(backend: Backend) -> None:
    if failed := failures(backend):
        raise CannotRunError(
            f"no proof holds here: the {backend.name} failed its self-test of {', '.join(failed)}"
        )
