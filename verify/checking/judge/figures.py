"""The figures of an error that the second limit holds. They are estimates, at any scale."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from verify.backends.fusion import fused
from verify.numerics.arrays import Floats, finite_or_zero
from verify.numerics.outward import is_moderate

Units = tuple[Any, ...]  # The integer 1 spares a division.


def over(errors: Floats, sizes: Floats | float) -> Floats:
    """0 / 0 is 0, and infinity over infinity is infinity."""
    found: Floats = np.where(errors > 0, np.fmin(errors / sizes, np.inf), 0.0)
    return found


@fused
def squares_of(values: Floats, unit: Any = None) -> tuple[Any, Any]:
    """The largest, and the sum of squares in that unit."""
    return np.abs(values).max(), np.square(values if unit is None else values / unit).sum()


def rms(values: Floats, count: int) -> float:
    largest, total = map(float, squares_of(values))
    if is_moderate(largest):
        return math.sqrt(total / count)
    if not largest < math.inf:
        return largest
    return largest * math.sqrt(float(squares_of(values, np.float64(largest))[1]) / count)


@fused
def sums_of(errors: Floats, deviation: Floats, truth: Floats, units: Units) -> tuple[Any, ...]:
    """Of z, the error, and the truth in deviations: their largest, and their squares in those
    units. Then the fit of the first to the last."""
    sized = over(np.abs(errors), deviation), errors, finite_or_zero(truth / deviation)
    z, error, true = (
        x if isinstance(unit, int) else x / unit for x, unit in zip(sized, units, strict=True)
    )
    squares = (np.square(x).sum() for x in (z, error, true))
    fit = np.where(true != 0, np.copysign(z, errors) * true, 0.0).sum()
    return *(np.abs(x).max() for x in sized), *squares, fit, np.count_nonzero(deviation)


def units_at(scale: int) -> Units:
    """Those in which most sums are in range, if all three arrays are times 2^scale."""
    return 1, math.ldexp(1.0, scale) if scale else 1, 1


def from_sums(sums: Sequence[float], units: Units) -> Floats | None:
    """As `figures`, unless the sums may have left the range of binary64."""
    sizes = (largest / unit for largest, unit in zip(sums, units, strict=False) if largest)
    return _figures(sums, units) if all(size and is_moderate(size) for size in sizes) else None


def _figures(sums: Sequence[float], units: Units) -> Floats:
    peak, _, _, of_z, of_errors, of_truth, fit, count = sums
    spread, plain = (math.sqrt(own / max(count, 1)) for own in (of_z, of_errors))
    multiple = abs(fit / of_truth) * units[0] / units[2] if of_truth else 0.0
    return np.array([spread * units[0], peak, plain * units[1], multiple])


def figures(errors: Floats, deviation: Floats, truth: Floats, scale: int = 0) -> Floats:
    """The RMS and the peak of the error in deviations; its plain RMS; and the multiple of the truth
    that fits it best, by least squares in deviations."""
    sums = sums_of(errors, deviation, truth, units := units_at(scale))
    if (found := from_sums(sums, units)) is not None:
        return found
    units = tuple(own if 0 < own < math.inf else 1.0 for own in sums[:3])
    return _figures(sums_of(errors, deviation, truth, tuple(map(np.float64, units))), units)
