"""Running sums, on the device that holds the array."""

from typing import Any

import numpy as np

from verify.numerics.arrays import Floats, beside, finite_or_zero, host, in_c_order
from verify.numerics.formats import FLOAT32, FLOAT64, Format

_THREADS, _WARP = 128, 32
_FEW_ROWS = 16  # With fewer, a warp for each is slower than CuPy's passes over the whole.


def running_sums(x: Floats, axis: int) -> Floats:
    """In any order."""
    if isinstance(x, np.ndarray) or axis != x.ndim - 1 or x.size < _FEW_ROWS * x.shape[axis]:
        return x.cumsum(axis=axis)
    return _along_rows("running_sums", FLOAT64, x)


def serial_drift(x: Floats, total: Floats, kind: Format) -> Floats:
    """Along each row, the most so far by which a serial loop in this type misses the total."""
    if not isinstance(x, np.ndarray) and kind in (FLOAT32, FLOAT64):
        return _along_rows("serial_drift", kind, x, total)
    serial = host(x).astype(kind.dtype).cumsum(axis=1, dtype=kind.dtype).astype(float)
    apart = finite_or_zero(np.abs(serial - host(total)))
    found: Floats = beside(np.maximum.accumulate(apart, axis=1), x)
    return found


def _along_rows(function: str, kind: Format, *arrays: Any) -> Floats:
    from verify.backends.cuda import Cuda

    gpu, shape = Cuda(), arrays[0].shape
    out: Floats = gpu.xp.empty(shape)
    launch = gpu.kernel("rows.cu", function, _THREADS, precision=kind.precision)
    rows = out.size // shape[-1]
    launch(_WARP * rows, *map(in_c_order, arrays), rows, shape[-1], out)
    return out
