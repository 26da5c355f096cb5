"""A copy of a function, with stand-ins for what it names: globals, closures and attributes."""

from __future__ import annotations

import copy
import enum
import functools
import inspect
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from verify.checking.functions.modules import is_users
from verify.operations.reference.arrays import trees
from verify.operations.reference.arrays.copies import is_array, is_narrow_scalar
from verify.operations.reference.holdings import held, slots_of

FOLLOWED = ("numpy", "scipy", "cupy", "cupyx")


class StandIn:
    """For a module or a generator."""

    def __init__(self, real: Any, each: Callable[[str, Any], Any]) -> None:
        self.__real, self.__each = real, each

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := self.__each(name, getattr(self.__real, name)))
        return found


class _Archive(StandIn, Mapping[str, Any]):
    """For an .npz file, which reads an array anew each time that it is asked for one."""

    def __init__(self, real: Any, each: Callable[[str, Any], Any]) -> None:
        super().__init__(real, lambda _, own: own)
        self._read = functools.cache(lambda key: each(key, real[key]))

    def __getitem__(self, key: str) -> Any:
        return self._read(key)

    def __iter__(self) -> Iterator[str]:
        yield from self.files

    def __len__(self) -> int:
        return len(self.files)

    def __enter__(self) -> _Archive:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Rebinding:
    """It follows the user's own code and objects. A subclass has the stand-ins for arrays."""

    def __init__(self) -> None:
        self._package = ""
        self._made: dict[int, tuple[Any, Any]] = {}  # By the id of the original, which it keeps.

    def reference(self, function: Any) -> Any:
        """Its own package counts as the user's, even if it is installed."""
        package = module_of(function).partition(".")[0]
        is_library = package in (*FOLLOWED, "jax", *sys.stdlib_module_names)
        self._package = "" if is_library else package
        if isinstance(function, np.ufunc):
            return function
        call = type(found := self.rebound("self", function)).__call__
        return MethodType(self.rebound("", call), found) if inspect.isfunction(call) else found

    def rebound(self, name: str, value: Any) -> Any:
        if id(value) not in self._made:
            self._made[id(value)] = value, trees.mapped(name, value, self._leaf, self._is_object)
        return self._made[id(value)][1]

    def _leaf(self, name: str, value: Any) -> Any:
        if id(value) not in self._made:
            self._made[id(value)] = value, self._stand_in(name, value)
        return self._made[id(value)][1]

    def _stand_in(self, name: str, value: Any) -> Any:
        if isinstance(value, np.lib.npyio.NpzFile):
            return _Archive(value, lambda key, x: self.rebound(f"{name}[{key!r}]", x))
        if isinstance(value, functools.partial):
            parts = self.rebound(name, (value.func, value.args, value.keywords))
            return functools.partial(parts[0], *parts[1], **parts[2])
        if isinstance(value, MethodType):
            return MethodType(*self.rebound(name, (value.__func__, value.__self__)))
        if not isinstance(value, type | ModuleType | FunctionType):
            return self._object(name, value) if self._is_object(value) else value
        if not self._is_users(value):
            return value
        if isinstance(value, type):
            arrays = self._class_arrays(name, value)
            members = arrays | {"__module__": value.__module__}
            return type(value)(value.__name__, (value,), members) if arrays else value
        return (
            StandIn(value, self.rebound) if isinstance(value, ModuleType) else self._function(value)
        )

    def _is_object(self, value: Any) -> bool:
        """Whether it is of the user's own class, and a copy of it can do no harm."""
        is_plain = not (hasattr(kind := type(value), "__del__") or issubclass(kind, dict | tuple))
        return (
            is_plain
            and self._is_users(kind)
            and bool(hasattr(value, "__dict__") or slots_of(value))
        )

    def _is_users(self, value: Any) -> bool:
        module = module_of(value)
        if module.partition(".")[0] in (self._package, "__main__"):
            return True
        return _is_users_file(getattr(sys.modules.get(module), "__file__", None))

    def _function(self, function: FunctionType) -> FunctionType:
        """Functions that share globals or a cell share its copy."""
        theirs, code = function.__globals__, function.__code__
        scope = self._made.setdefault(id(theirs), (theirs, dict(theirs)))[1]
        old = function.__closure__ or ()
        cells = tuple(self._made.setdefault(id(own), (own, CellType()))[1] for own in old)
        found = FunctionType(code, scope, function.__name__, None, cells)
        self._made[id(function)] = function, found
        for name in sorted(theirs.keys() & set(_names_in(code))):
            scope[name] = self.rebound(name, theirs[name])
        for name, cell, new in zip(code.co_freevars, old, cells, strict=True):
            if _is_filled(cell):
                new.cell_contents = self.rebound(name, cell.cell_contents)
        found.__defaults__ = self.rebound("default", function.__defaults__)
        found.__kwdefaults__ = self.rebound("default", function.__kwdefaults__)
        vars(found).update(vars(function))
        return found

    def _object(self, name: str, value: Any) -> Any:
        if (found := copy.copy(value)) is value:
            return value
        self._made[id(value)] = value, found
        for key in slots_of(value):
            object.__setattr__(found, key, self.rebound(f"{name}.{key}", getattr(value, key)))
        if not hasattr(value, "__dict__"):
            return found
        vars(found).update(self._class_arrays(name, type(value)))
        for key, own in _members(type(value)).items():
            if isinstance(own, FunctionType) and not key.startswith("__"):
                vars(found)[key] = MethodType(self.rebound(key, own), found)
        vars(found).update({k: self.rebound(f"{name}.{k}", x) for k, x in vars(value).items()})
        return found

    def _class_arrays(self, name: str, kind: type) -> dict[str, Any]:
        """Stand-ins for those attributes of a class that hold arrays."""
        return {
            key: self.rebound(f"{name}.{key}", own)
            for key, own in _members(kind).items()
            if not (key.startswith("__") or issubclass(kind, enum.Enum))
            and any(is_array(x) or is_narrow_scalar(x) for x in held({key: own}).values())
        }


def _members(kind: type) -> dict[str, Any]:
    return {key: own for base in kind.__mro__[::-1] for key, own in vars(base).items()}


def module_of(value: Any) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    owner = getattr(value, "__self__", None)
    if isinstance(owner, random.Random | np.random.RandomState | np.random.Generator):
        return "random"
    name = getattr(value, "__module__", None)
    return name if isinstance(name, str) else type(value).__module__


@functools.cache
def _is_users_file(path: str | None) -> bool:
    return path is not None and is_users(Path(path))


def _is_filled(cell: CellType) -> bool:
    try:
        _ = cell.cell_contents
    except ValueError:
        return False
    return True


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names_in(inner) if isinstance(inner, CodeType) else ()
