"""Pooling: each window is gathered from a table of its places, and then reduced."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from verify.graph import formulas
from verify.graph.nodes import Shape, contiguous
from verify.graph.symbols import Symbol, constant
from verify.operations.reference.pytorch.lowering.table import (
    first_result,
    lowers,
)

if TYPE_CHECKING:
    from verify.operations.reference.pytorch.tracer import Tracer


def _table(spans: Sequence[Any], extent: Shape) -> tuple[Any, Any]:
    """Flat places, windows by their elements, and which of them lie inside.

    `spans` has for each axis the positions of each window's elements, windows by elements.
    """
    rank, flat, inside = len(spans), np.zeros((), np.int64), np.ones((), bool)
    for axis, (span, length, stride) in enumerate(
        zip(spans, extent, contiguous(extent), strict=True)
    ):
        shape = [1] * (2 * rank)
        shape[axis], shape[rank + axis] = span.shape
        flat, inside = (
            flat + span.reshape(shape) * stride,
            inside & ((span >= 0) & (span < length)).reshape(shape),
        )
    count = math.prod(flat.shape[:rank])
    return np.where(inside, flat, 0).reshape(count, -1), inside.reshape(count, -1)


def _spans(
    operator: Any, x: Tensor, y: Tensor, kernel_size: Any, stride: Any, padding: Any, dilation: Any
) -> list[Any]:
    rank, spans = 3 if "3d" in operator.__name__ else 2, []
    for axis in range(-rank, 0):
        length, starts = x.shape[axis], np.arange(y.shape[axis])[:, None]
        if kernel_size is None:  # Adaptive.
            first, end = starts * length // len(starts), -(-(starts + 1) * length // len(starts))
            span = first + np.arange((end - first).max())
            spans.append(np.where(span < end, span, -1))
        else:
            size, step, pad, gap = (
                own[axis % len(own)]
                for own in (kernel_size, stride or kernel_size, padding, dilation)
            )
            spans.append(starts * step - pad + np.arange(size) * gap)
    return spans


def _windows(
    t: Tracer, x: Tensor, spans: Sequence[Any], fill: float
) -> tuple[Symbol, Symbol, Symbol]:
    """Planes by windows by elements; their places in a plane; and whether each is inside."""
    extent = tuple(x.shape[-len(spans) :])
    flat, inside = _table(spans, extent)
    places, mask = constant(t.builder, flat[None]), constant(t.builder, inside)
    found = t(x).reshape(-1, 1, math.prod(extent)).gather(places, 2)
    return found if inside.all() else mask.where(found, fill), places, mask


def _folded(x: Tensor, rank: int, places: Symbol, terms: Symbol) -> Symbol:
    zeros = terms.lifted(0).broadcast((terms.shape[0], math.prod(x.shape[-rank:])))
    return zeros.scatter_add(places.reshape(1, -1), terms.reshape(terms.shape[0], -1), 1)


_MAX = (
    "max_pool2d_with_indices",
    "max_pool3d_with_indices",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
)
_AVERAGE = ("avg_pool2d", "avg_pool3d", "_adaptive_avg_pool2d", "_adaptive_avg_pool3d")


@lowers(*_MAX, *(f"{name}_backward" for name in _MAX))
def max_pool(
    t: Tracer,
    operator: Any,
    x: Tensor,
    grad_output: Any = None,
    kernel_size: Any = None,
    stride: Any = None,
    padding: Any = None,
    dilation: Any = None,
) -> Any:
    """The gradient finds the largest again, so that a near tie is in doubt only in its window."""
    y = first_result(t) if grad_output is None else grad_output
    spans = _spans(operator, x, y, kernel_size, stride, padding, dilation)
    windows, places, _ = _windows(t, x, spans, -math.inf)
    chosen = formulas.argmax(windows, 2)
    if grad_output is None:
        return windows.max(2), places.gather(chosen, 2)
    zeros = windows.lifted(0).broadcast(windows.shape)
    terms = zeros.scatter_add(chosen, t(y).reshape(*chosen.shape), 2)
    return _folded(x, len(spans), places, terms)


@lowers(*_AVERAGE, *(f"{name}_backward" for name in _AVERAGE))
def avg_pool(
    t: Tracer,
    operator: Any,
    x: Tensor,
    grad_output: Any = None,
    kernel_size: Any = None,
    stride: Any = None,
    padding: Any = None,
    count_include_pad: bool = False,
    divisor_override: int | None = None,
) -> Symbol:
    y = t.result if grad_output is None else grad_output
    spans = _spans(operator, x, y, kernel_size, stride, padding, [1])
    windows, places, mask = _windows(t, x, spans, 0)
    pads = [padding[axis % len(padding)] if count_include_pad else 0 for axis in range(len(spans))]
    extent = tuple(n + 2 * pad for n, pad in zip(x.shape[-len(spans) :], pads, strict=True))
    counts = _table([span + pad for span, pad in zip(spans, pads, strict=True)], extent)[1].sum(1)
    divisor = constant(t.builder, divisor_override or counts[:, None], windows.kind)
    if grad_output is None:
        return windows.sum(2) / divisor
    shares = t(y).reshape(*windows.shape[:2], 1) / divisor
    return _folded(x, len(spans), places, mask.where(shares, 0))
