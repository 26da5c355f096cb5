"""Dyadic balancing: a choice of D in D^-1 A D. Every choice gives valid bounds."""

import numpy as np

from verify.numerics.arrays import Floats, Indices, Sparse, sparse
from verify.numerics.jit import compiled
from verify.numerics.outward import ETA
from verify.operations.filter.plan.majorant import normalised

_SWEEPS = 8
_LONGEST_STEP = 256


def balance(envelope: Sparse) -> Indices:
    """Exponents of D that bring each row's off-diagonal sum near its column's.

    All rows move at once, so each goes half of the way that it would go alone.
    """
    indptr, indices = envelope.indptr, envelope.indices
    between = sparse(_off_diagonal(indptr, indices, envelope.data), indices, indptr)
    exponents = np.zeros(envelope.shape[0], np.int32)
    for _ in range(_SWEEPS):
        sums = _sums(indptr, indices, between.data, normalised(between, exponents)[0].data)
        out, into = np.log2(sums, out=sums)
        step = np.floor((out - into) / 4 + 0.5).clip(-_LONGEST_STEP, _LONGEST_STEP)
        if not step.any():
            break
        exponents += step.astype(np.int32)
    return exponents


@compiled
def _off_diagonal(indptr: Indices, indices: Indices, data: Floats) -> Floats:
    kept = data.copy()
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            if indices[entry] == row:
                kept[entry] = 0.0
    return kept


@compiled
def _sums(indptr: Indices, indices: Indices, given: Floats, scaled: Floats) -> Floats:
    """The sum of each row and of each column. Both are set to 1 where either is empty."""
    sums = np.zeros((2, len(indptr) - 1))
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            if given[entry]:
                weight = max(scaled[entry], ETA)
                sums[0, row] += weight
                sums[1, indices[entry]] += weight
    for row in range(len(indptr) - 1):
        if not (sums[0, row] and sums[1, row]):
            sums[0, row] = sums[1, row] = 1.0
    return sums
