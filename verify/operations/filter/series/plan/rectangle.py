"""A proved rectangle around a matrix's numerical range. Call inside `upward()`.

Its real ends bound the spectrum of the symmetric part H, and its height that of the skew part.
"""

import functools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from verify.numerics.arrays import Floats, Sparse, sparse
from verify.numerics.outward import gamma
from verify.operations.filter.plan.majorant import Majorant
from verify.operations.filter.series.basis import Rectangle
from verify.operations.filter.series.plan.definite import MOST_PRODUCTS, Skyline
from verify.operations.filter.series.plan.norm import SPREAD, UNDERFLOW_EXPONENT, StateNorm

_MOST_ITERATIONS = 30
_LEAST_GAIN = 1e-3  # An iteration that gains less than this share of the matrix's size is the last.
_LEAST_COMPONENT = 2.0**-200
_MARGINS = (2.0**-32, 2.0**-20, 2.0**-13, 2.0**-8, 2.0**-4)  # Past an estimate, over the size.
_CHEAP = 1 << 28  # A factorisation of this many products is made even if it only saves degrees.


class NumericalRange:
    """`hints` are positive vectors that may be near H's extreme eigenvectors, up to signs."""

    def __init__(self, matrix: Sparse, norm: StateNorm, hints: Sequence[Floats] = ()) -> None:
        unit, exponent = norm.similar(matrix)
        mirror = unit.T.tocsr()
        # Twice each part. An entry is rounded once, and not at all if the matrix is symmetric.
        self._doubled, skew = unit + mirror, unit - mirror
        self._unit = Fraction(2) ** (exponent - 1)
        self.is_symmetric = not skew.data.any()
        height = Fraction(0 if self.is_symmetric else Majorant.of(skew).radius() * (1 + gamma(2)))
        (low, high), size = _discs(self._doubled, hints)
        self._slack = Fraction(gamma(2)) * size
        perturbation = Fraction(2) ** (UNDERFLOW_EXPONENT + SPREAD) if matrix.nnz else Fraction(0)
        if norm.weights is not None:
            perturbation += 2 * Fraction(gamma(3) * Majorant.of(unit).norm())
        self._slack, self._height = self._slack + perturbation, height + perturbation
        self._floors, self._size = {1: low, -1: -high}, float(size)  # Of H, and of -H.

    @property
    def rectangle(self) -> Rectangle:
        low, high = (sign * (self._floors[sign] - self._slack) for sign in (1, -1))
        return Rectangle(low * self._unit, high * self._unit, self._height * self._unit)

    @functools.cached_property
    def _skyline(self) -> Skyline:
        return Skyline(self._doubled)

    @functools.cached_property
    def _estimates(self) -> dict[int, float]:
        low, high = self._skyline.estimates()
        return {1: low, -1: -high}

    def estimated(self) -> tuple[Fraction, Fraction]:
        """Estimate the real ends from inside. These are not bounds."""
        low, high = (sign * Fraction(self._estimates[sign]) * self._unit for sign in (1, -1))
        return low, high

    @property
    def is_affordable(self) -> bool:
        return self._skyline.products <= MOST_PRODUCTS

    def _try(self, sign: int, shift: float) -> bool:
        if (floor := self._skyline.floor(sign, shift)) is not None and floor > self._floors[sign]:
            self._floors[sign] = floor
        return floor is not None

    def prove(self, sign: int, end: Fraction) -> bool:
        """Try to move the low (1) or the high (-1) end in as far as this."""
        shift = float(min(sign * end / self._unit, Fraction(self._size)))
        return self.is_affordable and self._try(sign, shift - _MARGINS[0] * self._size)

    def tighten(self, sign: int, gain: Fraction, is_needed: bool) -> None:
        """Move an end near its estimate, if that gains at least `gain` and is affordable."""
        if not self._size or self._skyline.products > (MOST_PRODUCTS if is_needed else _CHEAP):
            return
        step = math.ldexp(_MARGINS[0], math.frexp(self._size)[1])
        estimate = round(self._estimates[sign] / step) * step
        shifts = {estimate - margin * self._size for margin in _MARGINS}
        if estimate > 0:  # Many operators are semidefinite.
            shifts.add(-_MARGINS[0] * self._size)
        for shift in sorted(shifts, reverse=True):
            if (Fraction(shift) - self._floors[sign]) * self._unit < gain or self._try(sign, shift):
                return


def _discs(matrix: Sparse, hints: Sequence[Floats]) -> tuple[list[Fraction], Fraction]:
    """Bounds on a symmetric matrix's spectrum, and on the norm of its absolute values.

    For any v > 0, each eigenvalue lies within sum_j |m_ij| v_j / v_i of some m_ii, with j != i
    (Gershgorin). So the iteration that chooses v needs no analysis. No product underflows, since
    entries are raised to 2^-500.
    """
    diagonal, lengths = matrix.diagonal(), np.diff(matrix.indptr)
    is_off = np.repeat(np.arange(len(diagonal)), lengths) != matrix.indices
    sizes = np.where(is_off, np.maximum(np.abs(matrix.data), 2.0**-500), 0.0)
    between, inflation = sparse(sizes, matrix.indices, matrix.indptr), 1 + 2.0**-52 * (lengths + 3)

    def spread(vector: Floats) -> tuple[Floats, Floats]:
        vector = np.maximum(vector / vector.max(), _LEAST_COMPONENT)
        return vector, np.asarray(between @ vector) / vector * inflation

    # The root of the count is the eigenvector of a normalised graph without weights.
    counts = np.maximum(lengths - (diagonal != 0), 1)
    starts = [spread(v) for v in (np.ones(len(diagonal)), np.sqrt(counts), *hints)]
    size = min(float((np.abs(diagonal) + radii).max()) for _, radii in starts)
    ends = []
    for centres in (-diagonal, diagonal):
        vector, radii = min(starts, key=lambda start: (centres + start[1]).max())
        best = float((centres + radii).max())
        for _ in range(_MOST_ITERATIONS if size else 0):
            vector, radii = spread(vector * (radii + (centres - centres.min()) + size / 8))
            gain, best = best - (bound := float((centres + radii).max())), min(best, bound)
            if gain < _LEAST_GAIN * size:
                break
        ends.append(Fraction(math.nextafter(best, math.inf)) if size else Fraction(0))
    return [-ends[0], ends[1]], Fraction(size) * (1 + Fraction(gamma(2)))
