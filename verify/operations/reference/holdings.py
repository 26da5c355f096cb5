"""What a function's arguments hold, and the changes to that which cannot be judged.

Only an update in place of a private copy is an output. Arrays that an object hides get no copy, and
an entry that is replaced leaves the copy as it was.
"""

import argparse
import functools
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

import numpy as np

from verify.backends import exchange
from verify.checking.results import WrongResult
from verify.errors import InputError

# It gets an array, and gives a function that undoes any change since and says if there was one.
Watcher = Callable[[Any], Callable[[], bool]]
_SEQUENCES = (list, tuple, deque)
_CLOSED = sys.stdlib_module_names | {"verify"}  # Functions, files, loggers, stand-ins and the like.
_MISSING = object()


def is_any_array(x: Any) -> bool:
    return exchange.is_array(type(x)) and not issubclass(type(x), np.generic)


def _is_number(x: Any) -> bool:
    return issubclass(type(x), int | float | np.number)


def slots_of(x: Any) -> list[str]:
    """Those that are filled."""
    tables = (vars(base) for base in type(x).__mro__ if "__slots__" in vars(base))
    slots = (k for table in tables for k, own in table.items() if type(own) is MemberDescriptorType)
    return [key for key in slots if hasattr(x, key)]


def _parts(x: Any) -> dict[Any, Any]:
    """By key, index or attribute. A module's buffers and counters are its own affair."""
    if issubclass(kind := type(x), dict):
        return dict(x)
    if issubclass(kind, _SEQUENCES):
        return dict(enumerate(x))
    if exchange.library_of(x) == "torch" and hasattr(kind, "named_parameters"):
        return dict(x.named_parameters(recurse=False)) | dict(x.named_children())
    package = str((x if issubclass(kind, type) else kind).__module__).partition(".")[0]
    if package in _CLOSED and kind not in (SimpleNamespace, argparse.Namespace):
        return {}
    found = {k: getattr(x, k) for k in slots_of(x)} | dict(getattr(x, "__dict__", {}))
    return {
        key: own
        for key, own in found.items()
        if not (key.startswith("__") or type(getattr(kind, key, None)) is functools.cached_property)
    }


def held(trees: Mapping[str, Any]) -> dict[str, Any]:
    """Everything in them, at any depth, by name. A container is entered only once."""
    found, waiting, seen = {}, deque(trees.items()), set()
    while waiting:
        name, x = waiting.popleft()
        found[name] = x
        if not (_is_number(x) or is_any_array(x) or id(x) in seen):
            seen.add(id(x))
            form = "{}[{!r}]" if issubclass(type(x), (dict, *_SEQUENCES)) else "{}.{}"
            waiting += ((form.format(name, key), own) for key, own in _parts(x).items())
    return found


def arrays_held(trees: Mapping[str, Any]) -> dict[str, Any]:
    return {name: x for name, x in held(trees).items() if is_any_array(x)}


def _put_back(x: Any, old: dict[Any, Any]) -> None:
    now = _parts(x)
    keys = [k for k in now | old if now.get(k, _MISSING) is not old.get(k, _MISSING)]
    if keys and isinstance(x, list | deque):
        x.clear()
        x.extend(old.values())
        return
    for key in keys:
        if isinstance(x, dict):
            x.update({key: old[key]}) if key in old else x.pop(key)
        else:
            setattr(x, key, old[key]) if key in old else delattr(x, key)


@contextmanager
def unchanged(
    trees: Mapping[str, Any], copies: Iterable[Any], watcher: Watcher, is_kernel: bool
) -> Iterator[None]:
    """Raises if an array or a number in these arguments is replaced, added or removed, or if an
    array that is none of the private `copies` is written. The user's objects are put back."""
    before, private, changed = held(trees), set(map(id, copies)), list[str]()

    def undo(name: str, was_changed: Callable[[], bool]) -> None:
        changed.extend([name] if was_changed() else [])

    with ExitStack() as stack:
        for name, x in before.items():
            if is_any_array(x):
                if id(x) not in private:
                    stack.callback(undo, name, watcher(x))
            elif not _is_number(x):
                stack.callback(_put_back, x, _parts(x))
        yield
        after = held(trees)
    for name in before | after:
        pair = old, new = before.get(name), after.get(name)
        is_same = old is new or (all(map(_is_number, pair)) and old == new)
        if not is_same and any(_is_number(x) or is_any_array(x) for x in pair):
            changed.append(name)
    if changed and is_kernel:
        raise WrongResult(f"changed its input {changed[0]}")
    if changed:
        raise InputError(
            f"the reference changes {changed[0]} in a way that cannot be judged; return the new "
            "value, or pass the array itself as an argument and update it in place"
        )
