"""Reductions, scans, windows and sorting."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from verify.errors import InputError
from verify.graph import formulas, tables
from verify.graph.nodes import Shape
from verify.graph.symbols import Symbol
from verify.numerics.formats import INTEGER
from verify.operations.reference.jax.lowering.table import lowers

if TYPE_CHECKING:
    from verify.operations.reference.jax.interpreter import Interpreter

_SCANS: dict[str, Callable[[Symbol, Symbol], Symbol]] = {
    "cumprod": Symbol.__mul__,
    "cummax": Symbol.maximum,
    "cummin": Symbol.minimum,
    "cumlogsumexp": formulas.logaddexp,
}


@lowers("reduce_sum")
def reduce_sum(t: Interpreter, x: Symbol, *, axes: Shape) -> Symbol:
    return x.sum(*axes)


@lowers("reduce_max", "reduce_or")
def reduce_max(t: Interpreter, x: Symbol, *, axes: Shape) -> Any:
    is_of_bits = t.equation.primitive.name == "reduce_or" and t.result.dtype != bool
    return NotImplemented if is_of_bits else x.max(*axes)


@lowers("reduce_min", "reduce_and")
def reduce_min(t: Interpreter, x: Symbol, *, axes: Shape) -> Any:
    is_of_bits = t.equation.primitive.name == "reduce_and" and t.result.dtype != bool
    return NotImplemented if is_of_bits else -(-x).max(*axes)


@lowers("reduce_prod")
def reduce_prod(t: Interpreter, x: Symbol, *, axes: Shape) -> Symbol:
    for axis in axes:
        x = formulas.product(x, axis)
    return x


@lowers("argmax", "argmin")
def argmax(t: Interpreter, x: Symbol, *, axes: Shape) -> Symbol:
    return formulas.argmax(x if t.equation.primitive.name == "argmax" else -x, *axes)


@lowers("cumsum", *_SCANS)
def running(t: Interpreter, x: Symbol, *, axis: int, reverse: bool) -> Symbol:
    name, x = t.equation.primitive.name, formulas.flip(x, axis) if reverse else x
    found = x.cumsum(axis) if name == "cumsum" else formulas.running(_SCANS[name], x, axis)
    return formulas.flip(found, axis) if reverse else found


@lowers("sort")
def sort(
    t: Interpreter, key: Symbol, *others: Symbol, dimension: int, is_stable: bool, num_keys: int
) -> list[Symbol]:
    if num_keys > 1:
        raise InputError("a sort by several keys is not covered")
    values, order = formulas.sort(key, dimension, False, is_stable)
    return [values, *(_in_order(own, order, dimension) for own in others)]


def _in_order(x: Symbol, order: Symbol, axis: int) -> Symbol:
    """An argsort's indices stay a formula of the order, so that ties can be judged."""
    if (known := x.known) is not None and x.kind is INTEGER:
        rows, counts = np.moveaxis(known, axis, -1), np.arange(x.shape[axis])
        if (rows == counts).all():
            return order
        if (rows == counts[::-1]).all():
            return x.shape[axis] - 1 - order
    return x.gather(order, axis)


@lowers("top_k")
def top_k(t: Interpreter, x: Symbol, *, k: int, axis: int = -1) -> list[Symbol]:
    return [own.narrow(axis, 0, k) for own in formulas.sort(x, axis, True, False)]


def _spans(shape: Shape, counts: Shape, options: Any) -> tuple[list[int], list[Any]]:
    """An order of the axes with those last that windows move along, and each one's positions."""
    ones, spans = (1,) * len(shape), {}
    for axis, (length, count) in enumerate(zip(shape, counts, strict=True)):
        size, step, gap, spread = (
            options.get(name, ones)[axis]
            for name in ("window_dimensions", "window_strides", "window_dilation", "base_dilation")
        )
        at = np.arange(count)[:, None] * step - options["padding"][axis][0] + np.arange(size) * gap
        span = np.where(at % spread, -1, at // spread)
        if not np.array_equal(span, np.arange(length)[:, None]):
            spans[axis] = span
    spans = spans or {0: np.arange(shape[0])[:, None]}
    return [*(axis for axis in range(len(shape)) if axis not in spans), *spans], [*spans.values()]


def _unpermuted(x: Symbol, shape: Shape, order: Sequence[int]) -> Symbol:
    return x.reshape(*(shape[axis] for axis in order)).permute(*map(order.index, range(len(order))))


@lowers("reduce_window_sum", "reduce_window_max", "reduce_window_min")
def reduce_window(t: Interpreter, x: Symbol) -> Any:
    name, shape = t.equation.primitive.name, t.result.shape
    if t.kind is INTEGER and not name.endswith("sum"):
        return NotImplemented
    order, spans = _spans(x.shape, shape, t.equation.params)
    if name.endswith("sum"):
        found = tables.windows(x.permute(*order), spans, 0)[0].sum(2)
    else:
        sign = 1 if name.endswith("max") else -1
        found = tables.windows(x.permute(*order) * sign, spans, -math.inf)[0].max(2) * sign
    return _unpermuted(found, shape, order)


@lowers("select_and_scatter_add")
def pooling_gradient(t: Interpreter, terms: Symbol, x: Symbol, *, select_prim: Any) -> Symbol:
    order, spans = _spans(x.shape, terms.shape, t.equation.params)
    signed = x.permute(*order) * {"ge": 1, "le": -1}[select_prim.name]
    windows, places, is_inside = tables.windows(signed, spans, -math.inf)
    spread = is_inside.where(tables.at_the_largest(windows, terms.permute(*order)), 0)
    return _unpermuted(tables.folded(spread, places, signed.shape[-len(spans) :]), x.shape, order)
