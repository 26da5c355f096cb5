"""Runs each of NumPy's operators for real, and records it in a graph.

Floats are always traced. Integers and truth values are traced only if they depend on floats; the
others, such as masks, indices and lengths, are worked out by NumPy and become constants.
"""

import functools
import math
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from verify.errors import InputError
from verify.graph import formulas
from verify.graph.symbols import Symbol, constant
from verify.numerics.formats import INTEGER
from verify.operations.reference.arrays.copies import (
    Array,
    format_of,
    has_covered_type,
    is_array,
    offset_of,
    private_copy,
    steps_of,
    values_of,
)
from verify.operations.reference.arrays.recording import ArrayRecording, Type
from verify.operations.reference.holdings import held
from verify.operations.reference.memory import Block, Place, place_of
from verify.operations.reference.numpy.lowering import DEFINITIONS, LOWERINGS, VIEWING
from verify.operations.reference.numpy.scope import Scope
from verify.operations.reference.numpy.traced import Memory, Traced, plain, replaced, traced_in
from verify.operations.reference.refusals import (
    UNCOVERED_ARGUMENTS,
    Refusal,
    line_of,
    lowering,
    users_line,
)
from verify.operations.reference.signatures import parameters_of

_KEEP = "keep it in an array that NumPy's functions made in the reference, and cast with .astype()"
_UNCOVERED = "this operator is not covered"
# These compute no floats: they make zeros, ones or counts, or read numbers.
_SOURCES = (
    *(np.zeros, np.ones, np.eye, np.identity, np.tri, np.indices),
    *(np.load, np.loadtxt, np.genfromtxt, np.fromfile, np.frombuffer, np.fromiter),
)


class Tracer:
    def __init__(self, recording: ArrayRecording, library: str) -> None:
        self.recording, self.builder, self.scope = recording, recording.builder, Scope(self)
        self.has_scalars = library == "numpy"  # CuPy has arrays with no axes in their place.
        self._thread: int | None = None  # None once the trace has ended.
        self._names: list[str] = []  # The operator being recorded, after those that led to it.
        self._refusal: Refusal | None = None

    @contextmanager
    def tracing(self) -> Iterator[None]:
        """NumPy's C code may swallow a refusal, or raise an error of its own in its place."""
        self._thread = threading.get_ident()
        try:
            yield
        except ValueError as error:  # From a write to what `fixed` gave, as by `.flat` or `.put`.
            if not any(words in str(error) for words in ("read-only", "does not own its data")):
                raise
            reason = (
                f"this update in place is not covered ({error}); assign by index to a new array"
            )
            raise Refusal(reason, line_of(error)) from None
        finally:
            self._thread = None
            if self._refusal:
                raise self._refusal from None

    def refusal(self, reason: str) -> Refusal:
        self._refusal = self._refusal or Refusal(reason)
        return self._refusal

    # Where arrays come from.

    def input(self, name: str, x: Array) -> Traced:
        own = private_copy(x)
        assert own.base is not None
        found = Traced(self, own, Memory(own.base), False)
        if own.size and format_of(own) is not INTEGER:
            self.write(found, self.recording.input(name, own))
        return found

    def made(self, real: Any, value: Symbol | None) -> Any:
        """A new array. The value has its elements in order, or broadcasts to it."""
        is_scalar = self.has_scalars and not isinstance(real, np.ndarray)
        if is_scalar and value is None:
            return real
        array = np.array(real, order="K", copy=None if getattr(real, "base", 0) is None else True)
        found = Traced(self, array, Memory(array.ravel("K")), is_scalar)
        if value is not None:
            self.write(found, value.to(self.recording.kind(array.dtype)))
        return found

    def taken(self, real: Any, operands: Sequence[Traced] = ()) -> Any:
        """A view, or a result that depends on no data. A kernel may round that in another way."""
        if type(real) in (tuple, list):
            return type(real)(self.taken(own, operands) for own in real)
        if not (type(real) is np.ndarray and has_covered_type(real)):
            return real
        if (view := self.viewed(real, operands)) is not None:
            return view
        if format_of(real) is INTEGER or not real.size:
            return self.made(real, None)
        values = values_of(real)
        is_uniform = values.min() == values.max() or np.isnan(values).all()
        value = constant(self.builder, values.ravel()[:1].reshape(()) if is_uniform else values)
        is_exact = value.facts.is_whole or not np.isfinite(values).any()
        return self.made(real, value.to(self.recording.kind(real.dtype), again=not is_exact))

    def viewed(self, real: Any, operands: Sequence[Traced]) -> Traced | None:
        """If it lies in the memory of one of these."""
        for own in operands if isinstance(real, np.ndarray) else ():
            if real is own.array and not own.is_scalar:
                return own
            if own.tracer is self and own.memory.holds(real):
                if real.dtype != own.array.dtype:
                    raise InputError("it takes the bits of numbers out of the trace")
                return Traced(self, real, own.memory, False)
        return None

    # Reading and writing.

    def is_traced(self, tree: Any) -> bool:
        return any(own.memory.block and own.array.size for own in traced_in(tree))

    def is_data(self, x: Any) -> bool:
        """Whether it depends on a float input."""
        return self.is_traced(x) and self(x).facts.is_data

    def __call__(self, x: Any, dtype: Type | None = None) -> Symbol:
        """What an array, a list or a number holds now, cast to that type."""
        if type(x) in (bool, int, float) and dtype is not None and dtype.kind not in "biu":
            return constant(self.builder, x, self.recording.kind(dtype))
        if type(x) is Traced:
            x.memory.is_used = True
        if type(x) in (list, tuple):
            x = self.apply(np.array, (x, dtype), {})
        if not (array := np.asarray(plain(x))).size:
            raise InputError("an empty array is not covered here")
        if type(x) is Traced and x.tracer is self and x.memory.block:
            place, flipped = _place(x)
            found = x.memory.block.read(place).to(self.recording.kind(array.dtype))
            for axis in flipped:
                found = formulas.flip(found, axis)
        elif dtype is not None and dtype.kind in "biu":
            return self.recording.given(array.astype(dtype, copy=False))
        else:
            found = self.recording.given(array)
        if dtype is None or dtype == array.dtype:
            return found
        found = self.recording.converted(found, dtype)
        if not np.can_cast(array.dtype, dtype):
            self.keep_in_range(found, dtype)
        return found

    def keep_in_range(self, x: Symbol, dtype: Type) -> None:
        if dtype.kind in "iu":
            self.recording.keep_in_range(x, dtype, self._names[0], users_line())

    def write(self, target: Traced, value: Symbol) -> None:
        memory, (place, flipped) = target.memory, _place(target)
        size, is_whole = memory.buffer.size, value.node.size == target.array.size
        value = value.reshape(*place.shape) if is_whole else value.broadcast(place.shape)
        for axis in flipped:
            value = formulas.flip(value, axis)
        if memory.block is None and place.covers(size):
            memory.block = Block(value)
        elif memory.block is None:
            rest = values_of(memory.buffer) if format_of(memory.buffer) is INTEGER else math.nan
            memory.block = Block(constant(self.builder, rest).broadcast((size,)))
        memory.block.write(place, value, size)

    # Where numbers go.

    def fixed(self, tree: Any, reason: str = _UNCOVERED) -> Any:
        """With plain arrays, which cannot be changed. The trace holds only for their integers."""

        def fixed(x: Traced) -> Any:
            x.memory.is_used = True
            if x.tracer is self and self.is_data(x):
                if format_of(x.array) is not INTEGER:
                    raise InputError(reason)
                self.recording.guard(self(x), values_of(x.array), users_line())
            (view := x.array.view()).flags.writeable = False
            return view[()] if x.is_scalar else view

        return replaced(tree, fixed)

    def leaves(self, x: Traced, how: str) -> Any:
        """Its numbers are about to be out of sight."""
        if self._thread is None or type(x) is not Traced:
            return plain(x)
        try:
            reason = f"{how} takes float data out of the trace; {_KEEP}"
            if x.tracer is self and x.array.itemsize < 8 and self.is_traced(x):
                facts = self(x).facts
                if facts.is_computed and not facts.is_whole and format_of(x.array) is not INTEGER:
                    raise InputError(reason)  # Its rounding errors would become the truth.
            return self.fixed(x, reason)
        except InputError as error:
            raise self.refusal(str(error)) from None

    # Operators.

    def apply(
        self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        args, kwargs = tuple(args), dict(kwargs)
        if self._thread is None:  # The function has kept an array of an earlier trace.
            args, kwargs = replaced((args, kwargs), lambda x: x.plain if x.tracer is self else x)
            return function(*args, **kwargs)
        self._names.append(_name_of(function))
        try:
            if threading.get_ident() != self._thread:
                raise InputError("it runs in another thread")
            self.recording.count(len(self._names) == 1)
            return self._recorded(function, args, kwargs)
        except InputError as error:
            raise self.refusal(f"{self._names[0]}: {error}") from None
        finally:
            self._names.pop()

    def _recorded(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        is_elementwise = isinstance(function, np.ufunc)
        if len(args) > (at := _place_of_out(function)):
            later = list(parameters_of(function))[at + 1 :]
            kwargs |= dict(zip(["out", *later], args[at:], strict=False))
            args = args[:at]
        if (out := kwargs.pop("out", None)) is not None:
            where = kwargs.pop("where", True) if is_elementwise else True
            return self._into(out, where, function, args, kwargs)
        if function in DEFINITIONS:
            return DEFINITIONS[function](self, *args, **kwargs)
        for own in (operands := traced_in((args, kwargs))):
            own.memory.is_used = True
        if function not in LOWERINGS or (is_elementwise and kwargs.get("where", True) is not True):
            return self._as_run(function, args, kwargs)
        real = function(*plain(args), **plain(kwargs))
        if function in VIEWING and (view := self.viewed(real, operands)) is not None:
            return view
        result = np.asarray(real)
        has_floats, is_empty = format_of(result) is not INTEGER, not result.size
        are_empty = operands and not any(own.array.size for own in operands)
        if is_empty or are_empty or not (has_floats or self.is_traced(operands)):
            return self.taken(real)
        with lowering():
            found = LOWERINGS[function](self, result, *args, **kwargs)
        if found is NotImplemented:
            if has_floats:
                raise InputError(UNCOVERED_ARGUMENTS)
            self.fixed(operands, UNCOVERED_ARGUMENTS)
            return self.taken(real)
        return self.made(real, found)

    def _as_run(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """It may work out integers. Any floats would have rounding errors that we cannot bound."""
        try:
            real = function(*self.fixed(args), **self.fixed(kwargs))
        except ValueError as error:
            if "read-only" not in str(error):
                raise
            raise InputError("this update in place is not covered") from None
        operands = traced_in((args, kwargs))
        if isinstance(real, np.lib.npyio.NpzFile):
            return self.scope.rebound("file", real)
        for x in () if function in _SOURCES else held({"": real}).values():
            # A number from Python's numbers counts as Python's own arithmetic.
            is_result = is_array(x) or (operands and isinstance(x, float | complex | np.generic))
            if is_result and np.size(x) and np.result_type(x).kind in "fcV":
                raise InputError(_UNCOVERED)
        return self.taken(real, operands)

    def _into(self, out: Any, where: Any, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """An update in place is the plain operator, and then a copy."""
        with np.errstate(all=None if where is True else "ignore"):
            result = self.apply(function, args, kwargs)
        if not np.can_cast(result.dtype, out.dtype, kwargs.get("casting", "same_kind")):
            raise TypeError(f"{_name_of(function)} cannot cast {result.dtype} to {out.dtype}")
        np.broadcast_to(plain(result), out.shape)  # It raises if they do not fit.
        value = result if where is True else self.apply(np.where, (where, result, out), {})
        out[...] = (
            value if type(out) is Traced else self.leaves(value, "a store into a plain array")
        )
        return out


def _place(x: Traced) -> tuple[Place, list[int]]:
    """With positive strides, and the axes that are reversed for that."""
    shape, steps = x.array.shape, steps_of(x.array)
    flipped = [axis for axis, step in enumerate(steps) if step < 0]
    start = offset_of(x.array, x.memory.buffer) // x.array.itemsize
    start += sum(steps[axis] * (shape[axis] - 1) for axis in flipped)
    return place_of(shape, tuple(map(abs, steps)), start), flipped


@functools.lru_cache(1024)
def _place_of_out(function: Any) -> int:
    """Among the positional arguments."""
    if isinstance(function, np.ufunc):
        return function.nin if function.nout == 1 else sys.maxsize
    names = [
        k for k, own in parameters_of(function).items() if own.kind <= own.POSITIONAL_OR_KEYWORD
    ]
    return names.index("out") if "out" in names else sys.maxsize


def _name_of(function: Any) -> str:
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "a kernel")
    return f"{owner.__name__}.{name}" if isinstance(owner, np.ufunc) else name
