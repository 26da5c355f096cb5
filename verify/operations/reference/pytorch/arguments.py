"""A function's arguments and a module's state, and calls on private copies of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from verify.operations.reference import aliasing, holdings
from verify.operations.reference.pytorch.tensors import (
    extent_of,
    private_copy,
    require_plain,
    watched,
)
from verify.operations.reference.signatures import Function, by_name


def named_leaves(name: str, tree: Any) -> dict[str, Any]:
    return {name + pytree.keystr(path): leaf for path, leaf in pytree.tree_leaves_with_path(tree)}


def state_of(function: Function) -> dict[str, Tensor]:
    """A module's parameters and buffers. `torch.compile` wraps a module, and renames them."""
    if not isinstance(function, nn.Module):
        return {}
    return dict(function.named_parameters()) | dict(function.named_buffers())


@contextmanager
def attributes_kept(function: Function) -> Iterator[None]:
    """A module may count its calls, or keep a table that it made, as an attribute or a buffer."""
    owner = getattr(function, "__self__", function)
    parts = owner.modules() if isinstance(owner, nn.Module) else ()
    tables = [own for part in parts for own in (vars(part), part._buffers)]
    saved = [dict(table) for table in tables]
    try:
        yield
    finally:
        for table, old in zip(tables, saved, strict=True):
            for name in table.keys() - old.keys():
                del table[name]
            table.update(old)


class _Intermediate(torch.autograd.Function):
    """The same memory, but no leaf, so that a function may update it in place."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return x.detach()

    @staticmethod
    def backward(ctx: Any, *gradient: Tensor) -> Tensor:
        return gradient[0]


def _intermediate(leaf: Tensor) -> Tensor:
    apply: Callable[[Tensor], Tensor] = _Intermediate.apply
    return apply(leaf) if leaf.requires_grad and leaf.layout == torch.strided else leaf


class Handed(NamedTuple):
    """What one call gets."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    tensors: dict[str, Tensor]  # Those among the arguments.
    leaves: dict[str, Tensor]  # The same, as autograd's leaves.
    names: list[str]  # Of the arguments.

    def unchanged(self, is_kernel: bool) -> AbstractContextManager[None]:
        """But for updates in place of `tensors`."""
        trees = dict(zip(self.names, (*self.args, *self.kwargs.values()), strict=True))
        return holdings.unchanged(trees, self.tensors.values(), watched, is_kernel)

    def call(self, function: Function, state: Mapping[str, Tensor]) -> Any:
        if state:
            assert isinstance(function, nn.Module)
            return torch.func.functional_call(function, dict(state), self.args, self.kwargs)
        return function(*self.args, **self.kwargs)


class Arguments:
    """A copy, so later changes to the user's tensors do not reach it."""

    def __init__(self, function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        trees = by_name(called(function), args, kwargs)
        self._names = list(trees)
        leaves = {k: v for name, tree in trees.items() for k, v in named_leaves(name, tree).items()}
        self._structure = pytree.tree_structure((tuple(args), dict(kwargs)))
        given = {name: leaf for name, leaf in leaves.items() if isinstance(leaf, Tensor)}
        for tensor in given.values():
            require_plain(tensor)
        self.tensors = {name: private_copy(tensor) for name, tensor in given.items()}
        self.repeats = aliasing.repeated(given)
        self.requiring = [name for name, tensor in given.items() if tensor.requires_grad]
        self.leaves = leaves | self.tensors
        held = holdings.arrays_held({k: x for k, x in leaves.items() if k not in given})
        # The user's own, in objects that are passed as they are.
        self.hidden = {name: x for name, x in held.items() if isinstance(x, Tensor)}
        self.extents = {k: own for k, x in (given | self.hidden).items() if (own := extent_of(x))}

    def rebuilt(self, changed: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and the named arguments, with other leaves in place of some."""
        args, kwargs = pytree.tree_unflatten({**self.leaves, **changed}.values(), self._structure)
        return args, kwargs

    def sharing(self, repeats: Mapping[str, str]) -> Handed:
        """In which those arguments are one tensor."""
        handed = self.handed(self.requiring)
        tensors = handed.tensors | {k: handed.tensors[earlier] for k, earlier in repeats.items()}
        return Handed(*self.rebuilt(tensors), tensors, handed.leaves, self._names)

    @property
    def trees(self) -> dict[str, Any]:
        args, kwargs = self.rebuilt({})
        return dict(zip(self._names, (*args, *kwargs.values()), strict=True))

    def handed(
        self, requiring: Sequence[str], device: torch.device | None = None, band: int = 0
    ) -> Handed:
        leaves = copies(self.tensors, requiring, device, band)
        tensors = {name: _intermediate(leaf) for name, leaf in leaves.items()}
        return Handed(*self.rebuilt(tensors), tensors, leaves, self._names)


def copies(
    tensors: Mapping[str, Tensor],
    requiring: Sequence[str],
    device: torch.device | None = None,
    band: int = 0,
) -> dict[str, Tensor]:
    return {
        k: private_copy(own, device, band).requires_grad_(k in requiring)
        for k, own in tensors.items()
    }


def called(function: Function) -> Function:
    return function.forward if isinstance(function, nn.Module) else function
