"""Operators that move numbers about, and those that add them up by index."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from verify.graph import formulas
from verify.graph.nodes import Shape, contiguous
from verify.graph.symbols import Symbol, constant
from verify.operations.reference.pytorch.lowering.table import (
    LOWERINGS,
    at_least_1d,
    lowers,
    operand,
)
from verify.operations.reference.pytorch.tensors import values_of

if TYPE_CHECKING:
    from verify.operations.reference.pytorch.tracer import Tracer


# These only move the elements of the named arguments, or put zeros in their place.
_MOVES = {
    **dict.fromkeys(("flip", "roll", "repeat", "tril", "triu", "take", "masked_select"), ("self",)),
    **dict.fromkeys(("im2col", "pixel_shuffle", "pixel_unshuffle", "channel_shuffle"), ("self",)),
    **dict.fromkeys(("diag_embed", "_unsafe_index", "index"), ("self",)),
    **{f"{kind}_pad{n}d": ("self",) for kind in ("reflection", "replication") for n in (1, 2, 3)},
    **{
        f"{kind}{n}d": ("self",)
        for kind in ("upsample_nearest", "_upsample_nearest_exact")
        for n in (1, 2, 3)
    },
    **dict.fromkeys(("masked_scatter", "index_copy"), ("self", "source")),
}


def _numbered(tensor: Tensor, start: int) -> Tensor:
    count, device = tensor.numel(), tensor.device
    return torch.arange(start, start + count, dtype=torch.float64, device=device).view(tensor.shape)


def _moved(t: Tracer, operator: Any, arguments: dict[str, Any], names: Sequence[str]) -> Symbol:
    """Runs the operator on the elements' own numbers, which shows where each one goes."""
    parts, given = [operand(t, 0).reshape(1)], {}
    for argument in operator._schema.arguments:
        given[argument.name] = value = arguments[argument.name]
        if argument.name not in names:
            pytree.tree_map_only(Tensor, t.fixed, value)
            continue
        given[argument.name] = _numbered(value, sum(part.node.size for part in parts))
        parts += [operand(t, value).reshape(-1)] if value.numel() else []
    by_place = [given.pop(own.name) for own in operator._schema.arguments if not own.kwarg_only]
    sources = values_of(operator(*by_place, **given)).reshape(-1)
    if sources.all() and len(parts) == 2:
        return parts[1].gather(constant(t.builder, sources - 1), 0)
    return formulas.concatenate(parts, 0).gather(constant(t.builder, sources), 0)


for _name, _names in _MOVES.items():
    LOWERINGS[_name] = lambda t, given, names=_names: _moved(t, given["operator"], given, names)  # type: ignore[misc]


@lowers("cat", "stack")
def cat(t: Tracer, operator: Any, tensors: Sequence[Tensor], dim: int) -> Symbol:
    parts = [operand(t, own) for own in tensors if own.numel()]
    if operator.overloadpacket.__name__ == "stack":
        dim %= t.result.ndim
        parts = [own.reshape(*own.shape[:dim], 1, *own.shape[dim:]) for own in parts]
    return formulas.concatenate(parts, dim)


@lowers("constant_pad_nd")
def pad(t: Tracer, x: Tensor, pad: Sequence[int], value: float) -> Symbol:
    ends = [*pad, *[0] * (2 * x.ndim - len(pad))]
    widths = list(zip(ends[::2], ends[1::2], strict=True))[::-1]
    kept = [n + min(a, 0) + min(b, 0) for n, (a, b) in zip(x.shape, widths, strict=True)]
    if min(kept, default=1) <= 0:
        return operand(t, value)
    found = t(x)
    for axis, (before, _) in enumerate(widths):
        found = found.narrow(axis, max(-before, 0), kept[axis])
    return formulas.padded(found, [(max(a, 0), max(b, 0)) for a, b in widths], operand(t, value))


def _written(t: Tracer, base: Symbol, view: Callable[[Tensor], Tensor], part: Tensor) -> Symbol:
    """With the part written into that view of it."""
    place = view(torch.empty(t.result.shape, device="meta"))
    if not place.numel():
        return base
    where = (
        operand(t, part).broadcast(tuple(place.shape)),
        int(place.storage_offset()),
        place.stride(),
    )
    return base.broadcast(tuple(t.result.shape)).update([where])


@lowers("select_scatter", "select_backward")
def select_scatter(
    t: Tracer, x: Any, dim: int, index: int, src: Any = None, grad_output: Any = None
) -> Symbol:
    base, part = (operand(t, 0), grad_output) if src is None else (t(x), src)
    return _written(t, base, lambda y: y.select(dim, index), part)


@lowers("slice_scatter", "slice_backward")
def slice_scatter(
    t: Tracer,
    x: Any,
    dim: int,
    start: Any,
    end: Any,
    step: int,
    src: Any = None,
    grad_output: Any = None,
) -> Symbol:
    base, part = (operand(t, 0), grad_output) if src is None else (t(x), src)
    return _written(t, base, lambda y: torch.ops.aten.slice(y, dim, start, end, step), part)


@lowers("diagonal_scatter")
def diagonal_scatter(
    t: Tracer, x: Tensor, src: Tensor, offset: int, dim1: int, dim2: int
) -> Symbol:
    return _written(t, t(x), lambda y: y.diagonal(offset, dim1, dim2), src)


def _cut_to(x: Symbol, shape: Shape, axis: int | None = None) -> Symbol:
    for at, length in enumerate(shape):
        x = x if at == axis else x.narrow(at, 0, length)
    return x


def _along(t: Tracer, index: Tensor, rank: int, dim: int) -> Symbol:
    return t(index).reshape(*(-1 if axis == dim % rank else 1 for axis in range(rank)))


@lowers("gather")
def gather(t: Tracer, x: Tensor, dim: int, index: Tensor) -> Symbol:
    data, places = at_least_1d(t(x)), at_least_1d(t(index))
    return _cut_to(data, places.shape, dim % data.ndim).gather(places, dim)


@lowers("index_select", "embedding")
def index_select(
    t: Tracer, x: Any, dim: int = 0, index: Any = None, weight: Any = None, indices: Any = None
) -> Symbol:
    data = at_least_1d(t(weight if x is None else x))
    return data.gather(_along(t, indices if index is None else index, data.ndim, dim), dim)


@lowers("index_add")
def index_add(
    t: Tracer, x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float
) -> Symbol:
    data = at_least_1d(t(x))
    if not index.numel():
        return data
    terms = at_least_1d(t(source)) * alpha
    return data.scatter_add(_along(t, index, data.ndim, dim), terms, dim)


@lowers("scatter", "scatter_add", "scatter_reduce")
def scatter(
    t: Tracer,
    operator: Any,
    x: Tensor,
    dim: int,
    index: Tensor,
    src: Any = None,
    value: Any = None,
    reduce: str | None = None,
    include_self: bool = True,
) -> Symbol:
    whole = at_least_1d(t(x))
    if not index.numel():
        return whole
    places, axis = at_least_1d(t(index)), dim % whole.ndim
    terms = (
        operand(t, value).broadcast(places.shape)
        if src is None
        else _cut_to(at_least_1d(t(src)), places.shape)
    )
    data = _cut_to(whole, places.shape, axis)
    none = constant(t.builder, 0).broadcast(data.shape)
    counts = none.scatter_add(places, constant(t.builder, 1).broadcast(places.shape), axis)
    reduce = "sum" if operator.overloadpacket.__name__ == "scatter_add" else reduce
    if reduce in ("sum", "add", "mean"):
        found = (data if include_self else (counts > 0).where(0, data)).scatter_add(
            places, terms, axis
        )
        found = (
            found / (counts + int(include_self)).maximum(1).to(data.kind)
            if reduce == "mean"
            else found
        )
    elif reduce is None and src is None:
        found = (counts > 0).where(operand(t, value), data)
    elif reduce is None and t.is_traced(index):  # As from a sort, so no index comes twice.
        source = none.scatter_add(
            places,
            formulas.along(places, axis, range(places.shape[axis])).broadcast(places.shape),
            axis,
        )
        found = (counts > 0).where(terms.gather(source, axis), data)
    else:
        return _reduced_by_index(t, x, dim, t.fixed(index), terms, reduce, include_self)
    return (
        found if found.shape == whole.shape else whole.update([(found, 0, contiguous(whole.shape))])
    )


def _reduced_by_index(
    t: Tracer,
    x: Tensor,
    dim: int,
    index: Tensor,
    terms: Symbol,
    reduce: str | None,
    include_self: bool,
) -> Symbol:
    """Each place's terms are gathered into a row. With no reduction the last one stays."""
    targets = values_of(_numbered(x, 0).gather(dim, index)).reshape(-1).astype(np.int64)
    order, counts = np.argsort(targets, kind="stable"), np.bincount(targets, minlength=x.numel())
    data, ends = t(x).reshape(-1, 1), np.cumsum(counts)[:, None]
    back = np.arange(counts.max() if reduce else 1)
    table = constant(t.builder, order[np.maximum(ends - 1 - back, 0)].reshape(-1))
    rows = terms.reshape(-1).gather(table, 0).reshape(len(counts), -1)
    is_term, is_hit = (
        constant(t.builder, back < counts[:, None]),
        constant(t.builder, counts[:, None] > 0),
    )
    if reduce is None:
        return is_hit.where(rows, data)
    if reduce in ("prod", "multiply"):
        found = formulas.product(is_term.where(rows, 1), 1)
        return is_hit.where(found * data if include_self else found, data)
    sign = 1 if reduce == "amax" else -1
    found = is_term.where(rows * sign, -math.inf).max(1)
    return is_hit.where((found.maximum(data * sign) if include_self else found) * sign, data)


def _index_put(t: Tracer, given: dict[str, Any]) -> Symbol:
    if not given["accumulate"]:
        return _moved(t, given["operator"], given, ("self", "values"))
    x, indices = given["x"], pytree.tree_map_only(Tensor, t.fixed, given["indices"])
    targets = torch.ops.aten.index(_numbered(x, 0), indices)
    if not targets.numel():
        return t(x)
    terms = operand(t, given["values"])
    terms = terms.reshape(*terms.shape[max(terms.ndim - targets.ndim, 0) :]).broadcast(
        tuple(targets.shape)
    )
    places = constant(t.builder, values_of(targets).reshape(-1))
    return t(x).reshape(-1).scatter_add(places, terms.reshape(-1), 0)


LOWERINGS.update(dict.fromkeys(("index_put", "_index_put_impl", "_unsafe_index_put"), _index_put))
