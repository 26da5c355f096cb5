"""Upper bounds on norms of sparse matrices, through non-negative majorants.

Entries and vector components are scaled to at most 1 and, unless zero, raised to at least
2^-500. Raising keeps a majorant a majorant, and then no product can underflow or overflow: a sum
of n products is off by a relative gamma(n) at most, and a computed zero is a true one.
All Decimal arithmetic here runs inside `upward()`.
"""

import functools
import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

import numpy as np

from verify.arithmetic.outward import ONE, ZERO, gamma, root, two_to
from verify.arrays import Floats, Indices, Sparse, entry_rows, sparse
from verify.backends.jit import compiled, over_rows

_FLOOR = 2.0**-500
_MOST_ITERATIONS = 30
_LEAST_GAIN = 1e-3  # An iteration that improves a bound by less than this is the last.


def normalised(matrix: Sparse, balance: Indices | None = None) -> tuple[Sparse, int]:
    """(N, e) with D^-1 matrix D = 2^e N and |N| < 1, where D = diag(2^balance).

    It is exact, except that an entry of N may underflow.
    """
    mantissas, exponents = np.frexp(matrix.data)
    if balance is not None:
        exponents += balance[matrix.indices] - balance[entry_rows(matrix)]
    top = int(exponents[mantissas != 0].max()) if mantissas.any() else 0
    return sparse(np.ldexp(mantissas, exponents - top), matrix.indices, matrix.indptr), top


@compiled
def _multiply(
    start: int,
    stop: int,
    indptr: Indices,
    indices: Indices,
    data: Floats,
    vector: Floats,
    factor: float,
    out: Floats,
) -> float:
    """out = matrix (factor * vector, raised). Returns the largest component."""
    largest = 0.0
    for row in range(start, stop):
        total = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            component = vector[indices[entry]]
            total += data[entry] * (max(component * factor, _FLOOR) if component else 0.0)
        out[row] = total
        largest = max(largest, total)
    return largest


@dataclass(frozen=True, eq=False)
class Majorant:
    """Bounds a matrix elementwise: |M| <= scale * matrix."""

    matrix: Sparse
    scale: Decimal

    @classmethod
    def of(cls, matrix: Sparse, balance: Indices | None = None, factor: Decimal = ONE) -> Self:
        """Of factor * D^-1 matrix D."""
        unit, exponent = normalised(matrix, balance)
        data = np.where(matrix.data != 0, np.maximum(np.abs(unit.data), _FLOOR), 0.0)
        return cls(sparse(data, matrix.indices, matrix.indptr), factor * two_to(exponent))

    @functools.cached_property
    def transpose(self) -> "Majorant":
        return Majorant(self.matrix.T.tocsr(), self.scale)

    @functools.cached_property
    def _growth(self) -> Decimal:
        """A true product is at most this times the computed one: (1 - u)^-n <= (1 + u)^2n."""
        return self.scale * (1 + gamma(2 * int(np.diff(self.matrix.indptr).max())))

    def _times(self, vector: Floats, factor: float, out: Floats) -> float:
        m = self.matrix
        return max(over_rows(_multiply, m.indptr, 1, m.indices, m.data, vector, factor, out))

    def row_sums_of_powers(self, degree: int) -> list[Decimal]:
        """Bounds on the infinity norms of |M|^k, which are the largest components of |M|^k 1."""
        vector, out = np.ones(self.matrix.shape[0]), np.empty(self.matrix.shape[0])
        bounds, scale, exponent = [ONE], ONE, 0
        for _ in range(degree):
            largest = self._times(vector, math.ldexp(1.0, -exponent), out)
            scale *= self._growth * two_to(exponent)
            bounds.append(scale * Decimal(largest))
            vector, out, exponent = out, vector, math.frexp(largest)[1]
        return bounds

    def radius(self) -> Decimal:
        """A bound on the spectral radius of |M|."""
        return _spectral_radius([self])

    def norm(self) -> Decimal:
        """A bound on |M|_2: its square is at most the spectral radius of |M|^T |M|."""
        return root(_spectral_radius([self, self.transpose]))


def _spectral_radius(factors: list[Majorant]) -> Decimal:
    """Of the product P of majorants, the first rightmost.

    Collatz and Wielandt: it is at most max_i (P v)_i / v_i, for any v > 0. So the iteration that
    chooses v needs no analysis. It is damped, or it would never settle on a bipartite graph.
    """
    vector, best = np.ones(factors[0].matrix.shape[0]), None
    for _ in range(_MOST_ITERATIONS):
        image, scale, exponent = vector, 1 + gamma(2), 0  # The division below rounds too.
        for factor in factors:
            out = np.empty_like(vector)
            largest = factor._times(image, math.ldexp(1.0, -exponent), out)
            scale *= factor._growth * two_to(exponent)
            image, exponent = out, math.frexp(largest)[1]
        if not largest:
            return ZERO
        bound = scale * Decimal(float((image / vector).max()))
        if best is not None and bound > best * Decimal(1 - _LEAST_GAIN):
            return min(best, bound)
        best = bound
        vector = np.maximum(0.75 * (image / largest) + 0.25 * vector, _FLOOR)
    return bound
