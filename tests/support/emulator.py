"""A correct kernel for any graph: it takes a random legal order and random legal roundings.

It shares no code with the rules. Its sums really add one term at a time, in their own format.
"""

import itertools

import numpy as np
import scipy.special

from verify.graph.nodes import Convolution
from verify.numerics.formats import FLOAT32, FLOAT64, INTEGER, RESULT_FORMATS

FUNCTIONS = {
    **{name: getattr(np, name) for name in ("exp", "expm1", "log", "log1p", "sqrt", "tanh")},
    "sin": np.sin,
    "cos": np.cos,
    "erf": scipy.special.erf,
    "sigmoid": scipy.special.expit,
}
PLAIN = {
    "negate": np.negative,
    "abs": np.abs,
    "maximum": np.maximum,
    "where": lambda c, a, b: np.where(c != 0, a, b),
    "shift": lambda x: np.where(np.isfinite(x), x, 0),
    "less": np.less,
    "equal": np.equal,
    "isnan": np.isnan,
    "floor": np.floor,
    "rint": np.rint,
    "sort": np.sort,
}


def flat_places(shape, place):
    return (
        place[0]
        + sum(i * s for i, s in zip(np.indices(shape), place[1:], strict=True))
        + np.zeros(shape, int)
    )


def terms_of(node, operands):
    """For each flat index of the result, a list of terms, each a tuple of its factors."""
    terms, places = [[] for _ in range(node.size)], np.arange(node.size).reshape(node.shape)
    if node.primitive == "sum":
        for at, x in np.ndenumerate(operands[0]):
            terms[np.broadcast_to(places, operands[0].shape)[at]].append((x,))
        return terms
    if node.primitive == "cumsum":
        (axis,) = node.options
        for at in np.ndindex(node.shape):
            terms[places[at]] = [
                (x,) for x in operands[0][(*at[:axis], slice(at[axis] + 1), *at[axis + 1 :])]
            ]
        return terms
    if node.primitive == "scatter_add":
        (axis,), addend = node.options, operands[:1]
        index = np.broadcast_to(operands[1], operands[2].shape)
        for at, x in np.ndenumerate(operands[2]):
            terms[places[(*at[:axis], int(index[at]), *at[axis + 1 :])]].append((x,))
    elif node.primitive == "matmul":
        addend = operands[2:]
        a, b = (np.broadcast_to(x, node.shape[:-2] + x.shape[-2:]) for x in operands[:2])
        for *batch, i, j in np.ndindex(node.shape):
            terms[places[(*batch, i, j)]] = list(
                zip(a[(*batch, i)], b[(*batch, slice(None), j)], strict=True)
            )
    else:
        addend, tie = operands[2:], Convolution(*node.options[1:])
        arrays = dict(zip("xwy".replace(tie.result, ""), operands, strict=False)) | {
            tie.result: places
        }
        x, w, y = (arrays[name].shape for name in "xwy")
        for (n, o, *p), (c, *k) in itertools.product(np.ndindex(y), np.ndindex(w[1:])):
            q = np.multiply(p, tie.stride) - tie.padding + np.multiply(k, tie.dilation)
            if (q >= 0).all() and (q < x[2:]).all():
                at = {
                    "x": (n, o // (w[0] // tie.groups) * w[1] + c, *q),
                    "w": (o, c, *k),
                    "y": (n, o, *p),
                }
                factors = tuple(arrays[name][at[name]] for name in "xwy" if name != tie.result)
                terms[places[at[tie.result]]].append(factors)
    for extra in addend:
        for own, x in zip(terms, np.broadcast_to(extra, node.shape).flat, strict=True):
            own.append((x,))
    return terms


def moved(node, operands):
    """For a primitive that does no arithmetic, on numbers of any type."""
    name, x = node.primitive, operands[0]
    if name == "view":
        return x.reshape(-1)[flat_places(node.shape, node.options)]
    if name == "update":
        found = x.reshape(-1).copy()
        for part, place in zip(operands[1:], node.options, strict=True):
            found[flat_places(part.shape, place)] = part
        return found.reshape(node.shape)
    if name == "gather":
        return np.take_along_axis(x, operands[1].astype(int), node.options[0])
    if name in ("max", "is_max"):
        top = x.max(node.options, keepdims=True)
        return top if name == "max" else x == top
    if name == "argsort":
        return np.argsort(x, kind="stable")
    return PLAIN[name](*operands)


def truncated(kind, x):
    near = kind.round(x)
    step = np.maximum(np.ldexp(1.0, np.frexp(x)[1] - kind.precision), kind.eta)
    return np.where((abs(near) > abs(x)) & np.isfinite(near), near - np.sign(x) * step, near)


class Kernel:
    def __init__(self, seed, flush=False):
        self.rng, self.flush = np.random.default_rng(seed), flush

    def run(self, graph):
        values = {}
        with np.errstate(all="ignore"):
            for number, node in enumerate(graph.nodes):
                operands = [values[own] for own in node.operands]
                found = graph.data[number] if number in graph.data else self.step(node, operands)
                values[number] = np.asarray(found, float).reshape(node.shape)
        return [values[number] for number in graph.outputs]

    def flushed(self, kind, x):
        return np.where(abs(x) < kind.tiny, 0 * x, x) if self.flush else x

    def step(self, node, operands):
        name, rng = node.primitive, self.rng
        if node.format is None:
            return moved(node, operands)
        kind = RESULT_FORMATS[node.format]
        if name == "cast":
            return (
                operands[0] if rng.random() < 0.3 else self.flushed(kind, kind.round(operands[0]))
            )
        if name in ("sum", "cumsum", "scatter_add", "matmul", "convolution"):
            return self.total(node, kind, operands)
        operands = [self.flushed(kind, x) if kind is not INTEGER else x for x in operands]
        if name in FUNCTIONS:  # Within half an ulp, and then rounded. C requires exact limits.
            error = kind.unit * rng.uniform(-1, 1, node.shape) * np.isfinite(operands[0])
            found = FUNCTIONS[name](*operands) * (1 + error)
        elif name == "divide" and rng.random() < 0.5:
            inverse = kind.round(1 / operands[1])
            is_normal = (abs(inverse) >= kind.tiny) & np.isfinite(inverse)
            found = np.where(is_normal, operands[0] * inverse, operands[0] / operands[1])
        else:
            found = getattr(np, name)(*operands)
        return (
            found
            if kind is INTEGER or rng.random() < 0.2
            else self.flushed(kind, kind.round(found))
        )

    def total(self, node, kind, operands):
        rng, is_product = self.rng, node.primitive in ("matmul", "convolution")
        if kind is not INTEGER:
            operands = [self.flushed(kind, x) for x in operands]
        terms = terms_of(node, operands)
        table = np.zeros((max(1, *map(len, terms)), len(terms)))
        for column, own in enumerate(terms):
            table[: len(own), column] = [np.prod(factors) for factors in own]
        if kind is INTEGER:
            return table.sum(0)
        cuts = is_product and node.options[0] and kind is FLOAT32 and rng.random() < 0.5

        def rounded(x):
            return self.flushed(kind, truncated(kind, x) if cuts else kind.round(x))

        rows = list(
            rounded(table) if is_product and kind is not FLOAT64 and rng.random() < 0.5 else table
        )
        rows = [rows[at] for at in rng.permutation(len(rows))] if rng.random() < 0.7 else rows
        is_serial = rng.random() < 0.5
        while len(rows) > 1:
            at = 0 if is_serial else rng.integers(len(rows) - 1)
            rows[at : at + 2] = [rounded(rows[at] + rows[at + 1])]
        return rows[0]
