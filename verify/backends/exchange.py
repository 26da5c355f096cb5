"""Arrays from any library, by DLPack: their bits are read in place, through their own strides."""

import ctypes
import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from verify.errors import InputError
from verify.numerics.arrays import DeviceArray, host
from verify.numerics.formats import BFLOAT16, FORMATS, Format, format_of

_THREADS = 256
_LIBRARIES = {"cupy": "cupy", "cupyx": "cupy", "torch": "torch", "jax": "jax", "jaxlib": "jax"}
_CUDA_DEVICES = (2, 13)  # DLPack's codes for plain and for managed memory.
_UNSIGNED, _BFLOAT = 1, 4  # Its codes for types.
# Where that code stands in each kind of capsule: DLPack's structures have a fixed layout.
_TYPE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Exporter:
    """Exports an array, with bfloat16 relabelled as the unsigned bits that NumPy can take."""

    def __init__(self, array: Any) -> None:
        self._array, self.relabelled = array, False

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._array.__dlpack__(**options)
        name = _capsule_name(capsule)
        code = ctypes.c_uint8.from_address(_capsule_pointer(capsule, name) + _TYPE_OFFSETS[name])
        if code.value == _BFLOAT:
            code.value, self.relabelled = _UNSIGNED, True
        return capsule


def is_array(value: object) -> bool:
    return any(
        hasattr(value, name) for name in ("__dlpack__", "__cuda_array_interface__", "__array__")
    )


def library_of(value: object) -> str:
    """The package of an array's class, or of the class that it derives from; else "numpy"."""
    packages = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((_LIBRARIES[package] for package in packages if package in _LIBRARIES), "numpy")


def is_on_gpu(value: Any) -> bool:
    with export_errors():
        if _is_sharded(value):
            return any(device.platform == "gpu" for device in value.devices())
        if hasattr(value, "__dlpack_device__") and not isinstance(value, np.ndarray):
            return value.__dlpack_device__()[0] in _CUDA_DEVICES
        return hasattr(value, "__cuda_array_interface__")


def is_lent(value: Any) -> bool:
    """Whether a write to the view that `adopt` returns changes the array itself."""
    if library_of(value) == "torch":
        return not (value.is_neg() or value._is_zerotensor())
    lends = hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")
    return lends and library_of(value) != "jax"


def adopt(value: Any) -> tuple[DeviceArray, Format]:
    """A view of any library's array, and its format.

    Floats on the current GPU give a CuPy array (of uint16, for bfloat16), and all else NumPy's.
    """
    with export_errors():
        value = _plain(value)
        array, relabelled = _from_gpu(value) if is_on_gpu(value) else _from_host(value)
    if relabelled and isinstance(array, np.ndarray):
        array = array.view(BFLOAT16.dtype)
    return array, BFLOAT16 if relabelled else format_of(array)


def taken_over(tensor: Any) -> DeviceArray:
    """As `adopt`, for a new tensor of PyTorch in binary64. On one stream, no wait is needed."""
    torch, cupy = sys.modules["torch"], sys.modules.get("cupy")
    if cupy and (device := cupy.cuda.runtime.getDevice()) == tensor.device.index:
        from verify.backends.cuda import obstacle

        theirs = torch._C._cuda_getCurrentRawStream(device)
        if theirs == cupy.cuda.get_current_stream().ptr and not obstacle(device):
            return cupy.from_dlpack(torch.utils.dlpack.to_dlpack(tensor))
    return adopt(tensor)[0]


def to_host(value: Any) -> NDArray[Any]:
    """As a NumPy array of the same type. One that is on the host already is not copied."""
    array, kind = adopt(value)
    return host(array).view(kind.dtype) if kind is BFLOAT16 else host(array)


def as_list(value: Any) -> Any:
    """An array as nested lists of Python's numbers. Anything else is returned as it is."""
    return to_host(value).tolist() if is_array(value) else value


def widened(array: DeviceArray, kind: Format) -> DeviceArray:
    """A contiguous binary64 copy, on the GPU, of a vector or a matrix from `adopt`."""
    from verify.backends.cuda import Cuda

    gpu, row_stride, column_stride = Cuda(), array.strides[0], array.strides[-1]
    out = gpu.xp.empty(array.shape, np.float64)
    widen = gpu.kernel("widen.cu", "widen", _THREADS, precision=kind.precision)
    widen(array.size, array, row_stride, column_stride, array.size // len(array), array.size, out)
    gpu.synchronize()  # Its owner may reuse the memory at once.
    return out


@contextmanager
def export_errors() -> Iterator[None]:
    """Turn each library's own exception for an array that it cannot export into bad input."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, TypeError, BufferError, RuntimeError) as error:
        raise InputError(f"not a dense array of numbers ({error})") from None


def _is_sharded(value: Any) -> bool:
    return library_of(value) == "jax" and hasattr(value, "devices") and len(value.devices()) > 1


def _plain(value: Any) -> Any:
    """Resolve sharding and lazy values, since DLPack describes only one block of memory."""
    if "float8" in (kind := _type_name(getattr(value, "dtype", None))):
        raise InputError(f"{kind} is not supported: the types are {', '.join(FORMATS)}")
    if library_of(value) != "torch":
        return np.asarray(value) if _is_sharded(value) else value
    torch = sys.modules["torch"]
    if type(value).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise InputError(f"a {type(value).__name__} hides its values; give a plain tensor")
    value = torch.Tensor.detach(value).resolve_neg()
    return value.clone() if value._is_zerotensor() else value


@functools.cache
def _type_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def _from_host(value: Any, **options: str) -> tuple[DeviceArray, bool]:
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        return np.asarray(value), False
    exporter: Any = _Exporter(value)
    array = np.from_dlpack(exporter, **options)  # type: ignore[arg-type]
    if not array.flags.writeable and library_of(value) == "torch":
        # Older NumPy marks every DLPack array as read-only, but a tensor is always writable.
        exporter.view = array  # The new view holds the exporter, and so the memory.
        data = array.__array_interface__["data"][0], False
        exporter.__array_interface__ = array.__array_interface__ | {"data": data}
        array = np.asarray(exporter)
    return array, exporter.relabelled


def _from_gpu(value: Any) -> tuple[DeviceArray, bool]:
    """Waits for the whole device, since DLPack waits only for the producer's current stream."""
    try:
        import cupy

        from verify.backends.cuda import obstacle
    except ImportError:
        return _from_host(value, device="cpu")
    exporter, in_use = _Exporter(value), cupy.cuda.Device().id
    if obstacle(in_use):
        return _from_host(value, device="cpu")
    if isinstance(value, cupy.ndarray) or not hasattr(value, "__dlpack__"):
        array = cupy.asarray(value)
    else:
        with cupy.cuda.Device(value.__dlpack_device__()[1]):
            array = cupy.from_dlpack(exporter)
    array.device.synchronize()
    stays = array.device.id == in_use and (exporter.relabelled or array.dtype.name in FORMATS)
    return array if stays else array.get(), exporter.relabelled


def copy_of(array: Any) -> Any:
    return array.clone() if library_of(array) == "torch" else array.copy()


def are_equal(a: Any, b: Any) -> bool:
    """Two arrays of one library."""
    if (a.shape, a.dtype, a.device) != (b.shape, b.dtype, b.device):
        return False
    if library_of(a) == "torch":
        return bool(sys.modules["torch"].equal(a, b))
    bits = f"u{min(a.itemsize, 8)}"  # As floats, CuPy would take subnormal numbers for zero.
    return bool((a.ravel().view(bits) == b.ravel().view(bits)).all())
