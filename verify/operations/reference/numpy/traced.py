"""The array that a function gets while it is traced.

It is no subclass of `ndarray`, so NumPy can reach its numbers only through the methods here.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from verify.operations.reference.arrays.copies import Array, offset_of
from verify.operations.reference.memory import Block

if TYPE_CHECKING:
    from verify.operations.reference.numpy.tracer import Tracer

_FACTS = ("shape", "dtype", "ndim", "size", "itemsize", "nbytes", "strides", "flags", "device")
# These take what NumPy's functions of the same names take.
_METHODS = (
    *("sum", "mean", "var", "std", "prod", "max", "min", "argmax", "argmin", "any", "all", "dot"),
    *("cumsum", "cumprod", "argsort", "round", "ravel", "squeeze", "swapaxes", "repeat", "take"),
    *("diagonal", "trace", "nonzero"),
)
_VIEWS: dict[str, Any] = {"T": np.transpose, "mT": np.matrix_transpose, "real": np.real}
# Other libraries look for these, and then read the memory.
_INTERFACES = ("__array_struct__", "__array_interface__", "__cuda_array_interface__", "__dlpack__")


@dataclass
class Memory:
    buffer: Array  # A vector.
    block: Block | None = None  # None for integers that depend on no float.
    is_written: bool = False
    is_used: bool = False  # Whether the function has read or written it.

    def holds(self, view: Array) -> bool:
        return 0 <= offset_of(view, self.buffer) < self.buffer.nbytes


class Traced(NDArrayOperatorsMixin):
    __slots__ = ("array", "is_scalar", "memory", "tracer")
    __array_priority__ = 1000

    def __init__(self, tracer: Tracer, array: Array, memory: Memory, is_scalar: bool) -> None:
        """`array` has what NumPy computed. A scalar cannot be changed in place."""
        self.tracer, self.array, self.memory, self.is_scalar = tracer, array, memory, is_scalar

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that the function's `isinstance` takes the path that it takes for real."""
        return type(self.plain)

    @property
    def plain(self) -> Any:
        return self.array[()] if self.is_scalar else self.array

    def _apply(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return self.tracer.apply(function, (self, *args), kwargs)

    # NumPy's and CuPy's protocols.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if len(outs := kwargs.pop("out", ())) > 1:
            kwargs["out"] = outs
        elif outs and not (isinstance(outs[0], Traced) and outs[0].is_scalar):
            kwargs["out"] = outs[0]
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return self.tracer.apply(function, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self.tracer.apply(function, args, kwargs)

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        return self.tracer.scope.rebound("np", np)

    def __cupy_override_elementwise_kernel__(self, kernel: Any, *args: Any, **kwargs: Any) -> Any:
        return self.tracer.apply(self.tracer.scope.twin(kernel), args, kwargs)

    # Its methods.

    def __getattr__(self, name: str) -> Any:
        if name in _FACTS:
            return getattr(self.array, name)
        if name in _METHODS:
            return lambda *args, **kwargs: self._apply(getattr(np, name), *args, **kwargs)
        if name in _VIEWS:
            return self._apply(_VIEWS[name])
        if name in _INTERFACES:
            self.tracer.leaves(self, "a conversion to a plain array")
        if name.startswith("_") or not hasattr(self.array, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        return getattr(self.tracer.leaves(self, f".{name}"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "shape":
            name, value = "array", self.array.reshape(value, copy=False)
        elif name not in Traced.__slots__:
            raise self.tracer.refusal(f"an assignment to .{name} is not covered")
        object.__setattr__(self, name, value)

    def view(self, *args: Any, **kwargs: Any) -> Any:
        """Bits that become floats, as bfloat16 is often stored, are traced from here on."""
        real = self.tracer.leaves(self, ".view").view(*args, **kwargs)
        if type(found := self.tracer.taken(real)) is Traced:
            found.array.flags.writeable = False  # It is a copy.
        return found

    def astype(self, dtype: Any, order: str = "K", *, copy: bool = True) -> Any:
        found = self._apply(np.array, dtype, order=order, copy=copy or None)
        return found[()] if self.is_scalar else found

    def copy(self, order: str = "C") -> Any:
        return self.astype(self.array.dtype, order)

    def __deepcopy__(self, memo: Any = None) -> Any:
        return self.copy("K")

    __copy__ = __deepcopy__

    def get(self) -> Any:
        """CuPy's copy on the host."""
        return self.copy()

    def flatten(self, order: str = "C") -> Any:
        return self._apply(np.ravel, order).copy()

    def reshape(self, *shape: Any, **kwargs: Any) -> Any:
        return self._apply(np.reshape, shape[0] if len(shape) == 1 else shape, **kwargs)

    def transpose(self, *axes: Any) -> Any:
        return self._apply(np.transpose, axes[0] if len(axes) == 1 else axes or None)

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        return self._apply(np.clip, min, max, out=out)

    def conj(self) -> Any:
        return self

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, *args: Any, **kwargs: Any) -> None:
        self[...] = self._apply(np.sort, *args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        return self._apply(operator.getitem, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._apply(operator.setitem, key, value)

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Any]:
        return (self[at] for at in range(len(self)))

    # The ways out.

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.array(self.tracer.leaves(self, "a conversion to a plain array"), dtype, copy=copy)

    def __bool__(self) -> bool:
        return bool(self.tracer.leaves(self != 0, "bool()"))

    def __float__(self) -> float:
        return float(self.tracer.leaves(self, "float(), or a store into a plain array,"))

    def __int__(self) -> int:
        return int(self.tracer.leaves(self, "int()"))

    def __round__(self, digits: int | None = None) -> Any:
        return int(np.rint(self)) if digits is None else np.round(self, digits)

    def __index__(self) -> int:
        return operator.index(self.tracer.leaves(self, "an index"))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.tracer.leaves(self, "pickling").__reduce_ex__(protocol)

    def __format__(self, specification: str) -> str:
        return format(self.tracer.leaves(self, "a conversion to text"), specification)

    def __repr__(self) -> str:
        return f"<traced {self.array.dtype}{list(self.array.shape)}>"


def traced_in(tree: Any) -> list[Traced]:
    """Among an operator's arguments."""
    found: list[Traced] = []
    replaced(tree, found.append)
    return found


def replaced(tree: Any, each: Callable[[Traced], Any]) -> Any:
    if type(tree) is dict:
        return {key: replaced(own, each) for key, own in tree.items()}
    if type(tree) in (list, tuple):
        return type(tree)(replaced(own, each) for own in tree)
    return each(tree) if type(tree) is Traced else tree


def plain(tree: Any) -> Any:
    """With NumPy's own arrays."""
    return replaced(tree, lambda x: x.plain)
