"""Encloses each element's error, and gathers the results. See docs/error-analysis/errors.md.

Work is done where the balls lie and at their scale, a block at a time. Each operation is one
correctly rounded binary64 operation, in NumPy and in CuPy alike. `above` and `below` round outward.
"""

import functools
import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verify.backends.fusion import fused
from verify.checking.judge.criteria import Accept, Criterion
from verify.checking.judge.profile import Spread, joined, spread
from verify.checking.protocol.truth import DOWNWARD, UPWARD, Balls, ReferenceOutput
from verify.numerics.arrays import (
    Floats,
    Indices,
    block_size,
    finite_or_zero,
    host,
    long_block_size,
    power_of,
)
from verify.numerics.formats import Format
from verify.numerics.jit import over_blocks
from verify.numerics.outward import (
    LARGEST,
    UNIT,
    Interval,
    above,
    below,
    is_moderate,
    sum_of_squares,
    summed_squares,
)

_SAFE_EXPONENT = 1020  # Subtracting the truth from a scaled output below 2**1020 cannot overflow.

Range = tuple[Floats, Floats]


class Peak(NamedTuple):
    """The first largest of some numbers, ordered so that `max` keeps that one."""

    value: float | Decimal
    minus_index: int


class Tally(NamedTuple):
    """What is proved of some elements. Indices are flat, and intervals are not scaled."""

    not_finite: int
    outside: Indices  # Proved beyond their limits.
    excess: Floats  # For each of those, a lower bound on its error over its limit.
    unsettled: Indices  # Proved neither inside nor outside.
    between: Indices  # Of those, the ones past the allowance but within the bound for any order.
    between_errors: Floats  # Upper bounds, at the balls' scale.
    nearest: int  # How many are proved to be the correctly rounded truth.
    signed: Floats  # Estimated sums: of the errors, of those away from zero, and of the ulps.
    ratio_low: Peak
    ratio_high: Peak
    # Of both ends of the absolute error, both ends of the error in ulps, and the allowance.
    peaks: tuple[Peak, ...]
    error_squares: Interval
    truth_squares: Interval
    blind_squares: Interval  # Of the true elements that are no larger than their allowance.
    allowance_squares: Interval
    max_abs: Interval
    max_ulp: Interval
    largest_truth: Interval
    largest_allowance: Interval
    spread: Spread | None  # Only for a profile.

    @property
    def worst(self) -> int:
        """The index of the largest error over its limit; with no limits, of the largest error."""
        if self.ratio_low.value <= 0 and self.largest_allowance.low.is_infinite():
            return -self.peaks[0].minus_index
        return -(self.ratio_low if len(self.outside) else self.ratio_high).minus_index

    def extremes(self) -> list[int]:
        """The indices that set the largest figures, the worst first."""
        others = (self.ratio_low, self.ratio_high, *self.peaks)
        return [self.worst, *(-peak.minus_index for peak in others)]


def tally(
    output: Floats, reference: ReferenceOutput, criterion: Criterion, with_spread: bool = True
) -> Tally:
    size = block_size(output) if with_spread else long_block_size(output)
    any_order = None if criterion.accept else reference.any_order
    limits = [reference.allowance, *([any_order.outer] if any_order else [])]

    def block(start: int) -> Tally:
        def part(plane: Any) -> Any:
            return plane.reshape(-1)[start : start + size]

        y, (high, low, radius, scale) = part(output), reference.balls
        excused = reference.overflow and not criterion.accept
        with np.errstate(all="ignore"):
            if np.ndim(reference.overflow_signs) and part(reference.overflow_signs).any():
                needed = np.where(y > 0, UPWARD, np.where(y < 0, DOWNWARD, UPWARD | DOWNWARD))
                excused = excused | (part(reference.overflow_signs) & needed == needed)
            balls = Balls(part(high), part(low), part(radius), scale)
            balls, fitted = _fitted(y, balls, list(map(part, limits)))
            shape = criterion.spec.shape if with_spread else None
            found = _block(y, balls, tuple(fitted), excused, criterion, start, shape)
            errors = np.ldexp(found.between_errors, scale - balls.scale)
        return found._replace(between_errors=errors)

    blocks = over_blocks(block, range(0, output.size, size), output)
    return blocks[0] if len(blocks) == 1 else _merged(blocks)


def _fitted(y: Floats, balls: Balls, limits: list[Floats]) -> tuple[Balls, list[Floats]]:
    """Lowers the scale if a huge output would overflow at it. Only underflow rounds here."""
    if not balls.scale:
        return balls, limits
    largest = float(np.abs(finite_or_zero(y)).max())
    scale = max(min(balls.scale, _SAFE_EXPONENT - math.frexp(largest)[1]), 0)
    if scale == balls.scale:
        return balls, limits
    high, low, radius, *limits = (np.ldexp(a, scale - balls.scale) for a in (*balls[:3], *limits))
    return Balls(high, low, above(radius), scale), list(map(above, limits))


def distance(scaled: Floats, balls: Balls) -> tuple[Floats, Range]:
    """The difference from the balls' centres, and bounds on its size for any point in them.

    Each of the two subtractions errs by at most u times its result. A clipped difference is still
    a lower bound, and makes the upper one infinite.
    """
    high, low, radius, _ = balls
    first = np.clip(scaled - high, -LARGEST, LARGEST)
    difference = first - low
    size = np.abs(difference)
    # If a - b is rounded, it gives back a or b wrong.
    exact = (radius == 0) & (first + high == scaled) & (scaled - first == high)
    exact &= (difference + low == first) & (first - difference == low)
    slack = above(UNIT * np.abs(first) + UNIT * size + radius)
    least, most = below(size - slack), above(size + slack)
    return difference, (np.where(exact, size, least), np.where(exact, size, most))


def _size(balls: Balls) -> Range:
    """Bounds on the truth's size, which are sharp where it is known exactly."""
    high, low, radius, _ = balls
    size, spread = np.abs(high), np.abs(low) + radius
    least = np.where(low * np.copysign(1.0, high) >= radius, size, below(size - above(spread)))
    return least, np.where(spread == 0, size, above(size + spread))


def _unknown(bounds: Range, where: NDArray[np.bool_]) -> Range:
    return np.where(where, 0.0, bounds[0]), np.where(where, np.inf, bounds[1])


class _Numbers(NamedTuple):
    """Of a block, at its balls' scale."""

    not_finite: Any
    unbounded: Any  # How many outputs or balls are not finite.
    marked: Any  # How many are not proved inside, or are spoiled.
    nearest: Any
    signed: tuple[float, ...]
    peaks: tuple[tuple[float, Any], ...]  # Of the two ratios, and then as in a tally.
    # For each of `_Planes.sized`: its largest, and with no scale the sum of its squares.
    squares: tuple[tuple[float, float], ...]


class _Planes(NamedTuple):
    outside: Any
    unsettled: Any
    between: Any
    excess: Floats
    ratio: Floats
    ulps: Floats
    # Both ends of the error, of the truth and of its blind part; and the allowance.
    sized: tuple[Floats, ...]


@fused
def _measured(
    y: Floats,
    balls: Balls,
    limits: tuple[Floats, ...],
    excused: NDArray[np.bool_] | bool,
    *,
    kind: Format,
    accept: Accept | None,
    with_planes: bool,
) -> tuple[_Numbers, _Planes | None]:
    """Where it is `excused`, a correct result may be this infinity or NaN."""
    allowance, outer, scale = limits[0], limits[-1], balls.scale
    scaled, finite = y * math.ldexp(1.0, scale), np.isfinite(y)
    difference, error = distance(scaled, balls)
    truth = _size(balls)
    known = np.isfinite(balls.high) & np.isfinite(balls.low) & np.isfinite(balls.radius)
    if is_unbounded := bool((~(known & finite)).any()):
        truth, error = _unknown(truth, ~known), _unknown(error, ~(known & finite))
    ulp = ulp_of(truth[0], kind, scale), ulp_of(truth[1], kind, scale)

    least = most = allowance
    if accept and accept.by_element:
        least, most = accept.element_limits(*ulp, scale)
    ratio_low = np.where(error[0] > 0, below(error[0] / most), 0.0)
    ratio_high = np.where((error[1] > 0) & (least != np.inf), above(error[1] / least), 0.0)
    has_limit = np.isfinite(least if accept else error[1])  # The second limit may do alone.
    ratio_high = np.where(has_limit, ratio_high, np.inf)
    # Comparisons are exact. Both are written so that a NaN proves nothing.
    inside, outside = has_limit & (error[1] <= least), error[0] > most
    if accept and not accept.by_element:
        inside, outside = known & finite, np.zeros_like(finite)
    spoiled = ~(finite | excused | ~known if accept else finite | excused)
    if is_unbounded:  # An infinite truth that is exact, and that the result does not have.
        is_special = ~known & (balls.radius == 0)
        spoiled = np.where(is_special, np.isinf(balls.high) & (allowance == 0), spoiled)
    ratio_low = excess = np.where(spoiled, np.inf, ratio_low)
    between = np.zeros_like(finite)
    if outer is not allowance and outside.any():
        between, outside = outside & (error[1] <= outer), error[0] > outer
        excess = np.where(spoiled, np.inf, below(error[0] / outer))
    outside |= spoiled

    # The gap towards zero is the smaller one. The other counts if the truth is surely there.
    outward = (difference * np.copysign(1.0, scaled) < 0) & (error[0] > 0)
    gap = ulp_of(np.abs(scaled) * np.where(outward, 1.0, 1 - UNIT), kind, scale)
    halved, is_tie = scaled / gap / 2, (2 * error[0] == gap) & (error[0] == error[1])
    nearest = np.where(is_tie, halved == np.rint(halved), 2 * error[1] < gap)
    signed = (difference, difference * np.sign(balls.high), ulp[0])
    blind = (
        np.where(truth[1] <= allowance, truth[0], 0.0),
        np.where(truth[0] > allowance, 0.0, truth[1]),
    )
    in_ulps = below(error[0] / ulp[1]), np.where(error[1] > 0, above(error[1] / ulp[0]), 0.0)
    sized, ranked = (*error, *truth, *blind, allowance), (ratio_low, ratio_high, *error, *in_ulps)
    numbers = _Numbers(
        not_finite=np.count_nonzero(~finite),
        unbounded=np.count_nonzero(~(known & finite)),
        marked=np.count_nonzero(outside | ~inside),
        nearest=np.count_nonzero(nearest),
        signed=tuple(own.sum() for own in signed),
        peaks=tuple((own.max(), own.argmax()) for own in (*ranked, allowance)),
        squares=tuple((own.max(), np.square(np.ldexp(own, -scale)).sum()) for own in sized),
    )
    planes = _Planes(outside, ~(inside | outside), between, excess, ratio_low, in_ulps[0], sized)
    return numbers, planes if with_planes else None


def _block(
    y: Floats,
    balls: Balls,
    limits: tuple[Floats, ...],
    excused: NDArray[np.bool_] | bool,
    criterion: Criterion,
    start: int,
    shape: tuple[int, ...] | None,
) -> Tally:
    """With the output's shape, it has a spread. Arrays are made only if something needs them."""
    given, scale = (y, balls, limits, excused), balls.scale
    measured = functools.partial(_measured, *given, kind=criterion.kind, accept=criterion.accept)
    found, planes = measured(with_planes=shape is not None)
    largest = [float(top) for top, _ in found.squares]
    are_moderate = [is_moderate(top, scale) for top in largest]
    if not planes and (found.marked or not all(are_moderate)):
        found, planes = measured(with_planes=True)

    def squares(at: int) -> Interval:
        if planes and not are_moderate[at]:
            return sum_of_squares(planes.sized[at]).scaled(-2 * scale)
        return summed_squares(float(found.squares[at][1]), y.size)

    outside = unsettled = between = np.empty(0, np.intp)
    excess = between_errors = np.empty(0)
    if planes and found.marked:
        outside, unsettled, between = (start + host(np.flatnonzero(own)) for own in planes[:3])
        excess = host(planes.excess[planes.outside])
        between_errors = host(planes.sized[1][planes.between])
    profile = None
    if planes and shape:
        figures = planes.ulps, int(found.unbounded), planes.ratio, planes.sized[1]
        profile = spread(*figures, scale, start, shape)
    low, high, *peaks = (Peak(float(value), -(start + int(at))) for value, at in found.peaks)
    ends = [peak.value for peak in peaks]
    return Tally(
        not_finite=int(found.not_finite),
        outside=outside,
        excess=excess,
        unsettled=unsettled,
        between=between,
        between_errors=between_errors,
        nearest=int(found.nearest),
        signed=np.ldexp(list(map(float, found.signed)), -scale),
        ratio_low=low,
        ratio_high=high,
        error_squares=Interval(squares(0).low, squares(1).high),
        truth_squares=Interval(squares(2).low, squares(3).high),
        blind_squares=Interval(squares(4).low, squares(5).high),
        allowance_squares=squares(6),
        max_abs=Interval.of(*ends[:2]).scaled(-scale),
        max_ulp=Interval.of(*ends[2:4]),
        largest_truth=Interval.of(*largest[2:4]).scaled(-scale),
        largest_allowance=Interval.of(ends[4], ends[4]).scaled(-scale),
        spread=profile,
        # Blocks may differ in scale.
        peaks=tuple(
            Peak(Interval.of(value, value).scaled(-power).high, index)
            for (value, index), power in zip(peaks, (scale, scale, 0, 0, scale), strict=True)
        ),
    )


def ulp_of(size: Floats, kind: Format, scale: int) -> Floats:
    """The gap from the format's number at or below a scaled size to the next, also scaled."""
    return np.maximum(power_of(size) * (2 * kind.unit), math.ldexp(kind.eta, scale))


def _merged(blocks: Sequence[Tally]) -> Tally:
    def all_of(name: str) -> list[Any]:
        return [getattr(block, name) for block in blocks]

    ways: dict[Callable[[Any], Any], tuple[str, ...]] = {
        sum: ("not_finite", "nearest", "signed"),
        np.concatenate: ("outside", "excess", "unsettled", "between", "between_errors"),
        max: ("ratio_low", "ratio_high"),
        lambda each: tuple(map(max, zip(*each, strict=True))): ("peaks",),
        Interval.sum: ("error_squares", "truth_squares", "blind_squares", "allowance_squares"),
        Interval.largest: ("max_abs", "max_ulp", "largest_truth", "largest_allowance"),
        lambda each: each[0] and joined(each): ("spread",),
    }
    with np.errstate(all="ignore"):
        return Tally(**{name: way(all_of(name)) for way, names in ways.items() for name in names})
