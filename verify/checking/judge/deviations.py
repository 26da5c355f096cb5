"""The second limit, where a model gives each element's deviation. See docs/reference-bounds.md.

The deviations give the shape of the expected error, and trial runs give its scale. All of this is
an estimate. It can make a result suspect, but never fails one.
"""

import math
from typing import NamedTuple

import numpy as np

from verify.checking.certificate import OverExpected
from verify.checking.judge.elements import ulp_of
from verify.checking.protocol.truth import Deviations, ReferenceOutput
from verify.numerics.arrays import Floats, Indices, finite_or_zero, host
from verify.numerics.formats import INTEGER, Format
from verify.numerics.outward import LARGEST

RUNS = 8
# On the largest of each figure in the runs. The figures are the RMS and the peak of the error in
# deviations; its plain RMS, which holds even where the model has the wrong shape; and the multiple
# of the truth that fits it best, in which noise averages out and a wrong factor does not.
_FACTORS = np.array([2.0, 3.0, 4.0, 2.0])
# On the range of each figure in the runs, which is wide where few roundings decide it.
_SCATTER = np.array([6.0, 0.0, 6.0, 6.0])
_LEAST_PEAK = 4  # The peak's limit, over the RMS's.
_LEAST_MULTIPLE = 1 / 64  # Roundings of data with few values are biased, and no run shows that.
# Variances can grow far faster than errors do. Where a tenth of a run's errors are below this share
# of their deviations, no deviation may be more than `_MOST` times the RMS of further runs there.
_OVERSTATED, _MOST = 1 / 64, 8
_UNRESOLVED = 2.0**-900  # The enclosure does not tell smaller errors apart.
_BLURRED = 1 / 16
_NO_LIMIT = (
    "at some elements neither limit is finite, since a divisor may round to zero or errors grow "
    "without bound; change the input, or check a part of the reference"
)
_FACTOR = (
    "it is off by a common factor that spoils half its digits, though rounding could explain that; "
    "use an input whose terms cancel less"
)
_TIES = (
    "it differs from the truth and from the reference's own run where rounding could turn a "
    "comparison, and a fault could hide there; use an input with fewer near ties, or a wider type"
)


class Comparison(NamedTuple):
    ratios: OverExpected
    beyond: Indices  # The flat indices of the elements past the peak's limit, or else the worst.
    excess: Floats  # For each of those, its error over that limit.
    doubt: str  # Why it shows little to be within the limits, if it does.


def compare(
    output: Floats, reference: ReferenceOutput, model: Deviations, result: Format
) -> Comparison:
    """Runs are made until the error is within its limits, which further runs can only widen."""
    high, low, radius, _ = reference.balls

    def error_of(values: Floats) -> Floats:
        """A run shows no more than the allowance, and nothing where it overflows."""
        error: Floats = np.clip(values - high - low, -reference.allowance, reference.allowance)
        return np.where(np.isfinite(values) & np.isfinite(error), error, 0.0)

    with np.errstate(all="ignore"):
        signed = output - high - low
        error, deviation = np.abs(signed), model.deviation(output)
        if result is INTEGER:  # It is as it should be, unless rounding could well have turned it.
            scaled = _over(error, deviation)
            doubt = "" if _has_limits(error, deviation) else _TIES
            return _comparison(np.full(4, float(scaled.max())), scaled, True, doubt)
        rounding = np.fmin(ulp_of(np.abs(high), result, 0) / 4 + _UNRESOLVED, reference.allowance)
        deviation = np.fmax(deviation, rounding + radius)
        count = max(int(np.count_nonzero(deviation)), 1)
        small = np.count_nonzero(np.abs(error_of(model.run(0))) < _OVERSTATED * deviation)
        if not model.has_steps and small > count / 10 and error.any():
            seen = error_of(model.run(RUNS))
            for seed in range(RUNS + 1, 2 * RUNS):
                seen = np.hypot(seen, error_of(model.run(seed)))
            deviation = np.fmin(deviation, _MOST * seen / math.sqrt(RUNS) + rounding)

        def figures(errors: Floats) -> Floats:
            scaled = _over(sizes := np.abs(errors), deviation)
            spread = _rms(scaled, count), float(scaled.max()), _rms(sizes, count)
            return np.array([*spread, _multiple(errors, high)])

        found, runs = figures(signed), list[Floats]()
        # So the correctly rounded truth always passes.
        own = figures(np.copysign(rounding + radius, high))
        if model.own is not None:
            own = np.fmax(own, figures(error_of(model.own)))
        for seed in range(RUNS):
            runs.append(figures(error_of(model.run(seed))))
            most, least = np.max(runs, axis=0), np.min(runs, axis=0)
            limits = np.fmax(_FACTORS * most + _SCATTER * (most - least), _FACTORS * own)
            limits[1] = max(limits[1], _LEAST_PEAK * limits[0])
            limits[3] = max(limits[3], _LEAST_MULTIPLE)
            if ((ratios := _over(found, limits)) <= 1).all():
                break
        scaled = _over(_over(error, deviation), float(limits[1]))
        truth = np.where(np.abs(high) > radius, high, 0.0)  # An exact zero has only noise.
        doubt = _doubt(output, truth, model, result) if _has_limits(error, deviation) else _NO_LIMIT
        return _comparison(ratios, scaled, len(runs) == RUNS, doubt)


def _has_limits(error: Floats, deviation: Floats) -> bool:
    return not ((deviation == np.inf) & (error > 0)).any()


def _doubt(output: Floats, truth: Floats, model: Deviations, result: Format) -> str:
    """Rounding may explain so large an error that a plain fault would hide in it.

    A result near the truth or the reference's own run is free of that doubt. Otherwise it must not
    differ by turned comparisons, nor by a factor that spoils half the digits of its arithmetic.
    """

    def size(values: Floats) -> float:
        return _rms(np.abs(values), values.size)

    others = [own for own in (truth, model.own) if own is not None]
    pairs = [(finite_or_zero(output - own), finite_or_zero(own)) for own in others]
    nearest, whole = min(size(error) for error, _ in pairs) - result.eta, size(pairs[0][1])
    if model.has_steps and 0 < whole * max(_BLURRED, result.unit) < nearest:
        return _TIES
    is_far = 0 < whole * math.sqrt(max(model.unit, result.unit)) < nearest < whole / 4
    if is_far and any(_multiple(e, own) * size(own) > size(e) / 2 for e, own in pairs):
        return _FACTOR
    return ""


def _over(errors: Floats, sizes: Floats | float) -> Floats:
    """0 / 0 is 0, and infinity over infinity is infinity."""
    found: Floats = np.where(errors > 0, np.fmin(errors / sizes, np.inf), 0.0)
    return found


def _rms(values: Floats, count: int) -> float:
    largest = float(values.max())
    if not 0 < largest < math.inf:
        return largest
    return largest * math.sqrt(float(np.square(values / largest).sum()) / count)


def _multiple(errors: Floats, truth: Floats) -> float:
    largest = float(np.abs(truth).max())
    if not 0 < largest < math.inf:
        return 0.0
    shape = truth / largest
    return abs(float((errors / largest * shape).sum() / np.square(shape).sum()))


def _comparison(ratios: Floats, scaled: Floats, is_final: bool, doubt: str) -> Comparison:
    rms, peak, *plain = np.nan_to_num(ratios, nan=LARGEST, posinf=LARGEST).tolist()
    pairs = [(high if is_final else 0.0, high) for high in (max(rms, *plain), peak)]
    flat = scaled.reshape(-1)
    beyond = (
        np.flatnonzero(flat >= min(float(flat.max()), 1.0))
        if max(ratios) > 1
        else np.zeros_like(flat, np.intp, shape=0)
    )
    return Comparison(OverExpected(*pairs), host(beyond), host(flat[beyond]), doubt)
