"""Pooling: each window is gathered from a table of its places, and then reduced."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from verify.graph import formulas, tables
from verify.graph.symbols import Symbol, constant
from verify.operations.reference.pytorch.lowering.table import (
    first_result,
    lowers,
)

if TYPE_CHECKING:
    from verify.operations.reference.pytorch.tracer import Tracer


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
    y = first_result(t) if grad_output is None else grad_output
    spans = _spans(operator, x, y, kernel_size, stride, padding, dilation)
    windows, places, _ = tables.windows(t(x), spans, -math.inf)
    if grad_output is None:
        return windows.max(2), places.gather(formulas.argmax(windows, 2), 2)
    return tables.folded(tables.at_the_largest(windows, t(y)), places, x.shape[-len(spans) :])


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
    windows, places, mask = tables.windows(t(x), spans, 0)
    pads = [padding[axis % len(padding)] if count_include_pad else 0 for axis in range(len(spans))]
    extent = tuple(n + 2 * pad for n, pad in zip(x.shape[-len(spans) :], pads, strict=True))
    counts = tables.window_table(
        [span + pad for span, pad in zip(spans, pads, strict=True)], extent
    )[1].sum(1)
    divisor = constant(t.builder, divisor_override or counts[:, None], windows.kind)
    if grad_output is None:
        return windows.sum(2) / divisor
    shares = t(y).reshape(*windows.shape[:2], 1) / divisor
    return tables.folded(mask.where(shares, 0), places, x.shape[-len(spans) :])
