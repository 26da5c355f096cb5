"""Operators that move numbers about."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from verify.graph import formulas
from verify.graph.nodes import Shape
from verify.graph.symbols import Symbol, constant
from verify.operations.reference.pytorch.lowering.table import (
    LOWERINGS,
    as_run,
    lowers,
    name_of,
    numbered,
    operand,
    rerun,
)
from verify.operations.reference.pytorch.tensors import values_of

if TYPE_CHECKING:
    from verify.operations.reference.pytorch.tracer import Tracer


_STRETCHES = [
    f"{kind}{n}d"
    for kind in ("reflection_pad", "replication_pad", "upsample_nearest", "_upsample_nearest_exact")
    for n in (1, 2, 3)
]
# These only move the elements of the named arguments, or put zeros in their place.
_MOVES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("flip", "roll", "repeat", "tril", "triu", "take", "masked_select"), ("self",)),
    **dict.fromkeys(("im2col", "pixel_shuffle", "pixel_unshuffle", "channel_shuffle"), ("self",)),
    **dict.fromkeys(("diag_embed", *_STRETCHES), ("self",)),
    **dict.fromkeys(("masked_scatter", "index_copy"), ("self", "source")),
    "masked_scatter_backward": ("grad_output",),
}


def moved(t: Tracer, arguments: dict[str, Any], names: Sequence[str]) -> Symbol:
    """Runs the operator on the elements' own numbers, which shows where each one goes."""
    parts, numbers = [operand(t, 0).reshape(1)], {}
    for name in names:
        numbers[name] = numbered(own := arguments[name], sum(part.node.size for part in parts))
        parts += [operand(t, own).reshape(-1)] if own.numel() else []
    as_run(t, [own for name, own in arguments.items() if name not in (*names, "x")])
    sources = values_of(rerun(arguments | numbers)).reshape(-1)
    if sources.all() and len(parts) == 2:
        return parts[1].gather(constant(t.builder, sources - 1), 0)
    return formulas.concatenate(parts, 0).gather(constant(t.builder, sources), 0)


def _moved_back(t: Tracer, arguments: dict[str, Any]) -> Symbol:
    """Each element of the cotangent is added to the place from which the operator took it."""
    forward = getattr(torch.ops.aten, name_of(arguments["operator"]).removesuffix("_backward"))
    sources = rerun(arguments | {"operator": forward.default, "self": numbered(t.result)})
    places, terms = constant(t.builder, values_of(sources).reshape(-1)), t(arguments["grad_output"])
    return terms.lifted(0).broadcast((t.result.numel(),)).scatter_add(places, terms.reshape(-1), 0)


LOWERINGS.update({k: functools.partial(moved, names=names) for k, names in _MOVES.items()})
LOWERINGS.update({f"{name}_backward": _moved_back for name in _STRETCHES})


@lowers("cat", "stack")
def cat(t: Tracer, operator: Any, tensors: Sequence[Tensor], dim: int) -> Symbol:
    parts = [operand(t, own) for own in tensors if own.numel()]
    return (formulas.stacked if name_of(operator) == "stack" else formulas.concatenate)(parts, dim)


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


def _written(
    t: Tracer, base: Tensor | None, view: Callable[[Tensor], Tensor], part: Tensor
) -> None:
    """The result is the base, or else zeros, with the part written into that view of it."""
    t.write(t.result, operand(t, 0 if base is None else base))
    if (place := view(t.result)).numel():
        t.write(place, operand(t, part))


@lowers("select_scatter", "select_backward")
def select_scatter(
    t: Tracer, x: Any, dim: int, index: int, src: Any = None, grad_output: Any = None
) -> None:
    _written(t, x, lambda y: y.select(dim, index), grad_output if src is None else src)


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
) -> None:
    part = grad_output if src is None else src
    _written(t, x, lambda y: torch.ops.aten.slice(y, dim, start, end, step), part)


@lowers("diagonal_scatter")
def diagonal_scatter(t: Tracer, x: Tensor, src: Tensor, offset: int, dim1: int, dim2: int) -> None:
    _written(t, x, lambda y: y.diagonal(offset, dim1, dim2), src)


@lowers("as_strided_scatter")
def as_strided_scatter(
    t: Tracer, x: Tensor, src: Tensor, size: Shape, stride: Shape, storage_offset: int | None
) -> None:
    _written(t, x, lambda y: y.as_strided(size, stride, storage_offset), src)
