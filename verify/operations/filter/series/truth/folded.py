"""Clenshaw's rule as Horner's with one more term, on M = 2 (B - centre) / scale.

b_k = M b_(k+1) - delta b_(k+2) + X C_k^T, and the result is (M b_1 - 2 delta b_2 + 2 X C_0^T) / 2.
"""

from fractions import Fraction
from typing import Any

import numpy as np
from scipy.sparse import eye_array

from verify.numerics.arrays import Floats, Sparse, sparse
from verify.numerics.balls import add_product, finish
from verify.numerics.jit import compiled, over_range
from verify.numerics.lanes import WIDTH, load, splat, store
from verify.numerics.outward import ETA
from verify.numerics.words import Words, split_all
from verify.operations.filter.polynomial import Polynomial
from verify.operations.filter.problem import Filter, Pencil
from verify.operations.filter.series.basis import Basis

_NORMAL = 2.0**-1000  # Beside a far larger entry, a radius is raised to this: subnormals are slow.


class ScaledOperator:
    """M's entries, on the pencil's pattern and, unless the centre is 0, the diagonal."""

    def __init__(self, problem: Filter, basis: Basis) -> None:
        self._factor, self._shift = 2 / basis.scale, -2 * basis.centre / basis.scale
        pencil = problem.pencil
        self._ones = np.zeros(len(pencil.a))
        if basis.centre:
            numbers = sparse(np.arange(1.0, len(pencil.a) + 1), pencil.indices, pencil.indptr)
            marks: Any = eye_array(problem.rows, format="csr")
            both = numbers + 1j * marks
            both.sort_indices()
            source, self._ones = both.data.real.astype(np.intp), both.data.imag.copy()
            a = np.append(0.0, pencil.a)[source]
            e = pencil.e if problem.direction is None else np.append(0.0, pencil.e)[source]
            pencil = Pencil(both.indptr.astype(np.int32), both.indices.astype(np.int32), a, e)
        self.pencil = pencil
        self._e = pencil.e if len(pencil.e) else np.zeros(len(pencil.a))

    def at(self, theta: Fraction) -> Words:
        return self._combined(self._factor, self._factor * theta, self._shift)

    def along(self) -> Words:
        """The entries of dM / dtheta."""
        return self._combined(Fraction(0), self._factor, Fraction(0))

    def without_zeros(self, entries: Floats) -> Sparse:
        """A new matrix of these entries."""
        found = sparse(entries.copy(), self.pencil.indices.copy(), self.pencil.indptr.copy())
        found.eliminate_zeros()
        return found

    def _combined(self, *factors: Fraction) -> Words:
        ratios = np.array([factor.as_integer_ratio() for factor in factors], object)
        words, out = np.stack(split_all(*ratios.T), axis=1), np.empty((3, len(self._ones)))
        over_range(_combine, len(self._ones), self.pencil.a, self._e, self._ones, words, out)
        high, low, radius = out
        np.maximum(radius, _NORMAL, out=radius, where=np.abs(high) > _NORMAL * 2.0**150)
        parts = zip(factors, (self.pencil.a, self._e, self._ones), strict=True)
        radius *= np.any([values != 0 for factor, values in parts if factor], axis=0)
        return Words(high, low, radius)


@compiled
def _combine(
    start: int, stop: int, a: Floats, e: Floats, ones: Floats, words: Floats, out: Floats
) -> None:
    zero = splat(0.0)
    for at in range(start, stop, WIDTH):
        total = (zero, zero, zero, zero)
        for n, values in enumerate((a, e, ones)):
            factor = (splat(words[n, 0]), splat(words[n, 1]), splat(words[n, 2]))
            total = add_product(total, load(values, at, stop - at), factor)
        ball = finish(total, 3.0, 1.0, 4 * ETA)
        for plane in range(3):
            store(out, plane * len(a) + at, stop - at, ball[plane])


def terms(polynomial: Polynomial, degree: int) -> Polynomial:
    """The coefficients up to the degree, with C_0 doubled."""
    tops = polynomial.numerators[: degree + 1].copy()
    tops[0] *= 2
    return Polynomial(tops, polynomial.denominators[: degree + 1])


def numbers(basis: Basis, degree: int) -> Floats:
    """For each step, what scales its sum, and the factor of the older state. Both are exact."""
    found = np.tile([1.0, -float(basis.delta)], (degree + 1, 1))
    found[0] *= (0.5, 2.0)
    found[-2:, 1] = 0.0
    return found
