"""A copy of a function, in which all that it names takes part in the trace.

The array protocols see only calls that are handed a traced array. They miss `np.zeros`,
`np.asarray`, most of CuPy and SciPy, and what is computed from a closure's arrays alone. So the
copy has stand-ins for those. The user's own function and the libraries are not changed.
"""

from __future__ import annotations

import copy
import functools
import inspect
import random
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.special

from verify.checking.functions.modules import is_users
from verify.numerics.formats import RESULT_FORMATS
from verify.operations.reference.arrays import trees
from verify.operations.reference.arrays.copies import is_array
from verify.operations.reference.refusals import DRAW

if TYPE_CHECKING:
    from verify.operations.reference.numpy.tracer import Tracer

_FOLLOWED = ("numpy", "scipy", "cupy", "cupyx")
_OTHERS = {"torch": "torch", "jax": "jax", "jaxlib": "jax"}
_KERNELS = ("RawKernel", "RawModule", "ElementwiseKernel", "ReductionKernel")
_DRAWING = ("random", "numpy.random", "cupy.random")


class WrittenIn(BaseException):
    """The function calls another library, which may take NumPy's arrays too."""

    def __init__(self, library: str) -> None:
        self.library = library


class _StandIn:
    """For a module or a generator."""

    def __init__(self, real: Any, each: Callable[[str, Any], Any]) -> None:
        self.__real, self.__each = real, each

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := self.__each(name, getattr(self.__real, name)))
        return found


class Scope:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer, self._package = tracer, ""
        self._made: dict[int, tuple[Any, Any]] = {}  # By the id of the original, which it keeps.
        self._captured: list[tuple[str, Any, Any]] = []  # Each name, array and stand-in.

    def reference(self, function: Any) -> Any:
        """Its own package counts as the user's, even if it is installed."""
        package = _module_of(function).partition(".")[0]
        self._package = "" if package in (*_FOLLOWED, *sys.stdlib_module_names) else package
        if isinstance(function, np.ufunc):
            return function
        found, call = self.rebound("self", function), type(function).__call__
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
        module = _module_of(value)
        package = module.partition(".")[0]
        if package == "cupy" and getattr(value, "__name__", "") in _KERNELS:
            return self._refusing(f"{name}: a custom kernel is not covered")
        if isinstance(value, type | np.generic | np.ufunc) or type(value) in (int, float, str):
            return self.twin(value)
        if is_array(value):
            return self._array(name, value)
        if module in _DRAWING or module.startswith(_DRAWING[1:]):
            return self._drawing(name, value)
        if isinstance(value, ModuleType):
            is_followed = package in (*_FOLLOWED, *_OTHERS) or self._is_users(value)
            return _StandIn(value, self.rebound) if is_followed else value
        if isinstance(value, functools.partial):
            parts = self.rebound(name, (value.func, value.args, value.keywords))
            return functools.partial(parts[0], *parts[1], **parts[2])
        if package in (*_FOLLOWED, *_OTHERS) and callable(value):
            return self._library_function(package, value)
        if isinstance(value, MethodType):
            return MethodType(*self.rebound(name, (value.__func__, value.__self__)))
        if isinstance(value, FunctionType):
            return self._function(value) if self._is_users(value) else value
        return self._object(name, value) if self._is_object(value) else value

    def _is_object(self, value: Any) -> bool:
        """Whether it is of the user's own class, and a copy of it can do no harm."""
        is_plain = not (hasattr(kind := type(value), "__del__") or issubclass(kind, dict | tuple))
        return is_plain and self._is_users(kind) and hasattr(value, "__dict__")

    def _is_users(self, value: Any) -> bool:
        module = _module_of(value)
        if module.partition(".")[0] in (self._package, "__main__"):
            return True
        return _is_users_file(getattr(sys.modules.get(module), "__file__", None))

    def _array(self, name: str, x: Any) -> Any:
        is_covered = x.dtype.kind in "biu" or x.dtype.name in RESULT_FORMATS
        if not is_covered or isinstance(x, np.ma.MaskedArray | np.matrix):
            return x
        count = 1 + sum(own[0] == name for own in self._captured)
        found = self._tracer.input(f"captured {name}" + (f" {count}" if count > 1 else ""), x)
        self._captured.append((name, x, found))
        return found

    @property
    def written(self) -> list[Any]:
        """The user's arrays that the function itself would have changed."""
        return [x for _, x, traced in self._captured if traced.memory.is_written]

    def _refusing(self, reason: str) -> Callable[..., Any]:
        def refuse(*args: Any, **kwargs: Any) -> Any:
            raise self._tracer.refusal(reason)

        return refuse

    def _drawing(self, name: str, value: Any) -> Any:
        if callable(value):
            return self._refusing(f"{name}: {DRAW}")
        return _StandIn(value, self._drawing)

    def _library_function(self, package: str, function: Any) -> Any:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if package in _OTHERS:
                raise WrittenIn(_OTHERS[package])
            return self._tracer.apply(twin, args, kwargs)

        if function is getattr(sys.modules.get("cupy"), "get_array_module", None):
            return lambda *arrays: self.rebound("np", np)
        twin = self.twin(function)
        return twin if isinstance(twin, np.ufunc) else call

    def twin(self, function: Any) -> Any:
        """NumPy's or SciPy's, for one of CuPy's. Any other is itself."""
        is_cupys = _module_of(function).startswith("cupy")
        twins = _twins("cupyx.scipy.special" in sys.modules) if is_cupys else {}
        return twins.get(id(function), function)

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
        members = {k: own for kind in type(value).__mro__[::-1] for k, own in vars(kind).items()}
        for key, own in members.items():
            if isinstance(own, FunctionType) and not key.startswith("__"):
                vars(found)[key] = MethodType(self.rebound(key, own), found)
        vars(found).update({k: self.rebound(f"{name}.{k}", x) for k, x in vars(value).items()})
        return found


def _module_of(value: Any) -> str:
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


@functools.cache
def _twins(has_special: bool) -> dict[int, Any]:
    cupy = sys.modules["cupy"]
    pairs = [(cupy, np), (cupy.linalg, np.linalg), (cupy.lib.stride_tricks, np.lib.stride_tricks)]
    pairs += [(sys.modules["cupyx.scipy.special"], scipy.special)] if has_special else []
    found = {
        id(own): getattr(twin, name)
        for module, twin in pairs[::-1]
        for name, own in vars(module).items()
        if name in dir(twin)
    }
    return found | {id(cupy.asnumpy): np.array}
