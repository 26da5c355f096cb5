"""Planted faults. Each is a real computation, written as a user's function on NumPy arrays."""

import functools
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
    """Scan tile by tile. `carried` changes the carry that passes from one to the next."""
    y, carry = np.empty(x.shape), np.zeros((len(x), 1))
    for start in range(0, x.shape[1], _TILE):
        y[:, start : start + _TILE] = carry + np.cumsum(x[:, start : start + _TILE], axis=1)
        carry = carried(y[:, : start + _TILE][:, -1:])
    return y


def _scan(x: Floats) -> Floats:
    """Scan in long doubles, where they exist, so that it passes for binary64 at any depth."""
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

    def flushed(values: Floats) -> Floats:
        return values * (np.abs(values) >= storage.tiny)

    def in_16_bits(x: Floats) -> Floats:
        return np.cumsum(half.store(x), axis=1, dtype=half.dtype).astype(np.float64)

    def fault(name: str, compute: Callable[[Floats], Floats], is_noise: bool = False) -> Fault:
        return Fault(name, as_function(compute, storage), _CAUSES.get(name, name), is_noise)

    found = [fault("no fault", _scan)]
    if sums.precision > half.precision:
        found.append(fault("sums kept in 16 bits", in_16_bits, is_noise=True))
        rounded_carry = functools.partial(_tiled, carried=half.round)
        found.append(fault("a carry rounded to 16 bits", rounded_carry, is_noise=True))
    found.append(fault("a lost carry", lambda x: _tiled(x, np.zeros_like)))
    found.append(fault("one skipped element", _skipping))
    if not storage.contains(sums):
        found.append(fault("a store that truncates", lambda x: _truncated(_scan(x), storage)))
    found.append(fault("an exclusive scan", lambda x: np.pad(_scan(x), ((0, 0), (1, 0)))[:, :-1]))
    if not arithmetic.flush:
        found.append(fault(_FLUSHED, lambda x: flushed(_scan(flushed(x)))))
    return found
