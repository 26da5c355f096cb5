"""PyTorch's types as formats, and its tensors as exact numbers and as private copies."""

import numpy as np
import torch
from torch import Tensor

from verify.errors import InputError
from verify.numerics.arrays import Floats
from verify.numerics.formats import INTEGER, RESULT_FORMATS, Format

_ALIGNMENT = 256  # A copy keeps its address modulo so many bytes, since kernels choose paths by it.


def format_of(dtype: torch.dtype) -> Format:
    name = str(dtype).removeprefix("torch.")
    if name.startswith(("int", "uint", "bool")):
        return INTEGER
    if name not in RESULT_FORMATS:
        raise InputError(f"the type {name} is not covered")
    return RESULT_FORMATS[name]


def values_of(tensor: Tensor) -> Floats:
    """A copy on the host, in C order. A sparse tensor is made dense."""
    tensor = torch.Tensor.detach(tensor)
    tensor = tensor if tensor.layout == torch.strided else tensor.to_dense()
    kind = format_of(tensor.dtype)
    found = tensor.cpu().to(torch.float64, copy=True, memory_format=torch.contiguous_format)
    values: Floats = found.resolve_neg().numpy()
    if kind is INTEGER and np.abs(values).max(initial=0) > INTEGER.largest:
        raise InputError("integers beyond 2^53 are not covered")
    return values


def require_plain(tensor: Tensor) -> None:
    if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__ or tensor.is_meta:
        raise InputError(f"a {type(tensor).__name__} on {tensor.device} hides its values")
    if tensor.is_nested or tensor.is_quantized:
        raise InputError("nested and quantized tensors are not covered")
    format_of(tensor.dtype)


def private_copy(tensor: Tensor, device: torch.device | None = None) -> Tensor:
    """With the same strides and alignment, and no history."""
    tensor = (
        torch.Tensor.detach(tensor).as_subclass(Tensor)
        if type(tensor) is not Tensor
        else tensor.detach()
    )
    if tensor.layout != torch.strided or not tensor.numel() or tensor.is_neg():
        return tensor.to(device or tensor.device, copy=True)
    span = 1 + sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    offset = int(tensor.storage_offset()) % (_ALIGNMENT // tensor.element_size())
    buffer = torch.zeros(offset + span, dtype=tensor.dtype, device=device or tensor.device)
    buffer[offset:] = tensor.as_strided((span,), (1,))
    return buffer.as_strided(tensor.shape, tensor.stride(), offset).detach()
