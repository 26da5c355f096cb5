"""A matrix in coordinate form, and its conversion to CSR or to a dense array."""

import math
from fractions import Fraction
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array

from verify import limits
from verify.errors import InputError
from verify.io.npy import real_floats
from verify.numerics.arrays import Floats, Indices, Sparse, sparse
from verify.numerics.outward import float_nearest


class Entries(NamedTuple):
    """Indices count from 0. Repeated entries are summed exactly and rounded once."""

    shape: tuple[int, int]
    rows: Indices
    columns: Indices
    values: Floats
    is_csr: bool = False  # Whether the user gave a CSR matrix, with its entries in this order.

    @classmethod
    def of(cls, matrix: Any) -> Self:
        """The entries of a SciPy sparse matrix in any format."""
        if matrix.ndim != 2:
            raise InputError(f"expected a matrix, found the shape {matrix.shape}")
        require_size(matrix.shape, matrix.nnz)
        try:
            if hasattr(matrix, "check_format"):  # SciPy converts without checking the indices.
                matrix = matrix.copy()
                matrix.check_format(full_check=True)
            listed = coo_array(matrix)
        except ValueError as error:
            raise InputError(f"the sparse matrix is damaged: {error}") from None
        return cls(
            listed.shape, listed.row, listed.col, real_floats(listed.data), matrix.format == "csr"
        )

    def first_with_mirror(self, among: NDArray[np.bool_]) -> tuple[int, int] | None:
        """The first (i, j) among the marked off-diagonal entries for which (j, i) is stored too."""
        rows, columns, size = self.rows, self.columns, self.shape[0]
        if not ((rows > columns).any() and (rows < columns).any()):
            return None
        keys = rows[among].astype(np.int64) * size + columns[among]
        both = keys[np.isin(keys, columns.astype(np.int64) * size + rows)]
        return divmod(int(both[0]), size) if both.size else None

    def mirrored(self, sign: int) -> Self:
        """Add the entry (j, i), times `sign`, for each off-diagonal entry (i, j)."""
        off = self.rows != self.columns
        return self._replace(
            rows=np.concatenate([self.rows, self.columns[off]]),
            columns=np.concatenate([self.columns, self.rows[off]]),
            values=np.concatenate([self.values, sign * self.values[off]]),
        )

    def square(self) -> Sparse:
        require_square(self.shape)
        finite = np.isfinite(self.values)
        if not finite.all():
            at = finite.argmin()
            place = [int(self.rows[at]), int(self.columns[at])]
            raise InputError(f"element {place} is {self.values[at]}, which is not finite")
        matrix = self._summed()
        if not np.isfinite(matrix.data).all():
            at = np.isfinite(matrix.data).argmin()
            place = [int(np.searchsorted(matrix.indptr, at, "right")) - 1, int(matrix.indices[at])]
            raise InputError(f"the repeats of element {place} add up to more than binary64 holds")
        matrix.eliminate_zeros()
        return sparse(matrix.data, matrix.indices, matrix.indptr)

    def dense(self) -> Floats:
        limits.require(math.prod(self.shape), limits.ELEMENTS, "elements")
        listed, table = self._summed().tocoo(), np.zeros(self.shape)
        table[listed.row, listed.col] = listed.data
        return table

    def _summed(self) -> "csr_array[np.float64, tuple[int, int]]":
        values = self.values
        matrix = coo_array((values, (self.rows, self.columns)), shape=self.shape).tocsr()
        if matrix.nnz == len(values):
            return matrix
        # SciPy's sums are correctly rounded for two terms, or small integers. Redo the others.
        if np.abs(values).max() < 2**53 / len(values) and (values == np.rint(values)).all():
            return matrix
        lengths = np.diff(matrix.indptr)
        has_repeats = np.bincount(self.rows, minlength=len(lengths)) - lengths > 1
        among = np.flatnonzero(has_repeats[self.rows])
        keys = self.rows[among].astype(np.int64) * self.shape[1] + self.columns[among]
        order = np.argsort(keys)
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        stops, terms = np.append(starts[1:], len(keys)), values[among[order]]
        long = np.flatnonzero(stops - starts > 2)
        spans = zip(starts[long].tolist(), stops[long].tolist(), strict=True)
        places = np.flatnonzero(np.repeat(has_repeats, lengths))[long]
        matrix.data[places] = [_rounded_sum(terms[start:stop].tolist()) for start, stop in spans]
        return matrix


def require_size(shape: tuple[int, ...], count: int) -> None:
    limits.require(max(shape), limits.ROWS, "rows")
    limits.require(count, limits.ENTRIES, "entries")


def require_square(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise InputError(f"expected a square matrix, found the shape {shape}")
    if shape[0] != shape[1]:
        raise InputError(f"the matrix is {shape[0]:,} by {shape[1]:,}, which is not square")
    if not shape[0]:
        raise InputError("the matrix has no rows")


def assemble(size: int, rows: Indices, columns: Indices, values: Floats) -> Sparse:
    return Entries((size, size), rows, columns, values).square()


def _rounded_sum(terms: list[float]) -> float:
    try:
        return math.fsum(terms)
    except ValueError:  # Infinities of both signs.
        return math.nan
    except OverflowError:  # A partial sum overflowed, but the total may still be finite.
        return float_nearest(sum(map(Fraction, filter(math.isfinite, terms)), Fraction(0)))
