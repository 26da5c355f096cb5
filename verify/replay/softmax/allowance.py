"""Closed formulas between which a softmax's allowance lies, in exact rationals.

docs/error-analysis/softmax.md derives the upper one. It is monotonic, with steps, so every number
that meets a step is pushed up by what the prover's roundings could add.
"""

import math
from fractions import Fraction
from typing import NamedTuple

from verify.replay.formats import FORMATS
from verify.replay.intervals import INF, TWO, ZERO, Interval, exponent_of, power_of_two, rational
from verify.replay.log import Json

_PUSH = 1 + TWO**-40


def _above(number: Fraction) -> Fraction:
    """Round up to 60 bits, so that the rationals stay small."""
    if not 0 < number < INF:
        return min(number, INF)
    unit = power_of_two(exponent_of(number) - 60)
    return (number * _PUSH // unit + 1) * unit


def _expm1_above(t: Fraction) -> Fraction:
    t = _above(t)
    return _above(t + t * t if t <= 1 else TWO ** math.ceil(3 * t / 2) if t <= 682 else INF)


class SoftmaxRow(NamedTuple):
    scale: Fraction  # Or less.
    maximum: Fraction
    denominator: Fraction  # Or more.


class SoftmaxBound:
    """The allowance in one row, before the result is stored.

    A graph's bound is the sharper, until the formula passes `widest` times the truth.
    """

    def __init__(
        self,
        settings: Json,
        is_stored: bool,
        row: SoftmaxRow,
        order: tuple[int, int],
        widest: Fraction,
    ) -> None:
        storage, sums = FORMATS[settings["storage"]], FORMATS[settings["accumulate"]]
        flush, width, kinds = settings["flush"] == "true", int(settings["columns"]), {storage, sums}
        (depth, rescales), (s, maximum, denominator) = order, row
        one = sums.unit / (1 - sums.unit)
        underflow, tiny = sums.underflow(flush), sums.underflow(True) / 2
        of_exp = 2 * rational(settings["exp_ulps"]) * sums.unit
        of_exp, is_held = of_exp / (1 - of_exp), is_stored and sums.contains(storage)
        moved_rel = ZERO if is_held else sum((g.unit / (1 - g.unit) for g in kinds), ZERO)
        moved_abs = sum(g.underflow(flush) for g in kinds) if flush or not is_held else ZERO
        scale_error = ZERO
        if "epsilon" in settings:
            scale_error = (Fraction(depth + 6, 2) + 8) * one + moved_rel
            scale_error += 2 * s * moved_abs + 2 * (width + 2) * s * s * underflow
            moved_rel += 5 * one
        self._slope = slope = _expm1_above(scale_error + 3 * one + 2 * moved_rel)
        offset = 2 * (1 + slope) * s * (moved_rel * abs(maximum) + moved_abs) + 4 * underflow
        again = min(rescales, 1)
        own = (1 + again) * of_exp + (5 + again) * one
        shared = (1 + rescales) * of_exp + (depth + rescales) * one
        self._least = [_above(part) / _PUSH**2 for part in (own + shared, own, 3 * one)]
        self._own = _above(offset + own)
        shared += offset + slope * Fraction(0.7) * (exponent_of(_above(width / denominator)) + 1)
        lost = 2 * (1 + rescales) * width * tiny / denominator
        lost = _above(lost * (1 + _expm1_above(shared)) ** 2)
        may_overflow = _above(4 * width * max(1 / (s * s), Fraction(1))) >= sums.largest
        self._is_bounded = 4 * slope <= 1 and 2 * lost <= 1 and not may_overflow
        self._shared = _above(shared + 2 * lost)
        self._floor = _above(4 * tiny / denominator + 2 * underflow)
        self._is_coarse = _expm1_above(self._own + self._shared) > widest

    def at(self, size: Interval, distance: Interval) -> tuple[Interval, Interval]:
        """The whole and the unshared allowance, given the truth and its argument's size."""
        *counted, slope = self._least
        near, far = (min(end, Fraction(1000)) for end in distance)
        low_whole, low_own = (size.low * (part + slope * near) for part in counted)
        own = self._slope * far + self._own
        relative = _expm1_above(own + self._shared)
        if not self._is_bounded or self._is_coarse or relative >= INF:
            return Interval(low_whole, INF), Interval(low_own, INF)
        floor, factor = self._floor * (1 + relative), 1 + _expm1_above(self._shared)
        whole = _above(size.high * relative + floor)
        # The prover finds the unshared one by a subtraction from the whole.
        unshared = _above(size.high * _expm1_above(own) * factor + floor + whole * TWO**-32)
        return Interval(low_whole, whole), Interval(low_own, unshared)
