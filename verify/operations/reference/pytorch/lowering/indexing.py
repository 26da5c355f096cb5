"""Operators that read, write and add up by index."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from verify.graph import formulas, tables
from verify.graph.nodes import Shape, contiguous
from verify.graph.symbols import Symbol, constant
from verify.operations.reference.pytorch.lowering.moves import moved
from verify.operations.reference.pytorch.lowering.table import (
    LOWERINGS,
    at_least_1d,
    defines,
    lowers,
    name_of,
    numbered,
    operand,
)
from verify.operations.reference.pytorch.tensors import values_of

if TYPE_CHECKING:
    from verify.operations.reference.pytorch.tracer import Tracer

_MEAN = 1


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


@lowers("nll_loss_forward")
def nll_loss(
    t: Tracer, x: Tensor, target: Tensor, weight: Any, reduction: int, ignore_index: int
) -> Any:
    """The usual case of PyTorch's decomposition, which takes a dozen operators."""
    if weight is not None or x.ndim != 2 or not x.numel() or t.is_traced(target):
        return NotImplemented
    labels, kind = values_of(target)[:, None], t.format_of(x.dtype)
    counts = labels != ignore_index
    picked = t(x).gather(constant(t.builder, labels * counts), 1)
    losses = -picked if counts.all() else constant(t.builder, counts).where(-picked, 0)
    total = constant(t.builder, counts.sum() if reduction else 0, kind)
    if not reduction:
        return losses, total
    return losses.sum(0).to(kind) / (total if reduction == _MEAN else 1), total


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
    reduce = "sum" if name_of(operator) == "scatter_add" else reduce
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
    elif reduce is None and t.is_traced(index) and _is_distinct(index, axis):  # As from a sort.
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


def _is_distinct(index: Tensor, axis: int) -> bool:
    return bool(index.reshape(index.shape or 1).sort(axis).values.diff(dim=axis).all())


def _reduced_by_index(
    t: Tracer,
    x: Tensor,
    dim: int,
    index: Tensor,
    terms: Symbol,
    reduce: str | None,
    include_self: bool,
) -> Symbol:
    targets = values_of(numbered(x).gather(dim, index)).reshape(-1).astype(np.int64)
    reduce = "prod" if reduce == "multiply" else reduce
    data, column = t(x).reshape(-1, 1), terms.reshape(-1, 1)
    return tables.scattered(data, targets, column, reduce, include_self)


def _places(t: Tracer, x: Tensor, indices: Sequence[Tensor | None]) -> Symbol | None:
    """The flat index of each element of x[indices], if there is one.

    Indices that depend on floats stay in the graph, so a near tie puts only its own elements in
    doubt. A mask decides the shape, so the trace holds only for this mask.
    """
    listed = {axis: own for axis, own in enumerate(indices) if own is not None}
    has_mask = any(own.dtype in (torch.bool, torch.uint8) for own in listed.values())
    free = {} if has_mask else {axis: own for axis, own in listed.items() if t.is_data(own)}
    rest = [
        own if own is None else torch.zeros_like(own) if axis in free else t.fixed(own)
        for axis, own in enumerate(indices)
    ]
    if not (starts := torch.ops.aten.index(numbered(x), rest)).numel():
        return None
    found, is_adjacent = (
        constant(t.builder, values_of(starts)),
        max(listed) - min(listed) < len(listed),
    )
    for axis, own in free.items():
        after = x.ndim - len(listed) - (min(listed) if is_adjacent else 0)
        index = t(own).reshape(*own.shape, *[1] * after)
        found = found + (index < 0).where(index + x.shape[axis], index) * math.prod(
            x.shape[axis + 1 :]
        )
    return found


@lowers("index", "_unsafe_index")
def index(t: Tracer, x: Tensor, indices: Sequence[Tensor | None]) -> Symbol | None:
    places = _places(t, x, indices)
    return places and t(x).reshape(-1).gather(places.reshape(-1), 0)


def _index_put(t: Tracer, given: dict[str, Any]) -> Symbol:
    if not given["accumulate"]:
        return moved(t, given, ("self", "values"))
    x = given["x"]
    if not (places := _places(t, x, given["indices"])):
        return t(x)
    terms = operand(t, given["values"])
    terms = terms.reshape(*terms.shape[max(terms.ndim - places.ndim, 0) :]).broadcast(places.shape)
    return t(x).reshape(-1).scatter_add(places.reshape(-1), terms.reshape(-1), 0)


LOWERINGS.update(dict.fromkeys(("index_put", "_index_put_impl", "_unsafe_index_put"), _index_put))


@defines("put")
def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    return x.reshape(-1).index_put((index.reshape(-1),), source.reshape(-1), accumulate)
