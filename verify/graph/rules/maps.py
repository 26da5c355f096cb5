"""The linear and bilinear maps behind the primitives that add terms."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from verify.backends.rows import running_sums
from verify.graph.nodes import Convolution, Node, Shape, contiguous
from verify.graph.one_word import Sum
from verify.graph.rules.moves import positions
from verify.numerics.arrays import Floats, beside, long_block_size


def form_of(node: Node, operands: Sequence[Floats], index: Floats | None) -> Sum:
    shape, options = operands[0].shape, node.options
    if node.primitive == "sum":
        count = math.prod(shape[axis] for axis in options)
        return Sum(lambda x: x.sum(axis=options, keepdims=True), count, (options,))
    if node.primitive == "cumsum":
        return Sum(lambda x: running_sums(x, options[0]), shape[options[0]], (options,), True)
    if node.primitive == "matmul":
        return Sum(np.matmul, shape[-1], ((len(shape) - 1,), (len(shape) - 2,)))
    if index is not None:
        return _scatter(node, operands[0], index)
    tie, spatial = Convolution(*options[1:]), tuple(range(2, len(shape)))
    x, w, y = _shapes(tie, node.shape, [own.shape for own in operands])
    terms, axes = {
        "y": (math.prod(w[1:]), ((1, *spatial), (1, *spatial))),
        "x": (w[0] // tie.groups * math.prod(w[2:]), ((0, *spatial), (1, *spatial))),
        "w": (y[0] * math.prod(y[2:]), ((0, *spatial), (0, *spatial))),
    }[tie.result]
    return Sum(functools.partial(_convolve, tie, x, w, y), terms, axes)


def _scatter(node: Node, x: Floats, index: Floats) -> Sum:
    (axis,), strides = node.options, contiguous(node.shape)
    places = positions(index, node.shape[axis]) * strides[axis]
    for other, length in enumerate(x.shape):
        if other != axis:
            steps = np.arange(length).reshape(-1, *[1] * (x.ndim - other - 1))
            places = places + beside(steps * strides[other], x)
    places = np.broadcast_to(places, x.shape).ravel()

    def apply(terms: Floats) -> Floats:
        return (
            np.bincount(places, terms.ravel(), node.size)
            .astype(float, copy=False)
            .reshape(node.shape)
        )

    return Sum(apply, int(np.bincount(places).max()), ((axis,),))


@functools.lru_cache(64)
def terms_of_a_convolution(tie: Convolution, result: Shape, a: Shape, b: Shape) -> Floats:
    """How many each element has. That is so many for each place in the window that ties any."""
    x, w, y = _shapes(tie, result, [a, b])
    each = {"y": w[1], "x": w[0] // tie.groups, "w": x[0]}[tie.result]
    x, w, y, a, b = ((1, 1, *own[2:]) for own in (x, w, y, a, b))
    return each * _convolve(tie._replace(groups=1), x, w, y, np.ones(a), np.ones(b))


def _shapes(tie: Convolution, result: Shape, operands: list[Shape]) -> list[Shape]:
    at = "xwy".index(tie.result)
    return [*operands[:at], result, *operands[at:]]


def _convolve(tie: Convolution, x: Shape, w: Shape, y: Shape, a: Floats, b: Floats) -> Floats:
    """A product of matrices for each place in the window, so no transform blurs the bound."""
    groups, (batch, _, *extent) = tie.groups, x
    channels, features = w[1], w[0] // groups
    given: dict[str, Any] = dict(zip("xwy".replace(tie.result, ""), (a, b), strict=True))
    given[tie.result] = np.zeros_like(a, shape={"x": x, "w": w, "y": y}[tie.result], order="C")
    xs = given["x"].reshape(batch, groups, channels, *extent)
    ws = given["w"].reshape(groups, features, channels, *w[2:])
    ys = given["y"].reshape(batch, groups, features, *y[2:])
    stacked = None if tie.result == "w" else _at_every_place(tie, xs, ws, ys)
    for number, in_x, in_y, place in _places(tie, tuple(extent), w[2:], y[2:]):
        if stacked is not None:
            target, source = (ys[..., *in_y], in_x) if tie.result == "y" else (xs[..., *in_x], in_y)
            target += stacked[:, :, number, :, *source]
            continue
        at_x, at_w, at_y = xs[..., *in_x], ws[..., *place], ys[..., *in_y]
        if tie.result == "y":
            at_y += _product(at_w, at_x.reshape(batch, groups, channels, -1)).reshape(at_y.shape)
            continue
        rows = at_y.reshape(batch, groups, features, -1)
        if tie.result == "x":
            at_x += _product(at_w.swapaxes(1, 2), rows).reshape(at_x.shape)
        else:
            at_w += (rows @ at_x.reshape(batch, groups, channels, -1).swapaxes(2, 3)).sum(axis=0)
    found: Floats = given[tie.result]
    return found


def _at_every_place(tie: Convolution, xs: Floats, ws: Floats, ys: Floats) -> Floats | None:
    """The data times the weights at each place in the window, as one product, if that is small."""
    data, order = (xs, (0, 3, 1, 2)) if tie.result == "y" else (ys, (0, 3, 2, 1))
    weights = ws.reshape(*ws.shape[:3], -1).transpose(order)
    shape = (*data.shape[:2], *weights.shape[1:3], *data.shape[3:])
    if math.prod(shape) > long_block_size(data):
        return None
    rows = weights.reshape(len(ws), -1, weights.shape[-1])
    return _product(rows, data.reshape(*data.shape[:3], -1)).reshape(shape)


@functools.lru_cache(64)
def _places(tie: Convolution, extent: Shape, window: Shape, count: Shape) -> list[tuple[Any, ...]]:
    """Each place in the window that ties any elements: its number, those of x and y, and itself."""
    found = []
    for number, place in enumerate(itertools.product(*map(range, window))):
        ends = zip(place, extent, count, tie.stride, tie.padding, tie.dilation, strict=True)
        in_x, in_y = zip(*itertools.starmap(_overlap, ends), strict=True)
        found += [(number, in_x, in_y, place)] if all(own.stop for own in in_y) else []
    return found


def _product(weights: Floats, data: Floats) -> Floats:
    """NumPy hands only contiguous matrices to its library, and none with one column."""
    return weights * data if weights.shape[-1] == 1 else weights.copy() @ data


def _overlap(
    k: int, extent: int, count: int, stride: int, pad: int, dilation: int
) -> tuple[slice, slice]:
    """Along one axis: the places in x and in y that this place in the window ties together."""
    shift = k * dilation - pad
    first, last = max(-(shift // stride), 0), min((extent - 1 - shift) // stride, count - 1)
    if last < first:
        return slice(0), slice(0)
    return slice(first * stride + shift, last * stride + shift + 1, stride), slice(first, last + 1)
