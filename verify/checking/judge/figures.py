"""The figures of an error that the second limit holds. They are estimates, at any scale."""

import math
from typing import Any

import numpy as np

from verify.backends.fusion import fused
from verify.numerics.arrays import Floats, finite_or_zero
from verify.numerics.outward import is_moderate


def over(errors: Floats, sizes: Floats | float) -> Floats:
    """0 / 0 is 0, and infinity over infinity is infinity."""
    found: Floats = np.where(errors > 0, np.fmin(errors / sizes, np.inf), 0.0)
    return found


@fused
def _squares(values: Floats, unit: Any) -> tuple[Any, Any]:
    return np.abs(values).max(), np.square(values if unit is None else values / unit).sum()


def rms(values: Floats, count: int) -> float:
    largest, total = map(float, _squares(values, None))
    if is_moderate(largest):
        return math.sqrt(total / count)
    if not largest < math.inf:
        return largest
    return largest * math.sqrt(float(_squares(values, np.float64(largest))[1]) / count)


@fused
def _sums(errors: Floats, deviation: Floats, truth: Floats, units: Any) -> tuple[Any, ...]:
    """Of z, the error, and the truth in deviations: their largest, and their squares in those
    units. Then the fit of the first to the last."""
    sized = over(np.abs(errors), deviation), errors, finite_or_zero(truth / deviation)
    z, error, true = (x / unit for x, unit in zip(sized, units, strict=True)) if units else sized
    squares = (np.square(x).sum() for x in (z, error, true))
    fit = np.where(true != 0, np.copysign(z, errors) * true, 0.0).sum()
    return *(np.abs(x).max() for x in sized), *squares, fit, np.count_nonzero(deviation)


def figures(errors: Floats, deviation: Floats, truth: Floats) -> Floats:
    """The RMS and the peak of the error in deviations; its plain RMS; and the multiple of the truth
    that fits it best, by least squares in deviations."""
    sums, units = list(map(float, _sums(errors, deviation, truth, None))), [1.0] * 3
    if not all(map(is_moderate, sums[:3])):
        units = [own if 0 < own < math.inf else 1.0 for own in sums[:3]]
        sums = list(map(float, _sums(errors, deviation, truth, tuple(map(np.float64, units)))))
    peak, _, _, of_z, of_errors, of_truth, fit, count = sums
    spread, plain = (math.sqrt(own / max(count, 1)) for own in (of_z, of_errors))
    multiple = abs(fit / of_truth) * units[0] / units[2] if of_truth else 0.0
    return np.array([spread * units[0], peak, plain * units[1], multiple])
