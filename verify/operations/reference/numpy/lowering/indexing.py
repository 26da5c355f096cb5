"""Reading, writing and adding up by index."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from verify.errors import InputError
from verify.graph import formulas, tables
from verify.graph.nodes import Shape
from verify.graph.symbols import Symbol, constant
from verify.numerics.formats import INTEGER
from verify.operations.reference.arrays.copies import Array, format_of
from verify.operations.reference.numpy.lowering.table import defines, lowers
from verify.operations.reference.numpy.traced import Traced, plain
from verify.operations.reference.refusals import lowering

if TYPE_CHECKING:
    from verify.operations.reference.numpy.tracer import Tracer

_AT = {np.multiply.at: "prod", np.maximum.at: "amax", np.minimum.at: "amin"}


def _key(key: Any) -> tuple[Any, ...]:
    return key if type(key) is tuple else (key,)


def _is_basic(key: Sequence[Any]) -> bool:
    kinds = (int, np.integer, slice, type(None), type(...))
    return all(isinstance(own, kinds) and type(own) is not bool for own in key)


def _axes_taken(index: Any) -> int:
    if index is None or index is ... or isinstance(index, slice):
        return int(isinstance(index, slice))
    return own.ndim if (own := np.asarray(index)).dtype == bool else 1


def _places(t: Tracer, shape: Shape, key: tuple[Any, ...]) -> Symbol:
    """The flat index of each element of x[key].

    Indices that depend on floats stay in the graph, so a near tie puts only its own elements in
    doubt. A mask decides the shape, so the trace holds only for this mask.
    """
    free = [
        at for at, x in enumerate(key) if type(x) is Traced and x.dtype != bool and t.is_data(x)
    ]
    rest = [np.zeros(x.shape, int) if at in free else t.fixed(x) for at, x in enumerate(key)]
    found = constant(t.builder, np.arange(math.prod(shape)).reshape(shape)[tuple(rest)])
    for at in free:
        counts = list(map(_axes_taken, rest))
        is_from_end = any(own is ... for own in rest[:at])
        axis = len(shape) - sum(counts[at:]) if is_from_end else sum(counts[:at])
        # Indexing a count along that axis shows which index each element goes by.
        numbers = np.arange(key[at].size)
        lengths = (*shape[:axis], len(numbers), *shape[axis + 1 :])
        counted = np.broadcast_to(numbers.reshape(-1, *[1] * (len(shape) - axis - 1)), lengths)
        which = counted[(*rest[:at], numbers.reshape(key[at].shape), *rest[at + 1 :])]
        index = t(key[at]).reshape(-1).gather(constant(t.builder, np.ravel(which)), 0)
        index = (index < 0).where(index + shape[axis], index)
        found = found + index.reshape(*found.shape) * math.prod(shape[axis + 1 :])
    return found


@defines(operator.getitem)
def getitem(t: Tracer, x: Traced, key: Any) -> Any:
    key = _key(key)
    if _is_basic(plain(key)) and not t.is_traced(key):
        view = Traced(t, x.array[_with_ellipsis(plain(key))], x.memory, False)
        real = x.array[plain(key)]
        if isinstance(real, np.ndarray) or not t.has_scalars:
            return view
        return t.made(real, t(view) if t.is_traced(view) else None)
    if _is_basic(plain(key)) and np.ndim(x.array[plain(key)]):  # A view, as by an argmax.
        return x[t.fixed(key)]
    real = x.array[plain(key)]
    if not (np.size(real) and (t.is_traced(x) or any(map(t.is_data, key)))):
        t.fixed(key)
        return t.taken(real)
    # Whole rows, as of an embedding, need no table of their elements.
    cut = x.ndim if any(own is ... for own in key) else sum(map(_axes_taken, plain(key)))
    with lowering():
        rows = t(x).reshape(math.prod(x.shape[:cut]), -1)
        return t.made(real, rows.gather(_places(t, x.shape[:cut], key).reshape(-1, 1), 0))


def _with_ellipsis(key: tuple[Any, ...]) -> tuple[Any, ...]:
    """So that even one element comes as a view."""
    return key if any(own is ... for own in key) else (*key, ...)


@defines(operator.setitem)
def setitem(t: Tracer, x: Traced, key: Any, value: Any) -> None:
    key, x.memory.is_written = _key(key), True
    is_mask = len(key) == 1 and type(key[0]) is Traced and key[0].dtype == bool
    if is_mask and t.is_data(key[0]) and not np.ndim(plain(value)):
        mask = key[0][(..., *[None] * (x.ndim - key[0].ndim))]
        real = x.array.copy()
        real[plain(key)] = plain(value)
        x[...] = t.made(real, t(mask).where(t(value, x.dtype), t(x)))
        return
    key = t.fixed(key)
    is_traced = t.is_traced((x, value)) or format_of(x) is not INTEGER
    if not (is_traced and np.size(x.array[key])):
        x.plain[key] = plain(value)
        return
    with lowering():
        target, new = x, t(value, x.dtype)
        if _is_basic(key):
            target = Traced(t, x.array[_with_ellipsis(key)], x.memory, False)
            new = new.reshape(*new.shape[max(new.ndim - target.ndim, 0) :])
        else:
            old = t(x).reshape(-1)
    x.plain[key] = plain(value)
    if not _is_basic(key):
        sources = np.arange(x.size).reshape(x.shape)
        sources[key] = x.size + np.arange(new.node.size).reshape(new.shape)
        both = formulas.concatenate([old, new.reshape(-1)], 0)
        new = both.gather(constant(t.builder, sources.ravel()), 0)
    t.write(target, new)


@defines(np.copyto)
def copyto(t: Tracer, dst: Any, src: Any, *, where: Any = True) -> None:
    dst[...] = src if where is True else t.apply(np.where, (where, src, dst), {})


@defines(np.fill_diagonal)
def fill_diagonal(t: Tracer, a: Any, val: Any) -> None:
    a[(np.arange(min(a.shape)),) * a.ndim] = val


def _along(shape: Shape, indices: Any, axis: int) -> tuple[Any, ...]:
    key = list[Any](np.indices(shape, sparse=True))
    key[axis] = indices
    return tuple(key)


@lowers(np.take_along_axis)
def take_along_axis(t: Tracer, y: Array, arr: Any, indices: Any, axis: int | None = -1) -> Symbol:
    x, index = t(arr).reshape(-1) if axis is None else t(arr), t(indices)
    if (plain(indices) < 0).any() or t.is_data(indices):
        index = (index < 0).where(index + x.shape[axis or 0], index)
    return x.gather(index, axis or 0)


@defines(np.put_along_axis)
def put_along_axis(t: Tracer, arr: Any, indices: Any, values: Any, axis: int) -> None:
    arr[_along(arr.shape, indices, axis)] = values


@defines(np.take)
def take(t: Tracer, a: Any, indices: Any, axis: int | None = None) -> Any:
    a, indices = (t.apply(np.asarray, (own,), {}) for own in (a, indices))
    before = () if axis is None else (slice(None),) * normalize_axis_index(axis, a.ndim)
    return (a.ravel() if axis is None else a)[(*before, indices.astype(np.intp))]


@defines(np.add.at, np.subtract.at, *_AT)
def at(t: Tracer, x: Any, key: Any, values: Any, *, function: Any) -> None:
    if type(x) is not Traced or x.dtype == bool:
        raise InputError("its first argument must be an array of numbers that the reference made")
    key, real = _key(key), x.array.copy()
    function(real, plain(key), plain(values))
    is_traced = t.is_traced((x, key, values))
    if not (is_traced and (shape := np.shape(real[plain(key)])).count(0) == 0):
        x[...] = real if not t.is_traced(x) else x
        t.fixed(key)
        return
    with lowering():
        data, terms = t(x).reshape(-1, 1), t(values, x.dtype).broadcast(shape).reshape(-1, 1)
        if function in _AT:
            targets = np.ravel(np.arange(x.size).reshape(x.shape)[t.fixed(key)])
            found = tables.scattered(data, targets, terms, _AT[function])
        else:
            signed = terms if function.__self__ is np.add else -terms
            found = data.scatter_add(_places(t, x.shape, key).reshape(-1, 1), signed, 0)
        t.keep_in_range(found, x.dtype)
    x[...] = t.made(real, found)


@lowers(np.bincount)
def bincount(t: Tracer, y: Array, x: Any, weights: Any = None, minlength: int = 0) -> Any:
    """Its length depends on the indices."""
    if weights is None:
        return NotImplemented
    zeros = t(0, y.dtype).broadcast(y.shape)
    return zeros.scatter_add(t(t.fixed(x)), t(weights, y.dtype), 0)
