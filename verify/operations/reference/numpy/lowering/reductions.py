"""Reductions, scans, softmax and sorting."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from scipy import special

from verify.graph import formulas
from verify.graph.nodes import Shape
from verify.graph.symbols import Symbol
from verify.numerics.formats import INTEGER
from verify.operations.reference.arrays.copies import Array, format_of
from verify.operations.reference.numpy.lowering.table import LOWERINGS, defines, lowers

if TYPE_CHECKING:
    from verify.operations.reference.numpy.tracer import Tracer


def _product(x: Symbol, *axes: int) -> Symbol:
    return functools.reduce(formulas.product, axes, x)


def _least(x: Symbol, *axes: int) -> Symbol:
    return -(-x).max(*axes)


# For each ufunc: its formula along axes, that for two operands, and what changes nothing.
_REDUCTIONS: dict[Any, tuple[Callable[..., Symbol], Callable[..., Symbol], float]] = {
    np.add: (Symbol.sum, operator.add, 0),
    np.multiply: (_product, operator.mul, 1),
    np.maximum: (Symbol.max, Symbol.maximum, -math.inf),
    np.minimum: (_least, Symbol.minimum, math.inf),
    np.logical_or: (Symbol.max, Symbol.maximum, 0),
    np.logical_and: (_least, Symbol.minimum, 1),
    np.logaddexp: (formulas.logsumexp, formulas.logaddexp, -math.inf),
}
_NAMED = {
    np.sum: np.add,
    np.prod: np.multiply,
    np.any: np.logical_or,
    np.all: np.logical_and,
    np.max: np.maximum,
    np.amax: np.maximum,
    np.min: np.minimum,
    np.amin: np.minimum,
}


def _axes(x: Symbol, axis: Any) -> Shape:
    return normalize_axis_tuple(range(x.ndim) if axis is None or not x.ndim else axis, x.ndim)


def _reduce(
    ufunc: np.ufunc,
    default: int | None,
    t: Tracer,
    y: Array,
    a: Any,
    axis: Any = ...,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Symbol:
    along, combine, neutral = _REDUCTIONS[
        np.logical_or if ufunc is np.add and y.dtype == bool else ufunc
    ]
    x = t(a, y.dtype)
    x = x if where is True else t(where).where(x, neutral)
    found = along(x, *_axes(x, default if axis is ... else axis))
    found = found if initial is None else combine(found, t(initial, y.dtype))
    if ufunc is np.multiply or y.itemsize < 8:
        t.keep_in_range(found, y.dtype)
    return found


def _accumulate(
    ufunc: np.ufunc,
    default: int | None,
    t: Tracer,
    y: Array,
    a: Any,
    axis: Any = ...,
    dtype: Any = None,
) -> Any:
    if y.dtype == bool and ufunc is np.add:
        return NotImplemented
    x, axis = t(a, y.dtype).reshape(*y.shape), (default if axis is ... else axis) or 0
    found = x.cumsum(axis) if ufunc is np.add else formulas.running(_REDUCTIONS[ufunc][1], x, axis)
    if ufunc is np.multiply or y.itemsize < 8:
        t.keep_in_range(found, y.dtype)
    return found


for _ufunc in _REDUCTIONS:
    LOWERINGS[_ufunc.reduce] = functools.partial(_reduce, _ufunc, 0)
    LOWERINGS[_ufunc.accumulate] = functools.partial(_accumulate, _ufunc, 0)
LOWERINGS.update({k: functools.partial(_reduce, ufunc, None) for k, ufunc in _NAMED.items()})
LOWERINGS[np.cumsum] = functools.partial(_accumulate, np.add, None)
LOWERINGS[np.cumprod] = functools.partial(_accumulate, np.multiply, None)


@lowers(np.mean)
def mean(
    t: Tracer, y: Array, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
) -> Any:
    x = t(a, y.dtype)
    return NotImplemented if format_of(y) is INTEGER else formulas.mean(x, *_axes(x, axis))


@lowers(np.var)
def var(
    t: Tracer,
    y: Array,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    correction: float = 0,
) -> Any:
    """NumPy stores each step in the array's type."""
    if (kind := t.recording.kind(y.dtype)) is INTEGER:
        return NotImplemented
    axes = _axes(x := t(a, y.dtype), axis)
    centred = (x - formulas.mean(x, *axes).to(kind)).to(kind)
    total = (centred * centred).to(kind).sum(*axes).to(kind)
    return total / max(x.node.size // total.node.size - ddof - correction, 0)


@lowers(np.std)
def std(t: Tracer, y: Array, *args: Any, **kwargs: Any) -> Any:
    found = var(t, y, *args, **kwargs)
    return found if found is NotImplemented else found.function("sqrt")


@lowers(np.linalg.norm)
def norm(
    t: Tracer, y: Array, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False
) -> Any:
    axes, kind = _axes(terms := t(x, y.dtype), axis), t.recording.kind(y.dtype)
    if ord in (None, "fro") or (ord, len(axes)) == (2, 1):
        return (terms * terms).to(kind).sum(*axes).to(kind).function("sqrt")
    if ord not in (1, math.inf):
        return NotImplemented
    if len(axes) == 2:
        summed, other = axes if ord == 1 else axes[::-1]
        return abs(terms).sum(summed).max(other)
    return abs(terms).sum(*axes) if ord == 1 else abs(terms).max(*axes)


@defines(np.count_nonzero)
def count_nonzero(t: Tracer, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(np.not_equal(a, 0), axis, keepdims=keepdims)


@defines(np.trace)
def trace(t: Tracer, a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1)


def _flat(t: Tracer, a: Any, axis: int | None) -> tuple[Symbol, int]:
    return (t(a).reshape(-1), 0) if axis is None else (t(a), axis)


@lowers(np.argmax)
def argmax(
    t: Tracer, y: Array, a: Any, axis: int | None = None, *, keepdims: bool = False
) -> Symbol:
    return formulas.argmax(*_flat(t, a, axis))


@lowers(np.argmin)
def argmin(
    t: Tracer, y: Array, a: Any, axis: int | None = None, *, keepdims: bool = False
) -> Symbol:
    x, axis = _flat(t, a, axis)
    return formulas.argmax(-x, axis)


@lowers(np.sort)
def sort(
    t: Tracer, y: Array, a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None
) -> Symbol:
    return formulas.sort(*_flat(t, a, axis), False, False)[0]


@lowers(np.argsort)
def argsort(
    t: Tracer, y: Array, a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None
) -> Symbol:
    return formulas.sort(
        *_flat(t, a, axis), False, bool(stable) or kind in ("stable", "mergesort")
    )[1]


@lowers(np.median)
def median(t: Tracer, y: Array, a: Any, axis: Any = None, *, keepdims: bool = False) -> Symbol:
    """The sort puts NaN last."""
    x, axis, _ = _merged(t, y, a, axis)
    ranked, count = formulas.sort(x, axis, False, False)[0], x.shape[axis]
    middle, last = (
        ranked.narrow(axis, (count - 1) // 2, 2 - count % 2),
        ranked.narrow(axis, count - 1, 1),
    )
    return last.isnan().where(last, formulas.mean(middle, axis))


def _softmax(
    formula: Callable[[Symbol, int], Symbol], t: Tracer, y: Array, x: Any, axis: Any = None
) -> Symbol:
    terms, axis, order = _merged(t, y, x, axis)
    found = formula(terms, axis).reshape(*(y.shape[own] for own in order))
    return found.permute(*map(order.index, range(y.ndim)))


LOWERINGS[special.softmax] = functools.partial(_softmax, formulas.softmax)
LOWERINGS[special.log_softmax] = functools.partial(_softmax, formulas.log_softmax)


def _merged(t: Tracer, y: Array, a: Any, axis: Any) -> tuple[Symbol, int, list[int]]:
    """As floats, with those axes made one. Also gives that one, and the old axes' new order."""
    axes = _axes(x := t(a).to(t.recording.kind(y.dtype)), axis)
    if len(axes) == 1:
        return x, axes[0], list(range(x.ndim))
    kept = [own for own in range(x.ndim) if own not in axes]
    merged = x.permute(*kept, *axes).reshape(*(x.shape[own] for own in kept), -1)
    return merged, len(kept), [*kept, *axes]


@lowers(special.logsumexp)
def logsumexp(t: Tracer, y: Array, a: Any, axis: Any = None, *, keepdims: bool = False) -> Symbol:
    x = t(a, y.dtype)
    return formulas.logsumexp(x, *_axes(x, axis))
