"""Finds the constant tensors that a model's constructor makes, and builds it with them shifted.

A tensor is shifted as soon as it is made, so whatever the constructor folds from it follows.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from verify.operations.reference.kernelbench import files
from verify.operations.reference.pytorch.tensors import is_sparse

_FILLS = {"fill_", "zero_"}
_ONES_AND_ZEROS = _FILLS | {"ones", "zeros", "ones_like", "zeros_like", "new_ones", "new_zeros"}
_FROM_NUMBERS = {"full", "full_like", "new_full", "lift_fresh"}  # The last is `torch.tensor`.
_COPIES = {"clone", "_to_copy", "copy_"}


class Constant(NamedTuple):
    """A tensor that a model holds, with one value in every element."""

    shape: tuple[int, ...]  # Without axes of length 1.
    value: float
    origin: int  # Which of the tensors that the constructor made it is, or is a copy of.
    is_parameter: bool
    is_from_number: bool  # Which may be an argument of the constructor.


class Constants(NamedTuple):
    held: dict[str, Constant]  # By qualified name.
    made: int  # The number of origins, held or not.


def built_with_constants(model: type, init_inputs: Sequence[Any]) -> tuple[nn.Module, Constants]:
    found, watcher = _watched(model, init_inputs, {})
    held = {}
    for name, x in held_by(found):
        if (origin := watcher.origin_of(x)) is not None:
            least, most = map(float, x.detach().double().aminmax())
            if least == most:
                kind = isinstance(x, nn.Parameter), origin in watcher.from_numbers
                held[name] = Constant(tuple(x.squeeze().shape), least, origin, *kind)
    return found, Constants(held, len(watcher.sizes))


def built_shifted(
    model: type, init_inputs: Sequence[Any], shifts: Mapping[int, Tensor]
) -> nn.Module:
    """`shifts` are flat, by origin. One of a single element is added to every element."""
    return _watched(model, init_inputs, shifts)[0]


def held_by(model: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """Its floating parameters, buffers and attributes."""
    for prefix, part in model.named_modules(remove_duplicate=False):
        for own in (part._parameters, part._buffers, vars(part)):
            for name, x in own.items():
                if _is_plain(x):
                    yield f"{prefix}.{name}".lstrip("."), x


def _is_plain(x: Any) -> bool:
    if type(x) not in (Tensor, nn.Parameter) or is_sparse(x) or x.is_meta:
        return False
    return bool(x.is_floating_point() and x.numel())


class _Watcher(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Numbers the constant tensors in the order in which they are made, and follows copies."""

    def __init__(self, shifts: Mapping[int, Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._shifts = shifts
        self._origins: dict[torch.UntypedStorage, int] = {}
        self.sizes: list[int] = []
        self.from_numbers: set[int] = set()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def origin_of(self, x: Any) -> int | None:
        origin = self._origins.get(x.untyped_storage()) if _is_plain(x) else None
        return origin if origin is not None and self.sizes[origin] == x.numel() else None

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **kwargs or {}), func.overloadpacket.__name__
        if not _is_plain(result):
            return result
        if name in _ONES_AND_ZEROS or name in _FROM_NUMBERS:
            return self._made(result, name)
        if name in _COPIES:
            source = args[1] if name == "copy_" else args[0]
            if (origin := self.origin_of(source)) is not None:
                self._origins[result.untyped_storage()] = origin
        return result

    def _made(self, x: Tensor, name: str) -> Tensor:
        """A tensor that is filled again keeps its number."""
        origin = self.origin_of(x) if name in _FILLS else None
        if origin is None:
            origin = len(self.sizes)
            self.sizes.append(x.numel())
            if name in _FROM_NUMBERS:
                self.from_numbers.add(origin)
        if (shift := self._shifts.get(origin)) is not None and len(shift) in (1, x.numel()):
            x = x if name in _FILLS else x.clone()  # It may share a NumPy array's memory.
            x.copy_(x.double() + shift.to(x.device).expand(x.numel()).reshape(x.shape))
        self._origins[x.untyped_storage()] = origin
        return x


def _watched(
    model: type, init_inputs: Sequence[Any], shifts: Mapping[int, Tensor]
) -> tuple[nn.Module, _Watcher]:
    watcher = _Watcher(shifts)
    with watcher:
        return files.built(model, init_inputs), watcher
