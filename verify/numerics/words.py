"""Exact rationals as binary64 words: high + low, with a bound on what is left."""

import math
from typing import NamedTuple

import numpy as np

from verify.numerics.arrays import Floats, Objects


class Words(NamedTuple):
    """Arrays with |exact - high - low| <= rest, where high is the nearest binary64."""

    high: Floats
    low: Floats
    rest: Floats

    def magnitude(self) -> Floats:
        """An upper bound on |exact|, which lies within one step of the nearest binary64."""
        size = np.abs(self.high)
        with np.errstate(over="ignore"):
            return np.where((self.low == 0) & (self.rest == 0), size, np.nextafter(size, np.inf))


def split(numerator: int, denominator: int) -> tuple[float, float, float]:
    """One quotient's words. Python divides integers with correct rounding, subnormals too.

    Raises OverflowError beyond the range of binary64.
    """
    words = []
    for _ in range(2):
        words.append(numerator / denominator)
        top, bottom = words[-1].as_integer_ratio()
        numerator, denominator = numerator * bottom - top * denominator, denominator * bottom
    rest = math.nextafter(abs(numerator) / denominator, math.inf) if numerator else 0.0
    return words[0], words[1], rest


def split_all(numerators: Objects, denominators: Objects) -> Words:
    """The words of each quotient of two arrays of Python integers, broadcast together."""
    parts = np.frompyfunc(split, 2, 3)(numerators, denominators)
    return Words(*(np.asarray(part, dtype=np.float64) for part in parts))
