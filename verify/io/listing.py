"""A sparse matrix as the user stores it, with unsorted, repeated or zero entries."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from verify.io.entries import Entries
from verify.io.npy import real_floats
from verify.numerics.arrays import Floats, Indices, Sparse, digest, in_rows, sparse
from verify.numerics.formats import format_of
from verify.numerics.outward import UNIT


class StoredMatrix(NamedTuple):
    matrix: Sparse  # Each row's entries in their order, with any repeats and zeros.
    is_csr: bool  # Whether the user gave exactly this CSR matrix, rather than coordinates.
    has_repeats: bool  # Among the entries that are not zero.

    @classmethod
    def of(cls, entries: Entries, canonical: Sparse) -> Self | None:
        """None if a kernel would add the same terms in the same order from `canonical`."""
        (size, _), rows, columns, values, is_csr = entries
        has_repeats = bool(np.count_nonzero(values) > canonical.nnz)
        if not has_repeats and (not is_csr or np.array_equal(columns, canonical.indices)):
            return None
        return cls(in_rows(size, rows, columns, values), is_csr, has_repeats)

    def lengths(self) -> Indices:
        """The number of nonzero terms in each row. Zeros are left out: adding one is exact."""
        return np.diff(np.append(0, np.cumsum(self.matrix.data != 0))[self.matrix.indptr])

    def repeats(self) -> Sparse:
        """How often each entry is stored, where that is more than once."""
        counts = self._summed(1.0 * (self.matrix.data != 0))
        counts.data[counts.data < 2] = 0
        counts.eliminate_zeros()
        return counts

    def magnitudes(self) -> Sparse:
        """The sum of the absolute values of each entry's terms, within a factor of `slack`."""
        return self._summed(np.abs(self.matrix.data))

    def slack(self) -> float:
        """A factor that covers the roundings in a sum of one row's terms, and eight more."""
        return 1 + 2 * (int(np.diff(self.matrix.indptr).max()) + 8) * UNIT

    def _summed(self, values: Floats) -> Sparse:
        found = sparse(values, self.matrix.indices.copy(), self.matrix.indptr.copy())
        found.sum_duplicates()
        found.eliminate_zeros()
        return found


class Matrix(NamedTuple):
    canonical: Sparse
    listing: StoredMatrix | None


def is_same_matrix(before: Sequence[NDArray[Any]], after: Sequence[NDArray[Any]]) -> bool:
    """Whether two triples of CSR arrays (data, indices, indptr) hold the same matrix.

    SciPy and CuPy may sort a matrix and sum its repeats in place, which is not a kernel's fault.
    """
    if digest(*before) == digest(*after):
        return True
    try:
        was, now = (
            Entries.of(csr_array((real_floats(data), *rest), shape=(len(before[2]) - 1,) * 2))
            for data, *rest in (before, after)
        )
        canonical = was.square()
        change = abs(now.square() - canonical)
    except ValueError:  # The arrays no longer form a valid matrix.
        return False
    if listing := StoredMatrix.of(was, canonical):
        terms = listing.repeats().multiply(listing.magnitudes())
        return bool((change - 2 * format_of(before[0]).unit * terms).max() <= 0)
    return False
