"""Reductions, scans, softmax and sorting."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from verify.errors import InputError
from verify.graph import formulas
from verify.graph.symbols import Symbol, constant
from verify.operations.reference.pytorch.lowering.table import (
    at_least_1d,
    axes_of,
    lowers,
    operand,
)

if TYPE_CHECKING:
    from verify.operations.reference.pytorch.tracer import Tracer


@lowers("sum")
def sum_(t: Tracer, x: Tensor, dim: Sequence[int] | None = None) -> Symbol:
    if not x.numel():
        return constant(t.builder, 0)
    terms = operand(t, x)
    return terms.sum(*axes_of(terms, dim))


@lowers("mean")
def mean(t: Tracer, x: Tensor, dim: Sequence[int] | None = None) -> Symbol:
    if not x.numel():
        return constant(t.builder, math.nan)
    terms = operand(t, x)
    return formulas.mean(terms, *axes_of(terms, dim))


@lowers("prod")
def prod(t: Tracer, x: Tensor, dim: int | None = None) -> Symbol:
    if not x.numel():
        return constant(t.builder, 1)
    found = at_least_1d(operand(t, x))
    return formulas.product(found.reshape(-1) if dim is None else found, dim or 0)


@lowers("var", "std", "var_mean", "std_mean")
def var(
    t: Tracer,
    operator: Any,
    x: Tensor,
    dim: Sequence[int] | None = None,
    correction: float | None = None,
) -> Any:
    name, terms = operator.overloadpacket.__name__, t(x)
    if operator._overloadname != "correction":
        return NotImplemented
    axes = axes_of(terms, dim)
    centre = formulas.mean(terms, *axes)
    count = x.numel() // centre.node.size - (1 if correction is None else correction)
    found = ((terms - centre) * (terms - centre)).sum(*axes) / max(count, 0)
    found = found.function("sqrt") if name.startswith("std") else found
    return (found, centre) if name.endswith("mean") else found


@lowers("amax", "amin", "max", "min", "argmax", "argmin")
def extreme(t: Tracer, operator: Any, x: Tensor, dim: Any = None) -> Any:
    name = operator.overloadpacket.__name__
    sign = 1 if name.endswith("max") else -1
    signed = at_least_1d(t(x)) * sign
    if name.startswith("arg"):
        return formulas.argmax(signed.reshape(-1) if dim is None else signed, dim or 0)
    found = signed.max(*axes_of(signed, dim)) * sign
    return (found, formulas.argmax(signed, dim)) if isinstance(t.result, tuple) else found


@lowers("any", "all")
def any_(t: Tracer, operator: Any, x: Tensor, dim: Any = None) -> Symbol | None:
    if not x.numel():
        return None
    truths = operand(t, x, torch.bool)
    axes = [] if dim == [] else axes_of(truths, dim)
    return truths.max(*axes) if operator.overloadpacket.__name__ == "any" else ~(~truths).max(*axes)


@lowers("cumsum")
def cumsum(t: Tracer, x: Tensor, dim: int) -> Symbol:
    return at_least_1d(operand(t, x)).cumsum(dim)


@lowers("cumprod")
def cumprod(t: Tracer, x: Tensor, dim: int) -> Symbol:
    return formulas.running(Symbol.__mul__, at_least_1d(operand(t, x)), dim)


@lowers("cummax", "cummin")
def cummax(t: Tracer, operator: Any, x: Tensor, dim: int) -> tuple[Symbol, Symbol]:
    """The index is the last at which the running extreme was reached."""
    sign = 1 if operator.overloadpacket.__name__ == "cummax" else -1
    signed = at_least_1d(t(x)) * sign
    best, count = formulas.running(Symbol.maximum, signed, dim), signed.shape[dim]
    earlier = [signed.lifted(-math.inf).broadcast(best.narrow(dim, 0, 1).shape)]
    earlier += [best.narrow(dim, 0, count - 1)] if count > 1 else []
    is_lower = signed < formulas.concatenate(earlier, dim)
    places = is_lower.where(0, formulas.along(signed, dim, range(count)))
    return best * sign, formulas.running(Symbol.maximum, places, dim)


@lowers("logcumsumexp", "_logcumsumexp")
def logcumsumexp(t: Tracer, x: Tensor, dim: int) -> Symbol:
    return formulas.logcumsumexp(at_least_1d(t(x)), dim)


@lowers("logsumexp")
def logsumexp(t: Tracer, x: Tensor, dim: Sequence[int]) -> Symbol:
    terms = operand(t, x)
    return formulas.logsumexp(terms, *axes_of(terms, dim))


@lowers("_softmax")
def softmax(t: Tracer, x: Tensor, dim: int) -> Symbol:
    return formulas.softmax(at_least_1d(t(x)), dim)


@lowers("_safe_softmax")
def safe_softmax(t: Tracer, x: Tensor, dim: int) -> Symbol:
    """Attention's own, which gives zeros for a wholly masked row."""
    scores = at_least_1d(operand(t, x))
    is_masked = formulas.equal(scores.max(dim), scores.lifted(-math.inf))
    if not torch.isneginf(x).all(dim).any():
        return formulas.softmax(scores, dim)
    return is_masked.where(0, formulas.softmax(scores, dim))


@lowers("_log_softmax")
def log_softmax(t: Tracer, x: Tensor, dim: int) -> Symbol:
    return formulas.log_softmax(at_least_1d(t(x)), dim)


@lowers("_softmax_backward_data")
def softmax_backward(t: Tracer, grad_output: Tensor, output: Tensor, dim: int) -> Symbol:
    return formulas.softmax_gradient(at_least_1d(t(grad_output)), at_least_1d(t(output)), dim)


@lowers("sort")
def sort(t: Tracer, x: Tensor, dim: int, descending: bool, stable: bool | None = False) -> Any:
    return formulas.sort(at_least_1d(t(x)), dim, descending, bool(stable))


@lowers("topk")
def topk(t: Tracer, x: Tensor, k: int, dim: int, largest: bool, sorted: bool) -> Any:
    if not sorted and k > 1:
        raise InputError("with sorted=False the order is not defined; use sorted=True")
    return [own.narrow(dim, 0, k) for own in formulas.sort(at_least_1d(t(x)), dim, largest, False)]


@lowers("kthvalue")
def kthvalue(t: Tracer, x: Tensor, k: int, dim: int) -> Any:
    return [
        own.narrow(dim, k - 1, 1) for own in formulas.sort(at_least_1d(t(x)), dim, False, False)
    ]


@lowers("nonzero")
def nonzero(t: Tracer, x: Tensor) -> None:
    with t:
        truths = x != 0
    t.fixed(truths)
