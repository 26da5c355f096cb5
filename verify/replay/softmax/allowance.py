"""The formulas of docs/softmax.md, in exact rationals.

Each is monotonic, with steps. So it is evaluated twice: on the low ends, and on the high ends with
every number that meets a step pushed up by what the prover's roundings could add.
"""

import math
from fractions import Fraction
from typing import NamedTuple

from verify.replay.formats import FORMATS
from verify.replay.intervals import INF, TWO, ZERO, exponent_of, power_of_two, rational
from verify.replay.log import Json

_PUSH = 1 + TWO**-40


def _expm1_above(t: Fraction) -> Fraction:
    return t + t * t if t <= 1 else TWO ** math.ceil(3 * t / 2) if t <= 682 else INF


def _short(number: Fraction, is_high: bool) -> Fraction:
    """Round outward to 60 bits, so that the rationals stay small."""
    if not 0 < number < INF:
        return min(number, INF)
    unit = power_of_two(exponent_of(number) - 60)
    return (number * _PUSH // unit + 1) * unit if is_high else number // unit * unit


class SoftmaxRow(NamedTuple):
    """One end of each figure. The denominator has the other end, since the bound falls with it."""

    scale: Fraction
    maximum: Fraction
    denominator: Fraction
    is_high: bool


class SoftmaxBound:
    """One end of the allowance in one row, before the result is stored."""

    def __init__(
        self, settings: Json, is_stored: bool, row: SoftmaxRow, order: tuple[int, int]
    ) -> None:
        storage, sums = FORMATS[settings["storage"]], FORMATS[settings["accumulate"]]
        flush, width, kinds = settings["flush"] == "true", int(settings["columns"]), {storage, sums}
        (depth, rescales), (s, maximum, denominator, self._is_high) = order, row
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
        self._slope = slope = self._expm1_above(scale_error + 3 * one + 2 * moved_rel)
        offset = 2 * (1 + slope) * s * (moved_rel * abs(maximum) + moved_abs) + 4 * underflow
        again = min(rescales, 1)
        self._own = self._end(offset + (1 + again) * of_exp + (5 + again) * one)
        spread = Fraction(0.7) * (exponent_of(self._end(width / denominator)) + 1)
        shared = offset + slope * spread + (1 + rescales) * of_exp + (depth + rescales) * one
        lost = 2 * (1 + rescales) * width * tiny / denominator
        lost = self._end(lost * (1 + self._expm1_above(shared)) ** 2)
        most = self._end(4 * width * max(1 / (s * s), Fraction(1)))
        self.may_overflow = most >= sums.largest
        self.is_bounded = 4 * slope <= 1 and 2 * lost <= 1 and not self.may_overflow
        self._shared = self._end(shared + 2 * lost)
        self._floor = self._end(4 * tiny / denominator + 2 * underflow)

    def _end(self, number: Fraction) -> Fraction:
        return _short(number, self._is_high)

    def _expm1_above(self, t: Fraction) -> Fraction:
        return self._end(_expm1_above(self._end(t)))

    def at(self, size: Fraction, distance: Fraction) -> tuple[Fraction, Fraction]:
        """The whole and the unshared allowance, given the truth and its argument's size."""
        own = self._slope * min(distance, Fraction(1000)) + self._own
        relative = self._expm1_above(own + self._shared)
        if not self.is_bounded or relative >= INF:
            return INF, INF
        floor, factor = self._floor * (1 + relative), 1 + self._expm1_above(self._shared)
        whole, unshared = size * relative + floor, size * self._expm1_above(own) * factor + floor
        return self._end(whole), self._end(unshared)
