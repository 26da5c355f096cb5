"""Our scan on the CPU, with the same additions as kernels/scan/sweep.cu, and so the same bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from verify.numerics.formats import Arithmetic
from verify.numerics.jit import compiled, inlined, over_range
from verify.operations.scan.plan.recipes import GROUP

_LANES = 32
_CHUNK = GROUP * _LANES * _LANES


@inlined
def _double(totals: NDArray[Any], first: int) -> None:
    """Inclusive sums of 32 numbers, as a warp makes them."""
    for span in (1, 2, 4, 8, 16):
        for lane in range(first + _LANES - 1, first + span - 1, -1):
            totals[lane] += totals[lane - span]


@compiled
def _sweep(start: int, stop: int, sums: NDArray[Any]) -> None:
    """Scan in place. Stale totals past a row's end affect none of its elements."""
    groups, spans = np.zeros(_LANES * _LANES, sums.dtype), np.zeros(_LANES, sums.dtype)
    zero = spans[0]
    for row in range(start, stop):
        carry = zero
        for at in range(0, sums.shape[1], _CHUNK):
            chunk = sums[row, at : at + _CHUNK]
            count = (len(chunk) + GROUP - 1) // GROUP
            for group in range(count):
                total = chunk[GROUP * group]
                for n in range(GROUP * group + 1, min(GROUP * group + GROUP, len(chunk))):
                    total += chunk[n]
                    chunk[n] = total
                groups[group] = total
            for span in range((count + _LANES - 1) // _LANES):
                _double(groups, _LANES * span)
                spans[span] = groups[_LANES * span + _LANES - 1]
            _double(spans, 0)
            for group in range(count):
                offset = carry + (spans[group // _LANES - 1] if group >= _LANES else zero)
                offset += groups[group - 1] if group % _LANES else zero
                for n in range(GROUP * group, min(GROUP * group + GROUP, len(chunk))):
                    chunk[n] += offset
            carry += spans[_LANES - 1]


def scan(x: NDArray[Any], y: NDArray[Any], arithmetic: Arithmetic) -> None:
    """x is read whole before y is written, so they may overlap."""
    sums = x.astype(np.float64 if arithmetic.is_wide else np.float32, order="C")
    if sums.size < _CHUNK * _LANES:
        _sweep(0, len(sums), sums)
    else:
        over_range(_sweep, len(sums), sums)
    with np.errstate(all="ignore"):
        y[...] = sums.astype(np.float32, copy=False) if y.itemsize == 2 else sums
