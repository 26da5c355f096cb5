"""Common functions in terms of the primitives, for any library's front end.

Where kernels have their own well-known way to a result, the formula here is one that covers it.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from verify.graph.builder import narrowest
from verify.graph.nodes import Convolution, Shape, contiguous
from verify.graph.symbols import Operand, Symbol, constant
from verify.numerics.formats import (
    BFLOAT16,
    FLOAT8_E4M3FN,
    FLOAT8_E5M2,
    FLOAT16,
    FLOAT32,
    INTEGER,
    Format,
)

_LONGEST_POWER = 64  # Whole powers up to this are products.


def equal(a: Symbol, b: Symbol) -> Symbol:
    """A number equals itself, and so its own maximum, however it was rounded."""
    if a.number == b.number:
        return ~a.isnan()
    for x, top in ((a, b), (b, a)):
        base = top.layout[0]
        if base.node.primitive == "negate":
            x, largest = -x, (-base).node
        else:
            largest = base.node
        if largest.primitive != "max" or largest.operands != (x.number,) or top.ndim > x.ndim:
            continue
        fits = all(n in (1, m) for n, m in zip(top.shape[::-1], x.shape[::-1], strict=False))
        if fits and base.broadcast(x.shape).number == top.broadcast(x.shape).number:
            return x.apply("is_max", options=largest.options, kind=INTEGER)
    return a.apply("equal", b, kind=INTEGER)


def at_most(a: Symbol, b: Symbol) -> Symbol:
    return ~(b < a) & ~(a.isnan() | b.isnan())


def is_zero(x: Symbol) -> Symbol:
    return equal(x, x.lifted(0))


def truncated(x: Symbol) -> Symbol:
    return (x < 0).where(-(-x).apply("floor"), x.apply("floor"))


def power(x: Symbol, y: Operand) -> Symbol:
    """Other powers go by exp and log, as fast kernels take them."""
    if not isinstance(y, Symbol) and abs(y) <= _LONGEST_POWER and 2 * y == int(2 * y):
        if y <= 0:
            return 1 / power(x, -y) if y else x.lifted(1).broadcast(x.shape)
        if y != int(y):
            return x.function("sqrt") * (power(x, int(y)) if y > 1 else 1)
        half = power(x, y // 2) if y > 1 else x
        return x if y == 1 else half * half * (x if y % 2 else 1)
    y = x.lifted(y)
    size = is_zero(y).where(1, (y * abs(x).function("log")).function("exp"))
    halved = y.to(x.kind).apply("rint")
    is_odd = ~equal((halved * 0.5).apply("floor"), halved * 0.5)
    negative = equal(halved, y).where(is_odd.where(-size, size), math.nan)
    return (x < 0).where(negative, size)


def mean(x: Symbol, *axes: int) -> Symbol:
    total = x.sum(*axes)
    return total / (x.node.size // total.node.size)


def _shifted(x: Symbol, axes: Sequence[int]) -> tuple[Symbol, Symbol]:
    shift = x.max(*axes).apply("shift")
    return x - shift, shift


def softmax(x: Symbol, axis: int) -> Symbol:
    x.builder.has_softmax = True
    weights = _shifted(x, [axis])[0].function("exp")
    return weights / weights.sum(axis)


def log_softmax(x: Symbol, axis: int) -> Symbol:
    """The shift is taken twice, as two nodes, since x - logsumexp(x) rounds at its size apart."""
    shifted, shift = _shifted(x, [axis])
    return (-shift + x) - shifted.function("exp").sum(axis).function("log")


def logsumexp(x: Symbol, *axes: int) -> Symbol:
    shifted, shift = _shifted(x, axes)
    return shifted.function("exp").sum(*axes).function("log") + shift


def logcumsumexp(x: Symbol, axis: int) -> Symbol:
    shifted, shift = _shifted(x, [axis])
    return shifted.function("exp").cumsum(axis).function("log") + shift


def logaddexp(a: Symbol, b: Symbol) -> Symbol:
    shift = a.maximum(b).apply("shift")
    return ((a - shift).function("exp") + (b - shift).function("exp")).function("log") + shift


def softmax_gradient(
    cotangent: Symbol, p: Symbol, axis: int, stored: Format | None = None
) -> Symbol:
    """p (g - sum(p g)). A kernel may first store p g in a 16-bit type, as PyTorch's does on a GPU.

    In attention g is dO V^T, so the sum is also that of dO (p V). Fused kernels take it so, from
    their stored output. That way rounds more, and covers the other.
    """
    source = cotangent
    while source.node.primitive == "cast" or source.is_reshaped:
        source = source.at(source.node.operands[0])
    node = source.node
    is_product = node.primitive == "matmul" and len(node.operands) == 2 and p.ndim > 1
    if not (is_product and axis % p.ndim == p.ndim - 1 and node.shape[-1] == p.shape[-1]):
        if stored is None:
            return p * (cotangent - (p * cotangent).sum(axis))
        terms = (p * cotangent).to(stored)
        return terms - p * terms.sum(axis)
    d_output, values = map(source.at, node.operands)
    narrow = narrowest([d_output.facts.narrow, values.facts.narrow])
    weights = p.reshape(*node.shape).to(narrow or p.kind, again=bool(narrow))
    output = matmul(weights, values.swap(-1, -2)).to(narrow or p.kind)
    cotangent = cotangent.to(stored, again=True) if stored else cotangent
    return p * (cotangent - (d_output * output).sum(-1).reshape(*p.shape[:-1], 1))


def _factors(a: Symbol, b: Symbol) -> tuple[Symbol, Symbol, str]:
    """A computed operand may be rounded to a 16-bit type that is in play, for tensor cores."""
    if a.kind is not FLOAT32:
        return a, b, ""
    if narrow := narrowest([a.facts.narrow, b.facts.narrow]):
        a, b = (x.to(narrow) if x.facts.is_computed else x for x in (a, b))
    for name, kinds in (("fp8", {FLOAT8_E4M3FN, FLOAT8_E5M2}), ("16-bit", {FLOAT16, BFLOAT16})):
        if narrow and a.facts.held & kinds and b.facts.held & kinds:
            return a, b, name
    return a, b, ""


def matmul(a: Symbol, b: Symbol, *addend: Symbol) -> Symbol:
    a, b, cores = _factors(a, b)
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    return a.apply("matmul", b, *addend, shape=shape, options=(cores,), rounds=True)


def convolution(tie: Convolution, shape: Shape, a: Symbol, b: Symbol, *addend: Symbol) -> Symbol:
    a, b, cores = _factors(a, b)
    return a.apply("convolution", b, *addend, shape=shape, options=(cores, *tie), rounds=True)


def concatenate(parts: Sequence[Symbol], axis: int) -> Symbol:
    axis, starts = axis % parts[0].ndim, np.cumsum([0, *(part.shape[axis] for part in parts)])
    shape = (*parts[0].shape[:axis], int(starts[-1]), *parts[0].shape[axis + 1 :])
    strides = contiguous(shape)
    places = [
        (part, int(at) * strides[axis], strides) for part, at in zip(parts, starts, strict=False)
    ]
    return parts[0] if len(parts) == 1 else parts[0].lifted(0).broadcast(shape).update(places)


def stacked(parts: Sequence[Symbol], axis: int) -> Symbol:
    axis %= parts[0].ndim + 1
    return concatenate([x.reshape(*x.shape[:axis], 1, *x.shape[axis:]) for x in parts], axis)


def selected(index: Symbol, cases: Sequence[Symbol]) -> Symbol:
    """An index beyond either end takes the case at that end."""
    found = cases[-1]
    for at in reversed(range(len(cases) - 1)):
        found = (index < at + 1).where(cases[at], found)
    return found


def padded(x: Symbol, widths: Sequence[tuple[int, int]], fill: Operand) -> Symbol:
    """Before and after each axis."""
    shape = tuple(n + sum(both) for n, both in zip(x.shape, widths, strict=True))
    strides = contiguous(shape)
    offset = sum(before * stride for (before, _), stride in zip(widths, strides, strict=True))
    return x if shape == x.shape else x.lifted(fill).broadcast(shape).update([(x, offset, strides)])


def along(x: Symbol, axis: int, places: Sequence[float]) -> Symbol:
    """A vector of integers that lies along this axis of x."""
    shape = (len(places) if at == axis % x.ndim else 1 for at in range(x.ndim))
    return constant(x.builder, places).reshape(*shape)


def flip(x: Symbol, axis: int) -> Symbol:
    return x.gather(along(x, axis, range(x.shape[axis])[::-1]), axis)


def running(combine: Callable[[Symbol, Symbol], Symbol], x: Symbol, axis: int) -> Symbol:
    """An inclusive scan, by doubling. A product of n factors has n - 1 roundings in any order."""
    count, step = x.shape[axis], 1
    while step < count:
        rest = combine(x.narrow(axis, 0, count - step), x.narrow(axis, step, count - step))
        x, step = concatenate([x.narrow(axis, 0, step), rest], axis), 2 * step
    return x


def product(x: Symbol, axis: int) -> Symbol:
    while (count := x.shape[axis]) > 1:
        pairs = x.narrow(axis, 0, count // 2) * x.narrow(axis, count // 2, count // 2)
        x = concatenate([pairs, x.narrow(axis, count - 1, 1)], axis) if count % 2 else pairs
    return x


def sort(x: Symbol, axis: int, descending: bool, stable: bool) -> tuple[Symbol, Symbol]:
    """The values and their indices. A NaN counts as the largest."""
    x = x.swap(axis, -1)
    x = flip(x, -1) if descending else x
    values, order = x.apply("sort"), x.apply("argsort", options=(stable,), kind=INTEGER)
    if descending:
        values, order = flip(values, -1), x.shape[-1] - 1 - flip(order, -1)
    return values.swap(axis, -1), order.swap(axis, -1)


def argmax(x: Symbol, axis: int) -> Symbol:
    """The first, of those that tie."""
    return sort(x, axis, descending=True, stable=True)[1].narrow(axis, 0, 1)
