"""The largest element along axes, and the order along one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from verify.backends.fusion import along_axes
from verify.graph.one_word import FLOOR, Centre
from verify.graph.rounding import Step
from verify.graph.rules.rule import Noise, Rule
from verify.graph.rules.steps import beyond, number, turning, variance_beyond, width
from verify.graph.values import Plane, Value, choose, difference, known, or_zero, up
from verify.numerics.arrays import Floats


def _largest(step: Step, x: Floats) -> Floats:
    found: Floats = _maximum(step.node.options, x)
    return found


@along_axes
def _maximum(x: Floats) -> Any:
    return x.max()


def _top(step: Step, x: Value) -> Centre:
    high, low = _largest(step, x.high), None
    if x.low is not None:
        low = _largest(step, choose(x.high == high, x.low, -np.inf))
        low = choose(low > -np.inf, low, 0.0)
    return Centre(high, low)


def _max(step: Step, x: Value) -> Value:
    """As for `maximum`. The largest itself has a gap of 0, so its own bound counts in full."""
    top = _top(step, x)
    if x.reach is None and x.low is None:
        return Value(*top)
    return Value(*top, *_excess(step.node.options, top, x))


@along_axes
def _excess(top: Centre, x: Value) -> tuple[Floats, ...]:
    _, least = difference(top, x.centre)
    bounds = (np.maximum(beyond(own, least), 0.0) for own in (x.radius, x.reach))
    return tuple(own.max() for own in (*bounds, variance_beyond(x.variance, least)))


def _is_max(step: Step, x: Value) -> Value:
    """It is in doubt where two or more could be the largest, unless they are exact."""
    gap, least = difference(_top(step, x), x.centre)

    def change(bound: Plane) -> Floats:
        moves = np.maximum(_largest(step, known(bound - least)), 0.0)
        could_be = ~(least > up(bound + moves))
        rivals = could_be.sum(axis=step.node.options, keepdims=True)
        return number(could_be & (rivals > 1) & (moves > 0))

    return turning(step, number(gap == 0), change, *x.filled()[2:])


def _order(x: Floats) -> Any:
    return np.argsort(x, axis=-1, kind="stable")


def _running(pick: Callable[[Floats, Floats], Floats], x: Floats) -> Floats:
    """By doubling, since CuPy cannot accumulate a maximum."""
    x, step = x.copy(), 1
    while step < x.shape[-1]:
        x[..., step:] = pick(x[..., step:], x[..., :-step])
        step *= 2
    return x


def _hull(x: Value, bound: Plane, with_ties: bool) -> tuple[Any, Floats]:
    """Of sorted centres: whether another could take each place, and how far its value moves.

    The k-th smallest is at most the largest upper end up to place k, and at least the smallest
    lower end from there on. A place is certain if the ends on each side of it do not overlap.
    """
    key, w = known(x.high), width(x, bound)
    top = _running(np.maximum, choose(w < np.inf, key + w, np.inf))
    bottom = _running(np.minimum, choose(w < np.inf, key - w, -np.inf)[..., ::-1])[..., ::-1]
    overlaps = (np.greater_equal if with_ties else np.greater)(top[..., :-1], bottom[..., 1:])
    is_open = np.zeros_like(key, np.bool_)
    is_open[..., 1:] |= overlaps
    is_open[..., :-1] |= overlaps
    moves = known(up(np.maximum(top - key, key - bottom) + np.abs(or_zero(x.low))))
    return is_open, choose(is_open, moves, bound)


def _sorted(x: Value) -> tuple[Any, Value]:
    order = _order(x.high)
    return order, x.moved(lambda plane: np.take_along_axis(plane, order, -1))


def _sort(_: Step, x: Value) -> Value:
    _, x = _sorted(x)
    if x.reach is None and x.low is None:
        return x
    _, _, radius, reach, variance = x.filled()
    radius, reach, deviation = (_hull(x, r, False)[1] for r in (radius, reach, np.sqrt(variance)))
    return x._replace(radius=radius, reach=reach, variance=deviation**2)


def _argsort(step: Step, x: Value) -> Value:
    (order, ranked), (is_stable,) = _sorted(x), step.node.options
    last = x.high.shape[-1] - 1.0

    def change(bound: Plane, with_ties: bool = not is_stable) -> Floats:
        return choose(_hull(ranked, bound, with_ties)[0], last, 0.0)

    _, _, radius, reach, variance = ranked.filled()
    found = turning(step, number(order), change, radius, reach, variance)
    if step.number in step.doubts.steps:  # A trial run needs deviations in the operand's order.
        step.doubts.steps[step.number] = (
            np.sqrt(or_zero(x.variance)),
            step.doubts.steps[step.number][1],
        )
    return found._replace(radius=change(radius, with_ties=False))


def _trial_order(step: Step, noise: Noise, x: Floats) -> Floats:
    if not step.node.options[0]:  # Ties go either way.
        x = x + noise(x, choose(np.isfinite(x), np.abs(x) * 2.0**-48 + FLOOR, 0.0))
    return number(_order(x))


RULES = {
    "max": Rule(_max, lambda step, _, x: _largest(step, x)),
    "is_max": Rule(_is_max, lambda step, _, x: number(x == _largest(step, x))),
    "sort": Rule(_sort, lambda _, __, x: np.sort(x, axis=-1)),
    "argsort": Rule(_argsort, _trial_order),
}
