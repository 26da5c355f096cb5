"""New arrays, casts, arithmetic, functions and comparisons."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from verify.errors import InputError
from verify.graph import elementary, formulas
from verify.graph.nodes import Shape
from verify.graph.symbols import Symbol, constant
from verify.numerics.formats import INTEGER, RESULT_FORMATS
from verify.operations.reference.jax.lowering.table import lowers

if TYPE_CHECKING:
    from verify.operations.reference.jax.interpreter import Interpreter

_RENAMED = {"logistic": "sigmoid", "max": "maximum", "min": "minimum"}
_SOFTMAXES = ("softmax", "_softmax", "_softmax_deprecated", "log_softmax", "logsumexp")
# These are defined by log(1 + x) and exp(x) - 1, and kernels take them so.
_CANCELLING = ("softplus", "log_sigmoid", "elu", "selu", "celu", "mish")


def _name(t: Interpreter) -> str:
    name: str = t.equation.primitive.name
    return _RENAMED.get(name, name)


@lowers(*elementary.UNARY, "logistic")
def unary(t: Interpreter, x: Symbol) -> Symbol:
    if (name := _name(t)) in ("log1p", "expm1") and t.is_inside(*_CANCELLING):
        return x.function(name, may_cancel=True)
    return elementary.sign(x) if name == "sign" else elementary.UNARY[name](x)


@lowers("stop_gradient")
def stop_gradient(t: Interpreter, x: Symbol) -> Symbol:
    """In JAX's own softmax, this is the shift."""
    if not t.is_inside(*_SOFTMAXES):
        return x
    t.builder.has_softmax |= not t.is_inside("log_softmax", "logsumexp")
    return x.apply("shift")


@lowers("add", "add_any", "sub")
def add(t: Interpreter, a: Symbol, b: Symbol) -> Symbol:
    b = -b if _name(t) == "sub" else b
    return b if a.is_zeros else a if b.is_zeros else a + b


@lowers("mul")
def mul(t: Interpreter, a: Symbol, b: Symbol) -> Symbol:
    return a.to(t.kind) * b


@lowers("div", "rem")
def div(t: Interpreter, a: Symbol, b: Symbol) -> Any:
    if t.kind is INTEGER:
        return NotImplemented
    return a / b if _name(t) == "div" else elementary.remainder(a, b, t.kind, truncates=True)


@lowers("max", "min")
def extreme(t: Interpreter, a: Symbol, b: Symbol) -> Symbol:
    """A reduction's initial value is left out, if it is infinite."""
    neutral = -math.inf if _name(t) == "maximum" else math.inf
    if (known := a.known) is not None and not a.ndim and known == neutral:
        return b
    return elementary.BINARY[_name(t)](a, b)


@lowers("clamp")
def clamp(t: Interpreter, low: Symbol, x: Symbol, high: Symbol) -> Symbol:
    return x.maximum(low).minimum(high)


@lowers("square", "integer_pow")
def integer_pow(t: Interpreter, x: Symbol, *, y: int = 2) -> Any:
    return NotImplemented if t.kind is INTEGER and y != 2 else formulas.power(x, y)


@lowers("pow")
def pow_(t: Interpreter, x: Symbol, y: Symbol) -> Symbol:
    return elementary.raised(x, y.to(x.kind))


@lowers("round")
def round_(t: Interpreter, x: Symbol, *, rounding_method: Any) -> Symbol:
    if rounding_method == jax.lax.RoundingMethod.TO_NEAREST_EVEN:
        return x.apply("rint")
    size = (abs(x) + 0.5).apply("floor")
    return (x < 0).where(-size, size)


@lowers(*elementary.COMPARISONS)
def compare(t: Interpreter, a: Symbol, b: Symbol) -> Symbol:
    if a.known is not None and b.known is not None:
        name = {"lt": "less", "gt": "greater", "eq": "equal", "ne": "not_equal"}
        name |= {"le": "less_equal", "ge": "greater_equal"}
        return constant(t.builder, getattr(np, name[_name(t)])(a.known, b.known))
    return elementary.compared(_name(t), a, b)


@lowers("is_finite")
def is_finite(t: Interpreter, x: Symbol) -> Symbol:
    return elementary.is_finite(x)


@lowers(*elementary.LOGIC, "shift_left", "shift_right_logical", "shift_right_arithmetic")
def logic(t: Interpreter, *operands: Symbol) -> Any:
    return elementary.LOGIC[_name(t)](*operands) if t.result.dtype == bool else NotImplemented


@lowers("select_n")
def select_n(t: Interpreter, which: Symbol, *cases: Symbol) -> Symbol:
    if (known := which.known) is not None and known.min() == known.max():
        return cases[min(max(int(known.max()), 0), len(cases) - 1)]
    if t.equation.invars[0].aval.dtype == bool and len(cases) == 2:
        return which.where(cases[1], cases[0])
    return formulas.selected(which, cases)


@lowers("convert_element_type")
def convert(t: Interpreter, x: Symbol) -> Symbol:
    return t.recording.converted(x, t.result.dtype)


@lowers("reduce_precision")
def reduce_precision(
    t: Interpreter, x: Symbol, *, exponent_bits: int, mantissa_bits: int
) -> Symbol:
    wanted = mantissa_bits + 1, 2 - 2 ** (exponent_bits - 1)
    for kind in RESULT_FORMATS.values():
        if (kind.precision, kind.min_exponent) == wanted and kind.has_infinity:
            return x.to(t.recording.standing_for(kind))
    raise InputError("only the precisions of JAX's own types are covered")


@lowers("iota")
def iota(t: Interpreter, *, shape: Shape, dimension: int) -> Symbol:
    counts = constant(t.builder, np.arange(shape[dimension]))
    return counts.reshape(-1, *[1] * (len(shape) - 1 - dimension))


@lowers("empty", "empty2")
def empty(t: Interpreter) -> Symbol:
    """Whatever reads such memory has no truth."""
    return constant(t.builder, math.nan)
