"""The second limit: the most error that is expected. See docs/error-analysis/errors.md.

The deviations give the shape of the expected error, and trial runs give its scale. All of this is
an estimate. It can make a result suspect, but never fails one.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from verify.checking.certificate import Margin, OverExpected
from verify.checking.judge import errors
from verify.checking.judge.errors import Given
from verify.checking.judge.figures import figures, from_sums, over, rms, units_at
from verify.checking.judge.truncation import OVER_ROUNDING, is_truncated, leans_to_zero
from verify.checking.protocol.truth import Deviations, ReferenceOutput
from verify.numerics.arrays import Floats, Indices, beside, finite_or_zero, host
from verify.numerics.formats import BFLOAT16, FLOAT16, INTEGER, Format
from verify.numerics.outward import LARGEST, is_moderate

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
# Variances can grow far faster than errors do. Where a tenth of a run's errors are small beside
# their deviations, no deviation may be more than this times the RMS of further runs there.
_MOST = 8
_CALIBRATED = 1 / 2  # Of such deviations. Runs would show at least so much.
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
        self._kinds: dict[str, Any] = {"result": result, "flush": flush}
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
        return errors.of_a_run(beside(values, self._output), *self._reference[:2])

    def _plane(self, given: Given, name: str) -> Floats:
        return errors.plane(given, name=name, **self._kinds)

    @functools.cached_property
    def _error(self) -> Floats:
        return self._plane(Given(self._output, *self._reference[:2]), "error")

    @functools.cached_property
    def _own(self) -> Floats | None:
        return self._model.explained(self._output) if self._model.explained else self._model.own

    @functools.cached_property
    def _first_error(self) -> Floats:
        return self._error_of(self._model.run(0))

    @functools.cached_property
    def _names(self) -> tuple[str, ...]:
        """Of the errors whose figures are always wanted."""
        model = self._model
        wanted = {
            "nearest": self._is_narrow,
            "deviation": model.is_calibrated,
            "own": model.own is not None,
        }
        return ("error", "outward", *(name for name, is_wanted in wanted.items() if is_wanted))

    @functools.cached_property
    def _summarised(self) -> tuple[Given, errors.Summary]:
        """With the deviations cut, if they are overstated."""
        model, output = self._model, self._output
        own, modelled = (
            None if x is None else beside(x, output) for x in (model.own, model.deviation(output))
        )
        share = None if self._granted is None else self._granted / math.sqrt(output.size)
        given = Given(output, *self._reference[:2], own, modelled, share)
        found = errors.summary(given, names=self._names, **self._kinds)
        if not self._is_overstated(given, found):
            return given, found
        first = RUNS * model.ways
        seen = self._error_of(model.run(first))
        for seed in range(first + 1, first + RUNS):
            seen = np.hypot(seen, self._error_of(model.run(seed)))
        least = self._plane(given, "least")
        given = given._replace(most=_MOST * seen / math.sqrt(RUNS) + least)
        return given, errors.summary(given, names=self._names, **self._kinds)

    def _is_overstated(self, given: Given, found: errors.Summary) -> bool:
        """If a real run shows that it is not, no trial run is needed."""

        def seems_so(small: int, count: int) -> bool:
            return small > count / 10

        def of(error: Floats) -> tuple[int, int]:
            return errors.small(error, self._plane(given, "deviation"))

        model = self._model
        if self._result is INTEGER or model.has_steps or model.is_calibrated:
            return False
        is_plain = model.own is not None or self._own is None
        real = found.small if is_plain else of(self._error_of(cast(Floats, self._own)))
        return seems_so(*real) and found.is_inexact and seems_so(*of(self._first_error))

    @functools.cached_property
    def _deviation(self) -> Floats:
        return self._plane(self._summarised[0], "deviation")

    def _figures(self, error: Floats) -> Floats:
        balls = self._reference.balls
        return figures(error, self._deviation, balls.high, balls.scale)

    def _figures_of(self, name: str) -> Floats:
        (given, found), units = self._summarised, units_at(self._reference.balls.scale)
        if (ready := from_sums(found.sums[self._names.index(name)], units)) is not None:
            return ready
        return self._figures(self._plane(given, name))

    @functools.cached_property
    def _least(self) -> Floats:
        """So the correctly rounded truth always passes."""
        found = self._figures_of("outward")
        if self._is_narrow:  # Its last rounding is known, and need not be taken all one way.
            found[3] = self._figures_of("nearest")[3]
        if self._model.is_calibrated:
            found[:3] = np.fmax(found, _CALIBRATED * self._figures_of("deviation"))[:3]
        return found

    @functools.cached_property
    def _real(self) -> Floats:
        """So a real run passes too."""
        if (own := self._own) is None:
            return self._least
        is_plain = self._model.own is not None
        found = self._figures_of("own") if is_plain else self._figures(self._error_of(own))
        return np.fmax(self._least, found)

    def _limits(self, count: int) -> Floats:
        """From so many runs, or from all that have been made. More can only widen them.

        With a count of -1, even the real run is left out.
        """
        for seed in range(len(self._runs), count):
            error = self._error_of(self._model.run(seed)) if seed else self._first_error
            self._runs.append(self._figures(error))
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
        model = self._model
        if self._result is INTEGER:  # It is right, unless rounding could well have turned it.
            z = over(np.abs(self._error), self._deviation)
            doubt = _TIES if self._summarised[1].lacks_limits else ""
            return _comparison(np.full(4, float(z.max())), lambda: z, True, doubt)
        if (in_norm := self._over_granted()) <= 1:
            return _comparison(np.full(4, in_norm), lambda: abs(self._error), False, self._doubt())
        found, summary = self._figures_of("error"), self._summarised[1]
        for count in range(
            -1 if is_brief else 1, (RUNS * model.ways if decides else self._enough) + 1
        ):
            if ((ratios := over(found, limits := self._limits(count))) <= 1).all():
                break

        if ratios.max() < OVER_ROUNDING and self._is_truncated():
            ratios[3], count = OVER_ROUNDING, RUNS * model.ways

        def scaled() -> Floats:
            return over(over(np.abs(self._error), self._deviation), float(limits[1]))

        doubt = _NO_LIMIT if summary.lacks_limits else self._doubt()
        return _comparison(np.fmin(ratios, in_norm), scaled, count == RUNS * model.ways, doubt)

    def _is_truncated(self) -> bool:
        """And no real run looks so too."""
        known = self._reference.balls, self._result
        return is_truncated(self._summarised[1].cuts, lambda: self._error, *known) and (
            self._own is None or not leans_to_zero(self._error_of(self._own), *known)
        )

    def _doubt(self) -> str:
        """Rounding may explain so large an error that a plain fault would hide in it.

        A result near the truth or a real run is free of that doubt. Otherwise it must not differ by
        a sixteenth, nor by a factor that spoils half the digits of its arithmetic.
        """
        (high, _, radius, scale), model, result = self._reference.balls, self._model, self._result
        output, eta = self._output, math.ldexp(result.eta, scale)
        slack = eta + (0.0 if self._granted is None else rms(self._granted, output.size))

        def size(values: Floats) -> float:
            return rms(values, values.size)

        @functools.cache
        def apart(is_from_own: bool) -> tuple[Floats, ...]:
            if is_from_own:
                return errors.apart(output, self._scaled(cast(Floats, self._own)), None, scale)
            return errors.apart(output, high, radius, scale)

        nearest, whole = (
            math.ldexp(math.sqrt(total / output.size), scale)
            if is_moderate(largest) and (largest or not scale)
            else size(apart(False)[at])
            for at, (largest, total) in enumerate(self._summarised[1].apart)
        )
        nearest, sources = nearest - slack, [False]
        near = math.sqrt(whole) * math.sqrt(max(whole * max(model.unit, result.unit), eta))
        if output.size >= _MANY:  # Among so many elements, noise does not look like a factor.
            near = min(near, whole * max(_PLAIN_FACTOR, 4 * max(model.unit, result.unit)))
        if nearest > min(near, whole * _BLURRED) and self._own is not None:
            nearest, sources = min(nearest, size(apart(True)[0]) - slack), [False, True]
        if 0 < whole * max(_BLURRED, result.unit) < nearest:
            return _TIES if model.has_steps else _LARGE
        if (
            not 0 < near < nearest < whole / 4
            or size(self._error - self._first_error) < near + slack
        ):
            return ""
        is_factor = any(
            figures(e, np.ones_like(own, shape=1), own)[3] * size(own) > size(e) / 2
            for e, own in map(apart, sources)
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
