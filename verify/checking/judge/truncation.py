"""Tells a store that truncates from rounding, even where other roundings could be as large."""

from typing import Any

import numpy as np

from verify.backends.fusion import fused
from verify.checking.judge.elements import ulp_of
from verify.checking.protocol.truth import Balls
from verify.numerics.arrays import Floats, host
from verify.numerics.formats import Format

OVER_ROUNDING = 4.0  # Its mean squared error, over that of rounding to nearest.
_SHARE = 0.95  # Of the elements. A common factor and then rounding reach 0.92 over an octave.
_DISTINCT = 32  # Values that rounding would have moved outward. Noise matches each half the time.
_SAMPLED = 1 << 14


@fused
def _marks(error: Floats, balls: Balls, *, kind: Format) -> tuple[Any, Any, Any]:
    """How many are not exact, and how many are cut; and those of them that rounding would move."""
    lost = -error * np.copysign(1.0, balls.high) / ulp_of(np.abs(balls.high), kind, balls.scale)
    inexact, cut = np.abs(lost) > 1 / 64, (lost > 1 / 64) & (lost < 1)
    return np.count_nonzero(inexact), np.count_nonzero(cut), cut & (lost > 1 / 2)


def is_truncated(error: Floats, balls: Balls, kind: Format) -> bool:
    """Whether a narrow result is its truth cut toward zero, over an octave of distinct values."""
    if kind.itemsize > 2:  # Tensor cores truncate to float32.
        return False
    rows = slice(None, None, max(error.size // _SAMPLED, 1))
    sample = Balls(*(plane[rows] for plane in balls[:3]), balls.scale)
    inexact, cut, is_far = _marks(error[rows], sample, kind=kind)
    if cut < max(_SHARE * inexact, _DISTINCT):
        return False
    sizes = np.unique(np.abs(host(sample.high)[host(is_far)]))
    return len(sizes) >= _DISTINCT and sizes[-len(sizes) // 10] >= 2 * sizes[len(sizes) // 10]
