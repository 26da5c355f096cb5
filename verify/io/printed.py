"""Recovers the floating-point type of a result that was saved as text."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from verify.numerics.arrays import Floats
from verify.numerics.formats import FLOAT32, FLOAT64, Format

_SLACK = 1e-5  # In units of the last digit: far more than the roundings of the tests below.


def as_printed(values: Floats, declared: Format) -> NDArray[Any]:
    """The values in the declared type, or else in float32, if they were printed from that type.

    The 0.1 that stands for a float32 is not that number's nearest binary64, and the difference
    would count as the kernel's error. Values with more digits than that type explains are kept.
    """
    for kind in (declared, FLOAT32) if declared is not FLOAT64 else ():
        if _could_be_printed(values, kind):
            return kind.store(values)
    return values


def _could_be_printed(values: Floats, kind: Format) -> bool:
    """Whether each value is a number of that type, rounded to some number of decimal digits."""
    values = values[np.isfinite(values) & (values != 0)]
    near = kind.round(values)
    if not (np.isfinite(near) & (near != 0)).all():
        return False
    enough = math.ceil(1 + kind.precision * math.log10(2))  # To tell the type's numbers apart.
    unit = 10.0 ** (np.floor(np.log10(np.abs(values))) + 1 - enough)
    for digits in range(enough, 0, -1):
        explained = np.abs(values - near) <= unit * (0.5 + _SLACK)
        if digits < enough:
            explained &= np.abs(values / unit - np.rint(values / unit)) < _SLACK
        values, near, unit = values[~explained], near[~explained], 10 * unit[~explained]
    return not len(values)
