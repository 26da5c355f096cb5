"""Array types, and the hash by which a certificate names an array."""

import functools
import hashlib
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

# In the judge these may lie on a GPU: NumPy's functions then hand the work to CuPy.
Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.integer[Any]]
# Python integers, Decimals or Arb balls.
Objects: TypeAlias = NDArray[Any]
# Canonical, unless it is said not to be: sorted 32-bit indices, no duplicates, no stored zeros.
Sparse: TypeAlias = "csr_array[np.float64, tuple[int, int]]"
# A backend's own array: NumPy's or CuPy's.
DeviceArray: TypeAlias = Any

# On fewer elements, a step takes less time on the CPU than its launches on a GPU do.
WORTH_A_LAUNCH = 1 << 14


def is_symmetric(matrix: Sparse) -> bool:
    return not (matrix - matrix.T).data.any()


def sparse(data: Floats, indices: Indices, indptr: Indices) -> Sparse:
    """A square CSR matrix with 32-bit indices, from its three arrays."""
    size = len(indptr) - 1
    parts = (data, indices.astype(np.int32, copy=False), indptr.astype(np.int32, copy=False))
    return csr_array(parts, shape=(size, size))


def in_rows(size: int, rows: Indices, columns: Indices, values: NDArray[Any]) -> Sparse:
    """As CSR, but not canonical: each row keeps its entries' order, and its repeats."""
    order, ends = np.argsort(rows, kind="stable"), np.cumsum(np.bincount(rows, minlength=size))
    return sparse(values[order], columns[order], np.append(0, ends))


def host(array: DeviceArray) -> NDArray[Any]:
    """A GPU's array copied to the host, or the host's own."""
    return np.asarray(array if isinstance(array, np.ndarray | np.generic) else array.get())


def beside(array: DeviceArray, other: DeviceArray) -> DeviceArray:
    """The array, moved to the device that holds `other`."""
    return host(array) if isinstance(other, np.ndarray) else np.asarray(array, like=other)


def generator_for(array: DeviceArray, seed: int) -> Any:
    """Of random numbers on the array's device."""
    return sys.modules[type(array).__module__.partition(".")[0]].random.default_rng(seed)


def in_c_order(array: Floats) -> Floats:
    """It is copied only if it is not so already."""
    return array if array.flags.c_contiguous else array.copy(order="C")


def strided(flat: DeviceArray, shape: tuple[int, ...], strides: tuple[int, ...]) -> DeviceArray:
    """A view of a contiguous vector. The strides are in elements, and none is negative."""
    steps = tuple(stride * flat.itemsize for stride in strides)
    buffer = flat if isinstance(flat, np.ndarray) else flat.data
    return type(flat)(shape, flat.dtype, buffer, strides=steps)


def number_beside(number: float, other: DeviceArray) -> DeviceArray:
    """A vector of one element, which must not be changed. A GPU gets each number only once."""
    if isinstance(other, np.ndarray):
        return np.array([number])
    return _on_a_gpu(float(number).hex(), other.device.id)


@functools.lru_cache(1024)
def _on_a_gpu(number: str, device: int) -> DeviceArray:
    return for_any_stream(np.array([float.fromhex(number)]), device)


def for_any_stream(array: NDArray[Any], device: int) -> DeviceArray:
    """A copy on that GPU, which is complete, and so can be kept."""
    cupy = sys.modules["cupy"]
    with cupy.cuda.Device(device):
        return cupy.asarray(np.ascontiguousarray(array), blocking=True)


def block_size(array: DeviceArray) -> int:
    """How many elements to work on at once: what fits a CPU's cache, or fills a GPU."""
    return 1 << (15 if isinstance(array, np.ndarray) else 21)


def long_block_size(array: DeviceArray) -> int:
    """For fused work, which makes few arrays. Each block costs some calls in Python."""
    return 8 * block_size(array)


def row_blocks(array: DeviceArray, size: int = 0) -> list[slice]:
    """Slices of whole rows, each with about `size` or `block_size` elements, and at least one."""
    step = max((size or block_size(array)) // array.shape[1], 1)
    return [slice(start, start + step) for start in range(0, len(array), step)]


def power_of(x: Floats) -> Floats:
    """The power of two at or below its size, or 0 for a subnormal number."""
    return (x.view(np.int64) & 0x7FF << 52).view(np.float64)


def finite_or_zero(x: Floats) -> Floats:
    return np.where(np.isfinite(x), x, 0.0)


def unmasked(x: Floats) -> Floats:
    """With 0 in place of each -inf, so that a mask does not count in an input's norm."""
    return np.where(x == -np.inf, 0.0, x) if x.min() == -np.inf else x


def digest(*arrays: DeviceArray) -> str:
    """SHA-256 of the arrays' bytes in C order, one after another."""
    state = hashlib.sha256()
    for array in arrays:
        state.update(np.ascontiguousarray(host(array)).reshape(-1).view(np.uint8).data)
    return state.hexdigest()
