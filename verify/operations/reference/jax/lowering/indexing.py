"""Slices, gathers and scatters at given indices. Those that data decides stay in the graph."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from verify.errors import InputError
from verify.graph import formulas, tables
from verify.graph.nodes import Shape, contiguous
from verify.graph.symbols import Symbol, constant
from verify.operations.reference.jax.lowering.table import lowers

if TYPE_CHECKING:
    from verify.operations.reference.jax.interpreter import Interpreter, Value

_Mode = jax.lax.GatherScatterMode
_REDUCTIONS = {"scatter": None, "scatter-mul": "prod", "scatter-max": "amax", "scatter-min": "amin"}


def _clamped(start: Any, most: int) -> Any:
    return start.maximum(0).minimum(most) if isinstance(start, Symbol) else np.clip(start, 0, most)


@lowers("dynamic_slice")
def dynamic_slice(t: Interpreter, x: Symbol, *starts: Symbol, slice_sizes: Shape) -> Symbol:
    for axis, (start, length) in enumerate(zip(starts, slice_sizes, strict=True)):
        most = x.shape[axis] - length
        if start.known is not None:
            x = x.narrow(axis, int(_clamped(start.known, most)), length)
        else:
            x = x.gather(formulas.along(x, axis, range(length)) + _clamped(start, most), axis)
    return x


@lowers("dynamic_update_slice")
def dynamic_update_slice(t: Interpreter, x: Symbol, part: Value, *starts: Symbol) -> Symbol:
    if not isinstance(part, Symbol):
        return x
    each = zip(starts, x.shape, part.shape, strides := contiguous(x.shape), strict=True)
    offset = sum(int(_clamped(t.fixed(start), n - m)) * stride for start, n, m, stride in each)
    return x.update([(part, offset, strides)])


class _Windows:
    """An operand as a matrix. Its columns run along the axes that every window takes whole.

    A gather's result, or a scatter's updates, are then some of its rows.
    """

    def __init__(self, shape: Shape, indices: Value, sizes: Shape, numbers: Any) -> None:
        """`numbers` are the dimension numbers, which have one order in gathers and scatters."""
        self._shape, self._sizes, self._indices = shape, sizes, indices
        self._offset_axes, self._collapsed, self._indexed, *batched = numbers
        self._batched = dict(zip(*batched, strict=True))  # With the indices' axis for each.
        self._batch = indices.shape[:-1]
        cut = {*self._indexed, *self._batched}
        self._cut = [a for a in range(len(shape)) if a in cut or sizes[a] < shape[a]]
        self._order = [*self._cut, *(a for a in range(len(shape)) if a not in self._cut)]
        self._columns = math.prod(shape[axis] for axis in self._order[len(self._cut) :])

    def matrix(self, x: Symbol) -> Symbol:
        return x.permute(*self._order).reshape(-1, self._columns)

    def operand(self, matrix: Symbol) -> Symbol:
        x = matrix.reshape(*(self._shape[axis] for axis in self._order))
        return x.permute(*map(self._order.index, range(x.ndim)))

    def rows(self, t: Interpreter) -> tuple[Symbol, Symbol | None]:
        """Those of each window, moved inside. And whether it lay inside, if any may not have."""
        lengths = tuple(self._shape[axis] for axis in self._cut)
        strides, count = (
            dict(zip(self._cut, contiguous(lengths), strict=True)),
            math.prod(self._batch),
        )
        batch, window = np.indices(self._batch), np.indices([self._sizes[a] for a in self._cut])
        table = np.zeros((count, math.prod(window.shape[1:])))
        table += sum(
            own.reshape(1, -1) * strides[a] for a, own in zip(self._cut, window, strict=True)
        )
        table += sum(batch[at].reshape(-1, 1) * strides[a] for a, at in self._batched.items())
        moving, is_inside = list[Symbol](), np.ones(table.shape, bool)
        insides = list[Symbol]()
        for at, axis in enumerate(self._indexed):
            assert isinstance(self._indices, Symbol)
            start = self._indices.narrow(-1, at, 1).reshape(-1, 1)
            most = self._shape[axis] - self._sizes[axis]
            if (known := start.known) is None:
                moving.append(_clamped(start, most) * strides[axis])
                insides.append((start > -1) & (start < most + 1))
            else:
                table += _clamped(known, most) * strides[axis]
                is_inside &= (known >= 0) & (known <= most)
        rows, inside = sum(moving, constant(t.builder, table)), constant(t.builder, is_inside)
        for own in insides:
            inside = inside & own
        return rows.reshape(-1, 1), inside.reshape(
            -1, 1
        ) if insides or not is_inside.all() else None

    def _axes(self) -> tuple[list[int], list[int]]:
        """The rows' lengths, as the batch and then a window, and the user's axis for each."""
        kept = [a for a in range(len(self._shape)) if a not in (*self._collapsed, *self._batched)]
        theirs = dict(zip(kept, self._offset_axes, strict=True))
        window = [axis for axis in self._order if axis in theirs]
        batch = [a for a in range(len(self._batch) + len(kept)) if a not in self._offset_axes]
        return [*self._batch, *(self._sizes[a] for a in window)], batch + [
            theirs[a] for a in window
        ]

    def gathered(self, rows: Symbol) -> Symbol:
        lengths, axes = self._axes()
        return rows.reshape(*lengths).permute(*map(axes.index, range(len(axes))))

    def scattered(self, updates: Symbol) -> Symbol:
        return updates.permute(*self._axes()[1]).reshape(-1, self._columns)


def _require_usual(mode: Any) -> None:
    if mode not in (_Mode.CLIP, _Mode.FILL_OR_DROP, _Mode.PROMISE_IN_BOUNDS):
        raise InputError(f"the mode {mode} is not covered")


@lowers("gather")
def gather(
    t: Interpreter,
    x: Symbol,
    indices: Value,
    *,
    dimension_numbers: Any,
    slice_sizes: Shape,
    mode: Any,
    fill_value: Any,
) -> Symbol:
    _require_usual(mode)
    windows = _Windows(x.shape, indices, tuple(map(int, slice_sizes)), dimension_numbers)
    rows, is_inside = windows.rows(t)
    found = windows.matrix(x).gather(rows, 0)
    if is_inside and mode == _Mode.FILL_OR_DROP:
        found = is_inside.where(found, t.lifted(np.asarray(fill_value, t.result.dtype)))
    return windows.gathered(found)


@lowers(*_REDUCTIONS, "scatter-add", "scatter-sub")
def scatter(
    t: Interpreter,
    x: Symbol,
    indices: Value,
    updates: Value,
    *,
    dimension_numbers: Any,
    mode: Any,
    update_jaxpr: Any,
) -> Symbol:
    """A window that is not wholly inside is dropped, unless the mode clips it."""
    _require_usual(mode)
    if not isinstance(updates, Symbol):
        return x
    name, numbers = t.equation.primitive.name, dimension_numbers
    if name == "scatter" and update_jaxpr is not None and update_jaxpr.eqns:
        raise InputError("a function that is applied at indices is not covered")
    single = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    lengths = (updates.shape[axis] for axis in numbers.update_window_dims)
    sizes = tuple(1 if axis in single else next(lengths) for axis in range(x.ndim))
    windows = _Windows(x.shape, indices, sizes, numbers)
    (rows, is_inside), data, terms = windows.rows(t), windows.matrix(x), windows.scattered(updates)
    is_inside = None if mode == _Mode.CLIP else is_inside
    if name not in _REDUCTIONS or (t.result.dtype == bool and name == "scatter-add"):
        terms = is_inside.where(terms, 0) if is_inside else terms
        found = data.scatter_add(rows, -terms if name == "scatter-sub" else terms, 0)
        return windows.operand(found > 0 if t.result.dtype == bool else found)
    targets = t.fixed(rows).reshape(-1)
    if is_inside:
        if not len(kept := np.flatnonzero(t.fixed(is_inside))):
            return x
        targets, terms = targets[kept], terms.gather(constant(t.builder, kept[:, None]), 0)
    are_equal = updates.layout[0].node.size == 1
    if name == "scatter" and len(np.unique(targets)) < len(targets) and not are_equal:
        raise InputError("an index is set twice, and JAX does not say which value stays")
    return windows.operand(tables.scattered(data, targets, terms, _REDUCTIONS[name]))
