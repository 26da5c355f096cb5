"""Products of matrices, and convolutions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from verify.errors import InputError
from verify.graph import formulas
from verify.graph.nodes import Convolution, Shape
from verify.graph.symbols import Symbol, constant, working
from verify.operations.reference.pytorch.lowering import sparse
from verify.operations.reference.pytorch.lowering.table import (
    defines,
    first_result,
    lowers,
    name_of,
    operand,
)

if TYPE_CHECKING:
    from verify.operations.reference.pytorch.tracer import Tracer


def _with_addend(t: Tracer, product: Callable[..., Symbol], addend: Symbol | None) -> Symbol:
    """A kernel may start its sum from the addend. One in 16 bits may add it to a stored product."""
    if addend is None:
        return product()
    kind = t.format_of(first_result(t).dtype)
    return product(addend) if kind is working(kind) else product().to(kind) + addend


def _as_matrices(t: Tracer, a: Tensor, b: Tensor) -> tuple[Symbol, Symbol]:
    return t(a) if a.ndim > 1 else t(a).reshape(1, -1), t(b) if b.ndim > 1 else t(b).reshape(-1, 1)


@lowers("mm", "bmm", "mv", "dot", "vdot", "_int_mm")
def mm(
    t: Tracer, x: Tensor, mat2: Any = None, vec: Any = None, tensor: Any = None, other: Any = None
) -> Symbol:
    second = next(own for own in (mat2, vec, tensor, other) if own is not None)
    if not x.numel():
        return constant(t.builder, 0)
    return sparse.product(t, x, second) or formulas.matmul(*_as_matrices(t, x, second))


@lowers("addmm", "baddbmm", "addmv", "addbmm")
def addmm(
    t: Tracer,
    operator: Any,
    x: Tensor,
    beta: float,
    alpha: float,
    mat1: Any = None,
    mat2: Any = None,
    batch1: Any = None,
    batch2: Any = None,
    mat: Any = None,
    vec: Any = None,
) -> Symbol:
    first, second = (own for own in (mat1, mat2, batch1, batch2, mat, vec) if own is not None)
    addend = operand(t, x) * (1 if beta == 1 else operand(t, beta)) if beta else None
    if not first.numel():
        return addend or constant(t.builder, 0)
    addend = addend.reshape(-1, 1) if addend and vec is not None else addend
    if not (product := sparse.product(t, first, second)):
        a, b = _as_matrices(t, first, second)
        if name_of(operator) == "addbmm":
            a, b = a.swap(0, 1).reshape(a.shape[1], -1), b.reshape(-1, b.shape[2])
        if alpha == 1:
            return _with_addend(t, lambda *more: formulas.matmul(a, b, *more), addend)
        product = formulas.matmul(a, b)
    scaled = product * (1 if alpha == 1 else operand(t, alpha))
    return scaled.to(t.format_of(t.result.dtype)) + addend if addend else scaled


@defines("_trilinear")
def trilinear(
    i1: Tensor,
    i2: Tensor,
    i3: Tensor,
    expand1: Shape,
    expand2: Shape,
    expand3: Shape,
    sumdim: Shape,
) -> Tensor:
    """Each factor lacks the axes that its list names."""
    axes, operands = range(i1.ndim + len(expand1)), list[Any]()
    for factor, missing in ((i1, expand1), (i2, expand2), (i3, expand3)):
        operands += [factor, [axis for axis in axes if axis not in missing]]
    return torch.einsum(*operands, [axis for axis in axes if axis not in sumdim])


@lowers("_scaled_mm")
def scaled_mm(
    t: Tracer,
    x: Tensor,
    mat2: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None,
    scale_result: Tensor | None,
) -> Symbol:
    """With a scale for each tensor, or for each row and each column."""
    if scale_a.numel() not in (1, len(x)) or scale_b.numel() not in (1, mat2.shape[1]):
        raise InputError("scales for blocks are not covered; write the product in plain PyTorch")
    if scale_result is not None and t.result.element_size() == 1 and (scale_result != 1).any():
        raise InputError("scale_result is not covered, since PyTorch's versions differ on it")
    found = formulas.matmul(t(x), t(mat2)) * t(scale_a).reshape(-1, 1) * t(scale_b).reshape(1, -1)
    return found if bias is None else found.to(t.format_of(bias.dtype)) + t(bias)


@lowers("_scaled_mm_v2")
def scaled_mm_by_recipe(
    t: Tracer,
    x: Tensor,
    mat2: Tensor,
    scale_a: list[Tensor],
    scale_b: list[Tensor],
    bias: Tensor | None,
    contraction_dim: list[int],
) -> Symbol:
    if len(scale_a) + len(scale_b) > 2 or contraction_dim:
        raise InputError("this recipe is not covered; write the product in plain PyTorch")
    return scaled_mm(t, x, mat2, scale_a[0], scale_b[0], bias, None)


def _tie(
    result: str, rank: int, stride: Shape, padding: Shape, dilation: Shape, groups: int
) -> Convolution:
    lists = (tuple(own) * (rank // len(own)) for own in (stride, padding, dilation))
    return Convolution(result, next(lists), next(lists), next(lists), groups)


@lowers("convolution", "_convolution")
def convolution(
    t: Tracer,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    transposed: bool,
    groups: int,
) -> Symbol:
    tie = _tie("x" if transposed else "y", x.ndim - 2, stride, padding, dilation, groups)
    factors = (t(weight), t(x)) if transposed else (t(x), t(weight))
    addend = None if bias is None else t(bias).reshape(-1, *[1] * (x.ndim - 2))
    shape = tuple(t.result.shape)
    return _with_addend(t, lambda *more: formulas.convolution(tie, shape, *factors, *more), addend)


@lowers("convolution_backward")
def convolution_backward(
    t: Tracer,
    grad_output: Tensor,
    x: Tensor,
    weight: Tensor,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    transposed: bool,
    groups: int,
) -> tuple[Symbol, Symbol, Symbol]:
    """A transposed convolution's input is the y of the tie, and its output the x."""
    tie = _tie("w", x.ndim - 2, stride, padding, dilation, groups)
    g, data, w = t(grad_output), t(x), t(weight)
    if transposed:
        of_input = formulas.convolution(tie._replace(result="y"), data.shape, g, w)
    else:
        of_input = formulas.convolution(tie._replace(result="x"), data.shape, w, g)
    of_weight = formulas.convolution(tie, w.shape, *((g, data) if transposed else (data, g)))
    return of_input, of_weight, g.sum(0, *range(2, g.ndim))
