"""Calls a kernel as the reference was called, and reads its results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from verify.backends.poison import poisoned_heap
from verify.checking.protocol.problem import Result
from verify.operations.reference import results as checked
from verify.operations.reference.arrays.arguments import Arguments
from verify.operations.reference.arrays.copies import Array, same_bits, values_of
from verify.operations.reference.arrays.front import Front, arrays_in
from verify.operations.reference.signatures import Function


@dataclass(frozen=True)
class Calls:
    front: Front
    arguments: Arguments
    returned: dict[str, Array]  # By name, with the shapes and types that the reference returns.
    expected: dict[str, Array]  # The same, and then changed arguments and gradients.
    changed: dict[str, int | None]  # Arguments, each with its place if it is returned too.
    differentiated: Sequence[str]
    seeds: Sequence[Array | None]
    typed: Sequence[str]  # Those that a function must return in the reference's own type.

    @property
    def name(self) -> str:
        return self.front.name

    @property
    def is_on_gpu(self) -> bool:
        return self.front.is_on_gpu

    def cotangents(self) -> list[Any]:
        with self.front.running():
            return [self.front.placed(own) for own in self.seeds if own is not None]

    def run(self, kernel: Function, device: str | None) -> list[Result]:
        """The library's own context has chosen the device."""
        front, arrays = self.front, self.arguments.arrays

        def call(handed: Mapping[str, Any]) -> list[Any]:
            writable = handed.values() if front.has_strides else ()
            tree = self.arguments.call(kernel, handed, writable, is_kernel=True)
            outputs = _listed(tree, self.returned)
            checked.require_alike(outputs, self.returned)
            checked.require_types(outputs, self.returned, self.typed)
            return outputs

        with front.running(list(self.expected.values())), poisoned_heap():
            handed = front.handed(self.arguments)
            outputs, gradients = front.with_gradients(call, handed, self.differentiated, self.seeds)
            if front.has_strides:  # JAX's arrays cannot change, and a kernel may donate them.
                checked.require_inputs(handed, arrays, outputs, self.changed, same_bits)
            changed = [handed[name] for name, at in self.changed.items() if at is None]
            return checked.as_results([*outputs, *changed, *gradients], self.expected, values_of)

    def read(self, results: Any) -> list[Result]:
        return checked.as_results(_listed(results, self.expected), self.expected, values_of)


def _listed(tree: Any, expected: Mapping[str, Array]) -> list[Any]:
    checked.require_each(tree, found := arrays_in(tree), expected)
    return list(found.values())
