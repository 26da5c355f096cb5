"""PyTorch's types as formats, and its tensors as exact numbers and as private copies."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from verify.backends import exchange
from verify.errors import InputError
from verify.numerics.arrays import WORTH_A_LAUNCH, Floats, Indices
from verify.numerics.formats import INTEGER, Format
from verify.operations.reference.aliasing import Extent
from verify.operations.reference.arrays import copies
from verify.operations.reference.memory import Place, place_of, strides_for
from verify.operations.reference.recording import format_named, require_exact, type_name

_ALIGNMENT = 256  # A copy keeps its address modulo so many bytes, since kernels choose paths by it.
_NESTED = (list, tuple, dict)
_BITS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def tensors_in(tree: Any) -> list[Tensor]:
    """Among an operator's arguments or results."""
    if not isinstance(tree, _NESTED):
        return [tree] if isinstance(tree, Tensor) else []
    found = []
    for part in tree.values() if isinstance(tree, dict) else tree:
        if isinstance(part, Tensor):
            found.append(part)
        elif isinstance(part, _NESTED):
            found += tensors_in(part)
    return found


def is_sparse(tensor: Any) -> bool:
    return isinstance(tensor, Tensor) and tensor.layout != torch.strided


def stored(tensor: Tensor) -> Tensor:
    """The strided, real tensor that holds its numbers. A conjugate's signs are left out."""
    if tensor.layout != torch.strided:
        tensor = tensor._values() if tensor.is_sparse else tensor.detach().values()
    if tensor.is_complex():
        return torch.view_as_real(tensor.conj() if tensor.is_conj() else tensor)
    return tensor


def places_of(sparse: Tensor) -> Indices:
    """The flat index of each stored value."""
    values, order = stored(sparse), None
    if not sparse.is_sparse:
        numbers = torch.arange(1, values.numel() + 1, device=values.device).view(values.shape)
        compressed, plain = _indices_of(sparse)
        sparse = torch.sparse_compressed_tensor(
            compressed, plain, numbers, sparse.shape, layout=sparse.layout, check_invariants=False
        ).to_sparse()
        order = sparse._values().reshape(-1).argsort().cpu().numpy()
    outer, inner = sparse.shape[: sparse.sparse_dim()], sparse.shape[sparse.sparse_dim() :].numel()
    starts = np.ravel_multi_index(tuple(sparse._indices().cpu().numpy()), outer) * inner
    found: Indices = (starts.reshape(-1, 1) + np.arange(inner)).reshape(-1)
    return found if order is None else found[order]


def _indices_of(sparse: Tensor) -> list[Tensor]:
    if sparse.is_sparse:
        return [sparse._indices()]
    if sparse.layout in (torch.sparse_csr, torch.sparse_bsr):
        return [sparse.crow_indices(), sparse.col_indices()]
    return [sparse.ccol_indices(), sparse.row_indices()]


def same_bits(now: Tensor, then: Tensor) -> bool:
    def parts(x: Tensor) -> list[Tensor]:
        own = [*_indices_of(x), stored(x)] if is_sparse(x) else [x.resolve_conj().resolve_neg()]
        dense = (part.to(now.device).contiguous() for part in own)
        flat = (part.as_strided((part.numel(),), (1,)) for part in dense)
        return [part.view(_BITS.get(part.element_size(), torch.uint8)) for part in flat]

    if (now.shape, now.dtype, now.layout) != (then.shape, then.dtype, then.layout):
        return False
    return all(map(torch.equal, parts(now.detach()), parts(then.detach())))


def watched(x: Any) -> Callable[[], bool]:
    """A `Watcher`."""
    if not (isinstance(x, Tensor) and _is_plain(x)):
        return copies.watched(x)
    old = x.detach().clone()

    def undo() -> bool:
        if is_changed := not same_bits(x, old):
            x.data.copy_(old)
        return is_changed

    return undo


def extent_of(tensor: Tensor) -> Extent | None:
    if not (_is_plain(tensor) and tensor.layout == torch.strided and tensor.numel()):
        return None
    size = tensor.element_size()
    return tensor.data_ptr(), tuple(tensor.shape), tuple(n * size for n in tensor.stride()), size


def _is_plain(tensor: Tensor) -> bool:
    try:
        require_plain(tensor)
    except InputError:
        return False
    return True


@functools.cache
def format_of(dtype: torch.dtype) -> Format:
    return format_named(type_name(dtype))


def values_of(tensor: Tensor) -> Floats:
    """A copy on the host, in C order. A sparse tensor is made dense."""
    tensor = torch.Tensor.detach(tensor)
    tensor = tensor if tensor.layout == torch.strided else tensor.to_dense()
    kind = format_of(tensor.dtype)
    found = tensor.cpu().to(torch.float64, copy=True, memory_format=torch.contiguous_format)
    values: Floats = found.resolve_neg().numpy()
    if kind is INTEGER and tensor.element_size() == 8:
        require_exact(values)
    return values


def values_there(tensor: Tensor) -> Floats:
    """As `values_of`, but many floats or truth values stay on their GPU, if CuPy can use it."""
    if not (_is_worth_keeping(tensor) and tensor.layout == torch.strided):
        return values_of(tensor)
    format_of(tensor.dtype)
    wide = torch.Tensor.detach(tensor).to(
        torch.float64, copy=True, memory_format=torch.contiguous_format
    )
    found: Floats = exchange.taken_over(wide)
    return found


def _is_worth_keeping(tensor: Tensor) -> bool:
    is_exact = tensor.is_floating_point() or tensor.dtype is torch.bool
    return tensor.is_cuda and is_exact and tensor.numel() >= WORTH_A_LAUNCH


def require_plain(tensor: Tensor) -> None:
    if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__ or tensor.is_meta:
        raise InputError(f"a {type(tensor).__name__} on {tensor.device} hides its values")
    if tensor.is_nested or tensor.is_quantized or tensor.is_mkldnn:
        raise InputError("nested, quantized and MKL-DNN tensors are not covered")
    format_of(tensor.dtype.to_real())


def private_copy(tensor: Tensor, device: torch.device | None = None, band: int = 0) -> Tensor:
    """With the same strides and alignment, and no history. `band` more elements follow it."""
    tensor = (
        torch.Tensor.detach(tensor).as_subclass(Tensor)
        if type(tensor) is not Tensor
        else tensor.detach()
    )
    if tensor.layout != torch.strided or not tensor.numel() or tensor.is_neg() or tensor.is_conj():
        return tensor.to(device or tensor.device, copy=True)
    span = _span(tensor.shape, tensor.stride())
    offset = int(tensor.storage_offset()) % (_ALIGNMENT // tensor.element_size())
    count, device = offset + span + band, device or tensor.device
    buffer = (
        _unwritten(count, tensor.dtype, device)
        if count > span
        else tensor.new_empty(span, device=device)
    )
    buffer[offset : offset + span] = tensor.as_strided((span,), (1,))
    return buffer.as_strided(tensor.shape, tensor.stride(), offset).detach()


def _span(shape: Sequence[int], strides: Sequence[int]) -> int:
    return 1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))


def _unwritten(count: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """NaN spoils the result of a stray read. Zero is the one index that leads to no further one."""
    fill = torch.nan if dtype.is_floating_point else 0
    return torch.full((count,), fill, dtype=dtype, device=device)


def with_strides(tensor: Tensor, strides: Sequence[int]) -> Tensor:
    """Raises InputError if elements that these make share a place are not equal."""
    if not tensor.numel():
        return tensor
    buffer = _unwritten(_span(tensor.shape, strides), tensor.dtype, tensor.device)
    found = buffer.as_strided(tensor.shape, strides)
    own = tuple(slice(None) if step else slice(1) for step in strides)
    found[own] = tensor[own]
    if not same_bits(found, tensor):
        raise InputError(f"the strides {list(strides)} put unequal elements in one place")
    return found


def with_values(like: Tensor, values: Floats, layout: str | None) -> Tensor:
    """Of that type and device. Its axes lie in the same order, unless a layout says otherwise."""
    tensor = torch.from_numpy(values).to(like.dtype).to(like.device)
    return with_strides(tensor, strides_for(tuple(like.shape), like.stride(), values.shape, layout))


def place_in_block(tensor: Tensor) -> Place:
    return place_of(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))


def size_of(tensor: Tensor) -> int:
    """Of its whole block, in elements."""
    return tensor.untyped_storage().nbytes() // tensor.element_size()
