"""Dyadic balancing: a choice of D in D^-1 A D. Every choice gives valid bounds."""

import numpy as np

from verify.arrays import Indices, Sparse, entry_rows
from verify.operations.filter.plan.majorant import normalised

_SWEEPS = 8
_LONGEST_STEP = 256


def balance(envelope: Sparse) -> Indices:
    """Exponents of D that bring each row's off-diagonal sum near its column's.

    All rows move at once, so each goes half of the way that it would go alone.
    """
    size, rows = envelope.shape[0], entry_rows(envelope)
    between = envelope.copy()
    between.data[rows == envelope.indices] = 0.0
    exponents = np.zeros(size, np.int32)
    for _ in range(_SWEEPS):
        data = normalised(between, exponents)[0].data
        data[(data == 0) & (between.data != 0)] = np.finfo(np.float64).smallest_subnormal
        out, into = np.bincount(rows, data, size), np.bincount(envelope.indices, data, size)
        linked = (out > 0) & (into > 0)
        ratio = np.log2(np.where(linked, out, 1.0)) - np.log2(np.where(linked, into, 1.0))
        step = np.clip(np.floor(ratio / 4 + 0.5), -_LONGEST_STEP, _LONGEST_STEP).astype(np.int32)
        if not step.any():
            break
        exponents += step
    return exponents
