"""An element of an array, which records what NumPy's functions do with it."""

import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from verify.backends.fusion import exponents
from verify.backends.fusion.programs import BITS, BOOL, FLOAT, Instruction, Program


class Trace:
    def __init__(self, answers: Sequence[bool]) -> None:
        """The answers are to the first questions whether any element is true."""
        self._answers, self._elements = iter(answers), dict[Instruction, Element]()
        self._inputs, self._constants = list[str](), dict[bytes, int]()
        self._stores, self._reductions = dict[int, int](), dict[tuple[str, int], int]()
        self.given, self.questions = list[bool](), list[int]()

    def add(self, name: str, kind: str, *operands: "Element", detail: int | str = 0) -> "Element":
        """Equal instructions are shared."""
        key = Instruction(name, kind, tuple([own.number for own in operands]), detail)
        if (found := self._elements.get(key)) is None:
            found = self._elements[key] = Element(self, len(self._elements), key)
        return found

    def input(self, kind: str) -> "Element":
        self._inputs.append(kind)
        return self.add("input", kind, detail=len(self._inputs) - 1)

    def lifted(self, x: Any, kind: str) -> "Element":
        """A number or an element, as one of this type."""
        if not isinstance(x, Element):
            if kind is not FLOAT:
                return self.add("literal", kind, detail=int(x))
            number = self._constants.setdefault(struct.pack("d", x), len(self._constants))
            return self.add("constant", FLOAT, detail=number)
        if x.type is kind:
            return x
        if BITS in (x.type, kind):
            raise TypeError("integers are only for a float's bits")
        if kind is FLOAT:
            return self.add("number", FLOAT, x)
        return self.add("not_equal", BOOL, x, self.lifted(0.0, FLOAT))

    def ask(self, count: "Reduction") -> bool:
        self.questions.append(self.reduced(count))
        self.given.append(next(self._answers, count.is_usual))
        return self.given[-1]

    def stored(self, x: "Element") -> int:
        """Its place among the inputs, and then the arrays that are made."""
        if x.instruction.name == "input":
            return int(x.instruction.detail)
        return len(self._inputs) + self._stores.setdefault(x.number, len(self._stores))

    def reduced(self, own: "Reduction") -> int:
        for name in ("max", "argmax") if own.name == "argmax" else (own.name,):
            found = self._reductions.setdefault((name, own.of.number), len(self._reductions))
        return found

    def program(self) -> Program:
        """Without the instructions that nothing needs."""
        every, needed = list(self._elements), {*self._stores, *(n for _, n in self._reductions)}
        for number in reversed(range(len(every))):
            needed.update(every[number].operands if number in needed else ())
        new = {number: at for at, number in enumerate(sorted(needed))}
        return Program(
            self._inputs,
            np.frombuffer(b"".join(self._constants) + bytes(8)),
            [every[n]._replace(operands=tuple(new[own] for own in every[n].operands)) for n in new],
            [new[number] for number in self._stores],
            [(name, new[number]) for name, number in self._reductions],
        )


class Element(NDArrayOperatorsMixin):
    def __init__(self, trace: Trace, number: int, instruction: Instruction) -> None:
        self.trace, self.number, self.instruction = trace, number, instruction
        self.type = instruction.type

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, out: Any = None) -> Any:
        """Nothing is changed in place: `a |= b` only binds the name anew."""
        return FUNCTIONS[ufunc.__name__](self.trace, *operands)

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> Any:
        return FUNCTIONS[function.__name__](self.trace, *operands, **options)

    def __bool__(self) -> bool:
        raise TypeError("a fused function may branch only on any() and all()")

    def astype(self, dtype: Any) -> "Element":
        return self.trace.lifted(self, BOOL if np.dtype(dtype) == bool else FLOAT)

    def view(self, dtype: Any) -> "Element":
        return self.trace.add("view", BITS if np.dtype(dtype) == np.int64 else FLOAT, self)

    def any(self) -> "Reduction":
        return Reduction("sum", self.astype(bool).astype(float), bool)

    def all(self) -> "Reduction":
        is_zero: Element = ~self.astype(bool)
        return is_zero.any()._replace(convert=operator.not_)

    def sum(self) -> "Reduction":
        return Reduction("sum", self.astype(float), float)

    def max(self) -> "Reduction":
        return Reduction("max", self, float)

    def argmax(self) -> "Reduction":
        return Reduction("argmax", self, int)


class Reduction(NamedTuple):
    """Over all elements. It is known only once the loop has run."""

    name: str
    of: Element
    convert: Callable[[float], Any]
    is_usual: bool = False  # The guess whether it is above zero.

    def __bool__(self) -> bool:
        return bool(self.convert(self.of.trace.ask(self)))


def _type_of(*operands: Any) -> str:
    types = {own.type if isinstance(own, Element) else type(own) for own in operands}
    return BITS if BITS in types else BOOL if types <= {BOOL, bool, np.bool_} else FLOAT


def _step(name: str, given: str | None = FLOAT, result: str | None = None) -> Callable[..., Any]:
    """`given` is the type of its operands, or None for that which they have."""

    def apply(trace: Trace, *operands: Any) -> Element:
        kind = given or _type_of(*operands)
        if kind is FLOAT and _type_of(*operands) is BOOL:
            raise TypeError("a fused function does no arithmetic on truth values alone")
        return trace.add(name, result or kind, *[trace.lifted(own, kind) for own in operands])

    return apply


def _where(trace: Trace, condition: Any, a: Any, b: Any) -> Element:
    kind = _type_of(a, b)
    given = trace.lifted(condition, BOOL), trace.lifted(a, kind), trace.lifted(b, kind)
    return trace.add("select", kind, *given)


def _extreme(passes: Any, keeps_nan: bool) -> Callable[..., Any]:
    """Beside a number, one comparison is enough."""

    def apply(trace: Trace, a: Any, b: Any) -> Element:
        a, b = (a, b) if isinstance(a, Element) else (b, a)
        if isinstance(b, Element) or math.isnan(b):
            return _where(trace, passes(a, b) | np.isnan(a if keeps_nan else b), a, b)
        return _where(trace, passes(b, a), b, a) if keeps_nan else _where(trace, passes(a, b), a, b)

    return apply


def _of_the_library(name: str) -> Callable[..., Any]:
    return lambda trace, x: trace.add("call", FLOAT, x, detail=name)


def _power(_: Trace, x: Any, exponent: int) -> Any:
    if exponent != 2:
        raise TypeError("a fused function takes only squares")
    return x * x


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _step(name) for name in ("add", "subtract", "multiply", "divide", "negative")},
    **{name: _step(name) for name in ("absolute", "sqrt", "floor", "rint", "copysign")},
    **{name: _step(name, FLOAT, BOOL) for name in ("less", "less_equal")},
    **{name: _step(name, None, BOOL) for name in ("equal", "not_equal")},
    **{name: _step(name, None) for name in ("bitwise_and", "bitwise_or")},
    **{name: _step(name, BITS) for name in ("left_shift", "right_shift")},
    **{name: _of_the_library(name) for name in ("log", "log1p", "tanh", "erf", "sin", "cos")},
    "greater": lambda _, a, b: np.less(b, a),
    "greater_equal": lambda _, a, b: np.less_equal(b, a),
    "invert": lambda _, x: x != True,  # noqa: E712
    "maximum": _extreme(np.greater, True),
    "minimum": _extreme(np.less, True),
    "fmax": _extreme(np.greater, False),
    "fmin": _extreme(np.less, False),
    "clip": lambda _, x, low, high: np.minimum(np.maximum(x, low), high),
    "isnan": lambda _, x: x != x,
    "isinf": lambda _, x: np.abs(x) == np.inf,
    "isfinite": lambda _, x: np.abs(x) < np.inf,
    "sign": lambda _, x: np.where(np.abs(x) > 0, np.copysign(1.0, x), np.abs(x)),
    "square": lambda _, x: x * x,
    "power": _power,
    "frexp": lambda _, x: exponents.frexp(x),
    "ldexp": lambda trace, x, n: exponents.ldexp(trace.lifted(x, FLOAT), n),
    "exp": lambda _, x: exponents.exp(x),
    "expm1": lambda _, x: exponents.expm1(x),
    "where": _where,
    "zeros_like": lambda trace, x: trace.lifted(0, x.type),
    "count_nonzero": lambda _, x: x.any()._replace(convert=int),
}
