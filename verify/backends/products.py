"""SciPy's product of a sparse matrix and a dense one."""

import itertools
from collections.abc import Callable

import numpy as np

from verify.numerics.arrays import Floats, Sparse
from verify.numerics.jit import THREADS, in_threads

Product = Callable[[Sparse], Callable[[Floats], Floats]]

_MIN_ENTRIES = 1 << 18
_MIN_PER_ROW = 4  # With fewer entries a row, joining the results costs what threads save.


def plain(matrix: Sparse) -> Callable[[Floats], Floats]:
    return lambda y: np.asarray(matrix @ y, np.float64)


def threaded(matrix: Sparse) -> Callable[[Floats], Floats]:
    """The same bits as `plain`, with the rows shared among threads. It copies the matrix."""
    if THREADS == 1 or matrix.nnz < max(_MIN_ENTRIES, _MIN_PER_ROW * matrix.shape[0]):
        return plain(matrix)
    cuts = np.searchsorted(matrix.indptr, np.arange(THREADS) * matrix.nnz // THREADS).tolist()
    spans = itertools.starmap(slice, itertools.pairwise([*cuts, matrix.shape[0]]))
    blocks = [(rows, plain(matrix[rows])) for rows in spans]

    def times(y: Floats) -> Floats:
        y, out = np.ascontiguousarray(y), np.empty((matrix.shape[0], y.shape[1]))
        in_threads(lambda block: np.copyto(out[block[0]], block[1](y)), blocks)
        return out

    return times
