"""What is proved of whole rows: their error in the 1-norm, and whether one factor fits each."""

import math
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from verify.backends.fusion import fused
from verify.checking.certificate import CommonFactor
from verify.checking.judge.elements import distance
from verify.checking.protocol.truth import Balls, ReferenceOutput
from verify.numerics.arrays import Floats, host, long_block_size, row_blocks
from verify.numerics.jit import over_blocks
from verify.numerics.outward import DOWN, LARGEST, ONE, UP, Interval, above, gamma


class RowStats(NamedTuple):
    l1: Interval | None = None  # The largest over the rows.
    factor: CommonFactor | None = None

    def clash(self, width: int) -> list[int]:
        """The flat indices of two elements that no one factor fits, if there are any."""
        if self.factor is None or self.factor.fits is not False:
            return []
        return [self.factor.row * width + column for column in self.factor.columns]


class _Fit(NamedTuple):
    misfit: float  # If it is above 0, no factor fits that row.
    minus_row: int
    columns: tuple[int, int]
    all_fit: bool


def row_stats(output: Floats, reference: ReferenceOutput, with_factor: bool) -> RowStats:
    if not reference.is_distribution:
        return RowStats()
    unshared, (*planes, scale) = reference.unshared if with_factor else None, reference.balls

    def block(rows: slice) -> tuple[float, float, _Fit | None]:
        balls = Balls(planes[0][rows], planes[1][rows], planes[2][rows], scale)
        with np.errstate(all="ignore"):
            *ends, fit = _apart(output[rows], balls, None if unshared is None else unshared[rows])
            least, most = (float(end.sum(axis=1).max()) for end in ends)
            return least, most, fit and _fit(fit[0], fit[1], fit[2], rows)

    blocks = row_blocks(output, long_block_size(output))
    lows, highs, each = zip(*over_blocks(block, blocks, output), strict=True)
    # Each term of a row's sum meets at most `width` roundings, none of which underflows.
    slack = gamma(2 * output.shape[1])
    low = max((min(low, LARGEST) for low in lows if low == low), default=0.0)
    high = math.inf if any(map(math.isnan, highs)) else max(highs)
    l1 = Interval(
        DOWN.multiply(Decimal(low), DOWN.subtract(ONE, slack)),
        UP.multiply(Decimal(high), UP.add(ONE, slack)),
    ).scaled(-scale)
    if unshared is None:
        return RowStats(l1)
    worst = max(each)
    fits = False if worst.misfit > 0 else True if all(fit.all_fit for fit in each) else None
    return RowStats(l1, CommonFactor(fits, -worst.minus_row, worst.columns))


@fused
def _apart(y: Floats, balls: Balls, unshared: Floats | None) -> tuple[Floats, Floats, Any]:
    """Bounds on each error; and the factors that it surely allows, and those that it may allow.

    An element with truth y and error d allows the factors 1 + (d +- unshared) / y.
    Only elements whose `high` is within 2^-19 of y take part. `pad` covers that, the doubt in d,
    and the four roundings on the way to each end. A NaN proves nothing.
    """
    difference, (least, most) = distance(y * math.ldexp(1.0, balls.scale), balls)
    if unshared is None:
        return least, most, None
    doubt = above(most - np.abs(difference))
    centre, half = difference / balls.high, unshared / balls.high
    width = balls.radius / balls.high
    pad = (np.abs(centre) + half) * (2.0**-48 + 2 * width) + 2 * doubt / balls.high
    counts = (balls.high > 0) & (width <= 2.0**-20) & np.isfinite(half)
    low, high = np.where(counts, centre - half, -np.inf), np.where(counts, centre + half, np.inf)
    pad = np.where(counts, pad, 0.0)
    return least, most, ((low + pad, high - pad), low - pad, high + pad)


def _fit(surely: tuple[Floats, Floats], low: Floats, high: Floats, rows: slice) -> _Fit:
    all_fit = bool((surely[0].max(axis=1) <= surely[1].min(axis=1)).all())
    misfits = np.nan_to_num(host(low.max(axis=1) - high.min(axis=1)), nan=-np.inf)
    row = int(misfits.argmax())
    columns = int(low[row].argmax()), int(high[row].argmin())
    return _Fit(float(misfits[row]), -(rows.start + row), columns, all_fit)
