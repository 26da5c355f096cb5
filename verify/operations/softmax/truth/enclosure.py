"""A ball around every element of a softmax, with the same bits on the CPU and on a GPU.

A row's sums run in 256 lanes, which are then added in turn. So each errs by at most
t = (width / 256 + 257) 4 u^2. With the bounds of exponential.py, relative errors are at most:

    the scale s           t / 2 + 2^-99     it is exactly 1 in a plain softmax
    z = (x - max) s       t / 2 + 2^-98     x - max is exact, and |z| < 2^10
    exp(z)                2^-80 + 2^9 t + 2^-87, called e
    the denominator       e + t             the terms that are cut add 2^-1400
    the result            2 e + t + 2^-100, which is below `relative_radius`
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from verify.backends.base import Backend, Gpu
from verify.checking.protocol.truth import Balls
from verify.numerics.arrays import DeviceArray, Floats, host
from verify.numerics.balls import two_product, two_sum
from verify.numerics.jit import compiled, over_range
from verify.operations.softmax.truth.exponential import (
    CUT,
    EXP_ERROR,
    SCALE,
    Pair,
    exp_table,
    pair_of,
    pair_product,
    pair_reciprocal,
    pair_reciprocal_root,
    pair_sum,
    scaled_exp,
)

LANES = 256
SOURCE, MACROS = "softmax/enclose.cu", {"scale": SCALE, "cut": CUT}
BELOW_CUT = math.ldexp(1.0, SCALE - 1442)
_UNSCALE = math.ldexp(1.0, -SCALE)


class Enclosure(NamedTuple):
    """The figures of each row lie on the host, and are within 2^-52 of the truth."""

    balls: Balls
    maxima: Floats
    scales: Floats
    denominators: Floats  # Of the exponentials less the maximum: from 1 to the width.


def relative_radius(width: int) -> float:
    return 4 * EXP_ERROR + (width // LANES + 258) * 2.0**-93


@compiled
def _row_sums(
    start: int, stop: int, high: Floats, low: Floats, are_squared: bool, sums: Floats
) -> None:
    """Sum each row of high + low, or of the squares of high, into a pair."""
    width = high.shape[1]
    highs, lows = np.empty(min(LANES, width)), np.empty(min(LANES, width))
    for row in range(start, stop):
        highs[:], lows[:] = 0.0, 0.0
        for first in range(0, width, LANES):
            a, b = high[row, first : first + LANES], low[row, first : first + LANES]
            for n in range(len(a)):
                term = two_product(a[n], a[n]) if are_squared else (a[n], b[n])
                highs[n], lows[n] = pair_sum((highs[n], lows[n]), term)
        total = highs[0], lows[0]
        for n in range(1, len(highs)):
            total = pair_sum(total, (highs[n], lows[n]))
        sums[row] = total


@compiled
def _exponentials(
    start: int,
    stop: int,
    x: Floats,
    maxima: Floats,
    scales: Floats,
    table: Floats,
    high: Floats,
    low: Floats,
) -> None:
    """Zero below the cut. A gap that overflows is below it too."""
    for row in range(start, stop):
        scale = scales[row, 0], scales[row, 1]
        for j in range(x.shape[1]):
            gap, found = two_sum(x[row, j], -maxima[row]), (0.0, 0.0)
            if gap[0] * scale[0] >= -CUT:
                found = scaled_exp(pair_product(gap, scale), table)
            high[row, j], low[row, j] = found


@compiled
def _quotients(
    start: int,
    stop: int,
    x: Floats,
    reciprocals: Floats,
    relative: float,
    high: Floats,
    low: Floats,
    radius: Floats,
) -> None:
    """A masked element is exactly zero."""
    for row in range(start, stop):
        factor = reciprocals[row, 0], reciprocals[row, 1]
        for j in range(x.shape[1]):
            high[row, j], low[row, j] = pair_product((high[row, j], low[row, j]), factor)
            least = 0.0 if x[row, j] == -np.inf else BELOW_CUT
            radius[row, j] = high[row, j] * relative if high[row, j] else least


@compiled
def _to_scales(squares: Floats, over_width: Pair, epsilon: Pair) -> None:
    for row in range(len(squares)):
        mean = pair_product((squares[row, 0], squares[row, 1]), over_width)
        squares[row] = pair_reciprocal_root(pair_sum(mean, epsilon))


@compiled
def _to_reciprocals(sums: Floats) -> None:
    for row in range(len(sums)):
        sums[row] = pair_reciprocal((sums[row, 0] * _UNSCALE, sums[row, 1] * _UNSCALE))


class _OnCpu:
    def __init__(self, x: DeviceArray) -> None:
        self.x = x
        self.high, self.low, self.radius = (np.empty_like(x) for _ in range(3))

    def sums(self, high: DeviceArray, are_squared: bool) -> Floats:
        found = np.empty((len(high), 2))
        over_range(_row_sums, len(high), high, self.low, are_squared, found)
        return found

    def exponentiate(self, maxima: DeviceArray, scales: Floats) -> None:
        rest = (maxima, scales, exp_table(), self.high, self.low)
        over_range(_exponentials, len(self.x), self.x, *rest)

    def divide(self, reciprocals: Floats, relative: float) -> None:
        rest = (reciprocals, relative, self.high, self.low, self.radius)
        over_range(_quotients, len(self.x), self.x, *rest)


class _OnGpu(_OnCpu):
    def __init__(self, x: DeviceArray, gpu: Gpu) -> None:
        super().__init__(x)
        self._gpu = gpu

    def _launch(self, function: str, threads: int, *arguments: object) -> None:
        self._gpu.kernel(SOURCE, function, LANES, **MACROS)(threads, *arguments)

    def sums(self, high: DeviceArray, are_squared: bool) -> Floats:
        found, (rows, width) = self._gpu.xp.empty((len(high), 2)), high.shape
        self._launch("row_sums", LANES * rows, high, self.low, int(are_squared), width, found)
        return host(found)

    def _elementwise(self, function: str, *arguments: object) -> None:
        self._launch(function, self.x.size, self.x, self.x.size, self.x.shape[1], *arguments)

    def exponentiate(self, maxima: DeviceArray, scales: Floats) -> None:
        tables = map(self._gpu.upload, (scales, exp_table()))
        self._elementwise("exponentials", maxima, *tables, self.high, self.low)

    def divide(self, reciprocals: Floats, relative: float) -> None:
        planes = (self.high, self.low, self.radius)
        self._elementwise("quotients", self._gpu.upload(reciprocals), relative, BELOW_CUT, *planes)


def enclose(x: DeviceArray, epsilon: Fraction | None, backend: Backend) -> Enclosure:
    """x is resident and contiguous."""
    stages = _OnGpu(x, backend) if isinstance(backend, Gpu) else _OnCpu(x)
    (rows, width), maxima = x.shape, x.max(axis=1)
    scales = stages.sums(x, True) if epsilon else np.tile([1.0, 0.0], (rows, 1))
    if epsilon:
        _to_scales(scales, pair_of(Fraction(1, width)), pair_of(epsilon))
    stages.exponentiate(maxima, scales)
    sums = stages.sums(stages.high, False)
    denominators = sums[:, 0] * _UNSCALE
    _to_reciprocals(sums)
    stages.divide(sums, relative_radius(width))
    balls = Balls(stages.high, stages.low, stages.radius, SCALE)
    return Enclosure(balls, host(maxima), scales[:, 0], denominators)
