"""A copy of a function, in which all that it names takes part in the trace.

The array protocols see only calls that are handed a traced array. They miss `np.zeros`,
`np.asarray`, most of CuPy and SciPy, and what is computed from a closure's arrays alone. So the
copy has stand-ins for those. The user's own function and the libraries are not changed.
"""

from __future__ import annotations

import functools
import sys
from collections import Counter
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.special

from verify.operations.reference.aliasing import Extent
from verify.operations.reference.arrays.copies import (
    extent_of,
    has_covered_type,
    is_array,
    is_narrow_scalar,
)
from verify.operations.reference.arrays.rebinding import FOLLOWED, Rebinding, StandIn, module_of
from verify.operations.reference.refusals import DRAW

if TYPE_CHECKING:
    from verify.operations.reference.numpy.tracer import Tracer

_OTHERS = {"torch": "torch", "jax": "jax", "jaxlib": "jax"}
_KERNELS = ("RawKernel", "RawModule", "ElementwiseKernel", "ReductionKernel")
_DRAWING = ("random", "numpy.random", "cupy.random")


class WrittenIn(BaseException):
    """The function calls another library, which may take NumPy's arrays too."""

    def __init__(self, library: str) -> None:
        self.library = library


class Scope(Rebinding):
    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self._tracer = tracer
        self._captured: dict[str, tuple[Any, Any]] = {}  # Each array and its stand-in.
        self._names = Counter[str]()

    def _stand_in(self, name: str, value: Any) -> Any:
        module = module_of(value)
        package = module.partition(".")[0]
        if package == "cupy" and getattr(value, "__name__", "") in _KERNELS:
            return self._refusing(f"{name}: a custom kernel is not covered")
        if is_narrow_scalar(value):
            return self._tracer.made(value, self._tracer(value))
        if isinstance(value, type | np.generic | np.ufunc) or type(value) in (int, float, str):
            return super()._stand_in(name, self.twin(value))
        if is_array(value):
            return self._array(name, value)
        if module in _DRAWING or module.startswith(_DRAWING[1:]):
            return self._drawing(name, value)
        if package in (*FOLLOWED, *_OTHERS) and isinstance(value, ModuleType):
            return StandIn(value, self.rebound)
        if package in (*FOLLOWED, *_OTHERS) and callable(value):
            return self._library_function(package, value)
        return super()._stand_in(name, value)

    def _array(self, name: str, x: Any) -> Any:
        if not has_covered_type(x) or isinstance(x, np.ma.MaskedArray | np.matrix):
            return x
        self._names[name] += 1
        name = f"captured {name}" + (f" {count}" if (count := self._names[name]) > 1 else "")
        self._captured[name] = x, (found := self._tracer.input(name, x))
        return found

    @property
    def written(self) -> dict[str, Any]:
        """The user's arrays that the function itself would have changed."""
        return {name: x for name, (x, own) in self._captured.items() if own.memory.is_written}

    @property
    def extents(self) -> dict[str, Extent]:
        """Of those that it used. It may name many more, as the attributes of an object."""
        used = {name: x for name, (x, own) in self._captured.items() if own.memory.is_used}
        return {name: extent for name, x in used.items() if (extent := extent_of(x))}

    def _refusing(self, reason: str) -> Callable[..., Any]:
        def refuse(*args: Any, **kwargs: Any) -> Any:
            raise self._tracer.refusal(reason)

        return refuse

    def _drawing(self, name: str, value: Any) -> Any:
        if callable(value):
            return self._refusing(f"{name}: {DRAW}")
        return StandIn(value, self._drawing)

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
        is_cupys = module_of(function).startswith("cupy")
        twins = _twins("cupyx.scipy.special" in sys.modules) if is_cupys else {}
        return twins.get(id(function), function)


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
