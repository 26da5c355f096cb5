"""From a list of entries to a canonical sparse matrix."""

from fractions import Fraction

import numpy as np
from scipy.sparse import coo_array

from verify.arrays import Floats, Indices, Sparse, sparse
from verify.errors import InputError


def assemble(size: int, rows: Indices, columns: Indices, values: Floats) -> Sparse:
    """Repeated entries are summed exactly and rounded once. Zeros are dropped."""
    matrix = coo_array((values, (rows, columns)), shape=(size, size)).tocsr()
    if matrix.nnz < len(values):
        # SciPy's sum of two is rounded once. Longer sums are made again.
        keys = rows.astype(np.int64) * size + columns
        order = np.argsort(keys)
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        counts = np.diff(starts, append=len(keys))
        for entry in np.flatnonzero(counts > 2):
            terms = values[order[starts[entry] : starts[entry] + counts[entry]]]
            matrix.data[entry] = _rounded_sum(terms.tolist())
    if not np.isfinite(matrix.data).all():
        entry = np.isfinite(matrix.data).argmin()
        place = (
            int(np.searchsorted(matrix.indptr, entry, "right")),
            int(matrix.indices[entry]) + 1,
        )
        raise InputError(f"the repeated entries at {place} add up to more than binary64 holds")
    matrix.eliminate_zeros()
    return sparse(matrix.data, matrix.indices, matrix.indptr)


def _rounded_sum(terms: list[float]) -> float:
    try:
        return float(sum(map(Fraction, terms)))
    except OverflowError:
        return np.inf
