"""Gives new values to the parameters of `Model` that start as ones or zeros, and to a solution's.

A solution may hold those weights in a form that is not recognised, such as packed or padded. That
form is then among its other constants. So a wrong result on fresh weights counts only if it stays
the same in a control, where all the other constants are NaN.
"""

import math
import pickle
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from verify.operations.reference.kernelbench.constants import (
    Constant,
    built_shifted,
    built_with_constants,
    held_by,
)
from verify.operations.reference.kernelbench.messages import Match

_STEPS = 64  # In a unit, so that 16-bit types hold the new values.


class FreshWeights(NamedTuple):
    constants: dict[str, Constant]  # Of `Model`, by name.
    init_inputs: bytes  # Pickled, since a constructor may change them.
    seed: int
    is_control: bool = False

    @property
    def weights(self) -> dict[str, Constant]:
        """A constant that is made from a number is none, since a solution may keep the number."""
        return {
            name: own
            for name, own in self.constants.items()
            if own.is_parameter and own.value in (0, 1) and not own.is_from_number
        }

    @property
    def has_alike(self) -> bool:
        """Whether two weights get equal values, unless they are matched by name."""
        return any(len(_origins(self.weights, own)) > 1 for own in self.weights.values())

    def reference(self, model: type, is_by_name: bool) -> nn.Module | None:
        """None if its weights do not end with the new values."""
        return self._built(model, self.weights, is_by_name, set())

    def solution(self, model: type, used: nn.Module) -> tuple[nn.Module | None, Match | None]:
        """`used` is an instance that has run. Nothing, if new weights cannot be handed to it."""
        try:
            plain, (held, made) = built_with_constants(model, pickle.loads(self.init_inputs))
        except Exception:  # The weights are as they were, so they are not the cause.
            return None, None
        if _parameter_names(used) - _parameter_names(plain):  # A call has made them.
            return None, None
        del plain
        named = {name for name, own in held.items() if _are_alike(own, self.constants.get(name))}
        is_by_name = self.weights.keys() <= named
        matched = {name: held[name] for name in named & self.weights.keys()}
        if not is_by_name:
            matched |= self._matched_by_shape(held)
        known = named | matched.keys()
        if all(own.shape for own in self.weights.values()):  # Then an epsilon can hold no weight.
            known |= {k for k, own in held.items() if not own.shape and own.value not in (0, 1)}
        others = set(range(made)) - {held[name].origin for name in known}
        found = self._built(model, matched, is_by_name, others if self.is_control else set())
        if found is None:
            return None, None
        rest = _other_tensors(found, held, known)
        for x in rest if self.is_control else ():
            x.data = torch.full_like(x, math.nan)
        return found, Match(is_by_name, has_other_constants=bool(others or rest))

    def _matched_by_shape(self, held: Mapping[str, Constant]) -> dict[str, Constant]:
        """Parameters of a shape and value of which it has just as many as `Model` has weights.

        One with two axes of a length may be transposed, which its shape would not show.
        """
        parameters = {
            name: own
            for name, own in held.items()
            if own.is_parameter and len(set(own.shape)) == len(own.shape)
        }
        return {
            name: own
            for name, own in parameters.items()
            if len(_origins(parameters, own)) == len(_origins(self.weights, own))
        }

    def _built(
        self, model: type, matched: Mapping[str, Constant], is_by_name: bool, spoiled: set[int]
    ) -> nn.Module | None:
        """Without names, weights that are alike get equal values, so their order cannot matter."""
        weights = self.weights
        shifts = {
            name: self._shift(own, weights[name].origin if is_by_name else int(own.value))
            for name, own in matched.items()
        }
        by_origin = dict.fromkeys(spoiled, torch.tensor([math.nan]))
        by_origin |= {matched[name].origin: shift for name, shift in shifts.items()}
        found = built_shifted(model, pickle.loads(self.init_inputs), by_origin)
        held = dict(held_by(found))
        for name, shift in shifts.items():
            wanted = shift + matched[name].value
            if name not in held or not held[name].detach().flatten().to(wanted).equal(wanted):
                return None
        return found

    def _shift(self, own: Constant, number: int) -> Tensor:
        """Each is 1/8 to 1/2 in size, so that a weight of one element moves too."""
        generator, size = torch.Generator().manual_seed(self.seed + number), math.prod(own.shape)
        steps = torch.randint(_STEPS // 8, _STEPS // 2, (size,), generator=generator, device="cpu")
        signs = torch.randint(2, (size,), generator=generator, device="cpu") * 2 - 1
        return (signs * steps).double() / _STEPS


def _are_alike(own: Constant, other: Constant | None) -> bool:
    return other is not None and (own.shape, own.value) == (other.shape, other.value)


def _origins(constants: Mapping[str, Constant], like: Constant) -> set[int]:
    return {own.origin for own in constants.values() if _are_alike(own, like)}


def _parameter_names(model: nn.Module) -> set[str]:
    return {name for name, x in held_by(model) if isinstance(x, nn.Parameter)}


def _other_tensors(model: nn.Module, held: Mapping[str, Constant], known: set[str]) -> list[Tensor]:
    """The constants that a control cannot reach as they are made.

    A copy of a weight may serve another end, and ones and zeros may come from a file.
    """
    tensors = dict(held_by(model))
    ids = {id(x) for name, x in tensors.items() if name in known}
    return [
        x
        for name, x in tensors.items()
        if id(x) not in ids and (name in held or ((x == 0) | (x == 1)).all())
    ]
