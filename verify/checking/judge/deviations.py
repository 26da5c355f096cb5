"""The second limit: the most error that is expected. See docs/verdicts.md.

The deviations give the shape of the expected error, and trial runs give its scale. All of this is
an estimate. It can make a result suspect, but never fails one.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from verify.backends.fusion import fused
from verify.checking.certificate import Margin, OverExpected
from verify.checking.judge.elements import ulp_of
from verify.checking.judge.figures import figures, over, rms
from verify.checking.judge.truncation import OVER_ROUNDING, is_truncated
from verify.checking.protocol.truth import Balls, Deviations, ReferenceOutput
from verify.numerics.arrays import Floats, Indices, beside, finite_or_zero, host
from verify.numerics.formats import BFLOAT16, FLOAT16, INTEGER, Format
from verify.numerics.outward import LARGEST

RUNS = 8  # For each way.
_SAMPLED = 1 << 17  # Elements of all runs together, that are enough for the margin.
# On the largest of each figure in the runs. The figures are the RMS and the peak of the error in
# deviations; its plain RMS, which holds even where the model has the wrong shape; and the multiple
# of the truth that fits it best, in which noise averages out and a wrong factor does not.
_FACTORS = np.array([2.0, 3.0, 4.0, 2.0])
# On the range of each figure in the runs, which is wide where few roundings decide it.
_SCATTER = np.array([6.0, 0.0, 6.0, 6.0])
_LEAST_PEAK = 4  # The peak's limit, over the RMS's.
# Roundings of data with few values are biased. Runs show that in 16-bit types, where the least
# limit is u / 2, and so below the 0.72 u of a store that truncates.
_LEAST_MULTIPLE = 1 / 64
# Variances can grow far faster than errors do. Where a tenth of a run's errors are below this share
# of their deviations, no deviation may be more than `_MOST` times the RMS of further runs there.
_OVERSTATED, _MOST = 1 / 64, 8
_CALIBRATED = 1 / 2  # Of such deviations. Runs would show at least so much.
_UNRESOLVED = 2.0**-900  # The enclosure does not tell smaller errors apart.
_BLURRED = 1 / 16
_PLAIN_FACTOR, _MANY = 1 / 64, 1024
_NO_LIMIT = (
    "at some elements neither limit is finite, since a divisor may round to zero or errors grow "
    "without bound; change the input, or check a part of the computation"
)
_FACTOR = (
    "it is off by a large common factor, though rounding could explain that; "
    "use a wider type, or an input whose terms cancel less"
)
_LARGE = (
    "the error is over a sixteenth of the truth, and though rounding could explain that, a fault "
    "could hide in it; use a wider type, or an input whose terms cancel less"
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


class Expectation:
    """The error that one output is expected to have. Sizes are at the scale of its balls."""

    @np.errstate(all="ignore")
    def __init__(
        self,
        output: Floats,
        reference: ReferenceOutput,
        model: Deviations,
        result: Format,
        flush: bool,
    ) -> None:
        self._output, self._reference, self._model, self._result = output, reference, model, result
        given = output, reference.balls, reference.allowance
        self._error, self._rounding = _error_and_rounding(*given, result=result, flush=flush)
        self._granted = None if model.granted is None else self._scaled(model.granted)
        self._runs: list[Floats] = []
        unit = max(model.unit, result.unit)
        self._is_narrow = FLOAT16.unit <= unit <= BFLOAT16.unit and not flush
        self._least_multiple = unit / 2 if self._is_narrow else _LEAST_MULTIPLE

    def _scaled(self, values: Floats) -> Floats:
        high, *_, scale = self._reference.balls
        found: Floats = beside(values, high)
        return np.ldexp(found, scale) if scale else found

    def _error_of(self, values: Floats) -> Floats:
        return _error_of_a_run(beside(values, self._error), *self._reference[:2])

    @functools.cached_property
    def _own(self) -> Floats | None:
        return self._model.explained(self._output) if self._model.explained else self._model.own

    @functools.cached_property
    def _own_error(self) -> Floats | None:
        return None if self._own is None else self._error_of(self._own)

    @functools.cached_property
    def _first_error(self) -> Floats:
        return self._error_of(self._model.run(0))

    @functools.cached_property
    def _deviation(self) -> Floats:
        model, rounding = self._model, self._rounding
        found = self._scaled(model.deviation(self._output))
        if self._result is INTEGER:
            return found
        if self._granted is not None:
            rounding = rounding + self._granted / math.sqrt(found.size)
        found = _at_least(found, rounding, self._reference.balls.radius)
        if self._is_overstated(found):
            first = RUNS * model.ways
            seen = self._error_of(model.run(first))
            for seed in range(first + 1, first + RUNS):
                seen = np.hypot(seen, self._error_of(model.run(seed)))
            found = np.fmin(found, _MOST * seen / math.sqrt(RUNS) + rounding)
        return found

    def _is_overstated(self, deviation: Floats) -> bool:
        """If a real run shows that it is not, no trial run is needed."""

        def seems_so(errors: Floats | None) -> bool:
            small, count = (1, 0) if errors is None else _small(errors, deviation)
            return bool(small > count / 10)

        if self._model.has_steps or self._model.is_calibrated or not seems_so(self._own_error):
            return False
        return bool(self._error.any()) and seems_so(self._first_error)

    def _figures(self, errors: Floats) -> Floats:
        return figures(errors, self._deviation, self._reference.balls.high)

    @functools.cached_property
    def _least(self) -> Floats:
        """So the correctly rounded truth always passes."""
        balls, allowance = self._reference[:2]
        found = self._figures(_outward(self._rounding, balls))
        if self._is_narrow:  # Its last rounding is known, and need not be taken all one way.
            found[3] = self._figures(_error_of_nearest(balls, allowance, result=self._result))[3]
        if self._model.is_calibrated:
            found[:3] = np.fmax(found, _CALIBRATED * self._figures(self._deviation))[:3]
        return found

    @functools.cached_property
    def _real(self) -> Floats:
        """So a real run passes too."""
        errors = self._own_error
        return self._least if errors is None else np.fmax(self._least, self._figures(errors))

    def _limits(self, count: int) -> Floats:
        """From so many runs, or from all that have been made. More can only widen them.

        With a count of -1, even the real run is left out.
        """
        for seed in range(len(self._runs), count):
            errors = self._error_of(self._model.run(seed)) if seed else self._first_error
            self._runs.append(self._figures(errors))
        limits: Floats = _FACTORS * (self._least if count < 0 else self._real)
        ways = self._model.ways
        for runs in filter(None, (self._runs[way::ways] for way in range(ways))):
            most, least = np.max(runs, axis=0), np.min(runs, axis=0)
            limits = np.fmax(limits, _FACTORS * most + _SCATTER * (most - least))
        limits[1] = max(limits[1], _LEAST_PEAK * limits[0])
        limits[3] = max(limits[3], self._least_multiple)
        return limits

    @property
    def _enough(self) -> int:
        """Of runs, for a figure that decides nothing. Those of a large output scatter little."""
        return min(-(-_SAMPLED // self._output.size), RUNS) * self._model.ways

    def _over_granted(self) -> float:
        if self._granted is None:
            return math.inf
        largest = np.abs(self._error).max(axis=0)
        norms = largest * np.sqrt(np.square(over(np.abs(self._error), largest)).sum(axis=0))
        return float(over(norms, self._granted).max())

    @np.errstate(all="ignore")
    def compare(self, decides: bool = True, is_brief: bool = False) -> Comparison:
        """Runs are made until the error is within its limits: at least one, unless it is brief."""
        error, model = self._error, self._model
        if self._result is INTEGER:  # It is right, unless rounding could well have turned it.
            z = over(np.abs(error), self._deviation)
            doubt = _TIES if _lacks_limits(error, self._deviation) else ""
            return _comparison(np.full(4, float(z.max())), lambda: z, True, doubt)
        if (in_norm := self._over_granted()) <= 1:
            return _comparison(np.full(4, in_norm), lambda: np.abs(error), False, self._doubt())
        found = self._figures(self._error)
        for count in range(
            -1 if is_brief else 1, (RUNS * model.ways if decides else self._enough) + 1
        ):
            if ((ratios := over(found, limits := self._limits(count))) <= 1).all():
                break

        if ratios.max() < OVER_ROUNDING and is_truncated(
            error, self._reference.balls, self._result
        ):
            ratios[3], count = OVER_ROUNDING, RUNS * model.ways

        def scaled() -> Floats:
            return over(over(np.abs(error), self._deviation), float(limits[1]))

        doubt = _NO_LIMIT if _lacks_limits(error, self._deviation) else self._doubt()
        return _comparison(np.fmin(ratios, in_norm), scaled, count == RUNS * model.ways, doubt)

    def _doubt(self) -> str:
        """Rounding may explain so large an error that a plain fault would hide in it.

        A result near the truth or a real run is free of that doubt. Otherwise it must not differ by
        a sixteenth, nor by a factor that spoils half the digits of its arithmetic.
        """
        (high, _, radius, scale), model, result = self._reference.balls, self._model, self._result
        output, eta = self._scaled(self._output), math.ldexp(result.eta, scale)
        slack = eta + (0.0 if self._granted is None else rms(self._granted, output.size))

        def size(values: Floats) -> float:
            return rms(values, values.size)

        pairs = [_apart(output, high, radius)]
        whole, nearest = size(pairs[0][1]), size(pairs[0][0]) - slack
        near = math.sqrt(whole) * math.sqrt(max(whole * max(model.unit, result.unit), eta))
        if output.size >= _MANY:  # Among so many elements, noise does not look like a factor.
            near = min(near, whole * max(_PLAIN_FACTOR, 4 * max(model.unit, result.unit)))
        if nearest > min(near, whole * _BLURRED) and self._own is not None:
            pairs.append(_apart(output, self._scaled(self._own), None))
            nearest = min(nearest, size(pairs[1][0]) - slack)
        if 0 < whole * max(_BLURRED, result.unit) < nearest:
            return _TIES if model.has_steps else _LARGE
        if (
            not 0 < near < nearest < whole / 4
            or size(self._error - self._first_error) < near + slack
        ):
            return ""
        is_factor = any(
            figures(e, np.ones_like(own, shape=1), own)[3] * size(own) > size(e) / 2
            for e, own in pairs
        )
        return _FACTOR if is_factor else ""

    @np.errstate(all="ignore")
    def margin(self) -> Margin | None:
        """The largest errors that are within both limits."""
        if self._result is INTEGER:
            return None
        (high, *_, scale), allowance, in_norm = self._reference[:3]
        limits = self._limits(self._enough)
        if explained := self._model.explained:  # Another result may drift more than this one.
            most = finite_or_zero(allowance)
            for drift in (most, most.max(axis=1, keepdims=True)):  # The second is smooth.
                farthest = explained(np.ldexp(high + drift, -scale))
                limits = np.fmax(limits, _FACTORS * self._figures(self._error_of(farthest)))
        spread, peak, plain, _ = limits.tolist()
        each = np.fmin(peak * self._deviation, allowance)
        root = math.sqrt(max(int(np.count_nonzero(self._deviation)), 1))
        norm = min(rms(each, 1), plain * root, spread * root * float(self._deviation.max()))
        alone = float(each.max())
        if self._granted is not None:
            each = np.fmin(self._granted, allowance)
            alone = max(alone, float(each.max()))
            norm = max(norm, min(rms(each, 1), rms(self._granted, 1)))
        norm = min(float(np.ldexp(norm, -scale)), float(in_norm))
        sizes = (
            min(float(np.ldexp(alone, -scale)), norm),
            norm / np.ldexp(rms(abs(high), 1), -scale),
        )
        return Margin(*(float(size) if math.isfinite(size) else None for size in sizes))


@fused
def _error_and_rounding(
    output: Floats, balls: Balls, allowance: Floats, *, result: Format, flush: bool
) -> tuple[Floats, Floats]:
    """The second is half of what the result's own rounding may lose."""
    high, low, _, scale = balls
    size = np.abs(high)
    rounding = ulp_of(size, result, scale) / 4 + _UNRESOLVED
    if flush:
        rounding = np.fmax(rounding, np.minimum(size, math.ldexp(result.tiny, scale)) / 2)
    return np.ldexp(output, scale) - high - low, np.fmin(rounding, allowance)


@fused
def _error_of_a_run(values: Floats, balls: Balls, allowance: Floats) -> Floats:
    """It shows no more than the allowance, and nothing where it overflows."""
    values = np.ldexp(values, balls.scale)
    error: Floats = np.clip(values - balls.high - balls.low, -allowance, allowance)
    return np.where(np.isfinite(values) & np.isfinite(error), error, 0.0)


@fused
def _error_of_nearest(balls: Balls, allowance: Floats, *, result: Format) -> Floats:
    return _error_of_a_run(result.round(np.ldexp(balls.high, -balls.scale)), balls, allowance)


@fused
def _outward(rounding: Floats, balls: Balls) -> Floats:
    return np.copysign(rounding + balls.radius, balls.high)


@fused
def _at_least(deviation: Floats, rounding: Floats, radius: Floats) -> Floats:
    return np.fmax(deviation, rounding + radius)


@fused
def _small(errors: Floats, deviation: Floats) -> tuple[Any, Any]:
    return np.count_nonzero(np.abs(errors) < _OVERSTATED * deviation), np.count_nonzero(deviation)


@fused
def _apart(output: Floats, other: Floats, radius: Floats | None) -> tuple[Floats, Floats]:
    """Their difference, and the other. An exact zero has only noise."""
    other = other if radius is None else np.where(np.abs(other) > radius, other, 0.0)
    return finite_or_zero(output - other), finite_or_zero(other)


@fused
def _lacks_limits(error: Floats, deviation: Floats) -> Any:
    return ((deviation == np.inf) & (np.abs(error) > 0)).any()


def _comparison(
    ratios: Floats, scaled: Callable[[], Floats], is_final: bool, doubt: str
) -> Comparison:
    spread, peak, *plain = (own if own < LARGEST else LARGEST for own in ratios.tolist())
    pairs = [(high if is_final else 0.0, high) for high in (max(spread, *plain), peak)]
    if not max(ratios) > 1:
        return Comparison(OverExpected(*pairs), np.empty(0, np.intp), np.empty(0), doubt)
    flat = scaled().reshape(-1)
    beyond = np.flatnonzero(flat >= min(float(flat.max()), 1.0))
    return Comparison(OverExpected(*pairs), host(beyond), host(flat[beyond]), doubt)
