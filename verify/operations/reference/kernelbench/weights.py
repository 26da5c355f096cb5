"""Builds a model with other values in the parameters that start as ones or zeros.

They change as soon as they are made, so what a constructor folds from them follows. A new value
depends only on the seed, the size and the old value, so names and order do not matter.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.overrides import TorchFunctionMode

from verify.operations.reference.kernelbench import files
from verify.operations.reference.pytorch.tensors import is_sparse, tensors_in

_STEPS = 64  # In a unit, so that 16-bit types hold the new values.
_FILLS = ("fill_", "zero_", "constant_")


class Weight(NamedTuple):
    shape: tuple[int, ...]  # Without axes of length 1.
    value: float


def _constant(x: Tensor) -> Weight | None:
    if x.numel() < 2 or x.is_meta or is_sparse(x) or not x.is_floating_point():
        return None
    least, most = map(float, x.detach().float().aminmax())
    return Weight(tuple(x.squeeze().shape), least) if least == most else None


def constant_weights(model: nn.Module) -> list[Weight]:
    """Any other constant may be an argument of the constructor, and be kept as a number."""
    return [own for own in map(_constant, model.parameters()) if own and own.value in (0, 1)]


class OtherWeights(NamedTuple):
    weights: list[Weight]  # The reference's.
    seed: int

    def built(self, model: type, init_inputs: Sequence[Any]) -> nn.Module:
        hook = register_module_parameter_registration_hook(lambda _, __, x: self.vary(x))
        with hook, _AfterFills(self):
            found = files.built(model, init_inputs)
        for own in found.parameters():
            self.vary(own)
        return found

    def vary(self, x: object) -> None:
        if not (isinstance(x, nn.Parameter) and (own := _constant(x))):
            return
        if own in self.weights or own in map(_flat, self.weights):
            x.data.copy_(self._drawn(_flat(own)).view(x.shape))

    def _drawn(self, own: Weight) -> Tensor:
        generator = torch.Generator().manual_seed(self.seed + int(own.value))
        steps = torch.randint(_STEPS, own.shape, generator=generator, device="cpu")
        return steps / _STEPS + (own.value - 1 / 2)

    def suit(self, model: nn.Module) -> bool:
        """Whether a model that was built with them has no weight in a form that they miss.

        A constant tensor that is left may be one. A parameter too many may be none.
        """
        counts = Counter(map(_flat, self.weights))
        left = (math.prod(own.shape) for own in map(_constant, _held(model)) if own)
        if any(size % own.shape[0] == 0 for size in left for own in counts):
            return False
        for own, count in counts.items():
            alike = (x.detach().flatten() for x in model.parameters() if x.numel() == own.shape[0])
            if sum(x.equal(self._drawn(own).to(x)) for x in alike) > count:
                return False
        return True


def _flat(own: Weight) -> Weight:
    return Weight((math.prod(own.shape),), own.value)


def _held(model: nn.Module) -> Iterator[Tensor]:
    """Its parameters, buffers and attributes, but for the statistics of norms."""
    for part in model.modules():
        yield from part.parameters(recurse=False)
        yield from (x for name, x in part.named_buffers(recurse=False) if "running_" not in name)
        yield from tensors_in([x for name, x in vars(part).items() if name != "_buffers"])


class _AfterFills(TorchFunctionMode):
    def __init__(self, weights: OtherWeights) -> None:
        self._weights = weights

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if getattr(func, "__name__", "") in _FILLS:
            self._weights.vary(result)
        return result
