"""Planted faults. Each is a real computation, written as a user's function on NumPy arrays."""

from collections.abc import Callable

import numpy as np

from verify.checking.protocol.plan import Fault
from verify.numerics.arrays import Floats
from verify.numerics.formats import BFLOAT16, Arithmetic, Format
from verify.operations.rowwise.faults import as_function

_TILE = 256
_FLUSHED = "flushed subnormals"
_CAUSES = {"no fault": "", _FLUSHED: f"{_FLUSHED} (if that is meant, declare flush = true)"}


def _tiled(x: Floats, carried: Callable[[Floats], Floats]) -> Floats:
    """`carried` is what happens to the carry between tiles."""
    y, carry = np.empty(x.shape), np.zeros((len(x), 1))
    for start in range(0, x.shape[1], _TILE):
        y[:, start : start + _TILE] = carry + np.cumsum(x[:, start : start + _TILE], axis=1)
        carry = carried(y[:, : start + _TILE][:, -1:])
    return y


def _scan(x: Floats) -> Floats:
    """In long doubles where there are any, so that it is correct for binary64 at any depth."""
    return np.cumsum(x, axis=1, dtype=np.longdouble).astype(np.float64)


def _skipping(x: Floats) -> Floats:
    return _scan(x * (np.arange(x.shape[1]) != x.shape[1] * 5 // 8))


def _truncated(y: Floats, kind: Format) -> Floats:
    step = np.maximum(np.frexp(y)[1], kind.min_exponent + 1) - kind.precision
    found: Floats = np.ldexp(np.trunc(np.ldexp(y, -step)), step)
    return found


def faults(arithmetic: Arithmetic) -> list[Fault]:
    storage, sums = arithmetic.storage, arithmetic.accumulate
    half = storage if storage.itemsize == 2 else BFLOAT16
    is_wider = sums.precision > half.precision

    def flushed(values: Floats) -> Floats:
        return values * (np.abs(values) >= storage.tiny)

    def in_16_bits(x: Floats) -> Floats:
        return np.cumsum(half.store(x), axis=1, dtype=half.dtype).astype(np.float64)

    listed: list[tuple[str, Callable[[Floats], Floats], bool]] = [
        ("no fault", _scan, True),
        ("sums kept in 16 bits", in_16_bits, is_wider),
        ("a carry rounded to 16 bits", lambda x: _tiled(x, half.round), is_wider),
        ("a lost carry", lambda x: _tiled(x, np.zeros_like), True),
        ("one skipped element", _skipping, True),
        (
            "a store that truncates",
            lambda x: _truncated(_scan(x), storage),
            not storage.contains(sums),
        ),
        ("an exclusive scan", lambda x: np.pad(_scan(x), ((0, 0), (1, 0)))[:, :-1], True),
        (_FLUSHED, lambda x: flushed(_scan(flushed(x))), not arithmetic.flush),
    ]
    noisy = [name for name, _, _ in listed[1:3]]
    return [
        Fault(name, as_function(compute, storage), _CAUSES.get(name, name), name in noisy)
        for name, compute, applies in listed
        if applies
    ]
