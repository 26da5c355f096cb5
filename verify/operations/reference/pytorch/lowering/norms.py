"""Layer, group, batch and RMS norms, and their gradients."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from verify.graph import formulas
from verify.graph.nodes import Shape
from verify.graph.symbols import Symbol
from verify.numerics.formats import Format
from verify.operations.reference.pytorch.lowering.table import (
    defines,
    lowers,
    operand,
)

if TYPE_CHECKING:
    from verify.operations.reference.pytorch.tracer import Tracer


def _moments(x: Symbol, axes: Sequence[int]) -> tuple[Symbol, Symbol]:
    mean = formulas.mean(x, *axes)
    return mean, formulas.mean((x - mean) * (x - mean), *axes)


def _inverse_root(variance: Symbol, eps: float) -> Symbol:
    return 1 / (variance + eps).function("sqrt")


def _affine(
    t: Tracer, x: Symbol, weight: Tensor | None, bias: Tensor | None, shape: Shape
) -> Symbol:
    x = x if weight is None else x * t(weight).reshape(*shape)
    return x if bias is None else x + t(bias).reshape(*shape)


def _gradients(
    g: Symbol,
    normalised: Symbol,
    rstd: Symbol,
    weight: Symbol | None,
    axes: Sequence[int],
    shape: Shape,
    is_centred: bool = True,
    total: Callable[..., Symbol] = Symbol.sum,
) -> tuple[Symbol, Symbol, Symbol]:
    """Of the input, the weight and the bias. With no axes, the statistics were given."""
    scaled = g if weight is None else g * weight
    if axes:
        count = math.prod(g.shape[axis] for axis in axes)
        inner = scaled - normalised * (total(scaled * normalised, *axes) / count)
        scaled = inner - total(scaled, *axes) / count if is_centred else inner
    shared = [axis for axis in range(g.ndim) if (*[1] * g.ndim, *shape)[axis - g.ndim] == 1]
    return scaled * rstd, total(g * normalised, *shared), total(g, *shared)


def _given(t: Tracer, tensor: Tensor | None, shape: Shape) -> Symbol | None:
    return None if tensor is None else t(tensor).reshape(*shape)


def _rows(t: Tracer, x: Tensor, normalized_shape: Shape) -> Symbol:
    return t(x).reshape(-1, math.prod(normalized_shape))


@lowers("native_layer_norm")
def layer_norm(
    t: Tracer, x: Tensor, normalized_shape: Shape, weight: Any, bias: Any, eps: float
) -> Any:
    rows = _rows(t, x, normalized_shape)
    mean, variance = _moments(rows, [1])
    rstd = _inverse_root(variance, eps)
    return _affine(t, (rows - mean) * rstd, weight, bias, (-1,)), mean, rstd


@lowers("native_layer_norm_backward")
def layer_norm_backward(
    t: Tracer,
    grad_out: Tensor,
    x: Tensor,
    normalized_shape: Shape,
    mean: Tensor,
    rstd: Tensor,
    weight: Any,
) -> Any:
    if not x.numel():
        return [operand(t, 0)] * 3
    rows, scale = _rows(t, x, normalized_shape), t(rstd).reshape(-1, 1)
    normalised, shape = (rows - t(mean).reshape(-1, 1)) * scale, rows.shape[1:]
    g = t(grad_out).reshape(*rows.shape)
    return _gradients(g, normalised, scale, _given(t, weight, shape), [1], shape)


@lowers("_fused_rms_norm")
def rms_norm(t: Tracer, x: Tensor, normalized_shape: Shape, weight: Any, eps: float | None) -> Any:
    rows = _rows(t, x, normalized_shape)
    eps = torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps if eps is None else eps
    rstd = _inverse_root(formulas.mean(rows * rows, 1), eps)
    return _affine(t, rows * rstd, weight, None, (-1,)), rstd


@lowers("_fused_rms_norm_backward")
def rms_norm_backward(
    t: Tracer, grad_out: Tensor, x: Tensor, normalized_shape: Shape, rstd: Tensor, weight: Any
) -> Any:
    rows, scale = _rows(t, x, normalized_shape), t(rstd).reshape(-1, 1)
    g, shape = t(grad_out).reshape(*rows.shape), rows.shape[1:]
    return _gradients(g, rows * scale, scale, _given(t, weight, shape), [1], shape, False)[:2]


@lowers("native_group_norm")
def group_norm(
    t: Tracer, x: Tensor, weight: Any, bias: Any, N: int, HxW: int, group: int, eps: float
) -> Any:
    """On a GPU it stores the statistics, which may have 16 bits, before it uses them."""
    groups, kind = t(x).reshape(N, group, -1, HxW), t.format_of(t.result[1].dtype)
    mean, variance = _moments(groups, [2, 3])
    mean, rstd = mean.to(kind), _inverse_root(variance, eps).to(kind)
    return _affine(t, (groups - mean) * rstd, weight, bias, (group, -1, 1)), mean, rstd


@lowers("native_group_norm_backward")
def group_norm_backward(
    t: Tracer,
    grad_out: Tensor,
    x: Tensor,
    mean: Tensor,
    rstd: Tensor,
    weight: Any,
    N: int,
    C: int,
    HxW: int,
    group: int,
) -> Any:
    if not x.numel():
        return [operand(t, 0)] * 3
    groups, g = (t(own).reshape(N, group, -1, HxW) for own in (x, grad_out))
    centre, scale = (t(own).reshape(N, group, 1, 1) for own in (mean, rstd))
    shape = (group, C // group, 1)
    return _gradients(g, (groups - centre) * scale, scale, _given(t, weight, shape), [2, 3], shape)


@defines("_weight_norm_interface_backward")
def weight_norm_backward(
    grad_w: Tensor, saved_v: Tensor, saved_g: Tensor, saved_norms: Tensor
) -> tuple[Tensor, Tensor]:
    norms = saved_norms.reshape(saved_g.shape)
    of_size = (grad_w * saved_v).sum_to_size(saved_g.shape) / norms
    return saved_g / norms * (grad_w - saved_v * (of_size / norms)), of_size


def _channels(t: Tracer, x: Tensor) -> Symbol:
    return t(x).reshape(*x.shape[:2], -1)


@lowers("native_batch_norm")
def batch_norm(
    t: Tracer,
    x: Tensor,
    weight: Any,
    bias: Any,
    running_mean: Any,
    running_var: Any,
    training: bool,
    momentum: float,
    eps: float,
) -> Any:
    """In training it changes the running statistics, though its schema does not say so."""
    data = _channels(t, x)
    if not training:
        mean, variance = (t(own).reshape(-1, 1) for own in (running_mean, running_var))
    else:
        (mean, variance), count = _moments(data, [0, 2]), x.numel() // x.shape[1]
        unbiased = variance * count / max(count - 1, 1)
        for running, now in ((running_mean, mean), (running_var, unbiased)):
            if running is not None:
                mixed = t(running) * (1 - momentum) + now.reshape(-1) * momentum
                t.write(running, mixed.to(t.format_of(running.dtype)))
    rstd = _inverse_root(variance, eps)
    if training:  # On a CPU it stores the statistics, which may have 16 bits, before it uses them.
        mean, rstd = (own.to(t.format_of(t.result[1].dtype)) for own in (mean, rstd))
    return _affine(t, (data - mean) * rstd, weight, bias, (-1, 1)), mean, rstd


def _shuffled_sum(kind: Format, terms: Symbol, *axes: int) -> Symbol:
    """PyTorch's GPU kernel rounds each term to 16 bits, and each partial sum that it shuffles.

    A term meets at most eleven such roundings, and six on average. Each cast allows for two.
    """
    for _ in range(6):
        terms = terms.to(kind, again=True)
    return terms.sum(*axes).to(kind)


@lowers("native_batch_norm_backward")
def batch_norm_backward(
    t: Tracer,
    grad_out: Tensor,
    x: Tensor,
    weight: Any,
    running_mean: Any,
    running_var: Any,
    save_mean: Any,
    save_invstd: Any,
    train: bool,
    eps: float,
) -> Any:
    mean = t(save_mean if train else running_mean).reshape(-1, 1)
    rstd = (t(save_invstd) if train else _inverse_root(t(running_var), eps)).reshape(-1, 1)
    normalised, shape = (_channels(t, x) - mean) * rstd, (x.shape[1], 1)
    axes, kind = [0, 2] if train else [], t.format_of(x.dtype)
    total = (
        functools.partial(_shuffled_sum, kind) if x.is_cuda and kind.itemsize == 2 else Symbol.sum
    )
    return _gradients(
        _channels(t, grad_out), normalised, rstd, _given(t, weight, shape), axes, shape, total=total
    )
