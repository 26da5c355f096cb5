"""New arrays, copies, and functions that move numbers about."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib import stride_tricks
from numpy.lib.array_utils import normalize_axis_index

from verify.errors import InputError
from verify.graph import formulas
from verify.graph.symbols import Symbol, constant
from verify.numerics.formats import INTEGER
from verify.operations.reference.arrays.copies import Array, format_of
from verify.operations.reference.numpy.lowering.table import defines, lowers
from verify.operations.reference.numpy.traced import Traced, plain, traced_in
from verify.operations.reference.refusals import lowering

if TYPE_CHECKING:
    from verify.operations.reference.numpy.tracer import Tracer

# These only move the elements of their first argument, or put zeros in their place.
_MOVES = (
    *(np.transpose, np.matrix_transpose, np.swapaxes, np.moveaxis, np.rollaxis, np.real),
    *(np.squeeze, np.expand_dims, np.reshape, np.ravel, np.broadcast_to, np.diagonal),
    *(np.flip, np.fliplr, np.flipud, np.rot90, np.roll, np.tile, np.repeat, np.delete),
    *(np.tril, np.triu, np.diag, np.diagflat),
    *(np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit, np.unstack),
    *(np.hstack, np.vstack, np.dstack, np.column_stack, np.block),
    *(stride_tricks.sliding_window_view, stride_tricks.as_strided),
)
_EACH = (np.atleast_1d, np.atleast_2d, np.atleast_3d, np.broadcast_arrays, np.meshgrid)


@defines(np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.isscalar, np.issubdtype)
@defines(np.iscomplexobj, np.isrealobj, np.may_share_memory, np.shares_memory)
def fact(t: Tracer, *args: Any, function: Any, **kwargs: Any) -> Any:
    return function(*plain(args), **plain(kwargs))


@defines(np.zeros_like, np.ones_like, np.empty_like, np.empty)
def blank(t: Tracer, *args: Any, function: Any, **kwargs: Any) -> Any:
    """Whatever reads memory that was never written has no truth."""
    real = function(*plain(args), **plain(kwargs))
    if function in (np.empty, np.empty_like):
        real[...] = 0 if format_of(real) is INTEGER else math.nan
    return t.taken(real)


@defines(np.full, np.full_like)
def full(t: Tracer, like: Any, fill_value: Any, *args: Any, function: Any, **kwargs: Any) -> Any:
    found = t.taken(function(*plain((like, fill_value, *args)), **kwargs))
    found[...] = fill_value
    return found


@defines(np.arange)
def arange(t: Tracer, *args: Any, **kwargs: Any) -> Any:
    """Its length depends on its arguments."""
    y = np.arange(*t.fixed(args), **t.fixed(kwargs))
    if format_of(y) is INTEGER or not y.size:
        return t.taken(y)
    given = dict(zip(("start", "stop", "step"), args, strict=False)) | kwargs
    start = t(given.get("start", 0) if "stop" in given else 0, y.dtype)
    step = t(given.get("step") or 1, y.dtype)
    return t.made(y, start + step * constant(t.builder, np.arange(y.size), start.kind))


@lowers(np.linspace)
def linspace(
    t: Tracer,
    y: Array,
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: Any = None,
) -> Any:
    if y.ndim > 1 or format_of(y) is INTEGER:
        return NotImplemented
    a, b = t(start, y.dtype), t(stop, y.dtype)
    return a + (b - a) * (constant(t.builder, np.arange(num), a.kind) / max(num - endpoint, 1))


@lowers(np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray)
@lowers(np.copy, np.astype, np.require)
def copied(t: Tracer, y: Array, x: Any, *args: Any, **kwargs: Any) -> Symbol:
    if type(x) not in (list, tuple):
        return t(x, y.dtype)
    if not traced_in(x):
        return constant(t.builder, np.array(x, np.float64))
    return formulas.concatenate([t(own, y.dtype).reshape(-1) for own in _parts(x)], 0)


def _parts(tree: Any) -> list[Any]:
    return [x for own in tree for x in _parts(own)] if type(tree) in (list, tuple) else [tree]


@lowers(np.concatenate)
def concatenate(
    t: Tracer, y: Array, arrays: Any, axis: int | None = 0, *, dtype: Any = None
) -> Symbol:
    parts = [t(own, y.dtype) for own in arrays if np.size(plain(own))]
    return formulas.concatenate(
        [x.reshape(-1) for x in parts] if axis is None else parts, axis or 0
    )


@lowers(np.stack)
def stack(t: Tracer, y: Array, arrays: Any, axis: int = 0, *, dtype: Any = None) -> Symbol:
    return formulas.stacked([t(own, y.dtype) for own in arrays], axis)


@defines(np.append)
def append(t: Tracer, arr: Any, values: Any, axis: int | None = None) -> Any:
    return t.apply(np.concatenate, ((arr, values), axis), {})


def moved(t: Tracer, move: Callable[[Any], Any], data: Any) -> Any:
    """Runs it on the elements' own numbers too, which shows where each one goes."""
    real, operands = move(plain(data)), traced_in(data)
    results = list(real) if type(real) in (list, tuple) else [real]
    found = [t.viewed(own, operands) if np.size(own) else t.taken(own) for own in results]
    if not (t.is_traced(data) or any(format_of(own) is not INTEGER for own in results)):
        return t.taken(real, operands)
    if any(own is None for own in found):
        parts = list[Any]()

        def numbered(x: Any) -> Any:
            if type(x) in (list, tuple):
                return type(x)(map(numbered, x))
            start, own = 1 + sum(np.size(plain(part)) for part in parts), np.asarray(plain(x))
            parts.append(x)
            numbers = np.empty_like(own, np.int64)  # With its order in memory.
            numbers[...] = np.arange(start, start + own.size).reshape(own.shape)
            return numbers

        sources = move(numbered(data))
        for at, numbers in enumerate(sources if type(real) in (list, tuple) else [sources]):
            if found[at] is None:
                with lowering():
                    value = _gathered(t, parts, np.ravel(numbers), results[at].dtype)
                found[at] = t.made(results[at], value)
    return type(real)(found) if type(real) in (list, tuple) else found[0]


def _gathered(t: Tracer, parts: Sequence[Any], numbers: Array, dtype: Any) -> Symbol:
    """Number 0 is a zero, and the parts' elements follow."""
    vectors = [t(own, dtype).reshape(-1) for own in parts if np.size(plain(own))]
    if not numbers.all():
        vectors, numbers = [constant(t.builder, [0]), *vectors], numbers + 1
    whole = formulas.concatenate(vectors, 0)
    is_in_order = np.array_equal(numbers, np.arange(1, whole.node.size + 1))
    return whole if is_in_order else whole.gather(constant(t.builder, numbers - 1), 0)


@defines(*_MOVES)
def move(t: Tracer, x: Any, *args: Any, function: Any, **kwargs: Any) -> Any:
    args, kwargs = t.fixed((args, kwargs))
    if function is stride_tricks.as_strided and type(x) is not Traced:
        return function(x, *args, **kwargs)
    return moved(t, lambda own: function(own, *args, **kwargs), x)


@defines(*_EACH)
def move_each(t: Tracer, *arrays: Any, function: Any, **kwargs: Any) -> Any:
    return moved(t, lambda own: function(*own, **kwargs), arrays)


@defines(np.pad)
def pad(
    t: Tracer, array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0
) -> Any:
    widths = t.fixed(pad_width)
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return moved(t, lambda own: np.pad(own, widths, mode), array)  # type: ignore[call-overload]
    if mode != "constant" or np.ndim(plain(constant_values)):
        raise InputError("only one constant, an edge, a reflection and a wrap are covered")
    found = t.taken(np.zeros_like(np.pad(plain(array), widths)))
    found[...] = constant_values
    starts = np.broadcast_to(widths, (found.ndim, 2))[:, 0]
    found[tuple(slice(at, at + n) for at, n in zip(starts, np.shape(array), strict=True))] = array
    return found


@defines(np.diff)
def diff(t: Tracer, a: Any, n: int = 1, axis: int = -1) -> Any:
    a = t.apply(np.asarray, (a,), {})
    before = (slice(None),) * normalize_axis_index(axis, a.ndim)
    for _ in range(n):
        later, earlier = a[(*before, slice(1, None))], a[(*before, slice(-1))]
        a = later != earlier if a.dtype == bool else later - earlier
    return a
