"""Primitives that move numbers about."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from verify.graph import formulas
from verify.graph.nodes import Shape, contiguous
from verify.graph.symbols import Symbol
from verify.operations.reference.jax.lowering.table import lowers

if TYPE_CHECKING:
    from verify.operations.reference.jax.interpreter import Interpreter, Value


@lowers("reshape", "squeeze")
def reshape(t: Interpreter, x: Symbol, *, new_sizes: Any = None, dimensions: Any = None) -> Symbol:
    return x if new_sizes is None or dimensions is None else x.permute(*dimensions)


@lowers("transpose")
def transpose(t: Interpreter, x: Symbol, *, permutation: Shape) -> Symbol:
    return x.permute(*permutation)


@lowers("broadcast_in_dim")
def broadcast(t: Interpreter, x: Symbol, *, shape: Shape, broadcast_dimensions: Shape) -> Symbol:
    lengths = dict(zip(broadcast_dimensions, x.shape, strict=True))
    x = x.permute(*sorted(range(x.ndim), key=broadcast_dimensions.__getitem__))
    return x.reshape(*(lengths.get(axis, 1) for axis in range(len(shape))))


@lowers("tile")
def tile(t: Interpreter, x: Symbol, *, reps: Shape) -> Symbol:
    pairs = list(zip(map(int, reps), x.shape, strict=True))
    spread = x.reshape(*(n for _, length in pairs for n in (1, length)))
    return spread.broadcast(tuple(n for pair in pairs for n in pair))


@lowers("rev")
def rev(t: Interpreter, x: Symbol, *, dimensions: Shape) -> Symbol:
    for axis in dimensions:
        x = formulas.flip(x, axis)
    return x


@lowers("slice")
def slice_(t: Interpreter, x: Symbol, *, start_indices: Shape, strides: Shape | None) -> Symbol:
    for axis, (start, length) in enumerate(zip(start_indices, t.result.shape, strict=True)):
        x = x.narrow(axis, int(start), length, int(strides[axis]) if strides else 1)
    return x


@lowers("split", "unstack")
def split(t: Interpreter, x: Symbol, *, axis: int, sizes: Any = None) -> list[Symbol | None]:
    lengths = [1] * x.shape[axis] if sizes is None else list(map(int, sizes))
    starts = np.cumsum([0, *lengths]).tolist()
    return [x.narrow(axis, at, n) if n else None for at, n in zip(starts, lengths, strict=False)]


@lowers("concatenate")
def concatenate(t: Interpreter, *parts: Value, dimension: int) -> Symbol:
    return formulas.concatenate([own for own in parts if isinstance(own, Symbol)], dimension)


@lowers("stack")
def stack(t: Interpreter, *parts: Symbol, axis: int) -> Symbol:
    return formulas.stacked(parts, axis)


@lowers("pad")
def pad(t: Interpreter, x: Value, fill: Symbol, *, padding_config: Sequence[Shape]) -> Symbol:
    return padded(x, fill, padding_config) if isinstance(x, Symbol) else fill


def padded(x: Symbol, fill: Symbol, widths: Sequence[Shape]) -> Symbol:
    """For each axis: before it, after it and between its elements. A negative width cuts."""
    low, high, gaps = np.array(widths, int).reshape(-1, 3).T
    spread = np.array(x.shape, int) * (gaps + 1) - gaps
    shape = tuple((np.maximum(low, 0) + spread + np.maximum(high, 0)).tolist())
    if shape != x.shape:
        strides = np.array(contiguous(shape))
        place = int(np.maximum(low, 0) @ strides), tuple((strides * (gaps + 1)).tolist())
        x = fill.broadcast(shape).update([(x, *place)])
    for axis, (before, length) in enumerate(zip(low, low + spread + high, strict=True)):
        x = x.narrow(axis, max(-int(before), 0), int(length))
    return x
