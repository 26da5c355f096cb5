"""Elementwise functions in terms of the primitives, by the names that PyTorch gives them."""

import math
from collections.abc import Callable

import numpy as np

from verify.graph import formulas, ties
from verify.graph.nodes import FUNCTIONS
from verify.graph.symbols import Symbol
from verify.numerics.formats import RESULT_FORMATS, Format


def _asinh(x: Symbol) -> Symbol:
    size = (abs(x) + x * x / (1 + (1 + x * x).function("sqrt"))).function("log1p")
    return (x < 0).where(-size, size)


UNARY: dict[str, Callable[[Symbol], Symbol]] = {
    **{name: lambda x, name=name: x.function(name) for name in FUNCTIONS},
    "neg": lambda x: -x,
    "abs": abs,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / x.function("sqrt"),
    "exp2": lambda x: (x * x.lifted(2).function("log")).function("exp"),
    "log2": lambda x: x.function("log") / x.lifted(2).function("log"),
    "log10": lambda x: x.function("log") / x.lifted(10).function("log"),
    "erfc": lambda x: 1 - x.function("erf"),
    "tan": lambda x: x.function("sin") / x.function("cos"),
    "sinh": lambda x: (x.function("expm1") - (-x).function("expm1")) / 2,
    "cosh": lambda x: (x.function("exp") + (-x).function("exp")) / 2,
    "atanh": lambda x: (x.function("log1p") - (-x).function("log1p")) / 2,
    "asinh": _asinh,
    "acosh": lambda x: (x - 1 + (x - 1).function("sqrt") * (x + 1).function("sqrt")).function(
        "log1p"
    ),
    "relu": lambda x: x.maximum(0),
    "silu": lambda x: x * x.function("sigmoid"),
    "sign": lambda x: (x > 0) - (x < 0),
    "sgn": lambda x: (x > 0) - (x < 0),
    "floor": lambda x: x.apply("floor"),
    "ceil": lambda x: -(-x).apply("floor"),
    "trunc": formulas.truncated,
}

BINARY: dict[str, Callable[[Symbol, Symbol], Symbol]] = {
    "maximum": Symbol.maximum,
    "minimum": Symbol.minimum,
    "fmax": lambda a, b: a.isnan().where(b, b.isnan().where(a, a.maximum(b))),
    "fmin": lambda a, b: a.isnan().where(b, b.isnan().where(a, a.minimum(b))),
    "hypot": lambda a, b: (a * a + b * b).function("sqrt"),
}
LOGIC: dict[str, Callable[..., Symbol]] = {
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a.where(~b, b),
    "not": lambda a: ~a,
}
COMPARISONS: dict[str, Callable[[Symbol, Symbol], Symbol]] = {
    "lt": lambda a, b: a < b,
    "gt": lambda a, b: a > b,
    "le": formulas.at_most,
    "ge": lambda a, b: formulas.at_most(b, a),
    "eq": formulas.equal,
    "ne": lambda a, b: ~formulas.equal(a, b),
}


def compared(name: str, a: Symbol, b: Symbol) -> Symbol:
    """A number that meets itself is in no doubt."""
    a, b = _as_compared(name, a, b), _as_compared(name, b, a)
    found = COMPARISONS[name](a, b)
    if not (is_same := ties.coincide(a, b)):
        return found
    at_a_tie = 0 if name in ("lt", "gt") else a.isnan() if name == "ne" else ~a.isnan()
    return is_same.apply("where", at_a_tie, found, options=(True,))


def _as_compared(name: str, x: Symbol, other: Symbol) -> Symbol:
    """A number that meets an input's own values is rounded as they were, so that `x == -1e4` finds
    its fill in bfloat16. A kernel may still test an order against the number as it was written."""
    number, kinds = x, list[Format]()
    while not x.facts.is_data and number.node.primitive in ("cast", "view"):
        kinds += [RESULT_FORMATS[number.node.format]] if number.node.format else []
        number = number.at(number.node.operands[0])
    while kinds and other.node.primitive in ("view", "gather", "abs", "negate"):
        other = other.at(other.node.operands[0])
    known = number.known if kinds and other.node.primitive == "input" else None
    if known is None or known.size > 1:
        return x
    for kind in reversed(kinds):
        known = kind.round(known)
    found = x.at(x.builder.constant(np.array(known.item())))
    return found.to(kinds[0], again=name not in ("eq", "ne")).broadcast(x.shape)


def sign(x: Symbol) -> Symbol:
    """It keeps a NaN, unlike PyTorch's."""
    return x.isnan().where(x, UNARY["sign"](x))


def is_finite(x: Symbol) -> Symbol:
    return abs(x) < math.inf


def raised(x: Symbol, y: Symbol) -> Symbol:
    """As `formulas.power`, for an exponent that may turn out to be one whole or half number."""
    known = y.known
    if known is not None and known.min() == known.max() and (2 * known.max()).is_integer():
        return formulas.power(x, float(known.max()))
    return formulas.power(x, y)


def remainder(a: Symbol, b: Symbol, kind: Format, truncates: bool) -> Symbol:
    """With the sign of a if it `truncates`, or else of b. The quotient has that type."""
    quotient = (a / b).to(kind)
    return a - (formulas.truncated(quotient) if truncates else quotient.apply("floor")) * b
