"""Watches the ways out of PyTorch that reach no operator, so that no float leaves unseen."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from verify.operations.reference.pytorch.tracer import Refusal, Tracer, tensors_in

_EXITS = {
    Tensor.numpy: "numpy()",
    Tensor.tolist: "tolist()",
    Tensor.__array__: "a conversion to NumPy",
    Tensor.__dlpack__: "DLPack",
    Tensor.__deepcopy__: "deepcopy()",
    Tensor.__reduce_ex__: "pickling",
    Tensor.data_ptr: "data_ptr(), as a custom kernel uses it,",
    Tensor.__cuda_array_interface__.__get__: "a conversion to CuPy",
}
_FROM_LISTS = (torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor)


class Exits(TorchFunctionMode):
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.nn.functional.scaled_dot_product_attention:
            with sdpa_kernel(SDPBackend.MATH):  # Even if the reference asks for another.
                return func(*args, **kwargs)
        if func in (Tensor.apply_, Tensor.map_):
            raise Refusal(f"{func.__name__}() works outside the trace")
        leaving = [args[0]] if func in _EXITS else []
        if func in _FROM_LISTS:
            leaving = tensors_in(
                [own for own in (*args, *kwargs.values()) if isinstance(own, list | tuple)]
            )
        with self._tracer.paused():
            for tensor in leaving:
                self._tracer.leaves(
                    tensor, _EXITS.get(func, "a tensor made from a list of tensors")
                )
        return func(*args, **kwargs)
