"""Inputs, constants, casts and integers in a graph, by NumPy's types."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from verify.backends.cpu import Cpu
from verify.checking.protocol.plan import OwnCalls
from verify.graph import formulas, interpreter
from verify.graph.nodes import TRUTHS
from verify.graph.symbols import Symbol, constant, working
from verify.numerics.arrays import Floats, digest
from verify.numerics.formats import FLOAT64, INTEGER, Format
from verify.operations.reference.arrays.copies import Array, format_of, values_of
from verify.operations.reference.recording import Recording, beyond_range, format_named
from verify.operations.reference.refusals import Refusal, require_few_operators
from verify.operations.reference.trace import Trace

Type = np.dtype[Any]


class ArrayRecording(Recording):
    def __init__(self, given: Iterable[Format], result: Format | None) -> None:
        super().__init__(given, result)
        self._count = 0
        self._captured: dict[object, Symbol] = {}
        self._integers: list[tuple[Symbol, Type, str, str]] = []

    def count(self, operators: int = 1) -> None:
        self._count += operators
        require_few_operators(self._count)

    def kind(self, dtype: Type) -> Format:
        return self.standing_for(format_named(dtype.name))

    def input(self, name: str, x: Array) -> Symbol:
        number = self.builder.input(name, values_of(x), format_of(x))
        return Symbol(self.builder, number, working(self.kind(x.dtype)))

    def given(self, x: Array) -> Symbol:
        """Integers, or floats that the function found for itself. Those are inputs too."""
        if (kind := format_of(x)) is INTEGER:
            own = x[(*(slice(None) if step else slice(1) for step in x.strides), ...)]
            return constant(self.builder, values_of(own)).broadcast(x.shape)
        if x.size == 1:
            number = constant(self.builder, values := values_of(x), self.kind(x.dtype))
            is_rounded = _may_be_rounded(values.item(), kind)
            return number.to(kind, again=True) if is_rounded else number
        if (key := (x.dtype, x.shape, digest(values_of(x)))) not in self._captured:
            self._captured[key] = self.input(f"captured {len(self._captured) + 1}", x)
        return self._captured[key]

    def converted(self, x: Symbol, dtype: Type) -> Symbol:
        """As a cast does it, but for the range of integers."""
        if dtype.kind == "b":
            return x if x.node.primitive in TRUTHS else ~formulas.is_zero(x)
        if (kind := self.kind(dtype)) is INTEGER and x.kind is not INTEGER:
            x = formulas.truncated(x)
        return x.to(kind)

    def evaluated(self, *symbols: Symbol) -> list[Floats]:
        """Their values in binary64. This runs all of the graph behind them."""
        graph = self.builder.finish([own.number for own in symbols])
        values = interpreter.enclose(graph, Cpu())
        return [own.high.reshape(x.shape) for own, x in zip(values, symbols, strict=True)]

    def keep_in_range(self, x: Symbol, dtype: Type, name: str, place: str) -> None:
        """For integers that this operator would wrap around or saturate. See `require_ranges`."""
        if dtype.kind in "iu":
            self._integers.append((x, dtype, name, place))

    def finished(
        self, calls: OwnCalls, gradients: Iterable[str], given: Mapping[str, Any]
    ) -> Trace:
        """Axes and lengths often come as NumPy's integers, and a graph is plain data."""
        self.builder.nodes[:] = [
            node._replace(shape=_plain(node.shape), options=_plain(node.options))
            for node in self.builder.nodes
        ]
        return super().finished(calls, gradients, given)

    def require_ranges(self) -> None:
        found = self.evaluated(*(own[0] for own in self._integers)) if self._integers else []
        for values, (_, dtype, name, place) in zip(found, self._integers, strict=True):
            limits, most = np.iinfo(dtype), INTEGER.largest
            if not max(limits.min, -most) <= values.min() <= values.max() <= min(limits.max, most):
                raise Refusal(f"{name}: {beyond_range(dtype)}", place)


def _plain(x: Any) -> Any:
    return (
        tuple(map(_plain, x)) if type(x) is tuple else x.item() if isinstance(x, np.generic) else x
    )


def _may_be_rounded(number: float, kind: Format) -> bool:
    """Whether it may stand for a number such as 0.1, which a kernel can round in another way.

    Small whole numbers, the largest one and those of few bits are taken as meant.
    """
    if kind is FLOAT64 or not abs(number) < kind.largest:
        return False
    is_short = math.ldexp(math.frexp(number)[0], max(kind.precision // 2 - 1, 3)).is_integer()
    return not (is_short or (number.is_integer() and abs(number) <= 2**kind.precision))
