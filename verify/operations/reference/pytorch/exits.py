"""Watches the ways out of PyTorch that reach no operator, so that no float leaves unseen."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge
from torch.overrides import TorchFunctionMode

from verify.errors import InputError
from verify.operations.reference.pytorch.settings import with_plain_attention
from verify.operations.reference.pytorch.tensors import tensors_in
from verify.operations.reference.pytorch.tracer import Tracer
from verify.operations.reference.refusals import Refusal

_READS = {
    Tensor.numpy: "numpy()",
    Tensor.tolist: "tolist()",
    Tensor.__array__: "a conversion to NumPy",
    Tensor.__dlpack__: "DLPack",
    Tensor.__deepcopy__: "deepcopy()",
    Tensor.__reduce_ex__: "pickling",
}
_FROM_LISTS = (torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor)
# Code that the trace cannot see may write through these.
_OPENINGS = {
    Tensor.apply_: "apply_()",
    Tensor.map_: "map_()",
    Tensor.map2_: "map2_()",
    Tensor.data_ptr: "data_ptr(), as a custom kernel uses it,",
    Tensor.__cuda_array_interface__.__get__: "a conversion to CuPy",
}


class Exits(TorchFunctionMode):
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """PyTorch turns this mode off in here, so it is turned on again for a backward pass."""
        kwargs = kwargs or {}
        if func is torch.nn.functional.scaled_dot_product_attention:
            with with_plain_attention():  # Even if the reference asks for another.
                return func(*args, **kwargs)
        if func is Tensor.backward:
            with self:
                return torch.autograd.backward(args[0], kwargs.pop("gradient"), **kwargs)
        if func is torch.autograd.grad and _takes_edges(args, kwargs):
            outputs, inputs = (tuple(map(get_gradient_edge, own)) for own in args)
            with self:  # Given tensors, it would only come back here.
                return func(outputs, inputs, **kwargs)
        if func in _OPENINGS and args[0].is_floating_point():
            raise Refusal(f"{_OPENINGS[func]} works on floats outside the trace")
        if func in _READS or func in _OPENINGS:
            self._leave([args[0]], (_READS | _OPENINGS)[func])
        elif func in _FROM_LISTS:
            lists = [own for own in (*args, *kwargs.values()) if isinstance(own, list | tuple)]
            self._leave(tensors_in(lists), "a tensor made from a list of tensors")
        return func(*args, **kwargs)

    def _leave(self, tensors: list[Tensor], how: str) -> None:
        with self._tracer.paused():
            try:
                for tensor in tensors:
                    self._tracer.leaves(tensor, how)
            except InputError as error:
                raise Refusal(f"{how}: {error}") from None


def _takes_edges(args: Any, kwargs: dict[str, Any]) -> bool:
    is_plain = not (kwargs.get("materialize_grads") or kwargs.get("is_grads_batched"))
    return is_plain and all(
        isinstance(own, Tensor) and own.requires_grad and own.layout == torch.strided
        for own in (*args[0], *args[1])
    )
