"""The steps of a cone, and what they ask of a system of numbers. A value is one of three things:

- A system's own number, which stands for one finite real. So an object is equal to itself, however
  wide it is, and each interval that stands for another real must be a new object.
- A float that is infinite or NaN, and is so exactly.
- None, if nothing is known. It may even be NaN.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple, Protocol

Value = Any
Span = tuple[Fraction, Fraction]

# Each function at minus infinity and at infinity.
FUNCTIONS = {
    "exp": (0.0, math.inf),
    "expm1": (-1.0, math.inf),
    "log": (math.nan, math.inf),
    "log1p": (math.nan, math.inf),
    "sqrt": (math.nan, math.inf),
    "tanh": (-1.0, 1.0),
    "sigmoid": (0.0, 1.0),
    "erf": (-1.0, 1.0),
    "sin": (math.nan, math.nan),
    "cos": (math.nan, math.nan),
}


class Numbers(Protocol):
    """Arithmetic on finite numbers. A result is None if the system cannot hold it."""

    kind: type

    def exact(self, number: float) -> Value: ...
    def ends(self, x: Value) -> tuple[Any, Any]:
        """They compare exactly, with each other and with floats."""

    def between(self, low: Any, high: Any) -> Value:
        """From two ends, or two integers."""

    def span(self, x: Value) -> Span | None:
        """Rounded outward. None beyond the range of binary64."""

    def add(self, a: Value, b: Value) -> Value: ...
    def negate(self, x: Value) -> Value: ...
    def multiply(self, a: Value, b: Value) -> Value: ...
    def divide(self, a: Value, b: Value) -> Value: ...
    def sum(self, terms: list[Value]) -> Value: ...
    def dot(self, these: list[Value], those: list[Value]) -> Value: ...
    def function(self, name: str, x: Value) -> Value:
        """A logarithm's operand is within its domain. A root's may be negative, in part or all."""


class Step(NamedTuple):
    """One operation on several elements. Its results take the next slots, one for each.

    A sort is of one line, and has a result for each rank.
    """

    name: str  # A method of `Values`, a function, or "source" for elements that are read.
    # For each operand and each element, a slot or a list of slots. A source has flat indices.
    operands: Sequence[Sequence[Any]]
    node: int = -1  # Of a source.


def number(numbers: Numbers, x: float) -> Value:
    return numbers.exact(x) if math.isfinite(x) else x
