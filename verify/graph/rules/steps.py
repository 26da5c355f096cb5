"""Comparisons, roundings to integers, and choices. If rounding could turn one, both ways count."""

from collections.abc import Callable
from typing import Any

import numpy as np

from verify.graph.rounding import Step, note_infinite_choice
from verify.graph.rules.rule import Rule
from verify.graph.values import (
    PLAUSIBLE,
    VAST,
    Plane,
    Value,
    choose,
    combined,
    difference,
    known,
    or_zero,
    up,
)
from verify.numerics.arrays import Floats


def number(truth: Any) -> Floats:
    found: Floats = truth.astype(np.float64)
    return found


def turning(
    step: Step,
    high: Floats,
    change: Callable[[Plane], Floats],
    radius: Plane,
    reach: Plane,
    variance: Plane,
) -> Value:
    """A step's value. `change` bounds how far it moves, if its operands move by so much."""
    deviation = np.sqrt(variance)
    plausible = change(np.minimum(PLAUSIBLE * deviation, reach))
    if plausible.any():
        step.doubts.steps[step.number] = deviation, np.count_nonzero(plausible)
    return Value(high, None, change(radius), change(reach), np.fmin(plausible**2, VAST))


def _compare(step: Step, a: Value, b: Value) -> Value:
    """Exact operands are never in doubt, even where they tie."""
    found, least = difference(a.centre, b.centre)
    high = number(found < 0 if step.node.primitive == "less" else found == 0)
    bounds = (or_zero(a[plane]) + or_zero(b[plane]) for plane in (2, 3, 4))
    return turning(step, high, lambda r: number((least < up(r)) | (r == np.inf)), *bounds)


def _isnan(_: Step, x: Value) -> Value:
    """A value that a kernel may have overflowed is in doubt, but is expected to be as it should."""
    radius, reach = (None if own is None else number(own == np.inf) for own in (x.radius, x.reach))
    return Value(number(np.isnan(x.high)), None, radius, reach)


def width(x: Value, bound: Plane) -> Floats:
    """Such that high - width and high + width, once rounded, lie strictly outside the ball."""
    most = bound + np.abs(or_zero(x.low))
    return choose(most + np.zeros_like(x.high) > 0, up(most) + np.abs(x.high) * 2.0**-50, 0.0)


def _to_integer(step: Step, x: Value) -> Value:
    """Both roundings are monotone."""
    to_integer = getattr(np, step.node.primitive)
    high = to_integer(x.high)

    def change(bound: Plane) -> Floats:
        w = width(x, bound)
        most = np.maximum(to_integer(x.high + w) - high, high - to_integer(x.high - w))
        return choose(w == 0, 0.0, known(choose(most < 2.0**52, most, up(most))))

    return turning(step, high, change, *x.filled()[2:])


def _where(step: Step, condition: Value, a: Value, b: Value) -> Value:
    is_first = condition.high != 0
    found = combined([a, b], lambda first, second: choose(is_first, first, second))
    if condition.reach is None:
        return found
    if step.node.options:  # Where the condition is in doubt, b is right either way.
        bounds = (
            own if doubt is None else choose(doubt > 0, or_zero(b[plane]), or_zero(own))
            for plane, own, doubt in zip((2, 3, 4), found[2:], condition[2:], strict=True)
        )
        return Value(found.high, found.low, *bounds)
    gap, _ = difference(a.centre, b.centre)
    gap = up(np.abs(gap) + (np.abs(or_zero(a.low)) + np.abs(or_zero(b.low))) * 2.0**-50)
    note_infinite_choice(step, condition.variance, gap)

    def either(plane: int, doubt: Floats | None, apart: Floats) -> Floats | None:
        if doubt is None:
            return found[plane]
        most = up(known(apart) + np.maximum(or_zero(a[plane]), or_zero(b[plane])))
        return choose(doubt > 0, most, or_zero(found[plane]))

    return found._replace(
        radius=either(2, condition.radius, gap),
        reach=either(3, condition.reach, gap),
        variance=either(4, condition.variance, np.fmin(gap**2, VAST)),
    )


def _maximum(step: Step, a: Value, b: Value) -> Value:
    """The smaller can pass the larger's centre only by its own bound, less the gap between them."""
    gap, least = difference(a.centre, b.centre)
    is_first = (gap >= 0) | np.isnan(a.high)
    _, low, radius, reach, variance = own = combined([a, b], lambda p, q: choose(is_first, p, q))
    other = combined([a, b], lambda p, q: choose(is_first, q, p))
    if low is not None or radius is not None:
        radius = np.maximum(or_zero(radius), beyond(other.radius, least))
    if low is not None or reach is not None:
        reach = np.maximum(or_zero(reach), beyond(other.reach, least))
    if variance is not None:
        variance = np.maximum(variance, variance_beyond(other.variance, least))
    return own._replace(radius=radius, reach=reach, variance=variance)


def beyond(bound: Floats | None, least: Floats) -> Plane:
    return known(up(or_zero(bound) - least))


def variance_beyond(variance: Floats | None, least: Floats) -> Plane:
    return np.maximum(np.sqrt(or_zero(variance)) - least / PLAUSIBLE, 0.0) ** 2


RULES = {
    "less": Rule(_compare, lambda _, __, a, b: number(a < b)),
    "equal": Rule(_compare, lambda _, __, a, b: number(a == b)),
    "isnan": Rule(_isnan, lambda _, __, x: number(np.isnan(x))),
    "floor": Rule(_to_integer, lambda _, __, x: np.floor(x)),
    "rint": Rule(_to_integer, lambda _, __, x: np.rint(x)),
    "where": Rule(_where, lambda _, __, c, a, b: choose(c != 0, a, b), is_elementwise=True),
    "maximum": Rule(_maximum, lambda _, __, a, b: np.maximum(a, b), is_elementwise=True),
}
