"""Any library's arrays as NumPy's, and private copies that keep their strides."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from verify.backends import exchange
from verify.errors import InputError
from verify.graph.nodes import Shape
from verify.numerics.arrays import Floats
from verify.numerics.formats import INTEGER, RESULT_FORMATS, Format
from verify.operations.reference.aliasing import Extent
from verify.operations.reference.recording import format_named, require_exact

Array = NDArray[Any]


def format_of(x: Any) -> Format:
    """Of anything that has a `dtype`."""
    return format_named(x.dtype.name)


def is_array(leaf: object) -> bool:
    """NumPy's scalars count as numbers, and JAX's random keys as settings."""
    has_numbers = isinstance(getattr(leaf, "dtype", None), np.dtype)
    return has_numbers and exchange.is_array(leaf) and not isinstance(leaf, np.generic)


def has_covered_type(x: Any) -> bool:
    return x.dtype.kind in "biu" or x.dtype.name in RESULT_FORMATS


def is_narrow_scalar(x: object) -> bool:
    """One of NumPy's floats whose arithmetic is less precise than Python's."""
    return isinstance(x, np.generic) and x.itemsize < 8 and x.dtype.name in RESULT_FORMATS


def on_host(x: Any) -> Array:
    """One that is there already is not copied."""
    if isinstance(x, np.ma.MaskedArray | np.matrix):
        raise InputError(f"a {type(x).__name__} is not covered; give a plain array")
    library = exchange.library_of(x)
    return (
        exchange.to_host(x)
        if library == "torch"
        else np.asarray(x.get() if library == "cupy" else x)
    )


def values_of(x: Any) -> Floats:
    """A copy in binary64 and C order."""
    with np.errstate(invalid="ignore"):
        values = np.array(array := on_host(x), np.float64, order="C")
    if format_of(array) is INTEGER and array.itemsize == 8:
        require_exact(values)
    return values


def same_bits(now: Any, then: Any) -> bool:
    a, b = on_host(now), on_host(then)
    return (a.shape, a.dtype) == (b.shape, b.dtype) and a.tobytes() == b.tobytes()


def watched(x: Any) -> Callable[[], bool]:
    """A `Watcher`. Only NumPy's and CuPy's arrays can be written."""
    if not (type(x) is np.ndarray or exchange.library_of(x) == "cupy"):
        return lambda: False
    old = x.copy()

    def undo() -> bool:
        if is_changed := not same_bits(x, old):
            x[...] = old
        return is_changed

    return undo


def extent_of(x: Any) -> Extent | None:
    """Only of NumPy's and CuPy's arrays, which can be written."""
    if not ((isinstance(x, np.ndarray) or exchange.library_of(x) == "cupy") and x.size):
        return None
    return (
        x.ctypes.data if isinstance(x, np.ndarray) else x.data.ptr,
        x.shape,
        x.strides,
        x.itemsize,
    )


def steps_of(x: Any) -> Shape:
    """Its strides, in elements."""
    return tuple(stride // x.itemsize for stride in x.strides)


def private_copy(x: Any, band: int = 0) -> Array:
    """On the host, with the same strides if it has any. `band` more elements follow it."""
    array = on_host(x)
    format_of(array)
    has_steps = hasattr(x, "strides") and not any(own % x.itemsize for own in x.strides)
    return laid_out(array, steps_of(x if has_steps else array.copy()), band)


def laid_out(array: Array, steps: Sequence[int], band: int = 0) -> Array:
    """A copy, whose `base` is a vector. NaN in the gaps spoils the result of a stray read."""
    dtype, size = array.dtype.newbyteorder("="), array.itemsize
    spans = [(n - 1) * step * bool(array.size) for n, step in zip(array.shape, steps, strict=True)]
    fill = 0 if format_of(array) is INTEGER else np.nan
    buffer = np.full(1 + sum(map(abs, spans)) + band, fill, dtype)
    start = -sum(min(span, 0) for span in spans)
    found: Array = np.ndarray(array.shape, dtype, buffer, start * size, [n * size for n in steps])
    found[...] = array
    if not (found.flags.forc or same_bits(found, array.astype(dtype, copy=False))):
        raise InputError(f"the strides {list(steps)} put unequal elements in one place")
    return found


def offset_of(view: Array, buffer: Array) -> int:
    """From the buffer's first element to the view's, in bytes."""
    return int(view.__array_interface__["data"][0] - buffer.__array_interface__["data"][0])
