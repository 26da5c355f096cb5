"""A bound on the 2-norm that gains from cancelling signs. Call inside `upward()`."""

from decimal import Decimal
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from verify.numerics.arrays import Indices, Sparse
from verify.numerics.outward import gamma, root, two_to
from verify.operations.filter.plan.majorant import Majorant, normalised

_WORTHWHILE = 1.05  # No squaring is made for a smaller gain than this.
_ESTIMATES = 20
_SQUARINGS = 10
_SPARSE_PRODUCTS = 1 << 25
_DENSE_ROWS = 1024


def signed_norm(matrix: Sparse, balance: Indices | None, known: Decimal) -> Decimal:
    """Improve on a known bound for D^-1 matrix D, by |M|_2^2 = |M^T M|_2 again and again.

    M has n rows and its largest entry in [1/2, 1). The computed M^T M is then off in norm by at
    most gamma(longest column) |M|_F^2 <= n gamma |M|_2^2, where n gamma < 1/2 as a column has at
    most 2^25 entries. One more rounding covers underflow. Estimates only decide when to stop.
    """
    if not (matrix.data < 0).any():
        return known
    current, exponent = normalised(matrix, balance)
    enough = _estimate(current, float(known / two_to(exponent)) / _WORTHWHILE) * _WORTHWHILE
    target, scale = Decimal(enough) * two_to(exponent), two_to(exponent)
    for squarings in range(1, _SQUARINGS + 1):
        if known <= target or (gram := _gram(current)) is None:
            break
        longest = int(np.bincount(current.indices).max())
        current, exponent = normalised(gram)
        scale *= scale * (1 + 2 * matrix.shape[0] * gamma(longest + 2)) * two_to(exponent)
        bound = scale * Majorant.of(current).norm() * (1 + gamma(1))
        for _ in range(squarings):
            bound = root(bound)
        known = min(known, bound)
    return known


def _estimate(matrix: Sparse, sufficient: float) -> float:
    """Estimate the norm from below, by the power method."""
    vector, estimate = np.random.default_rng(0).random(matrix.shape[0]) - 0.5, 0.0
    for _ in range(_ESTIMATES):
        image: Any = matrix @ vector
        vector = np.asarray(matrix.T @ image)
        if not (size := float(np.sqrt(np.square(vector).sum()))):
            break
        estimate, vector = size / float(np.sqrt(np.square(image).sum())), vector / size
        if estimate >= sufficient:
            break
    return estimate


def _gram(matrix: Sparse) -> "Sparse | None":
    """M^T M, if that is affordable."""
    size, products = matrix.shape[0], np.square(np.diff(matrix.indptr), dtype=np.int64).sum()
    if size <= _DENSE_ROWS and products > size**3 / 256:
        dense = matrix.toarray()
        return csr_array(dense.T @ dense)
    return (matrix.T @ matrix).tocsr() if products <= _SPARSE_PRODUCTS else None
