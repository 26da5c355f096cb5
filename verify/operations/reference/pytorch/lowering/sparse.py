"""Operators on sparse tensors. Each is its dense namesake, kept at the places that it stores."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from torch import Tensor

from verify.errors import InputError
from verify.graph.symbols import Symbol, constant
from verify.operations.reference.pytorch.lowering.table import LOWERINGS, as_run, name_of
from verify.operations.reference.pytorch.tensors import is_sparse, places_of, stored, tensors_in

if TYPE_CHECKING:
    from verify.operations.reference.pytorch.tracer import Tracer

_CONVERSIONS = tuple(f"_to_sparse{layout}" for layout in ("", "_csr", "_csc", "_bsr", "_bsc"))
_MASKS = ("sparse_mask", "_sparse_mask_projection")  # A place that comes twice is copied twice.
# Each of these takes zero to zero, so what a result leaves out is zero in its namesake too.
_NAMESAKES = {
    **{name: name for name in ("mm", "bmm", "mv", "addmm", "addmv", "cat", "index_select")},
    **{name: name for name in ("add", "sub", "mul", "div", "neg", "abs", "sqrt", "relu", "sum")},
    **{name: name for name in ("zeros", "zeros_like", "empty", "empty_like")},
    **dict.fromkeys(("_sparse_addmm", "sparse_sampled_addmm"), "addmm"),
    **dict.fromkeys(("_to_dense", "_coalesce", *_MASKS), "clone"),
    **dict.fromkeys(_CONVERSIONS, "clone"),
    "_sparse_sparse_matmul": "mm",
    "_sparse_sum": "sum",
    **{name: name for name in ("_sparse_mm_reduce_impl", "_sparse_mm_reduce_impl_backward")},
    "_embedding_bag_backward": "_embedding_bag_backward",
}
# The results of these are coalesced, so that each place holds its whole sum.
SUMS = _NAMESAKES.keys() - {"empty", "empty_like", *_MASKS}


def lowering(t: Tracer, arguments: dict[str, Any]) -> Any:
    name, x = name_of(arguments["operator"]), arguments["x"]
    if arguments.get("values") is not None:  # It is put together from its indices and values.
        as_run(t, [own for own in tensors_in(arguments) if not own.is_floating_point()])
        return copy_values(t, t.result, arguments["values"])
    if name in ("clone", "_to_copy") and is_sparse(x) and is_sparse(t.result):
        return copy_values(t, t.result, x)
    if name not in _NAMESAKES:
        raise InputError("this operator is not covered on sparse tensors")
    if name in _CONVERSIONS and not is_sparse(x):
        with t:
            is_kept = x != 0
        t.fixed(is_kept)
    return LOWERINGS[_NAMESAKES[name]](t, arguments)


def copy_values(t: Tracer, target: Tensor, source: Tensor) -> None:
    """The two store their values in one order."""
    values, old = stored(target), stored(source)
    if values.numel() and t.is_traced(old) and values.data_ptr() != old.data_ptr():
        t.write(values, t.converted(old, values.dtype))


def kept(t: Tracer, sparse: Tensor, dense: Symbol) -> Symbol:
    """The values that it stores."""
    is_whole = dense.node.size == sparse.numel()
    flat = (dense if is_whole else dense.broadcast(tuple(sparse.shape))).reshape(-1)
    return flat.gather(constant(t.builder, places_of(sparse)), 0)


def product(t: Tracer, a: Tensor, b: Tensor) -> Symbol | None:
    """Of the stored values alone, where those terms take less memory than a dense copy would."""
    if is_sparse(a) == is_sparse(b) or max(a.ndim, b.ndim) > 2:
        return None
    matrix, other = (a, b) if is_sparse(a) else (b, a)
    values, inner = stored(matrix), b.shape[0]
    if matrix.ndim < 2 or not 0 < values.numel() * (other.numel() // inner) <= matrix.numel():
        return None
    rows, columns = (
        constant(t.builder, own[:, None]) for own in divmod(places_of(matrix), matrix.shape[1])
    )
    if matrix is a:
        dense = t(b).reshape(inner, -1)
    else:
        dense, rows, columns = t(a).reshape(-1, inner).swap(0, 1), columns, rows
    terms = t(values).reshape(-1, 1) * dense.gather(columns, 0)
    zeros = terms.lifted(0).broadcast((matrix.numel() // inner, dense.shape[1]))
    found = zeros.scatter_add(rows, terms, 0)
    return found if matrix is a else found.swap(0, 1)
