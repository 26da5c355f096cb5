"""One of our kernels, ready to be applied to any input of its problem's shape."""

import importlib
from typing import Any

import numpy as np

from verify.arithmetic.formats import FLOAT64
from verify.backends import exchange
from verify.backends.base import Backend, Gpu
from verify.cases import Case
from verify.errors import InputError


class Prepared:
    """Made by `verify.prepare`. It can be called any number of times, from any thread."""

    def __init__(self, case: Case, kernel: str, backend: Backend) -> None:
        self._backend, self._shape = backend, case.problem.input.shape
        self._shapes = {self._shape, self._shape[:1] if self._shape[1] == 1 else self._shape}
        self._apply = case.plan().applier(kernel, backend)
        self._device = backend.xp.cuda.Device().id if isinstance(backend, Gpu) else None

    def __call__(self, X: Any) -> Any:
        """The result in new memory, as an array of X's library; several come as a tuple."""
        xp, x = self._backend.xp, X
        if type(x) is not xp.ndarray:
            x = self._adopted(x)
        if x.dtype != np.float64 or x.shape not in self._shapes:
            raise InputError(
                f"X must be float64 of shape {self._shape}, not {x.dtype} of {x.shape}"
            )
        if self._device is None:
            x = np.require(x, requirements=["C", "A"])
        elif not x.device.id == xp.cuda.runtime.getDevice() == self._device:
            raise InputError(
                f"X and the current device must be GPU {self._device}, as when prepared"
            )
        elif not x.flags.c_contiguous or x.data.ptr % 16:
            x = x.copy()
        if x.ndim == 2:
            outputs = self._apply(x)
        else:
            outputs = [y.reshape(x.shape) for y in self._apply(x.reshape(self._shape))]
        if type(X) is not xp.ndarray and (library := exchange.library_of(X)) in ("torch", "jax"):
            outputs = [_handed_back(library, y) for y in outputs]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _adopted(self, x: Any) -> Any:
        if not exchange.is_array(x) or exchange.is_on_gpu(x) != (self._device is not None):
            where = "the CPU" if self._device is None else "the GPU"
            raise InputError(f"X must be an array on {where}, for which the kernel was prepared")
        array, kind = exchange.adopt(x)
        if kind is not FLOAT64 or type(array) is not self._backend.xp.ndarray:
            raise InputError("X must be float64, on the device for which the kernel was prepared")
        return array


def _handed_back(library: str, array: Any) -> Any:
    module = importlib.import_module(library)
    if library == "torch":
        return module.from_dlpack(array)
    with module.enable_x64(True):
        return module.numpy.from_dlpack(array)
