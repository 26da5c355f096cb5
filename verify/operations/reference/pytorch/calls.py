"""Calls a kernel as the reference was called, and reads its results."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from verify.checking.protocol.problem import Result
from verify.checking.results import WrongResult
from verify.errors import InputError
from verify.numerics.arrays import Floats
from verify.operations.reference import results as checked
from verify.operations.reference.memory import BAND
from verify.operations.reference.pytorch.arguments import (
    Arguments,
    copies,
    named_leaves,
    state_of,
)
from verify.operations.reference.pytorch.safeguards import on_a_probe, poisoned
from verify.operations.reference.pytorch.settings import TURNS, with_autograd, without_autocast
from verify.operations.reference.pytorch.tensors import (
    require_plain,
    same_bits,
    values_there,
    watched,
)
from verify.operations.reference.signatures import Function
from verify.operations.reference.trace import Change


def gradients(
    outputs: Sequence[Tensor], cotangents: Sequence[Tensor | None], leaves: Mapping[str, Tensor]
) -> dict[str, Tensor | None]:
    """None for a leaf on which no output depends."""
    pairs = [
        (y, private.to(y.device, y.dtype, copy=True))  # A kernel may overwrite its cotangent.
        for y, private in zip(outputs, cotangents, strict=True)
        if private is not None and y.requires_grad
    ]
    found: Sequence[Tensor | None] = [None] * len(leaves)
    if pairs and leaves:
        ys, seeds = zip(*pairs, strict=True)
        with without_autocast():
            found = torch.autograd.grad(ys, list(leaves.values()), seeds, allow_unused=True)
    return dict(zip(leaves, found, strict=True))


@dataclass(frozen=True)
class Calls:
    arguments: Arguments
    state: dict[str, Tensor]  # The user's own: a module's, and captured ones with gradients.
    returned: dict[str, Tensor]  # By name, on the meta device: what the reference returns.
    expected: dict[str, Tensor]  # The same, and then changed arguments and gradients.
    changed: dict[str, int | None]  # Arguments, each with its place if it is returned too.
    differentiated: list[str]  # Arguments and parameters that have a gradient.
    seeds: list[Tensor | None]  # The cotangent of each that is returned.
    is_on_gpu: bool
    typed: Sequence[str] = ()  # Those that a function must return in the reference's own type.
    lends_state: bool = False  # Whether a module under test gets the values in `state`.
    probe: Change | None = None
    name: str = "torch"

    @property
    def gradients(self) -> dict[str, Tensor]:
        """The last of those that are expected."""
        return dict(list(self.expected.items())[len(self.expected) - len(self.differentiated) :])

    def cotangents(self) -> list[Tensor]:
        return [own.clone() for own in self.seeds if own is not None]

    def run(self, kernel: Function, device: str | None) -> list[Result]:
        target = None if device is None else torch.device(device)
        with (
            TURNS,
            with_autograd(bool(self.differentiated) or torch.is_grad_enabled()),
            undone(self.state),
            on_a_probe(self.probe.has_wide_sums) if self.probe else nullcontext(),
        ):
            requiring = self.differentiated or self.arguments.requiring
            handed, own = self.arguments.handed(requiring, target, BAND), state_of(kernel)
            names = self._counterparts(own)
            if self.lends_state:
                own |= self._lent(own, names)
            state = copies(own, [names[k] for k in self.differentiated if k in names], target)
            devices = {x.device for x in (*handed.tensors.values(), *state.values())}
            with handed.unchanged(is_kernel=True), poisoned(self.expected.values(), devices):
                tree = handed.call(kernel, state)
            outputs = self._listed(tree, self.returned)
            then = self.arguments.tensors
            checked.require_inputs(handed.tensors, then, outputs, self.changed, same_bits)
            changed = [handed.tensors[name] for name, at in self.changed.items() if at is None]
            found = _results([*outputs, *changed], self.expected)
            checked.require_types(outputs, self.returned, self.typed)
            leaves = (
                self.state | {name: state[theirs] for name, theirs in names.items()} | handed.leaves
            )
            wanted = {name: leaves[name] for name in self.differentiated}
            with poisoned(wanted.values(), devices):
                made = gradients(
                    outputs, self.seeds, {k: v for k, v in wanted.items() if v.requires_grad}
                )
        if missing := [name for name in wanted if made.get(name) is None]:
            if (name := missing[0]) in self.state and name not in names:
                raise InputError(
                    f"no gradient reaches the reference's {name}; let the kernel use that same "
                    "tensor, pass it as an argument, or turn off its requires_grad"
                )
            raise WrongResult(f"gives no gradient for {name}")
        return found + _results(list(made.values()), self.gradients)

    def _counterparts(self, own: Mapping[str, Tensor]) -> dict[str, str]:
        """A module's names for the reference's parameters: by identity, name, value or order."""
        by_identity = {id(tensor): name for name, tensor in own.items()}
        by_name = {name.replace("_orig_mod.", ""): name for name in own}
        mine, theirs = (
            [name for name, tensor in state.items() if isinstance(tensor, nn.Parameter)]
            for state in (self.state, own)
        )
        found = {k: by_identity.get(id(self.state[k])) or by_name.get(k) for k in mine}
        if not all(found.values()) and len(mine) == len(theirs):
            found = {}
            for name in mine:
                likeness = [_likeness(self.state[name], own[other]) for other in theirs]
                found[name] = theirs.pop(likeness.index(max(likeness)))
        return {name: other for name, other in found.items() if other}

    def _lent(self, own: Mapping[str, Tensor], names: Mapping[str, str]) -> dict[str, Tensor]:
        """The reference's parameters and buffers, in the types of a module's like ones."""
        pairs = {k.replace("_orig_mod.", ""): k for k in own} | dict(names)
        return {
            theirs: self.state[mine].to(own[theirs].dtype)
            for mine, theirs in pairs.items()
            if mine in self.state and self.state[mine].shape == own[theirs].shape
        }

    def read(self, results: Any) -> list[Result]:
        with with_autograd(False):
            return _results(self._listed(results, self.expected), self.expected)

    def _listed(self, tree: Any, expected: Mapping[str, Tensor]) -> list[Tensor]:
        named = named_leaves("output", sorted_keys(tree))
        leaves = {name: leaf for name, leaf in named.items() if hasattr(leaf, "shape")}
        checked.require_each(tree, leaves, expected)
        return [x if isinstance(x, Tensor) else torch.as_tensor(x) for x in leaves.values()]


def _likeness(a: Tensor, b: Tensor) -> tuple[bool, bool]:
    return a.shape == b.shape, same_bits(a.detach().to(b.dtype), b)


def sorted_keys(tree: Any) -> Any:
    """So that the order in which a dict was filled does not matter. A dataclass becomes a tuple."""

    def is_table(own: Any) -> bool:
        return type(own) is dict

    def ordered(own: Any) -> Any:
        if is_dataclass(type(own)):
            return tuple(sorted_keys(getattr(own, field.name)) for field in fields(own))
        return {k: sorted_keys(own[k]) for k in sorted(own, key=str)} if is_table(own) else own

    return pytree.tree_map(ordered, tree, is_leaf=is_table)


def _results(tensors: Sequence[Any], expected: Mapping[str, Tensor]) -> list[Result]:
    def values_of(tensor: Tensor) -> Floats:
        require_plain(tensor)
        return values_there(tensor)

    return checked.as_results(tensors, expected, values_of)


@contextmanager
def undone(state: Mapping[str, Tensor]) -> Iterator[None]:
    """A function under test may close over the reference's module, and update its buffers."""
    with ExitStack() as stack:
        for own in state.values():
            stack.callback(watched(own))
        yield
