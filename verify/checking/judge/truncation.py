"""Tells a store that truncates from rounding, even where other roundings could be as large."""

from collections.abc import Callable
from typing import Any

import numpy as np

from verify.checking.judge.elements import ulp_of
from verify.checking.protocol.truth import Balls
from verify.numerics.arrays import Floats, host
from verify.numerics.formats import Format

OVER_ROUNDING = 4.0  # Its mean squared error, over that of rounding to nearest.
_SHARE = 0.95  # Of the elements.
_DISTINCT = 32  # Values that rounding would have moved outward. Noise matches each half the time.


def _lost(error: Floats, balls: Balls, kind: Format) -> Floats:
    """Toward zero, in ulps."""
    ulp = ulp_of(np.abs(balls.high), kind, balls.scale)
    found: Floats = -error * np.copysign(1.0, balls.high) / ulp
    return found


def counts(error: Floats, balls: Balls, kind: Format) -> tuple[Any, Any]:
    """How many elements are not exact, and how many are cut. Tensor cores may cut to float32."""
    if kind.itemsize > 2:
        return 0, 0
    lost = _lost(error, balls, kind)
    return np.count_nonzero(np.abs(lost) > 1 / 64), np.count_nonzero((lost > 1 / 64) & (lost < 1))


def is_truncated(
    counted: tuple[int, int], error: Callable[[], Floats], balls: Balls, kind: Format
) -> bool:
    """Whether a narrow result is its truth cut toward zero, over an octave of distinct values."""
    inexact, cut = counted
    if cut < max(_SHARE * inexact, _DISTINCT):
        return False
    lost = _lost(error(), balls, kind)
    sizes = np.unique(np.abs(host(balls.high[(lost > 1 / 2) & (lost < 1)])))
    return len(sizes) >= _DISTINCT and sizes[-len(sizes) // 10] >= 2 * sizes[len(sizes) // 10]


def leans_to_zero(error: Floats, balls: Balls, kind: Format) -> bool:
    """Rounding cuts half the elements. A shared factor that was rounded down can cut them all."""
    inexact, cut = counts(error, balls, kind)
    return bool(cut > 3 / 4 * inexact)
