"""Lower bounds on a symmetric matrix's least eigenvalue, by a verified Cholesky factorisation.

Nothing here calls BLAS, so every machine finds the same bounds.
"""

import math
from fractions import Fraction

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal
from scipy.sparse import tril
from scipy.sparse.csgraph import reverse_cuthill_mckee

from verify.numerics.arrays import Floats, Indices, Sparse
from verify.numerics.jit import compiled
from verify.numerics.lanes import WIDTH, fma, item, load, splat, store
from verify.numerics.outward import gamma

MOST_PRODUCTS = 1 << 33  # The limit on one factorisation, which then takes a few seconds.
_MOST_STORED = 1 << 26
_LANCZOS_STEPS = 300
_LANCZOS_PRODUCTS = 1 << 28


class Skyline:
    """A symmetric matrix with entries below 2, reordered for a cheap skyline factorisation."""

    def __init__(self, matrix: Sparse) -> None:
        self._matrix, self._order = matrix, reverse_cuthill_mckee(matrix, symmetric_mode=True)
        places = np.empty(matrix.shape[0], np.int64)
        places[self._order] = np.arange(len(places))
        firsts, filled = places.copy(), np.diff(matrix.indptr) > 0
        if matrix.nnz:
            least = np.minimum.reduceat(places[matrix.indices], matrix.indptr[:-1][filled])
            firsts[filled] = np.minimum(places[filled], least)
        self._widths = (places - firsts)[self._order] + 1  # Of each row, up to its diagonal.
        stored = int(self._widths.sum())
        products = int(np.square(self._widths, dtype=float).sum()) // 2 + 16 * stored
        self.products = products if stored <= _MOST_STORED else MOST_PRODUCTS + 1

    def floor(self, sign: int, shift: float) -> Fraction | None:
        """A bound just under the shift, if the matrix times the sign has no eigenvalue below it.

        If the factorisation of M ends, then R^T R = M + D with |D| <= gamma(width + 1) |R|^T |R|
        (Higham, Accuracy and Stability of Numerical Algorithms, theorem 10.3). The norm of that is
        at most gamma |R|_F^2. Two more roundings cover the shift, and 2^-900 covers underflow.
        """
        ends = np.cumsum(self._widths)
        lower = tril(self._matrix[self._order][:, self._order], format="coo")
        factor = np.zeros(ends[-1])
        factor[ends[lower.row] - 1 - (lower.row - lower.col)] = sign * lower.data
        factor[ends - 1] -= shift
        if not _factorise(factor, ends, self._widths):
            return None
        squares = Fraction(float(np.square(factor).sum())) * (1 + Fraction(gamma(2 * len(factor))))
        error = Fraction(gamma(int(self._widths.max()) + 8)) * squares + Fraction(1, 2**900)
        return Fraction(shift) - error

    def estimates(self) -> tuple[float, float]:
        """Estimate the least and the greatest eigenvalue from inside, by Lanczos' method."""
        matrix, size = self._matrix, self._matrix.shape[0]
        vector = np.random.default_rng(0).random(size) - 0.5
        previous, diagonal, beside = np.zeros(size), [], [0.0]
        vector /= math.sqrt(np.square(vector).sum())
        for _ in range(min(_LANCZOS_STEPS, 16 + _LANCZOS_PRODUCTS // (matrix.nnz + 8 * size))):
            image = matrix @ vector - beside[-1] * previous
            diagonal.append(float((image * vector).sum()))
            image -= diagonal[-1] * vector
            beside.append(math.sqrt(np.square(image).sum()))
            if beside[-1] < 2.0**-40:
                break
            previous, vector = vector, image / beside[-1]
        found = eigvalsh_tridiagonal(np.array(diagonal), np.array(beside[1:-1]))
        return float(found[0]), float(found[-1])


@compiled
def _factorise(factor: Floats, ends: Indices, widths: Indices) -> bool:
    """Cholesky's factorisation in place, row by row. Returns whether all pivots were positive."""
    lanes = np.empty(WIDTH)
    for row in range(len(ends)):
        start = ends[row] - widths[row]
        for at in range(start, ends[row]):
            column = row - (ends[row] - 1 - at)
            count, pivot = min(at - start, widths[column] - 1), ends[column] - 1
            first, second = splat(0.0), splat(0.0)
            for left in range(count, 0, -2 * WIDTH):
                a, b = at - left, pivot - left
                first = fma(load(factor, a, left), load(factor, b, left), first)
                a, b, rest = a + WIDTH, b + WIDTH, left - WIDTH
                second = fma(load(factor, a, rest), load(factor, b, rest), second)
            store(lanes, 0, WIDTH, first + second)
            value = item(factor, at) - ((lanes[0] + lanes[1]) + (lanes[2] + lanes[3]))
            if column < row:
                factor[at] = value / item(factor, pivot)
            elif value > 0:
                factor[at] = math.sqrt(value)
            else:
                return False
    return True
