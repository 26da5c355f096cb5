"""A function's arguments, with private copies of their arrays on the host."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from verify.errors import InputError, within
from verify.operations.reference.arrays import trees
from verify.operations.reference.arrays.copies import Array, is_array, private_copy
from verify.operations.reference.signatures import Function, by_name


class Arguments:
    def __init__(self, function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self._placed = len(args)
        self.leaves: dict[str, Any] = {}
        self.arrays: dict[str, Array] = {}
        self.of_numpy: set[str] = set()  # Those that the user gave as NumPy's.
        given = by_name(function, args, kwargs)
        self._trees = {name: trees.mapped(name, own, self._kept) for name, own in given.items()}

    def _kept(self, name: str, leaf: Any) -> Any:
        with within(name):
            if hasattr(leaf, "tocoo"):
                raise InputError("a sparse matrix is covered only in PyTorch; give a dense array")
            if is_array(leaf):
                self.of_numpy |= {name} if isinstance(leaf, np.ndarray) else set()
                leaf = self.arrays[name] = private_copy(leaf)
        self.leaves[name] = leaf
        return leaf

    def with_leaves(self, changed: Mapping[str, Any]) -> "Arguments":
        found = copy.copy(self)
        found.leaves = self.leaves | dict(changed)
        found.arrays = {name: found.leaves[name] for name in self.arrays}
        return found

    def trees(self, changed: Mapping[str, Any]) -> dict[str, Any]:
        """By the names of the arguments, with other leaves in place of some."""
        leaves = self.leaves | dict(changed)
        return {
            k: trees.mapped(k, own, lambda name, _: leaves[name]) for k, own in self._trees.items()
        }

    def rebuilt(self, changed: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and the named ones."""
        pairs = list(self.trees(changed).items())
        return tuple(own for _, own in pairs[: self._placed]), dict(pairs[self._placed :])

    def call(self, function: Function, changed: Mapping[str, Any]) -> Any:
        args, kwargs = self.rebuilt(changed)
        return function(*args, **kwargs)
