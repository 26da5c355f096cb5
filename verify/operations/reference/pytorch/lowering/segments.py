"""Reductions over bags and segments, in terms of those by index."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from verify.errors import InputError
from verify.operations.reference.pytorch.lowering.table import defines, gradients_of

if TYPE_CHECKING:
    from verify.operations.reference.pytorch.tracer import Tracer

_MEAN, _MAX = 1, 2  # A bag's modes.
# What an empty segment gives.
_STARTS = {"sum": 0.0, "mean": math.nan, "prod": 1.0, "max": -math.inf, "min": math.inf}


@defines("index_reduce")
def index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, include_self: bool
) -> Tensor:
    places = index.long().view([-1 if axis == dim % x.ndim else 1 for axis in range(x.ndim)])
    return x.scatter_reduce(
        dim, places.expand_as(source), source, reduce, include_self=include_self
    )


@defines("bincount")
def bincount(x: Tensor, weights: Tensor | None, minlength: int, result_type: torch.dtype) -> Tensor:
    zeros = x.new_zeros(max(int(x.max()) + 1 if len(x) else 0, minlength), dtype=result_type)
    terms = torch.ones_like(x) if weights is None else weights
    return zeros.index_add(0, x.long(), terms.to(result_type))


def _owners(ends: Tensor, count: int) -> Tensor:
    """The segment of each element. What lies beyond the last end is in one more."""
    places = torch.arange(count, device=ends.device).expand(*ends.shape[:-1], count)
    return torch.searchsorted(ends.long().contiguous(), places.contiguous(), right=True)


@defines("segment_reduce")
def segment_reduce(
    data: Tensor, reduce: str, lengths: Any, offsets: Any, axis: int, initial: float | None
) -> Tensor:
    """The elements before the first segment and after the last go to two that are dropped."""
    if offsets is None:
        offsets = torch.nn.functional.pad(lengths.cumsum(-1), (1, 0))
    axis, count = axis % data.ndim, offsets.shape[-1] - 1
    owners = _owners(offsets, data.shape[axis])
    owners = owners.view(*owners.shape, *[1] * (data.ndim - axis - 1)).expand_as(data)
    shape = (*data.shape[:axis], count + 2, *data.shape[axis + 1 :])
    start = _STARTS[reduce] if initial is None else initial
    if reduce == "mean":
        sizes = owners.new_zeros(shape).scatter_add(axis, owners, torch.ones_like(owners))
        total = data.new_full(shape, initial or 0.0).scatter_add(axis, owners, data)
        found = torch.where(sizes > 0, total / sizes.clamp(min=1), start)
    else:
        way = {"max": "amax", "min": "amin"}.get(reduce, reduce)
        found = data.new_full(shape, start).scatter_reduce(axis, owners, data, way)
    return found.narrow(axis, 1, count)


@defines("_segment_reduce_backward")
def segment_reduce_backward(
    grad: Tensor, data: Tensor, reduce: str, lengths: Any, offsets: Any, axis: int, initial: Any
) -> Tensor:
    options = reduce, lengths, offsets, axis, initial
    return gradients_of(lambda data: segment_reduce(data, *options), grad, data)[0]


def _reduced_product(matrix: Tensor, values: Tensor, dense: Tensor, reduce: str) -> Tensor:
    """Each row of a matrix in CSR is a segment of its terms. An empty row gives zero."""
    rows = _owners(matrix.crow_indices()[1:], len(values))
    terms = values[:, None] * dense[matrix.col_indices()]
    way = {"max": "amax", "min": "amin"}.get(reduce, reduce)
    return index_reduce(dense.new_zeros(len(matrix), dense.shape[1]), 0, rows, terms, way, False)


@defines("_sparse_mm_reduce_impl")
def sparse_mm_reduce(x: Tensor, other: Tensor, reduce: str) -> tuple[Tensor, None]:
    return _reduced_product(x, x.values(), other, reduce), None


@defines("_sparse_mm_reduce_impl_backward")
def sparse_mm_reduce_backward(
    x: Tensor, grad_out: Tensor, weight: Tensor, reduce: str
) -> tuple[Tensor, Tensor]:
    of_values, of_dense = gradients_of(
        lambda a, b: _reduced_product(x, a, b, reduce), grad_out, x.values(), weight
    )
    places = x.crow_indices(), x.col_indices()
    return torch.sparse_csr_tensor(*places, of_values, x.shape, check_invariants=False), of_dense


def _members(indices: Tensor, offsets: Tensor, bags: int, padding: int) -> tuple[Tensor, Tensor]:
    """The places in `indices` that count, and the bag of each."""
    owners = _owners(offsets[1:], len(indices))
    places = ((indices != padding) & (owners < bags)).nonzero()[:, 0]
    return places, owners[places]


@defines("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    tracer: Tracer,
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    mode: int,
    per_sample_weights: Tensor | None,
    include_last_offset: bool,
    padding_idx: int,
) -> tuple[Tensor, None, None, None]:
    zeros = weight.new_zeros(len(offsets) - include_last_offset, weight.shape[1])
    places, owners = _members(indices, offsets, len(zeros), padding_idx)
    rows = weight.index_select(0, indices[places])
    rows = rows if per_sample_weights is None else rows * per_sample_weights[places, None]
    way = {_MEAN: "mean", _MAX: "amax"}.get(mode, "sum")
    found = index_reduce(zeros, 0, owners, rows, way, include_self=False)
    if mode == _MAX:  # The gradient goes to the rows that were the largest in this run.
        is_lower = rows < found[owners]
        with tracer.paused():
            tracer.fixed(is_lower)
    return found, None, None, None


@defines("_embedding_bag_backward")
def embedding_bag_backward(
    grad: Tensor,
    indices: Tensor,
    offsets: Tensor,
    maximum_indices: Tensor,
    num_weights: int,
    scale_grad_by_freq: bool,
    mode: int,
    per_sample_weights: Tensor | None,
    padding_idx: int,
) -> Tensor:
    if scale_grad_by_freq:
        raise InputError("scale_grad_by_freq is not covered, since PyTorch's kernels differ on it")
    places, owners = _members(indices, offsets, len(grad), padding_idx)
    zeros, sizes = grad.new_zeros(num_weights, grad.shape[1]), owners.bincount(minlength=len(grad))
    if mode == _MAX:
        return zeros.scatter_add(0, maximum_indices[sizes > 0].long(), grad[sizes > 0])
    rows = grad[owners] / sizes[owners, None] if mode == _MEAN else grad[owners]
    rows = rows if per_sample_weights is None else rows * per_sample_weights[places, None]
    return zeros.index_add(0, indices[places], rows)


@defines("_embedding_bag_per_sample_weights_backward")
def sample_weights_backward(
    grad: Tensor, weight: Tensor, indices: Tensor, offsets: Tensor, padding_idx: int
) -> Tensor:
    places, owners = _members(indices, offsets, len(grad), padding_idx)
    products = (grad[owners] * weight[indices[places]]).sum(1)
    return grad.new_zeros(len(indices)).index_copy(0, places, products)


@defines("embedding_renorm")
def embedding_renorm(x: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> Tensor:
    places = torch.unique(indices.long().remainder(len(x)))
    norms = torch.linalg.vector_norm(rows := x[places], norm_type, 1, keepdim=True)
    scaled = torch.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
    return x.index_copy(0, places, scaled)
