"""Encloses each element's error, and gathers the results. See docs/verdicts.md.

Work is done at the scale of the balls, a block at a time. `above` and `below` round outward.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from verify.arithmetic.outward import (
    BLOCK,
    DOWN,
    ETA,
    LARGEST,
    UNIT,
    UP,
    Interval,
    above,
    below,
    sum_of_squares,
)
from verify.arrays import Floats, Indices
from verify.protocol import Balls, Reference

_EXPONENT_BITS = 0x7FF << 52
_ROOM = 1020  # An output below 2**_ROOM, once scaled, leaves room to subtract the truth.


class Peak(NamedTuple):
    """The first largest of some numbers, ordered so that `max` keeps that one."""

    value: float
    minus_index: int


class Tally(NamedTuple):
    """What is proved of some elements. Intervals are not scaled."""

    not_finite: int
    violations: int  # Proved outside the allowance.
    unsettled: int  # Proved neither inside nor outside.
    unsettled_rows: list[Indices]
    nearest: int  # Proved to be the correctly rounded truth.
    ratio_low: Peak
    ratio_high: Peak
    error_squares: Interval
    truth_squares: Interval
    max_abs: Interval
    max_ulp: Interval
    zeros_fail: bool  # Some true element is proved larger than its allowance.
    zeros_pass: bool  # Every one is proved no larger.
    truth_is_zero: bool  # Every true element is proved to round to zero.
    truth_is_not_zero: bool

    @property
    def worst(self) -> int:
        """The flat index of the largest error over allowance."""
        return -(self.ratio_low if self.violations else self.ratio_high).minus_index


def tally(output: Floats, reference: Reference) -> Tally:
    arrays = (output, *reference.balls[:3], reference.allowance)
    flat, width = [array.reshape(-1) for array in arrays], output.shape[1]
    blocks = []
    with np.errstate(all="ignore"):
        for start in range(0, output.size, BLOCK):
            y, high, low, radius, allowance = (array[start : start + BLOCK] for array in flat)
            balls, allowance = _fitted(
                y, Balls(high, low, radius, reference.balls.scale), allowance
            )
            blocks.append(_block(y, balls, allowance, reference.overflow, start, width))
    return functools.reduce(_merged, blocks)


def _fitted(y: Floats, balls: Balls, allowance: Floats) -> tuple[Balls, Floats]:
    """At a lower scale, if a wild output would overflow at theirs. Only underflow rounds."""
    largest = float(np.abs(y).max(initial=0.0, where=np.isfinite(y)))
    scale = max(min(balls.scale, _ROOM - math.frexp(largest)[1]), 0)
    if scale == balls.scale:
        return balls, allowance
    high, low, radius, allowance = (
        np.ldexp(a, scale - balls.scale) for a in (*balls[:3], allowance)
    )
    return Balls(high, low, above(radius), scale), above(allowance)


def _block(
    y: Floats, balls: Balls, allowance: Floats, overflow: bool, start: int, width: int
) -> Tally:
    high, low, radius, scale = balls
    scaled, finite = y * math.ldexp(1.0, scale), np.isfinite(y)

    # Two subtractions, each off by at most u times its result. A clipped difference is still a
    # lower bound, and makes the upper one infinite.
    first = np.clip(scaled - high, -LARGEST, LARGEST)
    difference = first - low
    size = np.abs(difference)
    slack = above(UNIT * np.abs(first) + UNIT * size + radius)
    error_low, error_high = below(size - slack), above(size + slack)
    spread = above(np.abs(low) + radius)
    truth_low, truth_high = below(np.abs(high) - spread), above(np.abs(high) + spread)

    known = np.isfinite(high) & np.isfinite(spread)
    if not (known.all() and finite.all()):
        truth_low[~known], truth_high[~known] = 0.0, np.inf
        error_low[~(known & finite)], error_high[~(known & finite)] = 0.0, np.inf
    # Comparisons are exact. Both tests are written so that a NaN proves nothing.
    bounded = np.isfinite(allowance)
    inside, outside = bounded & (error_high <= allowance), error_low > allowance
    ratio_low = below(error_low / allowance)
    ratio_high = np.where(bounded, above(error_high / allowance), np.inf)
    if not overflow:  # Then no correct kernel gives an infinity or a NaN.
        outside |= ~finite
        ratio_low[~finite] = np.inf
    unsettled = np.flatnonzero(~(inside | outside))

    # The gap towards zero is the smaller one. The other counts if the truth is surely there.
    outward = difference * np.copysign(1.0, scaled) <= -slack
    gap = _ulp(np.abs(scaled) * np.where(outward, 1.0, 1 - UNIT), scale)
    ulps = (below(error_low / _ulp(truth_high, scale)), above(error_high / _ulp(truth_low, scale)))
    half_eta = math.ldexp(ETA, scale) / 2
    return Tally(
        not_finite=y.size - int(np.count_nonzero(finite)),
        violations=int(np.count_nonzero(outside)),
        unsettled=len(unsettled),
        unsettled_rows=[np.unique((start + unsettled) // width)] if len(unsettled) else [],
        nearest=int(np.count_nonzero(2 * error_high < gap)),
        ratio_low=_peak(ratio_low, start),
        ratio_high=_peak(ratio_high, start),
        error_squares=_squares(error_low, error_high, scale),
        truth_squares=_squares(truth_low, truth_high, scale),
        max_abs=Interval.of(error_low.max(), error_high.max()).scaled(-scale),
        max_ulp=Interval.of(ulps[0].max(), ulps[1].max()),
        zeros_fail=bool((truth_low > allowance).any()),
        zeros_pass=bool((truth_high <= allowance).all()),
        truth_is_zero=bool(truth_high.max() <= half_eta or not any(map(np.any, balls[:3]))),
        truth_is_not_zero=bool(truth_low.max() > half_eta),
    )


def _ulp(size: Floats, scale: int) -> Floats:
    """The gap from the binary64 at or below a scaled size to the next, also scaled."""
    power = (size.view(np.int64) & _EXPONENT_BITS).view(np.float64)
    return np.maximum(power * (2 * UNIT), math.ldexp(ETA, scale))


def _peak(values: Floats, start: int) -> Peak:
    index = int(values.argmax())
    return Peak(float(values[index]), -(start + index))


def _squares(low: Floats, high: Floats, scale: int) -> Interval:
    return Interval(sum_of_squares(low).low, sum_of_squares(high).high).scaled(-2 * scale)


def _merged(a: Tally, b: Tally) -> Tally:
    def added(x: Interval, y: Interval) -> Interval:
        return Interval(DOWN.add(x.low, y.low), UP.add(x.high, y.high))

    return Tally(
        not_finite=a.not_finite + b.not_finite,
        violations=a.violations + b.violations,
        unsettled=a.unsettled + b.unsettled,
        unsettled_rows=a.unsettled_rows + b.unsettled_rows,
        nearest=a.nearest + b.nearest,
        ratio_low=max(a.ratio_low, b.ratio_low),
        ratio_high=max(a.ratio_high, b.ratio_high),
        error_squares=added(a.error_squares, b.error_squares),
        truth_squares=added(a.truth_squares, b.truth_squares),
        max_abs=Interval(*map(max, a.max_abs, b.max_abs)),
        max_ulp=Interval(*map(max, a.max_ulp, b.max_ulp)),
        zeros_fail=a.zeros_fail or b.zeros_fail,
        zeros_pass=a.zeros_pass and b.zeros_pass,
        truth_is_zero=a.truth_is_zero and b.truth_is_zero,
        truth_is_not_zero=a.truth_is_not_zero or b.truth_is_not_zero,
    )
