"""A sparse matrix as its user stores it, where that is not its canonical form."""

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


class Listing(NamedTuple):
    matrix: Sparse  # Each row's entries in their order, with any repeats and zeros.
    is_csr: bool  # Whether the user's own matrix is this, and not a list of the same entries.
    has_repeats: bool  # Among the entries that are not zero.

    @classmethod
    def of(cls, entries: Entries, canonical: Sparse) -> Self | None:
        """None if neither a kernel nor its rounding errors could tell the two apart."""
        (size, _), rows, columns, values, is_csr = entries
        has_repeats = bool(np.count_nonzero(values) > canonical.nnz)
        if not has_repeats and (not is_csr or np.array_equal(columns, canonical.indices)):
            return None
        return cls(in_rows(size, rows, columns, values), is_csr, has_repeats)

    def lengths(self) -> Indices:
        """How many terms each row adds. A zero adds exactly."""
        return np.diff(np.append(0, np.cumsum(self.matrix.data != 0))[self.matrix.indptr])

    def repeats(self) -> Sparse:
        """How often each entry is stored, where that is more than once."""
        counts = self._summed(1.0 * (self.matrix.data != 0))
        counts.data[counts.data < 2] = 0
        counts.eliminate_zeros()
        return counts

    def magnitudes(self) -> Sparse:
        """The sum of the sizes of each entry's terms, to within `slack`."""
        return self._summed(np.abs(self.matrix.data))

    def slack(self) -> float:
        """A factor that undoes the roundings of a sum of one row's terms, and eight more."""
        return 1 + 2 * (int(np.diff(self.matrix.indptr).max()) + 8) * UNIT

    def _summed(self, values: Floats) -> Sparse:
        found = sparse(values, self.matrix.indices.copy(), self.matrix.indptr.copy())
        found.sum_duplicates()
        found.eliminate_zeros()
        return found


class Matrix(NamedTuple):
    canonical: Sparse
    listing: Listing | None


def is_same_matrix(before: Sequence[NDArray[Any]], after: Sequence[NDArray[Any]]) -> bool:
    """Of CSR's three arrays. SciPy and CuPy sort a matrix and sum its repeats in place, unasked."""
    if digest(*before) == digest(*after):
        return True
    try:
        was, now = (
            Entries.of(csr_array((real_floats(data), *rest), shape=(len(before[2]) - 1,) * 2))
            for data, *rest in (before, after)
        )
        canonical = was.square()
        change = abs(now.square() - canonical)
    except ValueError:  # It is no matrix any more.
        return False
    if listing := Listing.of(was, canonical):
        terms = listing.repeats().multiply(listing.magnitudes())
        return bool((change - 2 * format_of(before[0]).unit * terms).max() <= 0)
    return False
