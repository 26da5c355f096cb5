"""Tuples, lists, dicts, dataclasses and JAX's pytrees. Leaves have the names that PyTorch gives."""

import copy
import dataclasses
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from verify.operations.reference.holdings import slots_of


def mapped(
    name: str,
    tree: Any,
    each: Callable[[str, Any], Any],
    is_leaf: Callable[[Any], bool] | None = None,
) -> Any:
    """A copy, with other leaves. A dict keeps its order, but is visited by its sorted keys."""

    def part(key: str, own: Any) -> Any:
        return mapped(name + key, own, each, is_leaf)

    if is_leaf and is_leaf(tree):
        return each(name, tree)
    if issubclass(kind := type(tree), dict):
        found = copy.copy(tree)
        for key in sorted(tree, key=str):
            found[key] = part(f"[{key!r}]", tree[key])
        return found
    if issubclass(kind, tuple) and hasattr(tree, "_fields"):
        return tree._make(part(f".{key}", getattr(tree, key)) for key in tree._fields)
    if kind in (tuple, list):
        return kind(part(f"[{at}]", own) for at, own in enumerate(tree))
    pytrees = getattr(sys.modules.get("jax"), "tree_util", None)
    if pytrees and tree is not None and not pytrees.all_leaves([tree]):
        return pytrees.tree_map_with_path(
            lambda path, own: part(pytrees.keystr(path), own), tree, is_leaf=lambda x: x is not tree
        )
    if not (kind is SimpleNamespace or dataclasses.is_dataclass(kind)):
        return each(name, tree)
    found = copy.copy(tree)
    for key in vars(tree) if hasattr(tree, "__dict__") else tree.__dataclass_fields__:
        object.__setattr__(found, key, part(f".{key}", getattr(tree, key)))
    return found


def named(name: str, tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> dict[str, Any]:
    found: dict[str, Any] = {}
    mapped(name, tree, found.setdefault, is_leaf)
    return found


def has_derived(tree: Any) -> bool:
    """Whether it is a dataclass that worked out an attribute for itself, or may have."""
    if not dataclasses.is_dataclass(kind := type(tree)):
        return False
    passed = {
        field.name
        for field in dataclasses.fields(kind)
        if field.init and not (field.default is None and hasattr(kind, "__post_init__"))
    }
    others = {*getattr(tree, "__dict__", ()), *slots_of(tree)} - passed
    return any(getattr(tree, key) is not None for key in others if not key.startswith("__"))
