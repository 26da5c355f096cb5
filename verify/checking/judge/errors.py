"""The errors that the second limit compares. Most are only summed, and never stored."""

import math
from typing import Any, NamedTuple

import numpy as np

from verify.backends.fusion import fused
from verify.checking.judge import truncation
from verify.checking.judge.elements import ulp_of
from verify.checking.judge.figures import squares_of, sums_of, units_at
from verify.checking.protocol.truth import Balls
from verify.numerics.arrays import Floats, finite_or_zero
from verify.numerics.formats import INTEGER, Format

_UNRESOLVED = 2.0**-900  # The enclosure does not tell smaller errors apart.
_OVERSTATED = 1 / 64  # An error below this share of its deviation is small.


class Given(NamedTuple):
    """The balls, the allowance and the last two are at the balls' scale."""

    output: Floats
    balls: Balls
    allowance: Floats
    own: Floats | None = None  # A real run.
    modelled: Floats | None = None  # The deviations.
    granted: Floats | None = None  # Each element's share of an error that may have any shape.
    most: Floats | None = None  # To which the deviations are cut.


def _planes(given: Given, result: Format, flush: bool) -> dict[str, Any]:
    """`rounding` is half of what the result's own rounding may lose, and `outward` takes it all one
    way. `nearest` is the error of the correctly rounded truth."""
    output, balls, allowance, own, modelled, granted, most = given
    high, low, radius, scale = balls
    size = np.abs(high)
    rounding = ulp_of(size, result, scale) / 4 + _UNRESOLVED
    if flush:
        rounding = np.fmax(rounding, np.minimum(size, math.ldexp(result.tiny, scale)) / 2)
    rounding = np.fmin(rounding, allowance)
    least = rounding if granted is None else rounding + granted
    found = {
        "error": np.ldexp(output, scale) - high - low,
        "least": least,
        "outward": np.copysign(rounding + radius, high),
        "nearest": of_a_run(result.round(np.ldexp(high, -scale)), balls, allowance),
        "own": None if own is None else of_a_run(own, balls, allowance),
    }
    if modelled is None:
        return found
    deviation = np.ldexp(modelled, scale)
    deviation = deviation if result is INTEGER else np.fmax(deviation, least + radius)
    return found | {"deviation": deviation if most is None else np.fmin(deviation, most)}


@fused
def plane(given: Given, *, name: str, result: Format, flush: bool) -> Floats:
    found: Floats = _planes(given, result, flush)[name]
    return found


class Summary(NamedTuple):
    sums: tuple[tuple[float, ...], ...]  # For each name that was asked for.
    small: tuple[int, int]  # As `small` gives them, of the real run.
    is_inexact: bool
    lacks_limits: bool
    cuts: tuple[int, int]  # For `truncation`.
    # `squares_of` what `apart` gives for the truth, with no scale.
    apart: tuple[tuple[float, float], ...]


@fused
def summary(given: Given, *, names: tuple[str, ...], result: Format, flush: bool) -> Summary:
    found, balls = _planes(given, result, flush), given.balls
    error, deviation, units = found["error"], found["deviation"], units_at(balls.scale)
    both = apart(given.output, balls.high, balls.radius, balls.scale)
    return Summary(
        tuple(sums_of(found[name], deviation, balls.high, units) for name in names),
        (1, 0) if given.own is None else small(found["own"], deviation),
        error.any(),
        ((deviation == np.inf) & (np.abs(error) > 0)).any(),
        truncation.counts(error, balls, result),
        tuple(squares_of(np.ldexp(own, -balls.scale)) for own in both),
    )


@fused
def of_a_run(values: Floats, balls: Balls, allowance: Floats) -> Floats:
    """It shows no more than the allowance, and nothing where it overflows."""
    values = np.ldexp(values, balls.scale)
    error: Floats = np.clip(values - balls.high - balls.low, -allowance, allowance)
    return np.where(np.isfinite(values) & np.isfinite(error), error, 0.0)


@fused
def small(errors: Floats, deviation: Floats) -> tuple[Any, Any]:
    """How many are, and how many deviations are not zero."""
    return np.count_nonzero(np.abs(errors) < _OVERSTATED * deviation), np.count_nonzero(deviation)


@fused
def apart(output: Floats, other: Floats, radius: Floats | None, scale: int) -> tuple[Floats, ...]:
    """Their difference, and the other, which is at that scale. An exact zero has only noise."""
    other = other if radius is None else np.where(np.abs(other) > radius, other, 0.0)
    return finite_or_zero(np.ldexp(output, scale) - other), finite_or_zero(other)
