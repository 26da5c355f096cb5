"""Primitives that only move numbers, or change their signs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from verify.graph.nodes import Shape
from verify.graph.rounding import Step, note_infinite_choice
from verify.graph.rules.rule import Noise, Rule
from verify.graph.values import VAST, Plane, Value, choose, combined, known, or_zero, up
from verify.numerics.arrays import Floats, Indices, finite_or_zero, in_c_order, strided


def _at(flat: Floats, shape: Shape, place: Shape) -> Floats:
    found: Floats = strided(flat[place[0] :], shape or (1,), place[1:] or (0,))
    return found


def _view(step: Step, x: Floats) -> Floats:
    return _at(in_c_order(x).reshape(-1), step.node.shape, step.node.options)


def _update(step: Step, values: list[Value]) -> Value:
    def written(x: Plane, *parts: Plane) -> Floats:
        found = np.empty_like(values[0].high, order="C")
        found[...] = x
        for part, value, place in zip(parts, values[1:], step.node.options, strict=True):
            _at(found.reshape(-1), value.high.shape if place[1:] else (), place)[...] = part
        return found

    return combined(values, written)


def positions(index: Floats, length: int) -> Indices:
    """An index that is out of range raises in the reference, so one is only met in a trial run."""
    found: Indices = np.fmin(np.fmax(index, 0), length - 1).astype(np.int64)
    return found


def _taker(step: Step, x: Floats, index: Floats) -> Callable[[Floats], Floats]:
    (axis,) = step.node.options
    at = positions(index, x.shape[axis])
    return lambda plane: np.take_along_axis(plane, at, axis)


def _gather(step: Step, x: Value, index: Value) -> Value:
    """Where the index is in doubt, the element may be any along the axis."""
    found = x.moved(_taker(step, x.high, index.high))
    if index.reach is None:
        return found
    along: dict[str, Any] = {"axis": step.node.options[0], "keepdims": True}
    span = x.high.max(**along) - x.high.min(**along) + np.abs(x.high).max(**along) * 2.0**-50
    note_infinite_choice(step, index.variance, span)

    def widened(own: Floats | None, of_x: Floats | None, doubt: Floats | None) -> Floats | None:
        if doubt is None:
            return own
        most = known(up(span + (0.0 if of_x is None else of_x.max(**along))))
        return np.broadcast_to(choose(doubt >= 1, most, or_zero(own)), found.high.shape)

    variance = found.variance
    if index.variance is not None:
        variance = or_zero(variance) + choose(index.variance > 0, np.fmin(span**2, VAST), 0.0)
    return found._replace(
        radius=widened(found.radius, x.radius, index.radius),
        reach=widened(found.reach, x.reach, index.reach),
        variance=variance,
    )


def _negate(_: Step, x: Value) -> Value:
    return x._replace(high=-x.high, low=None if x.low is None else -x.low)


def _abs(_: Step, x: Value) -> Value:
    """Sizes are no farther apart than their numbers."""
    low = None if x.low is None else choose(x.high < 0, -x.low, x.low)
    return x._replace(high=np.abs(x.high), low=low)


def _shift(_: Step, x: Value) -> Value:
    """The centre is one such number. No output depends on it, so its error counts for nothing."""
    return Value(finite_or_zero(x.high), x.low)


def _trial_update(step: Step, _: Noise, *arrays: Floats) -> Floats:
    return _update(step, [Value(array) for array in arrays]).high


RULES = {
    "view": Rule(
        lambda step, x: x.moved(lambda plane: _view(step, plane)), lambda step, _, x: _view(step, x)
    ),
    "update": Rule(lambda step, *values: _update(step, list(values)), _trial_update),
    "gather": Rule(_gather, lambda step, _, x, index: _taker(step, x, index)(x)),
    "negate": Rule(_negate, lambda _, __, x: -x),
    "abs": Rule(_abs, lambda _, __, x: np.abs(x)),
    "shift": Rule(_shift, lambda _, __, x: finite_or_zero(x)),
}
