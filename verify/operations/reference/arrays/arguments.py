"""A function's arguments, with private copies of their arrays on the host."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from verify.errors import InputError, within
from verify.numerics.formats import INTEGER
from verify.operations.reference.aliasing import Extent, repeated
from verify.operations.reference.arrays import trees
from verify.operations.reference.arrays.copies import (
    Array,
    extent_of,
    format_of,
    is_array,
    private_copy,
    watched,
)
from verify.operations.reference.holdings import Watcher, arrays_held, unchanged
from verify.operations.reference.signatures import Function, by_name


class Arguments:
    def __init__(self, function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self._placed = len(args)
        self.leaves: dict[str, Any] = {}
        self.arrays: dict[str, Array] = {}
        self.of_numpy: set[str] = set()  # Those that the user gave as NumPy's.
        self.weak: set[str] = set()  # Those of JAX's that take the type of what they meet.
        given = by_name(function, args, kwargs)
        self.extents: dict[str, Extent] = {}  # Of the user's own arrays.
        self._trees = {name: trees.mapped(name, own, self._kept) for name, own in given.items()}
        leaves = _named(given)
        self.repeats = repeated({name: leaves[name] for name in self.arrays})
        # A change to one of these would leave stale what their dataclass has derived from it.
        parts = _named(given, trees.has_derived)
        self.fixed = set(_named({k: own for k, own in parts.items() if trees.has_derived(own)}))

    def _kept(self, name: str, leaf: Any) -> Any:
        for key, x in arrays_held({name: leaf}).items():
            self.extents |= {key: extent} if (extent := extent_of(x)) else {}
        with within(name):
            if hasattr(leaf, "tocoo"):
                raise InputError("a sparse matrix is covered only in PyTorch; give a dense array")
            if is_array(leaf):
                self.of_numpy |= {name} if isinstance(leaf, np.ndarray) else set()
                self.weak |= {name} if getattr(leaf, "weak_type", False) else set()
                leaf = self.arrays[name] = private_copy(leaf)
        self.leaves[name] = leaf
        return leaf

    @property
    def floats(self) -> dict[str, Array]:
        return {name: x for name, x in self.arrays.items() if format_of(x) is not INTEGER}

    def with_leaves(self, changed: Mapping[str, Any]) -> "Arguments":
        found = copy.copy(self)
        found.leaves = self.leaves | dict(changed)
        found.extents = {}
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
        return self._split(self.trees(changed))

    def _split(self, given: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        pairs = list(given.items())
        return tuple(own for _, own in pairs[: self._placed]), dict(pairs[self._placed :])

    def call(
        self,
        function: Function,
        changed: Mapping[str, Any],
        writable: Iterable[Any] = (),
        watcher: Watcher = watched,
        is_kernel: bool = False,
    ) -> Any:
        """`writable` has the arrays whose updates in place the caller looks at."""
        args, kwargs = self._split(given := self.trees(changed))
        with unchanged(given, writable, watcher, is_kernel):
            return function(*args, **kwargs)


def _named(
    given: Mapping[str, Any], is_leaf: Callable[[Any], bool] | None = None
) -> dict[str, Any]:
    return {k: x for name, own in given.items() for k, x in trees.named(name, own, is_leaf).items()}
