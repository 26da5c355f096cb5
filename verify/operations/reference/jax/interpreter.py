"""Walks a jaxpr, and records each equation in a graph.

Floats are always traced. Integers and truth values are traced only if they depend on floats; the
others, such as masks, indices and counters, are worked out by JAX and become constants.
"""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
from jax.extend.core import Literal

from verify.errors import InputError
from verify.graph.symbols import Symbol
from verify.numerics.formats import INTEGER, Format
from verify.operations.reference.arrays.copies import Array, format_of
from verify.operations.reference.arrays.recording import ArrayRecording
from verify.operations.reference.jax.lowering import CONTROL, LOWERINGS
from verify.operations.reference.refusals import (
    DRAW,
    NO_LINE,
    Refusal,
    library_at,
    line_at,
    lowering,
)

Value: TypeAlias = Symbol | Array  # An array holds integers that depend on no float, or nothing.
_DRAWS = ("random_", "rng_", "threefry")
# These may take integers out of their type's range.
_WRAPPING = (
    *("add", "sub", "mul", "neg", "abs", "square", "integer_pow", "convert_element_type"),
    *("reduce_sum", "reduce_prod", "cumsum", "cumprod", "reduce_window_sum"),
    *("dot_general", "conv_general_dilated", "scatter-add", "scatter-sub", "scatter-mul"),
)


class Interpreter:
    def __init__(self, recording: ArrayRecording) -> None:
        self.recording, self.builder = recording, recording.builder
        self._open: list[Any] = []  # The equation that is being lowered, after those around it.
        self._constants: dict[int, tuple[Any, Value]] = {}

    @property
    def equation(self) -> Any:
        return self._open[-1]

    @property
    def result(self) -> Any:
        """The shape and the type of the equation's first result."""
        return self.equation.outvars[0].aval

    @property
    def kind(self) -> Format:
        return self.recording.kind(self.result.dtype)

    def outputs(self, closed: Any, inputs: Sequence[Value]) -> list[Symbol | None]:
        found = map(self.lifted, self.run(closed, inputs))
        return [own if isinstance(own, Symbol) else None for own in found]

    def lifted(self, x: Value) -> Any:
        """A symbol, unless it is empty."""
        return x if isinstance(x, Symbol) or not x.size else self.recording.given(x)

    def run(self, closed: Any, inputs: Sequence[Value]) -> list[Value]:
        """A jaxpr with its constants, or one that has none."""
        jaxpr, constants = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())
        values = dict(zip(jaxpr.invars, inputs, strict=True))
        values |= zip(jaxpr.constvars, map(self._constant, constants), strict=True)

        def read(variable: Any) -> Value:
            if isinstance(variable, Literal):
                return self._constant(variable.val, cast(Any, variable.aval).dtype)
            return values[variable]

        for equation in jaxpr.eqns:
            if not equation.outvars:  # It only prints or asserts.
                continue
            self._open.append(equation)
            try:
                with lowering():
                    found = self._step(equation, list(map(read, equation.invars)))
                    values.update(zip(equation.outvars, found, strict=True))
            except InputError as error:
                raise Refusal(f"{equation.primitive.name}: {error}", self.place()) from None
            self._open.pop()
        return list(map(read, jaxpr.outvars))

    def _constant(self, x: Any, dtype: Any = None) -> Value:
        if not isinstance(getattr(x, "dtype", np.dtype(int)), np.dtype):  # A random key.
            return np.zeros(0)
        if id(x) not in self._constants or dtype is not None:
            self._constants[id(x)] = x, self._value(np.asarray(x, dtype))
        return self._constants[id(x)][1]

    def _value(self, x: Array) -> Value:
        is_whole = x.dtype.kind in "biu" or not x.size or not x.itemsize
        return x if is_whole else self.recording.given(x)

    def _step(self, equation: Any, operands: list[Value]) -> Sequence[Value]:
        name, results = equation.primitive.name, [own.aval for own in equation.outvars]
        self.recording.count()
        if name in CONTROL:
            return list(CONTROL[name](self, operands, equation.params))
        if name.startswith(_DRAWS):
            raise InputError(DRAW)
        if not any(own.size for own in results):
            return [np.zeros(own.shape, own.dtype) for own in results]
        has_floats = any(format_of(own) is not INTEGER for own in results)
        arrays = [own for own in operands if not isinstance(own, Symbol)]
        if len(arrays) == len(operands) and not (has_floats and all(own.size for own in arrays)):
            return self._as_run(arrays)
        if name not in LOWERINGS:
            raise InputError("this operator is not covered")
        found = LOWERINGS[name](self, list(map(self.lifted, operands)), equation.params)
        if found is NotImplemented:
            pairs = zip(operands, equation.invars, strict=True)
            return self._as_run([self.fixed(x).astype(own.aval.dtype) for x, own in pairs])
        listed = found if equation.primitive.multiple_results else [found]
        return [self._kept(name, *pair) for pair in zip(listed, results, strict=True)]

    def _kept(self, name: str, x: Symbol | None, result: Any) -> Value:
        if x is None:
            return np.zeros(result.shape, result.dtype)
        x = x.to(self.recording.kind(result.dtype))
        is_widened = name == "convert_element_type" and self.equation.invars[0].aval.dtype == bool
        if name in _WRAPPING and result.dtype.kind in "iu" and not is_widened:
            self.recording.keep_in_range(x, result.dtype, name, self.place())
        x = x.reshape(*result.shape) if x.node.size == result.size else x.broadcast(result.shape)
        known = x.known if x.kind is INTEGER and name not in _WRAPPING else None
        return x if known is None else known.astype(result.dtype)

    def _as_run(self, operands: Sequence[Array]) -> list[Value]:
        primitive, options = self.equation.primitive, self.equation.params
        if primitive.name == "broadcast_in_dim":  # A mask need not be copied for each head.
            lengths = dict(zip(options["broadcast_dimensions"], operands[0].shape, strict=True))
            shape = [lengths.get(axis, 1) for axis in range(self.result.ndim)]
            return [np.broadcast_to(operands[0].reshape(shape), self.result.shape)]
        found = primitive.bind(*operands, **options)
        return [
            self._value(np.asarray(x)) for x in (found if primitive.multiple_results else [found])
        ]

    def fixed(self, x: Value) -> Array:
        """For integers that steer the function. The trace holds only for these values."""
        if not isinstance(x, Symbol):
            return x
        if (values := x.known) is None:
            (values,) = self.recording.evaluated(x)
            self.recording.guard(x, values, self.place())
        return values.astype(np.int64)

    def _frames(self) -> Iterator[Any]:
        """From the innermost. JAX keeps a jaxpr, so the frames around it may be of another call."""
        for equation in reversed(self._open):
            for frame in getattr(equation.source_info.traceback, "frames", ()):
                if frame.function_name.startswith("trace_to_jaxpr"):
                    break
                yield frame

    def place(self) -> str:
        """The user's line."""
        own = (frame for frame in self._frames() if not library_at(frame.file_name))
        return next((line_at(frame.file_name, frame.line_num) for frame in own), NO_LINE)

    def is_inside(self, *functions: str) -> bool:
        """Whether one of these functions of JAX's made the equation, and not the user's code."""
        for frame in self._frames():
            if library_at(frame.file_name) != "jax":
                break
            if frame.function_name in functions:
                return True
        return False
