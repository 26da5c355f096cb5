"""Hands data to a user's function, as the arrays of the library that it is written for."""

import contextlib
import importlib
import os
import types
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from verify.backends.base import Backend, Gpu
from verify.backends.cpu import Cpu
from verify.backends.layout import Strides
from verify.backends.memory import Memory
from verify.errors import CannotRunError, InputError, MissingLibraryError
from verify.numerics.formats import BFLOAT16, FLOAT64, Format

Csr = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]  # Data, indices and row pointers.


class Library:
    """NumPy with SciPy. It is also the base class of the other libraries."""

    name = "numpy"
    has_strides = True
    has_negative_strides = True

    def __init__(self, backend: Backend) -> None:
        self.backend: Backend = Cpu()  # Where the arrays lie.

    def active(self, storage: Format) -> contextlib.AbstractContextManager[object]:
        """The context in which to make arrays of that type, and to run the user's code."""
        return contextlib.nullcontext()

    def dense(self, name: str, array: NDArray[Any], memory: Memory) -> Any:
        return memory.input(name, array)

    def strided(self, name: str, array: NDArray[Any], strides: Strides, memory: Memory) -> Any:
        """A view of a buffer whose gaps hold NaN."""
        steps, shape, size = strides.steps_for(array.shape), array.shape, array.itemsize
        signs = (-1 if step < 0 and self.has_negative_strides else 1 for step in steps)
        flips = tuple(slice(None, None, sign) for sign in signs)
        steps = tuple(map(abs, steps))
        extent = 1 + sum(step * (count - 1) for step, count in zip(steps, shape, strict=True))
        buffer = np.full(strides.offset + extent, np.nan, array.dtype)
        in_bytes = [step * size for step in steps]
        np.ndarray(shape, array.dtype, buffer, strides.offset * size, in_bytes)[flips] = array
        return self._view(self.dense(name, buffer, memory)[strides.offset :], shape, steps)[flips]

    def _view(self, buffer: Any, shape: tuple[int, ...], steps: tuple[int, ...]) -> Any:
        strides = tuple(step * buffer.itemsize for step in steps)
        if isinstance(buffer, np.ndarray):
            return np.ndarray(shape, buffer.dtype, buffer, 0, strides)
        return self.backend.xp.ndarray(shape, buffer.dtype, buffer.data, strides)

    def sparse(self, parts: Csr, shape: tuple[int, int]) -> Any:
        return scipy.sparse.csr_array(_widened(parts), shape=shape, copy=True)

    def watched(self, matrix: Any) -> tuple[Any, ...]:
        """The arrays of a sparse matrix that a function could change."""
        return matrix.data, matrix.indices, matrix.indptr

    def plus_product(self, total: Any, matrix: Any, dense: Any, in_place: bool) -> Any:
        """total + matrix @ dense, in one call if the library has one."""
        return total + matrix @ dense


def _widened(parts: Csr) -> Csr:
    """The CSR types of SciPy and CuPy have no 16-bit floats, so float32 holds those exactly."""
    return parts[0].astype(np.float32) if parts[0].itemsize == 2 else parts[0], *parts[1:]


def _imported(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise CannotRunError(f"the arrays cannot be made: {error}") from error


class CuPy(Library):
    name = "cupy"

    def __init__(self, backend: Backend) -> None:
        if not isinstance(backend, Gpu):
            raise InputError("CuPy's arrays need --backend cuda")
        self.backend = backend

    def sparse(self, parts: Csr, shape: tuple[int, int]) -> Any:
        return self.backend.upload_sparse(super().sparse(parts, shape))

    def plus_product(self, total: Any, matrix: Any, dense: Any, in_place: bool) -> Any:
        """The dense arrays must be column-major."""
        from cupyx.cusparse import spmm

        total = total if in_place else total.copy("F")
        # With no entries, CuPy would clear the total.
        return spmm(matrix, dense, total, beta=1) if matrix.nnz else total


class Torch(Library):
    name = "torch"
    has_negative_strides = False

    def __init__(self, backend: Backend) -> None:
        self.backend, self._torch = backend, _imported("torch")
        if isinstance(backend, Gpu) and not self._torch.cuda.is_available():
            raise MissingLibraryError("this PyTorch cannot use the GPU; try --backend cpu")

    def dense(self, name: str, array: NDArray[Any], memory: Memory) -> Any:
        if array.dtype.name != BFLOAT16.name:
            return self._torch.from_dlpack(memory.input(name, array))
        return self.dense(name, array.view(np.int16), memory).view(self._torch.bfloat16)

    def _view(self, buffer: Any, shape: tuple[int, ...], steps: tuple[int, ...]) -> Any:
        return buffer.as_strided(shape, steps)

    def sparse(self, parts: Csr, shape: tuple[int, int]) -> Any:
        tensors = [self.dense("", part.copy(), Memory(self.backend)) for part in reversed(parts)]
        with warnings.catch_warnings(action="ignore"):  # It warns that sparse tensors are in beta.
            return self._torch.sparse_csr_tensor(*tensors, shape)

    def watched(self, matrix: Any) -> tuple[Any, ...]:
        return matrix.values(), matrix.col_indices(), matrix.crow_indices()

    def plus_product(self, total: Any, matrix: Any, dense: Any, in_place: bool) -> Any:
        return self._torch.addmm(total, matrix, dense, out=total if in_place else None)


def torch_compiled(function: Callable[..., Any], mode: str) -> Callable[..., Any]:
    """Compile for fixed shapes. PyTorch limits recompilations of one code object, so copy it."""
    copy = types.FunctionType(
        function.__code__.replace(), function.__globals__, closure=function.__closure__
    )
    compiled: Callable[..., Any] = _imported("torch").compile(
        copy, mode=mode, dynamic=False, fullgraph=True
    )
    return compiled


def jax_with_64_bits() -> contextlib.AbstractContextManager[object]:
    home = jax if hasattr(jax := _imported("jax"), "enable_x64") else _imported("jax.experimental")
    scope: contextlib.AbstractContextManager[object] = home.enable_x64(True)  # It moved in 0.8.
    return scope


class Jax(Library):
    name = "jax"
    has_strides = False

    def __init__(self, backend: Backend) -> None:
        # By default JAX takes most of the GPU's memory, and the proof needs some too.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        self.backend, self._jax = backend, _imported("jax")
        try:
            devices = self._jax.local_devices(backend=backend.name)
        except RuntimeError as error:
            raise CannotRunError(
                f"this JAX cannot use the GPU; try --backend cpu ({error})"
            ) from error
        if isinstance(backend, Gpu):
            number = backend.xp.cuda.Device().id
            if not (devices := [d for d in devices if d.local_hardware_id == number]):
                raise CannotRunError(f"this JAX does not see GPU {number}, the current one")
        self._device = devices[0]

    def active(self, storage: Format) -> contextlib.AbstractContextManager[object]:
        """Turns on 64-bit types for float64, and otherwise leaves the program's setting alone."""
        stack = contextlib.ExitStack()
        if storage is FLOAT64:
            stack.enter_context(jax_with_64_bits())
        stack.enter_context(self._jax.default_device(self._device))
        return stack

    def dense(self, name: str, array: NDArray[Any], memory: Memory) -> Any:
        return self._jax.device_put(array.copy(), self._device)

    def sparse(self, parts: Csr, shape: tuple[int, int]) -> Any:
        arrays = tuple(self.dense("", part, Memory(self.backend)) for part in parts)
        kind = _imported("jax.experimental.sparse").BCSR
        pattern = scipy.sparse.csr_array((np.ones(len(parts[1])), *parts[1:]), shape=shape)
        is_sorted, is_unique = bool(pattern.has_sorted_indices), bool(pattern.has_canonical_format)
        return kind(arrays, shape=shape, indices_sorted=is_sorted, unique_indices=is_unique)

    def watched(self, matrix: Any) -> tuple[Any, ...]:
        """JAX's arrays cannot change."""
        return ()


LIBRARIES = {kind.name: kind for kind in (Library, CuPy, Torch, Jax)}
