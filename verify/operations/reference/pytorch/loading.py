"""Traces the reference that a case file names, on the CPU."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from verify.checking.functions.address import Address, Function
from verify.errors import InputError
from verify.numerics.formats import Format
from verify.operations.reference.inputs import Given, tensors_of
from verify.operations.reference.pytorch.arguments import called, state_of
from verify.operations.reference.pytorch.source import TorchSource, source_of
from verify.operations.reference.pytorch.tensors import with_strides
from verify.operations.reference.recording import type_and_shape
from verify.operations.reference.signatures import bound, parameters_of
from verify.operations.reference.trace import Trace


def loaded(
    function: Function,
    address: Address,
    inputs: Mapping[str, Any],
    backward: Any,
    result: Format | None,
) -> tuple[Function, Trace, TorchSource]:
    others = backward is not False and not any(x.requires_grad for x in tensors_of(dict(inputs)))
    if isinstance(function, nn.Module):
        # A file is run afresh for this case, but an imported module's objects are shared.
        function = (function if address.file else copy.deepcopy(function)).cpu()
    given = _without_state(function, {name: _tensors(own, others) for name, own in inputs.items()})
    tensors = [name for name, own in given.items() if isinstance(own, Tensor)]
    args, kwargs = bound(called(function), given, tensors, state_of(function))
    backward = _tensors(backward, False)
    traced, source = source_of(function, args, kwargs, backward, result, lends_state=True)
    source.address = address.absolute()
    return function, traced, source


def _tensors(tree: Any, requires_grad: bool) -> Any:
    if isinstance(tree, list):
        return [_tensors(own, requires_grad) for own in tree]
    if not isinstance(tree, Given):
        return tree
    bits = torch.from_numpy(tree.array.view(f"i{tree.array.itemsize}"))
    tensor = bits.view(getattr(torch, tree.array.dtype.name))
    tensor = tensor if tree.strides is None else with_strides(tensor, tree.strides)
    by_default = requires_grad and tensor.is_floating_point()
    return tensor.requires_grad_(by_default if tree.requires_grad is None else tree.requires_grad)


def _without_state(function: Function, given: dict[str, Any]) -> dict[str, Any]:
    """Puts those that name a module's parameters and buffers in their places."""
    state = {
        k: own for k, own in state_of(function).items() if k not in parameters_of(called(function))
    }
    for name in (name for name in state if name in given):
        new, old = given[name], state[name]
        if not isinstance(new, Tensor) or (new.shape, new.dtype) != (old.shape, old.dtype):
            wanted = type_and_shape(old)
            found = type_and_shape(new) if isinstance(new, Tensor) else "no tensor"
            raise InputError(f"inputs.{name}: the module's is {wanted}; this is {found}")
        old.data = new.detach()
    return {name: own for name, own in given.items() if name not in state}
