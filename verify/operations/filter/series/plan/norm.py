"""The norms in which a series' errors are followed. Call inside `upward()`.

For each, N(M Y) <= |M| N(Y) and N(Y C^T) <= |C|_2 N(Y); N grows with each element's size; and
|Y|_F <= N(Y) <= kappa |Y|_F.
"""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

import numpy as np

from verify.backends.fusion import fused
from verify.numerics.arrays import Floats, Sparse, beside, sparse
from verify.numerics.outward import (
    INFINITY,
    ONE,
    ZERO,
    above,
    frobenius,
    gamma,
    is_moderate,
    root,
    summed_squares,
    two_to,
)
from verify.operations.filter.plan.majorant import Majorant, normalised

SPREAD = 200  # Weights lie between 1 and 2 to this power.
# What underflows in a weighted matrix has a norm below its largest entry times 2 to this power.
UNDERFLOW_EXPONENT = -700


@dataclass(frozen=True, eq=False)
class StateNorm:
    """A norm N on states. Order `2` is the Frobenius norm, after each row is weighted.

    Order `1` is the sum of the rows' norms, and `infinity` the largest of them times sqrt(rows).
    """

    order: Literal["1", "2", "infinity"] = "2"
    kappa: Decimal = ONE
    weights: Floats | None = None

    @classmethod
    def by_rows(cls, order: Literal["1", "infinity"], rows: int) -> "StateNorm":
        return cls(order, root(Decimal(rows)))

    @classmethod
    def weighted(cls, weights: Floats) -> "StateNorm":
        clipped = np.clip(weights / weights.min(), 1.0, 2.0**SPREAD)
        return cls("2", Decimal(float(clipped.max())), clipped)

    def similar(self, matrix: Sparse) -> tuple[Sparse, int]:
        """(N, e), where 2^e N is the matrix in the weighted coordinates and |N| < 1.

        With weights, each entry is rounded twice. Either way it may underflow.
        """
        unit, exponent = normalised(matrix)
        if self.weights is None:
            return unit, exponent
        ratios = np.repeat(self.weights, np.diff(unit.indptr)) / self.weights[unit.indices]
        unit, more = normalised(sparse(unit.data * ratios, unit.indices, unit.indptr))
        return unit, exponent + more

    def of_matrix(self, matrix: Sparse) -> Decimal:
        """Bound the operator norm of the matrix's absolute values."""
        if self.weights is not None:
            unit, exponent = self.similar(matrix)
            underflow = two_to(UNDERFLOW_EXPONENT + SPREAD) if matrix.data.any() else ZERO
            return two_to(exponent) * (Majorant.of(unit, factor=1 + gamma(3)).norm() + underflow)
        majorant = Majorant.of(matrix)
        if self.order == "2":
            return majorant.norm()
        return (majorant.transpose if self.order == "1" else majorant).row_sums_of_powers(1)[1]

    def of_array(self, sizes: Floats) -> Decimal:
        """Bound N of an array of non-negative numbers, on any device."""
        with np.errstate(over="ignore"):
            if self.order == "1":
                total = float(sizes.sum())
                return Decimal(total) * (1 + gamma(2 * sizes.size)) if total >= 0 else INFINITY
            if self.weights is not None:
                sizes = above(sizes * beside(self.weights, sizes)[:, None])
        plain = _frobenius(sizes)
        return plain * self.kappa if self.order == "infinity" else plain

    def of_pattern(self, matrix: Sparse) -> Decimal:
        """Bound the operator norm of a matrix of ones at these entries and on the diagonal."""
        longest = max(np.diff(matrix.indptr).max(), np.bincount(matrix.indices, minlength=1).max())
        return 1 + int(longest) * (self.kappa if self.order == "2" else ONE)


_USUAL = 600  # The states are scaled to about 2^800, and their radii are 2^-100 of that or less.


@fused
def _squares(sizes: Floats) -> tuple[Any, Any]:
    return sizes.max(), np.square(sizes * 2.0**-_USUAL).sum()


def _frobenius(sizes: Floats) -> Decimal:
    """As `frobenius`, but in one pass if they are of the size of an enclosure's radii."""
    with np.errstate(all="ignore"):
        largest, total = map(float, _squares(sizes))
    if not is_moderate(largest, _USUAL):
        return frobenius(sizes).high
    return summed_squares(total, sizes.size).scaled(2 * _USUAL).root().high
