"""New tensors, casts, arithmetic, functions and comparisons."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch._decomp import decompositions

from verify.graph import elementary, formulas
from verify.graph.symbols import Symbol, constant, working
from verify.operations.reference.pytorch.lowering.table import (
    Number,
    as_run,
    defines,
    lowers,
    name_of,
    operand,
    promoted,
)
from verify.operations.reference.pytorch.tensors import is_sparse, tensors_in, values_of

if TYPE_CHECKING:
    from verify.operations.reference.pytorch.tracer import Tracer


for _name, _formula in elementary.UNARY.items():
    lowers(_name)(lambda t, x, formula=_formula: formula(operand(t, x)))


@lowers(*elementary.COMPARISONS)
def compare(t: Tracer, operator: Any, x: Number, other: Number) -> Symbol:
    return elementary.compared(name_of(operator), *promoted(t, x, other))


@lowers(*(f"{kind}_{name}" for kind in ("logical", "bitwise") for name in elementary.LOGIC))
def logic(t: Tracer, operator: Any, x: Number, other: Number | None = None) -> Any:
    given = [own for own in (x, other) if own is not None]
    if t.result.dtype != torch.bool:  # The bits of integers.
        return as_run(t, given)
    combine = elementary.LOGIC[name_of(operator).partition("_")[2]]
    return combine(*(operand(t, own) for own in given))


@lowers("bitwise_left_shift", "bitwise_right_shift", "__lshift__", "__rshift__")
def shift(t: Tracer, x: Number, other: Number) -> Any:
    return as_run(t, [x, other])


@lowers("isnan")
def isnan(t: Tracer, x: Tensor) -> Symbol:
    return t(x).isnan()


@lowers("signbit")
def signbit(t: Tracer, x: Tensor) -> Symbol:
    """Real numbers have one zero."""
    return t(x) < 0


@lowers("round")
def round_(t: Tracer, x: Tensor, decimals: int = 0) -> Symbol:
    return (t(x) * 10.0**decimals).apply("rint") / 10.0**decimals


@lowers("add", "sub", "rsub")
def add(t: Tracer, operator: Any, x: Number, other: Number, alpha: float = 1) -> Any:
    name, terms = name_of(operator), tensors_in((x, other))
    is_plain = name == "add" and alpha == 1 and not any(map(is_sparse, terms))
    if (
        is_plain
        and len(terms) == 2
        and t.result.is_floating_point()
        and t.write_sum(t.result, *terms)
    ):
        return None
    a, b = operand(t, x), operand(t, other)
    if t.result.dtype == torch.bool:
        return a | b
    a, b = (b, a) if name == "rsub" else (a, b)
    if alpha != 1:  # On a CPU it is rounded to the tensor's type.
        b = (b * operand(t, alpha)).to(t.format_of(t.result.dtype))
    return a + b if name == "add" else a - b


@lowers("mul")
def mul(t: Tracer, x: Number, other: Number) -> Symbol:
    a, b = operand(t, x, wide=True), operand(t, other, wide=True)
    return a * (other if not isinstance(other, Tensor) and abs(other) == 1 else b)


@lowers("div", "floor_divide", "remainder", "fmod")
def div(
    t: Tracer, operator: Any, x: Number, other: Number, rounding_mode: str | None = None
) -> Any:
    if not t.result.is_floating_point():
        return as_run(t, [x, other])
    name = name_of(operator)
    mode = {"div": rounding_mode, "fmod": "trunc"}.get(name, "floor")
    a, b = operand(t, x), operand(t, other, wide=True)
    if mode is None:
        return a / b
    quotient = (a / b).to(t.format_of(t.result.dtype))
    whole = quotient.apply("floor") if mode == "floor" else formulas.truncated(quotient)
    return whole if name.endswith(("div", "divide")) else a - whole * operand(t, other)


@lowers("pow")
def pow_(t: Tracer, x: Number, exponent: Number) -> Any:
    if not t.result.is_floating_point():
        return as_run(t, [x, exponent])
    y = operand(t, exponent) if isinstance(exponent, Tensor) else exponent
    if not isinstance(y, Symbol) and 2 * y != 2 * y // 1:
        y = operand(t, y)
    return formulas.power(operand(t, x), y)


@lowers(*elementary.BINARY)
def binary(t: Tracer, operator: Any, x: Tensor, other: Tensor) -> Symbol:
    return elementary.BINARY[name_of(operator)](operand(t, x), operand(t, other))


# These three are defined by log(1 + x) and exp(x) - 1, and kernels take them so.


@lowers("softplus")
def softplus(t: Tracer, x: Tensor, beta: float, threshold: float) -> Symbol:
    curve = (t(x) * beta).function("exp").function("log1p", may_cancel=True) / beta
    return (t(x) * beta > threshold).where(t(x), curve)


@lowers("log_sigmoid_forward")
def log_sigmoid(t: Tracer, x: Tensor) -> tuple[Symbol, Symbol]:
    small = (-abs(t(x))).function("exp")
    return t(x).minimum(0) - small.function("log1p", may_cancel=True), small


@lowers("elu")
def elu(t: Tracer, x: Tensor, alpha: float, scale: float, input_scale: float) -> Symbol:
    curve = (t(x).minimum(0) * input_scale).function("expm1", may_cancel=True) * alpha
    return (t(x).maximum(0) + curve) * scale


@defines("softshrink_backward", "hardshrink_backward")
def shrink_backward(
    x: Tensor, lambd: float, grad_output: Any = None, grad_out: Any = None
) -> Tensor:
    return torch.where(x.abs() <= lambd, 0.0, grad_out if grad_output is None else grad_output)


@lowers("clamp", "clamp_min", "clamp_max")
def clamp(t: Tracer, x: Tensor, min: Number | None = None, max: Number | None = None) -> Symbol:
    found = operand(t, x)
    found = found if min is None else found.maximum(operand(t, min))
    return found if max is None else found.minimum(operand(t, max))


@lowers("where")
def where(t: Tracer, condition: Tensor, x: Number, other: Number) -> Symbol:
    return t(condition).where(operand(t, x), operand(t, other))


@lowers("masked_fill")
def masked_fill(t: Tracer, x: Tensor, mask: Tensor, value: Number) -> Symbol:
    return t(mask).where(operand(t, value), t(x))


@lowers("_to_copy", "clone")
def copied(t: Tracer, x: Tensor) -> Symbol:
    return operand(t, x)


@defines("hardswish_backward")
def hardswish_backward(grad_output: Tensor, x: Tensor) -> Any:
    """Above 3, PyTorch passes the cotangent on, but the usual x relu6(x + 3) / 6 rounds it."""
    return decompositions.hardswish_backward(grad_output / 6 * 6, x)


@lowers("copy")
def copy(t: Tracer, src: Tensor) -> Symbol:
    return operand(t, src)


@lowers("full", "full_like", "new_full", "fill", "scalar_tensor")
def full(
    t: Tracer, fill_value: float = 0, value: Number | None = None, s: float | None = None
) -> Any:
    given = next(own for own in (value, s, fill_value) if own is not None)
    return operand(t, given) if t.result.is_floating_point() or isinstance(given, Tensor) else None


@lowers("zeros", "zeros_like", "new_zeros", "zero", "_efficientzerotensor")
@lowers("ones", "ones_like", "new_ones", "eye")
def zeros_and_ones(t: Tracer, operator: Any) -> Symbol | None:
    if not t.result.is_floating_point():
        return None
    name = name_of(operator)
    return constant(t.builder, values_of(t.result) if name == "eye" else "ones" in name)


@lowers("empty", "empty_like", "new_empty", "empty_strided", "new_empty_strided", "empty_permuted")
def empty(t: Tracer) -> Symbol | None:
    """Whatever reads such memory has no truth."""
    return constant(t.builder, math.nan) if t.result.is_floating_point() else None


@lowers("arange")
def arange(t: Tracer, start: float = 0, step: float = 1) -> Symbol:
    counts = np.arange(t.result.numel())
    if start == int(start) and step == int(step):
        return constant(t.builder, start + step * counts)
    return constant(t.builder, counts, working(t.format_of(t.result.dtype))) * step + start


@lowers("linspace")
def linspace(t: Tracer, start: Number, end: Number, steps: int) -> Symbol:
    a, b = operand(t, start), operand(t, end)
    share = constant(t.builder, np.arange(steps), a.kind) / max(steps - 1, 1)
    return a + ((b - a) * share).to(t.format_of(t.result.dtype))


@lowers("logspace")
def logspace(t: Tracer, start: Number, end: Number, steps: int, base: float) -> Any:
    if not t.result.is_floating_point():
        return as_run(t, start, end)
    return formulas.power(
        operand(t, base), linspace(t, start, end, steps).to(t.format_of(t.result.dtype))
    )
