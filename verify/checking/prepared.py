"""One of our kernels, ready to be applied to any input of its problem's shape."""

import importlib
from typing import Any

import numpy as np

from verify.backends import exchange
from verify.backends.base import Backend, Gpu
from verify.backends.libraries import jax_with_64_bits
from verify.checking.case import Case
from verify.checking.results import shapes_of
from verify.errors import InputError
from verify.numerics.arrays import DeviceArray
from verify.numerics.formats import BFLOAT16, Format


class Prepared:
    """Made by `verify.prepare`. It can be called any number of times, from any thread."""

    def __init__(self, case: Case, kernel: str, backend: Backend) -> None:
        self._backend, self._apply = backend, case.kernel_plan().applier(kernel, backend)
        like_x, self._is_alike = case.problem.outputs[0], not case.problem.has_own_columns
        if not self._is_alike and (x := case.problem.aligned_input) is not None:
            like_x = like_x._replace(shape=x.shape)
        self._shape, self._shapes = like_x.matrix, shapes_of(like_x)
        self._dtype = self._apply.kind.dtype
        self._device = backend.xp.cuda.Device().id if isinstance(backend, Gpu) else None

    def __call__(self, X: Any, out: Any = None) -> Any:
        """The result in `out`, or in new memory of X's library; several come as a tuple."""
        outputs = self._apply(*self._operands(X, out))
        if out is not None:
            return out
        if X.shape != self._shape and self._is_alike:
            outputs = [y.reshape(tuple(X.shape)) for y in outputs]
        is_native = type(X) is self._backend.xp.ndarray
        if not is_native and (library := exchange.library_of(X)) in ("torch", "jax"):
            outputs = [_handed_back(library, y, self._apply.kind) for y in outputs]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def explain(self, X: Any, out: Any = None) -> str:
        """What that call would run, and the reason for any fallback."""
        return self._apply.explain(*self._operands(X, out))

    def _operands(self, x: Any, out: Any) -> tuple[DeviceArray, DeviceArray | None]:
        if out is None:
            return self._matrix(x, "X"), None
        if type(out) is not self._backend.xp.ndarray and not exchange.is_lent(out):
            raise InputError(
                "out must be writable in place: an array of NumPy or CuPy, or a tensor of "
                "PyTorch without the negative bit"
            )
        return self._matrix(x, "X"), self._matrix(out, "out")

    def _matrix(self, array: Any, name: str) -> DeviceArray:
        xp = self._backend.xp
        if type(array) is not xp.ndarray:
            array = self._adopted(array, name)
        if array.dtype != self._dtype or array.shape not in self._shapes:
            wanted = f"{self._dtype} of shape {self._shape}"
            raise InputError(f"{name} must be {wanted}, not {array.dtype} of {array.shape}")
        if self._device is not None and not (
            array.device.id == xp.cuda.runtime.getDevice() == self._device
        ):
            raise InputError(
                f"{name} and the current device must be GPU {self._device}, as when prepared"
            )
        if name == "out":
            _require_writable(array)
        return array if array.shape == self._shape else array.reshape(self._shape)

    def _adopted(self, value: Any, name: str) -> DeviceArray:
        if not exchange.is_array(value) or exchange.is_on_gpu(value) != (self._device is not None):
            where = "the CPU" if self._device is None else "the GPU"
            raise InputError(
                f"{name} must be an array on {where}, for which the kernel was prepared"
            )
        array, kind = exchange.adopt(value)
        if kind is not self._apply.kind or type(array) is not self._backend.xp.ndarray:
            raise InputError(
                f"{name} must be {self._dtype}, on the device for which the kernel was prepared"
            )
        return array.view(self._dtype) if kind is BFLOAT16 else array


def _require_writable(out: DeviceArray) -> None:
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise InputError("out must be writable")
    if out.ndim > 2 and not out.flags.c_contiguous:
        raise InputError("out must be contiguous, if it has more than two dimensions")
    reach = out.itemsize
    for stride, count in sorted(zip(map(abs, out.strides), out.shape, strict=True)):
        if count > 1 and stride < reach:
            raise InputError("the elements of out overlap")
        reach += stride * (count - 1)


def _handed_back(library: str, array: DeviceArray, kind: Format) -> Any:
    """bfloat16 crosses DLPack as its bits."""
    module = importlib.import_module(library)
    bits = array.view(np.int16) if kind is BFLOAT16 else array
    if library == "torch":
        found = module.from_dlpack(bits)
    else:
        with jax_with_64_bits():
            module = module.numpy
            found = module.from_dlpack(bits)
    return found.view(module.bfloat16) if kind is BFLOAT16 else found
