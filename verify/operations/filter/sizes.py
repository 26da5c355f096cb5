"""The extreme sizes of an array on any device, in one pass. Both are NaN if an element is."""

from typing import Any

import numpy as np

from verify.backends.fusion import fused
from verify.numerics.arrays import Floats


@fused
def _extremes(x: Floats) -> tuple[Any, Any]:
    return (-np.abs(x)).max(), np.abs(x).max()


def least_size(x: Floats) -> float:
    return -float(_extremes(x)[0])


def largest_size(x: Floats) -> float:
    return float(_extremes(x)[1])
