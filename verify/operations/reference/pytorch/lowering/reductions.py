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
    Number,
    at_least_1d,
    axes_of,
    lowers,
    name_of,
    operand,
    promoted,
)

if TYPE_CHECKING:
    from verify.operations.reference.pytorch.tracer import Tracer


_DEEPEST = 60  # exp(-60) is still 2^39 times the least normal number of float32.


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
    if operator._overloadname != "correction":
        return NotImplemented
    name, terms = name_of(operator), t(x) if x.numel() else operand(t, math.nan)
    axes = axes_of(terms, dim)
    centre = formulas.mean(terms, *axes)
    count = terms.node.size // centre.node.size - (1 if correction is None else correction)
    found = ((terms - centre) * (terms - centre)).sum(*axes) / max(count, 0)
    found = found.function("sqrt") if name.startswith("std") else found
    return (found, centre) if name.endswith("mean") else found


@lowers("amax", "amin", "max", "min", "argmax", "argmin")
def extreme(t: Tracer, operator: Any, x: Tensor, dim: Any = None) -> Any:
    name = name_of(operator)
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
    return truths.max(*axes) if name_of(operator) == "any" else ~(~truths).max(*axes)


@lowers("cumsum")
def cumsum(t: Tracer, x: Tensor, dim: int) -> Symbol:
    return at_least_1d(operand(t, x)).cumsum(dim)


@lowers("cumprod")
def cumprod(t: Tracer, x: Tensor, dim: int) -> Symbol:
    return formulas.running(Symbol.__mul__, at_least_1d(operand(t, x)), dim)


@lowers("cummax", "cummin")
def cummax(t: Tracer, operator: Any, x: Tensor, dim: int) -> tuple[Symbol, Symbol]:
    """The index is the last at which the running extreme was reached."""
    sign = 1 if name_of(operator) == "cummax" else -1
    signed = at_least_1d(t(x)) * sign
    best, count = formulas.running(Symbol.maximum, signed, dim), signed.shape[dim]
    earlier = [signed.lifted(-math.inf).broadcast(best.narrow(dim, 0, 1).shape)]
    earlier += [best.narrow(dim, 0, count - 1)] if count > 1 else []
    is_lower = signed < formulas.concatenate(earlier, dim)
    places = is_lower.where(0, formulas.along(signed, dim, range(count)))
    return best * sign, formulas.running(Symbol.maximum, places, dim)


@lowers("logcumsumexp", "_logcumsumexp")
def logcumsumexp(t: Tracer, x: Tensor, dim: int) -> Symbol:
    """One shift serves a whole row, unless the terms at its start would underflow by it."""
    terms, drops = at_least_1d(t(x)), x.amax(dim, keepdim=True) - x.cummax(dim).values
    if ((drops > _DEEPEST) & drops.isfinite()).any():
        return formulas.running(formulas.logaddexp, terms, dim)
    return formulas.logcumsumexp(terms, dim)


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
    if not torch.isneginf(x).all(dim).any():
        return formulas.softmax(scores, dim)
    is_masked = formulas.equal(scores.max(dim), scores.lifted(-math.inf))
    return is_masked.where(0, formulas.softmax(scores, dim))


@lowers("_log_softmax")
def log_softmax(t: Tracer, x: Tensor, dim: int) -> Symbol:
    return formulas.log_softmax(at_least_1d(t(x)), dim)


@lowers("_softmax_backward_data")
def softmax_backward(t: Tracer, grad_output: Tensor, output: Tensor, dim: int) -> Symbol:
    kind = t.format_of(output.dtype)
    cotangent, p = at_least_1d(t(grad_output).to(kind)), at_least_1d(t(output))
    return formulas.softmax_gradient(cotangent, p, dim, kind if kind.itemsize == 2 else None)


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


@lowers("median", "nanmedian")
def median(t: Tracer, operator: Any, x: Tensor, dim: int | None = None) -> Any:
    """The lower of the two in the middle. The sort puts NaN last."""
    if not x.numel():
        return operand(t, math.nan)
    terms, axis = t(x).reshape(-1) if dim is None else at_least_1d(t(x)), dim or 0
    last, missing = terms.shape[axis] - 1, terms.isnan().sum(axis)
    if name_of(operator) == "median":
        place = missing.where(last, last // 2)
    else:
        halves = formulas.along(terms, axis, [max(last - n, 0) // 2 for n in range(last + 2)])
        place = halves.gather(missing, axis)
    values, order = (own.gather(place, axis) for own in formulas.sort(terms, axis, False, False))
    return values if dim is None else (values, order)


@lowers("mode")
def mode(t: Tracer, x: Tensor, dim: int) -> Any:
    """The least of the commonest. In order, each element counts those since its run began."""
    values, order = formulas.sort(at_least_1d(t(x)), dim, False, False)
    places = formulas.along(values, dim, range(values.shape[dim]))
    is_new = values.gather((places - 1).maximum(0), dim) < values
    counts = places - formulas.running(Symbol.maximum, is_new.where(places, 0), dim)
    return [own.gather(formulas.argmax(counts, dim), dim) for own in (values, order)]


@lowers("searchsorted", "bucketize")
def searchsorted(
    t: Tracer,
    x: Number,
    right: bool,
    side: str | None = None,
    sorted_sequence: Any = None,
    boundaries: Any = None,
) -> Symbol:
    """It counts the boundaries that lie before each value."""
    sequence = boundaries if sorted_sequence is None else sorted_sequence
    if not sequence.numel():
        return constant(t.builder, 0)
    ends, values = promoted(t, sequence, x)
    ends = ends.reshape(-1, 1, sequence.shape[-1])
    values = values.reshape(ends.shape[0], -1, 1)
    return (~(values < ends if right or side == "right" else formulas.at_most(values, ends))).sum(2)


@lowers("nonzero", "nonzero_static")
def nonzero(t: Tracer, x: Tensor) -> None:
    with t:
        truths = x != 0
    t.fixed(truths)
