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

from verify.numerics.arrays import Floats, Indices, Sparse, sparse
from verify.numerics.jit import compiled, over_rows
from verify.numerics.outward import ONE, ZERO, gamma, root, two_to

_FLOOR = 2.0**-500
_NO_ENTRY = -(1 << 30)
_MOST_ITERATIONS = 30
_LEAST_GAIN = 1e-3  # An iteration that improves a bound by less than this is the last.


def normalised(matrix: Sparse, balance: Indices | None = None) -> tuple[Sparse, int]:
    """(N, e) with D^-1 matrix D = 2^e N and |N| < 1, where D = diag(2^balance).

    It is exact, except that an entry of N may underflow.
    """
    data = matrix.data
    if balance is None:
        top = math.frexp(max(data.max(initial=0.0), -data.min(initial=0.0)))[1]
        return sparse(np.ldexp(data, -top), matrix.indices, matrix.indptr), top
    given, out = (matrix.indptr, 4, matrix.indices, data, balance), np.empty_like(data)
    top = largest_exponent(matrix, balance)
    over_rows(_shift, *given, top, out)
    return sparse(out, matrix.indices, matrix.indptr), top


def largest_exponent(matrix: Sparse, balance: Indices) -> int:
    """Of a nonzero entry of D^-1 matrix D, or 0."""
    tops = over_rows(_top, matrix.indptr, 4, matrix.indices, matrix.data, balance)
    return max((top for top in tops if top != _NO_ENTRY), default=0)


@compiled
def _top(
    start: int, stop: int, indptr: Indices, indices: Indices, data: Floats, balance: Indices
) -> int:
    top = _NO_ENTRY
    for row in range(start, stop):
        for entry in range(indptr[row], indptr[row + 1]):
            if data[entry]:
                top = max(top, math.frexp(data[entry])[1] + balance[indices[entry]] - balance[row])
    return top


@compiled
def _shift(
    start: int,
    stop: int,
    indptr: Indices,
    indices: Indices,
    data: Floats,
    balance: Indices,
    top: int,
    out: Floats,
) -> None:
    for row in range(start, stop):
        for entry in range(indptr[row], indptr[row + 1]):
            out[entry] = math.ldexp(data[entry], balance[indices[entry]] - balance[row] - top)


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
    for row in range(np.uint64(start), np.uint64(stop)):  # Unsigned indices need no sign test.
        total = 0.0
        for entry in range(np.uint32(indptr[row]), np.uint32(indptr[row + np.uint64(1)])):
            component = vector[np.uint32(indices[entry])]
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
        """The majorant of factor * D^-1 matrix D, where D = diag(2^balance)."""
        unit, exponent = normalised(matrix, balance)
        np.abs(unit.data, out=unit.data)
        np.maximum(unit.data, _FLOOR, out=unit.data, where=matrix.data != 0)
        return cls(unit, factor * two_to(exponent))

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
    """Bound the spectral radius of the product P of these majorants, the first applied first.

    Collatz and Wielandt: it is at most max_i (P v)_i / v_i, for any v > 0. So the iteration that
    chooses v needs no analysis. It is damped, or it would never settle on a bipartite graph.
    """
    vector, best = np.ones(factors[0].matrix.shape[0]), None
    outs = [np.empty_like(vector) for _ in factors]
    for _ in range(_MOST_ITERATIONS):
        image, scale, exponent = vector, 1 + gamma(2), 0  # The ratio below rounds too.
        for factor, out in zip(factors, outs, strict=True):
            largest = factor._times(image, math.ldexp(1.0, -exponent), out)
            scale *= factor._growth * two_to(exponent)
            image, exponent = out, math.frexp(largest)[1]
        if not largest:
            return ZERO
        bound = scale * Decimal(_advance(vector, image, largest))
        if best is not None and bound > best * Decimal(1 - _LEAST_GAIN):
            return min(best, bound)
        best = bound
    return bound


@compiled
def _advance(vector: Floats, image: Floats, largest: float) -> float:
    """Move the vector towards its image. Returns the largest ratio that they had."""
    ratio = 0.0
    for row in range(len(vector)):
        ratio = max(ratio, image[row] / vector[row])
        vector[row] = max(0.75 * (image[row] / largest) + 0.25 * vector[row], _FLOOR)
    return ratio
