"""What is proved of whole rows: their error in the 1-norm, and whether one factor fits each."""

import math
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from verify.backends.fusion import along_axes, fused
from verify.checking.certificate import CommonFactor
from verify.checking.judge.elements import distance
from verify.checking.protocol.truth import Balls, ReferenceOutput
from verify.numerics.arrays import Floats
from verify.numerics.outward import DOWN, LARGEST, ONE, UP, Interval, above, gamma


class RowStats(NamedTuple):
    l1: Interval | None = None  # The largest over the rows.
    factor: CommonFactor | None = None

    def clash(self, width: int) -> list[int]:
        """The flat indices of two elements that no one factor fits, if there are any."""
        if self.factor is None or self.factor.fits is not False:
            return []
        return [self.factor.row * width + column for column in self.factor.columns]


def row_stats(output: Floats, reference: ReferenceOutput, with_factor: bool) -> RowStats:
    if not reference.is_distribution:
        return RowStats()
    unshared, balls = reference.unshared if with_factor else None, reference.balls
    least, most, fit = _apart((1,), output, balls, unshared)
    low, high, worst = _over_rows(least, most, fit and fit[:4])
    # Each term of a row's sum meets at most `width` roundings, none of which underflows.
    slack = gamma(2 * output.shape[1])
    l1 = Interval(
        DOWN.multiply(Decimal(low), DOWN.subtract(ONE, slack)),
        UP.multiply(Decimal(high), UP.add(ONE, slack)),
    ).scaled(-balls.scale)
    if unshared is None:
        return RowStats(l1)
    misfit, row, all_fit = worst
    first, second = (int(own[row, 0]) % output.shape[1] for own in fit[4:])
    fits = False if misfit > 0 else True if all_fit else None
    return RowStats(l1, CommonFactor(fits, row, (first, second)))


@along_axes
def _apart(y: Floats, balls: Balls, unshared: Floats | None) -> tuple[Any, ...]:
    """Bounds on each row's error; the ends of the factors that it surely allows, and of those that
    it may allow, each with its upper one negated; and the places of the last two.

    An element with truth y and error d allows the factors 1 + (d +- unshared) / y.
    Only elements whose `high` is within 2^-19 of y take part. `pad` covers that, the doubt in d,
    and the four roundings on the way to each end. A NaN proves nothing.
    """
    difference, (least, most) = distance(y * math.ldexp(1.0, balls.scale), balls)
    if unshared is None:
        return least.sum(), most.sum(), None
    doubt = above(most - np.abs(difference))
    centre, half = difference / balls.high, unshared / balls.high
    width = balls.radius / balls.high
    pad = (np.abs(centre) + half) * (2.0**-48 + 2 * width) + 2 * doubt / balls.high
    counts = (balls.high > 0) & (width <= 2.0**-20) & np.isfinite(half)
    low, high = np.where(counts, centre - half, -np.inf), np.where(counts, centre + half, np.inf)
    pad = np.where(counts, pad, 0.0)
    ends = low + pad, pad - high, low - pad, -(high + pad)
    places = (own.argmax() for own in ends[2:])
    return least.sum(), most.sum(), (*(own.max() for own in ends), *places)


@fused
def _over_rows(least: Floats, most: Floats, ends: tuple[Floats, ...] | None) -> tuple[Any, ...]:
    """The largest error; the worst misfit, with its row; and whether a factor surely fits each."""
    errors = np.fmax(np.minimum(least, LARGEST), 0.0).max(), np.fmin(most, np.inf).max()
    if ends is None:
        return *errors, None
    misfit = np.fmax(ends[2] + ends[3], -np.inf)
    return *errors, (misfit.max(), misfit.argmax(), (ends[0] <= -ends[1]).all())
