"""Dyadic balancing: a choice of D in D^-1 A D. Every choice gives valid bounds."""

import math

import numpy as np

from verify.numerics.arrays import Floats, Indices, Sparse, sparse
from verify.numerics.jit import compiled, over_rows
from verify.numerics.outward import ETA
from verify.operations.filter.plan.majorant import largest_exponent

_SWEEPS = 8
_LONGEST_STEP = 256


def balance(envelope: Sparse) -> Indices:
    """Exponents of D that bring each row's off-diagonal sum near its column's.

    All rows move at once, so each goes half of the way that it would go alone.
    """
    indptr, indices = envelope.indptr, envelope.indices
    between = sparse(_off_diagonal(indptr, indices, envelope.data), indices, indptr)
    exponents, mirror = np.zeros(envelope.shape[0], np.int32), between.T.tocsr()
    sums = np.empty((2, len(exponents)))
    for _ in range(_SWEEPS):
        top = largest_exponent(between, exponents)
        for m, own, total in zip((between, mirror), (exponents, -exponents), sums, strict=True):
            over_rows(_row_sums, m.indptr, 4, m.indices, m.data, own, top, total)
        sums[:, ~sums.all(axis=0)] = 1.0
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
def _row_sums(
    start: int,
    stop: int,
    indptr: Indices,
    indices: Indices,
    data: Floats,
    exponents: Indices,
    top: int,
    out: Floats,
) -> None:
    """Of the balanced matrix, over 2^top. Only a row of zeros sums to zero."""
    for row in range(start, stop):
        total = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            if data[entry]:
                shift = exponents[indices[entry]] - exponents[row] - top
                total += max(math.ldexp(data[entry], shift), ETA)
        out[row] = total
