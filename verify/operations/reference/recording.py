"""The graph of a function while it is being traced, in any library."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from verify.checking.protocol.plan import OwnCalls
from verify.errors import InputError
from verify.graph import formulas
from verify.graph.builder import Builder
from verify.graph.shortcuts import with_shortcuts
from verify.graph.symbols import Symbol, constant
from verify.numerics.arrays import Floats
from verify.numerics.formats import FLOAT32, FLOAT64, INTEGER, RESULT_FORMATS, Format
from verify.operations.reference.trace import Guard, Trace, TracedOutput

_DESCRIBED = 4


def type_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def type_and_shape(x: Any) -> str:
    return f"{type_name(x.dtype)}{list(x.shape)}"


def format_named(name: str) -> Format:
    if name.startswith(("int", "uint", "bool")):
        return INTEGER
    if name not in RESULT_FORMATS:
        raise InputError(f"the type {name} is not covered")
    return RESULT_FORMATS[name]


def require_exact(integers: Floats) -> None:
    if np.abs(integers).max(initial=0) > INTEGER.largest:
        raise InputError("integers beyond 2^53 are not covered")


def beyond_range(dtype: object) -> InputError:
    """The graph's integers do not wrap around."""
    return InputError(f"a value is beyond the range of {dtype}; clamp it, or use a wider type")


class Recording:
    def __init__(self, given: Iterable[Format], result: Format | None) -> None:
        """`given` has the types of the arguments, and `result` that of a kernel's floats."""
        floats = (kind for kind in given if kind is not INTEGER)
        self._widest = max(floats, key=lambda kind: kind.precision, default=FLOAT64)
        self.builder, self._result = Builder(), result
        self._guards: list[Guard] = []
        self._outputs: list[tuple[TracedOutput, int]] = []
        self.typed: list[str] = []  # Outputs that a function must return in the reference's type.

    def standing_for(self, kind: Format) -> Format:
        """With no input in float64, that type in the reference stands for float32."""
        return FLOAT32 if kind is FLOAT64 and self._widest is not FLOAT64 else kind

    def returned_as(self, kind: Format) -> Format:
        """The type in which a kernel returns what the reference returns in this one."""
        if kind is INTEGER:
            return kind
        return self._result or (self._widest if kind is FLOAT64 else kind)

    def guard(self, x: Symbol, values: Floats, place: str) -> None:
        """For integers that steer the function. The trace holds only for these values."""
        differs = ~formulas.equal(x, constant(self.builder, values))
        self._guards.append(Guard(differs.reshape(-1).max(0).number, place))

    def add_output(
        self, name: str, x: Symbol, own: Floats, held: Format, is_returned: bool
    ) -> None:
        """`own` is what the reference gave, in the type `held`."""
        kind = self.returned_as(held) if is_returned else held
        if is_returned and kind is held and not (kind is INTEGER or self._result):
            self.typed.append(name)
        output = TracedOutput(name, kind, own if kind is held else kind.round(own))
        self._outputs.append((output, x.to(kind).number))

    def finished(
        self, calls: OwnCalls, gradients: Iterable[str], given: Mapping[str, Any]
    ) -> Trace:
        """`gradients` names the last outputs, and `given` has the tensors to describe."""
        if not self._outputs:
            raise InputError("the reference gives no tensor that has any elements")
        outputs, numbers = map(list, zip(*self._outputs, strict=True))
        graph = self.builder.finish([*numbers, *(guard.node for guard in self._guards)])
        gradients = set(gradients)
        forward: Sequence[TracedOutput] = [own for own in outputs if own.name not in gradients]
        is_narrow = any(own.format.itemsize <= 2 for own in forward)
        graph = with_shortcuts(graph, len(forward), is_narrow, bool(gradients))
        description = _described(given) + (", with gradients" if gradients else "")
        return Trace(graph, outputs, [guard.place for guard in self._guards], calls, description)


def _described(given: Mapping[str, Any]) -> str:
    parts = [f"{name} {type_and_shape(own)}" for name, own in given.items()]
    more = [f"and {len(parts) - _DESCRIBED} more"] if len(parts) > _DESCRIBED else []
    return ", ".join([*parts[:_DESCRIBED], *more])
